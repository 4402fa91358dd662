package catalog

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/fileindex"
	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// Register adds a table or a view whose metadata file exists already. Its files
// may be another catalog's, so no purge removes them unless an admin says so.
//
// With overwrite, a live table of that name is dropped in the same transaction,
// restorably, and its files are kept. Another version of the same table inherits
// its owner and tags and, if it is one of that table's own, its files too.
func (c *Catalog) Register(ctx context.Context, kind metadata.Kind, p ledger.Path, metadataFile string, overwrite bool) (Table, error) {
	if err := c.allow(ctx, access.Write, p); err != nil {
		return Table{}, err
	}
	return c.onceTable(ctx, kind, p, func() (Table, error) {
		nc, err := c.checkNewName(ctx, kind, p)
		if taken := new(ledger.NameTakenError); overwrite && errors.As(err, &taken) && taken.Holder.DeletionID == "" {
			err = nil
		}
		if err != nil {
			return Table{}, refuseName(string(kind), err)
		}
		// A database from a backup would have forgotten that this table uses the files.
		if err := c.ledger.AdvanceMark(ctx, string(kind)); err != nil {
			return Table{}, err
		}
		nc.MetadataFile, nc.Registered, nc.arrival = metadataFile, true, history.Registered
		if err := c.claimRegistered(ctx, nc); err != nil {
			return Table{}, err
		}
		change := fileindex.Change{TableID: nc.id, Folders: []storage.Location{nc.claims.folders[0].Location}, MetadataFile: metadataFile, New: true, Whole: true}
		err = c.index.Update(ctx, []fileindex.Change{change}, func(tx *sqldb.Tx) error {
			c.remember(tx, outcome[Table]{Value: nc.table()})
			n, err := nc.lockNamespace(tx)
			switch {
			case err != nil:
				return err
			case overwrite:
				return c.overwrite(tx, n, *nc)
			}
			return c.insertRegistered(tx, n, nc)
		})
		if err != nil {
			c.cancelClaim(ctx, nc.claims)
			return Table{}, refuseName(string(kind), err)
		}
		return nc.table(), nil
	})
}

// claimRegistered reads the document of a table to register, and claims its locations.
func (c *Catalog) claimRegistered(ctx context.Context, nc *newTable) error {
	file, err := c.resolve(nc.MetadataFile)
	if err == nil {
		err = c.allowAt(ctx, folder{Folder: tablefiles.Folder{Location: file}})
	}
	if err != nil {
		return err
	}
	if nc.doc, err = c.readDocument(ctx, nc.kind, nc.MetadataFile); errors.Is(err, ErrNoFile) {
		return problem.Invalid.Errorf("%s", err.Error())
	} else if err != nil {
		return err
	}
	if err := nc.doc.Validate(); err != nil {
		return err
	}
	folders, err := c.folders(nc.doc)
	if err != nil {
		return err
	}
	if !covered(folders, file) {
		folders = append(folders, folder{Folder: tablefiles.Folder{Location: file}})
	}
	for i := range folders {
		folders[i].OwnedSince = time.Now()
	}
	if nc.claims, err = c.beginClaim(ctx, folders); err != nil {
		return err
	}
	if err = c.stillWhole(ctx, nc.claims, file); err != nil {
		c.cancelClaim(ctx, nc.claims)
	}
	return err
}

// stillWhole refuses a metadata file that has lost files since it was read. Until
// its locations were claimed, a purge or a commit's trim could remove them.
func (c *Catalog) stillWhole(ctx context.Context, claims pendingClaims, file storage.Location) error {
	if slices.Contains(claims.trimming, file) {
		return problem.Conflict.Errorf("the metadata file %s is being removed, as its table's write.metadata.delete-after-commit.enabled asks: register a newer one", file)
	}
	if !claims.overPurged {
		there, err := c.files.Exists(ctx, file)
		if err == nil && !there {
			err = problem.Invalid.Errorf("the metadata file %s does not exist", file)
		}
		return err
	}
	missing, err := tablefiles.Verify(ctx, c.files, file)
	if err == nil && missing.Count > 0 {
		err = problem.Conflict.Errorf("the table's location was purged, and it lacks %s, such as %s", ledger.Counted(missing.Count, "file"), strings.Join(missing.Examples, ", "))
	}
	return err
}

