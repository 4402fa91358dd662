package catalog

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// clockSkew is how far the storage's clock may be behind the database's.
const clockSkew = time.Minute

// A knownTable is a row of table_meta, live or deleted.
type knownTable struct {
	row
	deletionID ledger.ID
	createdAt  time.Time
	file       storage.Location // MetadataFile, as locations are compared
}

// A stored is a metadata file in storage.
type stored struct {
	storage.Object
	version int
	kind    metadata.Kind
	uuid    string // empty if the file cannot be parsed
}

// A survey is the metadata files in storage, beside the tables that the database has.
type survey struct {
	*Catalog
	tables  []knownTable
	current map[storage.Location]bool
	// folders has the metadata files of each folder, the highest version first.
	folders map[storage.Location][]stored
	// newest has the highest version of each folder, unless a table is at it, by the table's UUID.
	newest map[string][]stored
}

var metadataName = regexp.MustCompile(`^(?:(\d{1,9})-.*|v(\d{1,9})(?:\.gz)?)\.metadata\.json$`)

// versionOf returns the number in a metadata file's name, or -1.
func versionOf(l storage.Location) int {
	found := metadataName.FindStringSubmatch(l.Base())
	if found == nil {
		return -1
	}
	n, _ := strconv.Atoi(found[1] + found[2]) // nine digits at most
	return n
}

// knownTables returns every table and view, with what is needed to find its files.
func (c *Catalog) knownTables(ctx context.Context) ([]knownTable, error) {
	tables, err := sqldb.All(c.db.Read(ctx), func(t *knownTable) []any {
		return append(t.fields(), sqldb.AsJSON(&t.path.Namespace), &t.deletionID, &t.createdAt)
	}, "SELECT "+tableColumns+", s.levels, t.deletion_id, t.created_at FROM table_meta t JOIN namespace_meta s ON s.namespace_id = t.namespace_id ORDER BY t.table_id")
	for i := range tables {
		tables[i].file = c.canonical(tables[i].MetadataFile)
	}
	return tables, err
}

// canonical returns the one spelling of a file, or none if it is no location.
func (c *Catalog) canonical(spelled string) storage.Location {
	l, err := storage.Parse(spelled)
	if err != nil {
		return ""
	}
	return c.files.Canonical(l)
}

// survey lists the warehouse, and outside it the metadata folders of known tables:
// what else is in an allowed root may be another catalog's.
func (c *Catalog) survey(ctx context.Context) (s *survey, err error) {
	s = &survey{Catalog: c, current: map[storage.Location]bool{}, folders: map[storage.Location][]stored{}, newest: map[string][]stored{}}
	if s.tables, err = c.knownTables(ctx); err != nil {
		return nil, err
	}
	root := c.files.Canonical(c.files.Root())
	places := map[storage.Location]bool{root: true}
	for _, t := range s.tables {
		if t.file != "" && !root.Contains(t.file) && c.files.Covers(t.file) {
			places[t.file.Dir()] = true
		}
	}
	for place := range places {
		err := c.files.List(ctx, place, func(o storage.Object) error {
			o.Location = c.files.Canonical(o.Location)
			version, dir := versionOf(o.Location), o.Location.Dir()
			hidden := strings.Contains(strings.TrimPrefix(string(o.Location), string(place)), "/.")
			if version >= 0 && !o.Symlink && !hidden && (place == root || dir == place) {
				s.folders[dir] = append(s.folders[dir], stored{Object: o, version: version})
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	// Read again, so that what was committed during the listing is not taken for lost.
	if s.tables, err = c.knownTables(ctx); err != nil {
		return nil, err
	}
	for _, t := range s.tables {
		s.current[t.file] = true
	}
	for _, dir := range slices.Sorted(maps.Keys(s.folders)) {
		if err := s.readNewest(ctx, s.folders[dir]); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// readNewest sorts the files of a folder, and reads those of the highest version that has a sound one.
func (s *survey) readNewest(ctx context.Context, files []stored) error {
	slices.SortFunc(files, func(a, b stored) int {
		return cmp.Or(cmp.Compare(b.version, a.version), cmp.Compare(a.Location, b.Location))
	})
	top := -1
	for _, f := range files {
		if f.version < top {
			break
		}
		if s.current[f.Location] {
			top = f.version
			continue
		}
		doc, err := s.parse(ctx, f.Location)
		if err != nil {
			return err
		}
		if doc != nil {
			top, f.kind, f.uuid = f.version, doc.Kind(), doc.UUID()
			s.newest[f.uuid] = append(s.newest[f.uuid], f)
		}
	}
	return nil
}

// parse returns nil for a file that is gone, or is no table's or view's metadata. An error is the storage's.
func (c *Catalog) parse(ctx context.Context, l storage.Location) (*metadata.Document, error) {
	raw, err := c.files.Read(ctx, l)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, kind := range []metadata.Kind{metadata.Table, metadata.View} {
		if doc, err := metadata.Parse(kind, raw); err == nil && doc.Validate() == nil {
			return doc, nil
		}
	}
	return nil, nil
}

// highest returns the files that have the highest version among them.
func highest(files []stored) []stored {
	top := slices.MaxFunc(files, func(a, b stored) int { return cmp.Compare(a.version, b.version) }).version
	return slices.DeleteFunc(slices.Clone(files), func(f stored) bool { return f.version < top })
}

// follows reports whether a file comes after t's current one, by the logs of metadata files.
// Where those end, as a view's always do, it is enough that t's version has no rival.
func (s *survey) follows(ctx context.Context, file storage.Location, t *knownTable) (bool, error) {
	version := versionOf(t.file)
	for {
		doc, err := s.parse(ctx, file)
		if err != nil {
			return false, err
		}
		if doc == nil || len(doc.PreviousFiles()) == 0 {
			break
		}
		if slices.ContainsFunc(doc.PreviousFiles(), func(previous string) bool { return s.canonical(previous) == t.file }) {
			return true, nil
		}
		oldest := s.canonical(doc.PreviousFiles()[0])
		if versionOf(oldest) <= version || versionOf(oldest) >= versionOf(file) {
			return false, nil
		}
		file = oldest
	}
	return versionOf(file) > version && !slices.ContainsFunc(s.folders[t.file.Dir()], func(f stored) bool {
		return f.version == version && f.Location != t.file
	}), nil
}
