package catalog

import (
	"context"
	"errors"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/fileindex"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// asRegistered reports whether a table is another catalog's, and has had no change of its own here.
func asRegistered(r sqldb.Reader, t *row) (bool, error) {
	if !t.borrowed() || t.version == 1 {
		return t.borrowed(), nil
	}
	refreshed, err := sqldb.Value[int64](r, "SELECT refreshed_version FROM table_meta WHERE table_id = ?", t.id)
	return refreshed == t.version, err
}

func errChangedHere(t *row) error {
	return problem.Conflict.Errorf("%s has been created, changed or adopted here, and that would be lost: to take another version, register it with overwrite", t.path.Dotted())
}

// Refresh moves a registered table or view on to another of its own metadata
// files, which the catalog that it came from has written. Unlike a registration
// that overwrites, that is a commit: nothing is dropped.
func (c *Catalog) Refresh(ctx context.Context, p ledger.Path, metadataFile string) error {
	if err := c.allow(ctx, access.Write, p); err != nil {
		return err
	}
	if metadataFile == "" {
		return problem.Invalid.Errorf("metadata_location must name the new metadata file")
	}
	r := c.db.Read(ctx)
	t, err := findTable(r, anyKind, p)
	if err != nil || t.MetadataFile == metadataFile {
		return err
	}
	if untouched, err := asRegistered(r, &t); err != nil {
		return err
	} else if !untouched {
		return errChangedHere(&t)
	}
	next := &newTable{row: t}
	next.MetadataFile = metadataFile
	if err := c.claimRegistered(ctx, next); err != nil {
		return err
	}
	defer c.cancelClaim(ctx, next.claims) // on success, those of the folders that it has already
	if !strings.EqualFold(next.doc.UUID(), t.UUID) {
		return problem.Conflict.Errorf("the metadata file %s is another %s's: its UUID is %s, not %s", metadataFile, t.kind, next.doc.UUID(), t.UUID)
	}
	if base, unreadable := c.document(ctx, &t); unreadable == nil { // the source may have trimmed it
		if err := c.refuseReplacement(r, &t, base, next.doc); err != nil {
			return err
		}
	}
	had, err := c.foldersOf(r, t.id)
	if err != nil {
		return err
	}
	next.claims.folders = uncovered(next.claims.folders, had)
	err = c.commitWritten(ctx, t.MetadataFile, next, func(tx *sqldb.Tx) {
		tx.Exec("UPDATE table_meta SET refreshed_version = version WHERE table_id = ?", t.id)
	})
	if errors.Is(err, ErrOvertaken) {
		return problem.Conflict.Errorf("%s changed meanwhile: try again", p.Dotted())
	}
	return err
}

// commitWritten is a commit whose metadata file somebody else has written, any
// number of versions after baseFile. The caller has claimed its locations.
func (c *Catalog) commitWritten(ctx context.Context, baseFile string, next *newTable, also func(*sqldb.Tx)) error {
	base, err := c.parse(ctx, c.canonical(baseFile))
	if err != nil {
		return err
	}
	lost := base == nil // a later commit has trimmed it
	if lost {
		base = next.doc
	}
	change, err := c.indexChange(next.id, next.MetadataFile, next.doc, base)
	if err != nil {
		return err
	}
	// The index has seen none of the commits between.
	change.Whole, change.Added, change.Replaced = true, metadata.Addition{}, baseFile
	if lost { // Anything may have expired, and only that file's copy can tell a rewind what.
		change.Removes, change.Replaced = true, ""
	}
	return c.index.Update(ctx, []fileindex.Change{change}, func(tx *sqldb.Tx) error {
		if err := c.apply(tx, &prepared{newTable: next, base: Table{MetadataFile: baseFile, Document: base}, written: true}); err != nil {
			return err
		}
		if lost {
			replaceColumns(tx, next.id, next.doc.Columns())
		}
		also(tx)
		return nil
	})
}
