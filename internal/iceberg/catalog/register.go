package catalog

import (
	"context"
	"errors"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// Register adds a table or a view whose metadata file exists already. Its files
// may be another catalog's, so no purge removes them unless an admin says so.
//
// With overwrite, a live table of that name is dropped in the same transaction,
// restorably, and its files are kept. Another version of the same table inherits
// its owner and tags.
func (c *Catalog) Register(ctx context.Context, kind metadata.Kind, p ledger.Path, metadataFile string, overwrite bool) (Table, error) {
	return c.onceTable(ctx, kind, p, func() (Table, error) {
		nc, err := c.checkNewName(ctx, kind, p)
		if taken := new(ledger.NameTakenError); overwrite && errors.As(err, &taken) && taken.Holder.DeletionID == "" {
			err = nil
		}
		if err != nil {
			return Table{}, refuseName(string(kind), err)
		}
		nc.MetadataFile, nc.Registered = metadataFile, true
		if err := c.claimRegistered(ctx, nc); err != nil {
			return Table{}, err
		}
		err = c.db.Update(ctx, func(tx *sqldb.Tx) error {
			c.remember(tx, outcome[Table]{Value: nc.table()})
			n, err := nc.lockNamespace(tx)
			switch {
			case err != nil:
				return err
			case overwrite:
				return c.overwrite(tx, n, nc)
			}
			return c.insertInto(tx, n, nc)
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
		folders = append(folders, tablefiles.Folder{Location: file})
	}
	if nc.claims, err = c.beginClaim(ctx, nc.id, folders); err != nil {
		return err
	}
	if err = c.outlivedPurge(ctx, nc.claims, nc.MetadataFile); err != nil {
		c.cancelClaim(ctx, nc.claims)
	}
	return err
}

// overwrite admits a newTable in place of the live table that has its name, if there is one.
func (c *Catalog) overwrite(tx *sqldb.Tx, n namespace, nc *newTable) error {
	old, err := findTable(tx, nc.kind, nc.path)
	if errors.Is(err, problem.NotFound) {
		return c.insertInto(tx, n, nc)
	} else if err != nil {
		return err
	}
	if _, err := c.dropRow(tx, &old, drop{keepFiles: true, displacedBy: "overwritten by a registration"}); err != nil {
		return err
	}
	if err := c.insertInto(tx, n, nc); err != nil || old.UUID != nc.doc.UUID() {
		return err
	}
	labels, err := contents(tx, " WHERE table_id = ?", old.id)
	if labels.Owner != "" {
		tx.Exec("DELETE FROM table_owner WHERE table_id = ?", nc.id)
		insertOwner(tx, nc.id, string(labels.Owner))
	}
	for _, tag := range labels.Tags {
		tx.Exec("INSERT INTO table_tag (table_id, tag) VALUES (?, ?)", nc.id, tag)
	}
	return err
}

// Unregister takes a table out of the catalog, and returns it as it then was.
// That is a deletion like any other, except that no purge removes its files.
func (c *Catalog) Unregister(ctx context.Context, p ledger.Path) (Table, ledger.ID, error) {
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

// Adopt says that a registered table's files belong to this catalog, so that a purge may remove them.
func (c *Catalog) Adopt(ctx context.Context, p ledger.Path) error {
	err := c.db.Update(ctx, func(tx *sqldb.Tx) error {
		t, err := findTable(tx, anyKind, p)
		if err == nil && t.Registered {
			t.update(tx, sqldb.ErrStale, "adopted_at = ?, version = version + 1", c.ledger.Now())
		}
		return err
	})
	if err == nil {
		c.log.InfoContext(ctx, "table adopted", "actor", ledger.CallerOf(ctx).Actor, "table", p.Dotted())
	}
	return err
}
