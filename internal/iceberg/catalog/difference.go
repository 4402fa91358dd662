package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// A Difference is something that storage has and the database does not, as after loading a backup.
type Difference struct {
	// Found is [NewerVersion] or [UnknownTable].
	Found      string `json:"found"`
	EntityType string `json:"entity_type"`
	// Path is the table's or, for an unknown one, the one that it would get. Its name is empty if none can be told.
	ledger.Path
	// Current is the file that the database has for a known table.
	Current string `json:"current_metadata_location,omitempty"`
	// Files are the newest in storage. There are several if they have one version.
	Files     []storage.Location `json:"metadata_locations"`
	WrittenAt time.Time          `json:"written_at"`
	// Outcome is [Planned], [Taken], [Skipped] or [Failed], and Note says why.
	Outcome string `json:"outcome"`
	Note    string `json:"note,omitempty"`

	table *knownTable
	uuid  string
}

// What a [Difference] is, and what became of it.
const (
	NewerVersion = "newer_version"
	UnknownTable = "unknown_table"

	Planned = "planned"
	Taken   = "taken"
	Skipped = "skipped" // a person has to decide
	Failed  = "failed"
)

func (d *Difference) skip(format string, args ...any) {
	d.Outcome, d.Note = Skipped, fmt.Sprintf(format, args...)
}

// differences plans what to take from storage. It changes nothing.
func (s *survey) differences(ctx context.Context) ([]Difference, error) {
	byUUID := map[string][]*knownTable{}
	for i := range s.tables {
		byUUID[s.tables[i].UUID] = append(byUUID[s.tables[i].UUID], &s.tables[i])
	}
	all := []Difference{}
	for _, id := range slices.Sorted(maps.Keys(s.newest)) {
		files := highest(s.newest[id])
		d := Difference{EntityType: string(files[0].kind), Path: ledger.Path{Namespace: []string{}}, WrittenAt: files[0].Modified.UTC(), Outcome: Planned, uuid: id}
		for _, f := range files {
			d.Files = append(d.Files, f.Location)
		}
		var err error
		if known := byUUID[id]; len(known) > 0 {
			err = s.compare(ctx, &d, known)
		} else {
			err = s.identify(ctx, &d)
		}
		if err == nil && d.Found != "" && d.Outcome == Planned {
			err = s.vet(ctx, &d)
		}
		if err != nil {
			return nil, err
		}
		if d.Found != "" {
			all = append(all, d)
		}
	}
	slices.SortStableFunc(all, func(a, b Difference) int { return cmp.Compare(a.Dotted(), b.Dotted()) })
	return all, s.settleNames(ctx, all)
}

// compare describes files whose UUID the database knows. It leaves Found empty if they are old.
func (s *survey) compare(ctx context.Context, d *Difference, known []*knownTable) error {
	// A file from before a table was registered is one that somebody chose to pass over.
	if slices.ContainsFunc(known, func(t *knownTable) bool { return versionOf(t.file) > versionOf(d.Files[0]) }) ||
		!slices.ContainsFunc(known, func(t *knownTable) bool { return d.WrittenAt.After(t.createdAt.Add(-clockSkew)) }) {
		return nil
	}
	if live := slices.DeleteFunc(slices.Clone(known), func(t *knownTable) bool { return t.deletionID != "" }); len(live) > 0 {
		known = live
	}
	t := known[len(known)-1]
	d.Found, d.Path, d.Current, d.table = NewerVersion, t.path, t.MetadataFile, t
	follows, err := s.follows(ctx, d.Files[0], t)
	switch {
	case t.deletionID != "":
		d.skip("it is deletion %s here, but was written to since: restore it before it is purged, and reconcile again", t.deletionID)
	case len(known) > 1:
		d.skip("%d tables have its UUID: register the file, with overwrite, as the one that it belongs to", len(known))
	case !follows && len(d.Files) == 1:
		d.skip("it does not follow from the current file, so taking it would drop a commit: register it under another name to compare the two, or remove it if its commit failed")
	case t.borrowed():
		d.Note = "the table was registered and is not adopted, so this may be another catalog's commit"
	}
	return err
}

