package catalog

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// Rename gives a table or a view another name, in any namespace. Its files stay where they are.
func (c *Catalog) Rename(ctx context.Context, kind metadata.Kind, from, to ledger.Path) error {
	if err := cmp.Or(checkPath(to), c.allow(ctx, access.Write, from, to)); err != nil {
		return err
	}
	_, err := once(ctx, c, func() (struct{}, error) {
		err := c.db.Update(ctx, func(tx *sqldb.Tx) error {
			t, err := findTable(tx, kind, from)
			if err != nil {
				return err
			}
			if tableKey(from) == tableKey(to) {
				return &ledger.NameTakenError{Path: to, Holder: ledger.Holder{EntityType: string(kind)}}
			}
			c.remember(tx, outcome[struct{}]{})
			if err := c.move(tx, &t, to); err != nil {
				return err
			}
			return c.ledger.ClaimName(tx, string(kind), t.id, to)
		})
		if taken := new(ledger.NameTakenError); errors.As(err, &taken) && taken.Holder.DeletionID == "" {
			err = ErrExists.Errorf("Cannot rename %s to %s. %s already exists", from.Dotted(), to.Dotted(), title(taken.Holder.EntityType))
		}
		return struct{}{}, refuseName(string(kind), err)
	})
	return err
}

// move puts t's row at another path, and frees its name. The caller claims the new one.
func (c *Catalog) move(tx *sqldb.Tx, t *row, to ledger.Path) error {
	from := t.path
	if err := c.refuseProtectedRow(tx, t, Renamed); err != nil {
		return err
	}
	n, err := findNamespace(tx, to.Namespace)
	if err != nil {
		return err
	}
	held := c.ledger.MayMove(tx, string(t.kind), from, to)
	floor, err := c.floorAfterMove(tx, t, to)
	if err != nil {
		return err
	}
	n.lock(tx, sqldb.Shared)
	t.update(tx, sqldb.ErrStale, "namespace_id = ?, name = ?, name_key = ?, retention_floor = ?, version = version + 1", n.id, to.Name, tableKey(to), floor)
	if held != nil { // It is the reason only if the table and the namespace are still there.
		return held
	}
	if err := c.keepRuled(tx, t, to, floor); err != nil {
		return err
	}
	c.ledger.FreeName(tx, string(t.kind), t.id, from)
	c.index.Touch(tx, t.id) // Another rule may apply there.
	t.namespaceID, t.path, t.floor, t.version = n.id, to, floor, t.version+1
	return c.record(tx, *t, history.Renamed(from, to))
}

// floorAfterMove returns the least retention of a table that takes another name. Policy goes
// by names, and a writer must not shorten a retention by changing one, unless a rule lets them.
func (c *Catalog) floorAfterMove(tx *sqldb.Tx, t *row, to ledger.Path) (time.Duration, error) {
	if c.ledger.CatalogAdmin(tx.Context()) {
		return 0, nil
	}
	p, err := c.ledger.PolicyAt(tx, t.policyRevision)
	if err != nil || c.ledger.Terms(p, string(t.kind), to).Settings[RenamedRetention] == Waive {
		return 0, err
	}
	return max(t.floor, time.Duration(c.ledger.Terms(p, string(t.kind), t.path).Retention)), nil
}
