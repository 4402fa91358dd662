package catalog

import (
	"context"
	"errors"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/metadata"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/tablefiles"
)

// Register adds a table or a view whose metadata file exists already. Its files
// may be another catalog's, so no purge removes them unless an admin says so.
//
// With overwrite, a live table of that name is dropped in the same transaction,
// restorably, and its files are kept.
func (c *Catalog) Register(ctx context.Context, kind metadata.Kind, p ledger.Path, metadataFile string, overwrite bool) (Table, error) {
	return c.onceTable(ctx, kind, p, func() (Table, error) {
		nc, err := c.greet(ctx, kind, p)
		if taken := new(ledger.NameTakenError); overwrite && errors.As(err, &taken) && taken.Holder.DeletionID == "" {
			err = nil
		}
		if err != nil {
			return Table{}, refuseName(string(kind), err)
		}
		nc.MetadataFile, nc.Registered = metadataFile, true
		if err := c.bidForFiles(ctx, nc); err != nil {
			return Table{}, err
		}
		err = c.db.Update(ctx, func(tx *sqldb.Tx) error {
			c.remember(tx, outcome[Table]{Value: nc.table()})
			n, err := nc.lockNamespace(tx)
			if err == nil && overwrite {
				err = c.makeWay(tx, kind, p)
			}
			if err != nil {
				return err
			}
			return c.admitInto(tx, n, nc)
		})
		if err != nil {
			c.withdraw(ctx, nc.bid)
			return Table{}, refuseName(string(kind), err)
		}
		return nc.table(), nil
	})
}

// bidForFiles reads the document of a table to register, and bids for its locations.
func (c *Catalog) bidForFiles(ctx context.Context, nc *newcomer) error {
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
	places, err := c.places(nc.doc)
	if err != nil {
		return err
	}
	if !covered(places, file) {
		places = append(places, tablefiles.Place{Location: file})
	}
	if nc.bid, err = c.makeBid(ctx, nc.id, places); err != nil {
		return err
	}
	if err = c.outlivedPurge(ctx, nc.bid, nc.MetadataFile); err != nil {
		c.withdraw(ctx, nc.bid)
	}
	return err
}

// makeWay drops the live table that a registration overwrites, if there is one.
func (c *Catalog) makeWay(tx *sqldb.Tx, kind metadata.Kind, p ledger.Path) error {
	old, err := findTable(tx, kind, p)
	if errors.Is(err, problem.NotFound) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = c.dropRow(tx, &old, ledger.Subject{Displaced: true, KeepFiles: true, Reason: "overwritten by a registration"})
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
			r, err := c.dropRow(tx, &t, ledger.Subject{Displaced: true, KeepFiles: true, Reason: "unregistered"})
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