// identify names a table that the database does not have, by its folder. It leaves
// Found empty for the files that a purge has kept, or is removing.
func (s *survey) identify(ctx context.Context, d *Difference) error {
	r, file := s.db.Read(ctx), d.Files[0]
	claims, err := s.rivalClaims(r, "", file)
	if err != nil || slices.ContainsFunc(claims, func(cl claim) bool {
		// A folder that the catalog made was one table's alone, and another may have been used again.
		return cl.state != claimUsed && (strings.HasSuffix(cl.Location.Base(), d.uuid) || d.WrittenAt.Before(cl.changedAt.Add(clockSkew)))
	}) {
		return err
	}
	d.Found = UnknownTable
	home := file.Dir().Dir()
	namespaces, err := sqldb.All(r, (*namespace).fields, "SELECT "+namespaceColumns+" FROM namespace_meta s WHERE s.deletion_id IS NULL")
	namespaces = slices.DeleteFunc(namespaces, func(n namespace) bool { return !s.allocatesIn(n, home.Dir()) })
	name := strings.TrimSuffix(home.Base(), "-"+d.uuid)
	slug, usual := strings.CutSuffix(home.Dir().Base(), ".db")
	switch {
	case file.Dir().Base() != "metadata" || ledger.CheckName(name) != nil || len(namespaces) > 1 || len(namespaces) == 0 && (!usual || ledger.CheckName(slug) != nil):
		d.skip("its folder does not tell its name: register it yourself")
		return err
	case len(namespaces) == 1:
		d.Path = ledger.Path{Namespace: namespaces[0].levels, Name: name}
	default:
		d.Path = ledger.Path{Namespace: []string{slug}, Name: name}
	}
	d.Note = "named after its folder; a purge keeps its files until you adopt it"
	return err
}

// allocatesIn reports whether a namespace's new tables go into a folder.
func (s *survey) allocatesIn(n namespace, dir storage.Location) bool {
	l := s.canonical(s.allocate(n, "", uuid.Nil))
	return l != "" && l.Dir() == dir
}

// vet skips what could be taken only by guessing, or would not be readable.
func (s *survey) vet(ctx context.Context, d *Difference) error {
	if len(d.Files) > 1 {
		d.skip("%d files have the newest version, and only one can have been committed: remove the others, or register the right one yourself", len(d.Files))
		return nil
	}
	missing, err := tablefiles.Verify(ctx, s.files, d.Files[0])
	if missing.Count > 0 {
		d.skip("it lacks %s, such as %s", ledger.Counted(missing.Count, "file"), missing.Examples[0])
	}
	return err
}

// settleNames adds part of its UUID to the name of an unknown table, if anything else has or wants that name.
func (s *survey) settleNames(ctx context.Context, all []Difference) error {
	wanted := map[string]int{}
	for _, d := range all {
		wanted[tableKey(d.Path)]++
	}
	for i := range all {
		d := &all[i]
		if d.Found != UnknownTable || d.Name == "" {
			continue
		}
		_, taken, err := ledger.HolderOf(s.db.Read(ctx), tableKey(d.Path))
		if err != nil {
			return err
		}
		if taken || wanted[tableKey(d.Path)] > 1 {
			d.Name = fmt.Sprintf("%s_%.8s", d.Name, d.uuid)
		}
	}
	return nil
}

// CheckStorage returns the damage that only storage shows: a database that is
// behind it, and live tables whose current version cannot be read whole.
func (c *Catalog) CheckStorage(ctx context.Context) ([]ledger.Finding, error) {
	s, err := c.survey(ctx)
	if err != nil {
		return nil, err
	}
	differences, err := s.differences(ctx)
	if err != nil {
		return nil, err
	}
	var findings []ledger.Finding
	for _, d := range differences {
		if d.Found == UnknownTable {
			findings = append(findings, ledger.Finding{Subject: string(d.Files[0]), Problem: "the warehouse has a table that the database does not: see reprieve reconcile"})
		} else {
			findings = append(findings, ledger.Finding{Subject: d.Dotted(), Problem: "storage has a newer metadata file than the database does: see reprieve reconcile"})
		}
	}
	for _, t := range s.tables {
		if t.deletionID != "" || !c.files.Covers(t.file) {
			continue
		}
		missing, err := tablefiles.Verify(ctx, c.files, t.file)
		if err != nil {
			return nil, fmt.Errorf("looking at the files of %s: %w", t.path.Dotted(), err)
		}
		if missing.Count == 0 {
			continue
		}
		// A commit or a purge may have come between the row and the files.
		if now, err := findTable(c.db.Read(ctx), t.kind, t.path); err == nil && now.MetadataFile == t.MetadataFile {
			findings = append(findings, ledger.Finding{Subject: t.path.Dotted(), Problem: fmt.Sprintf("%s, such as %s", missing.Describe(), missing.Examples[0])})
		} else if err != nil && !errors.Is(err, problem.NotFound) {
			return nil, err
		}
	}
	return findings, nil
}
