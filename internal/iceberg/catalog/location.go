package catalog

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/reprieve-project/reprieve/internal/iceberg/fileindex"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// maxLocation is the length of the longest location, in bytes: that of an S3 key.
const maxLocation = 1024

// pathProperties are the table properties that send files to other locations.
var pathProperties = []string{"write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path"}

// allocate returns the location of a new table. The UUID makes it the table's
// own for good; the names only help people to find it.
func (c *Catalog) allocate(n namespace, name string, id uuid.UUID) string {
	parent := cmp.Or(strings.TrimRight(n.properties["location"], "/"), string(c.files.Root().Join(slug(strings.Join(n.levels, "_"))+".db")))
	return parent + "/" + slug(name) + "-" + id.String()
}

// slug returns a few characters of name that mean the same in any path or URL.
func slug(name string) string {
	safe := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToLower(name))
	return safe[:min(len(safe), 48)]
}

// spelledFolders returns the locations of a document as it spells them, its base location first.
func spelledFolders(doc *metadata.Document) []string {
	all := []string{doc.Location()}
	for _, key := range pathProperties {
		if value := doc.Properties()[key]; value != "" {
			all = append(all, value)
		}
	}
	return all
}

// folders checks and returns the locations of a document, its base location first.
func (c *Catalog) folders(doc *metadata.Document) ([]folder, error) {
	var all []folder
	for i, spelled := range spelledFolders(doc) {
		l, err := c.resolve(spelled)
		if err != nil {
			return nil, err
		}
		if !among(all, l) {
			all = append(all, folder{tablefiles.Folder{Location: l}, i > 0})
		}
	}
	return all, nil
}

// indexChange tells the file index of a table's new metadata file. Without a base, the table is new.
func (c *Catalog) indexChange(tableID, file string, doc, base *metadata.Document) (change fileindex.Change, err error) {
	change = fileindex.Change{TableID: tableID, MetadataFile: file, New: base == nil}
	for _, spelled := range spelledFolders(doc) {
		if l, err := storage.Parse(spelled); err == nil {
			change.Folders = append(change.Folders, c.files.Canonical(l))
		}
	}
	if log := doc.PreviousFiles(); base != nil && len(log) > 0 {
		change.Replaced = log[len(log)-1]
	}
	if change.Removes, err = doc.RemovesFrom(base); err != nil {
		return change, err
	}
	change.Added, err = doc.AddedSince(base)
	return change, err
}

func (c *Catalog) resolve(spelled string) (storage.Location, error) {
	l, err := c.files.Resolve(spelled)
	if len(l) > maxLocation {
		return "", problem.Invalid.Errorf("the location %.80q… is longer than the limit of %d bytes", spelled, maxLocation)
	}
	return l, err
}

func covered(folders []folder, l storage.Location) bool {
	return slices.ContainsFunc(folders, func(f folder) bool { return f.Location.Contains(l) })
}

func among(folders []folder, l storage.Location) bool {
	return slices.ContainsFunc(folders, func(f folder) bool { return f.Location == l })
}

// uncovered returns the wanted folders that a table has not had. One inside
// those needs a claim too: another table's folder may lie in between.
func uncovered(wanted, had []folder) []folder {
	return slices.DeleteFunc(slices.Clone(wanted), func(f folder) bool { return among(had, f.Location) })
}

func metadataDir(doc *metadata.Document) string {
	return cmp.Or(strings.TrimRight(doc.Properties()["write.metadata.path"], "/"), doc.Location()+"/metadata")
}

// writeDocument stores a table's document in a new file, numbered after previous, and points t at it.
func (c *Catalog) writeDocument(ctx context.Context, t *newTable, previous string) error {
	number := 0
	digits, _, _ := strings.Cut(path.Base(previous), "-")
	if n, err := strconv.Atoi(digits); err == nil {
		number = n + 1
	}
	t.writtenAt, t.MetadataFile = time.Now(), fmt.Sprintf("%s/%05d-%s.metadata.json", metadataDir(t.doc), number, uuid.New())
	l, err := storage.Parse(t.MetadataFile)
	if err != nil {
		return err
	}
	if trimsMetadata(t.doc) { // A replay would bring back files that have been trimmed.
		return c.files.Create(ctx, l, t.doc.Bytes())
	}
	t.unsynced, err = c.journal.Write(ctx, l, t.doc.Bytes())
	return err
}