// overwrite inserts a new table in place of the live one that has its name, if there is one.
// It changes its own copy of nc, since the transaction may run again.
func (c *Catalog) overwrite(tx *sqldb.Tx, n namespace, nc newTable) error {
	old, err := findTable(tx, nc.kind, nc.path)
	if errors.Is(err, problem.NotFound) {
		return c.insertRegistered(tx, n, &nc)
	} else if err != nil {
		return err
	}
	if err := c.refuseProtectedRow(tx, &old, Replaced); err != nil {
		return err
	}
	had, err := c.foldersOf(tx, old.id)
	if err != nil {
		return err
	}
	file, err := storage.Parse(nc.MetadataFile)
	if err == nil && old.UUID == nc.doc.UUID() && !old.borrowed() && covered(had, c.files.Canonical(file)) {
		nc.Registered, nc.AdoptedAt, nc.inherited, old.SupersededBy = old.Registered, old.AdoptedAt, had, nc.id
	}
	if _, err := c.dropRow(tx, &old, drop{keepFiles: true, displacedBy: "overwritten by a registration"}); err != nil {
		return err
	}
	if old.UUID != nc.doc.UUID() {
		return c.insertRegistered(tx, n, &nc)
	}
	if err := c.insertInto(tx, n, &nc); err != nil {
		return err
	}
	return inheritLabels(tx, nc.id, old.id)
}

func (c *Catalog) insertRegistered(tx *sqldb.Tx, n namespace, nc *newTable) error {
	if err := c.insertInto(tx, n, nc); err != nil {
		return err
	}
	return c.keepLabels(tx, nc)
}

// Unregister takes a table out of the catalog, and returns it as it then was.
// That is a deletion like any other, except that no purge removes its files.
func (c *Catalog) Unregister(ctx context.Context, p ledger.Path) (Table, ledger.ID, error) {
	if err := c.allow(ctx, access.Write, p); err != nil {
		return Table{}, "", err
	}
	type result struct {
		Table
		DeletionID ledger.ID `json:"deletion_id"`
	}
	done, err := once(ctx, c, func() (done result, err error) {
		err = c.db.Update(ctx, func(tx *sqldb.Tx) error {
			t, err := findTable(tx, metadata.Table, p)
			if err != nil {
				return err
			}
			t.Unregistered = true
			// The name is freed, so that the table can be registered again.
			r, err := c.dropRow(tx, &t, drop{keepFiles: true, displacedBy: "unregistered"})
			done = result{Table{MetadataFile: t.MetadataFile}, r.ID}
			c.remember(tx, outcome[result]{Value: done})
			return err
		})
		return done, err
	})
	if err != nil {
		return Table{}, "", err
	}
	if done.Document, err = c.readDocument(ctx, metadata.Table, done.MetadataFile); err != nil {
		err = problem.Unknown.Errorf("the table was unregistered by deletion %s, but its metadata cannot be read: %s", done.DeletionID, err.Error())
	}
	return done.Table, done.DeletionID, err
}

// Adopt says that the files which a table names in its locations belong to this
// catalog, however old they are, so that a purge may remove them.
func (c *Catalog) Adopt(ctx context.Context, p ledger.Path) error {
	if err := c.ledger.Caller(ctx).Allow(access.Manage, access.Catalog); err != nil {
		return err
	}
	err := c.db.Update(ctx, func(tx *sqldb.Tx) error {
		t, err := findTable(tx, anyKind, p)
		if err == nil {
			c.adopt(tx, &t)
		}
		return err
	})
	if err == nil {
		c.log.InfoContext(ctx, "table adopted", "actor", ledger.CallerOf(ctx).Actor, "table", p.Dotted())
	}
	return err
}

func (c *Catalog) adopt(tx *sqldb.Tx, t *row) {
	if t.Registered {
		t.update(tx, sqldb.ErrStale, "adopted_at = ?, version = version + 1", c.ledger.Now())
	} else {
		t.lock(tx, sqldb.ErrStale)
	}
	tx.Exec("UPDATE location_claim SET owned_since = NULL WHERE table_id = ?", t.id)
}
