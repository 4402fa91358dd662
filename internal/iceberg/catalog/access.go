package catalog

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// Every method that a request can reach asks before it looks, so that a refusal does not tell whether a name is taken.

// allow refuses an action on the table or view at any of some paths.
func (c *Catalog) allow(ctx context.Context, action access.Action, paths ...ledger.Path) error {
	by := c.ledger.Caller(ctx)
	for _, p := range paths {
		if err := by.Allow(action, access.Table(p.Namespace, p.Name)); err != nil {
			return err
		}
	}
	return nil
}

func (c *Catalog) allowIn(ctx context.Context, action access.Action, levels []string) error {
	return c.ledger.Caller(ctx).Allow(action, access.Namespace(levels))
}

// allowLoad is [Catalog.allow] for a read. Asked for sales.orders.snapshots, a Java client tries
// that as a table, and goes on to the snapshots of sales.orders only if it is told that there is none.
func (c *Catalog) allowLoad(ctx context.Context, kind metadata.Kind, p ledger.Path) error {
	err := c.allow(ctx, access.Read, p)
	if err != nil && len(p.Namespace) > 1 && c.allow(ctx, access.Read, pathOf(p.Namespace)) == nil {
		return noSuch(kind, p)
	}
	return err
}

// allowNamespace refuses to create a namespace. Its location decides where everybody's tables in it go, so that takes a grant on all of it.
func (c *Catalog) allowNamespace(ctx context.Context, levels []string, properties map[string]string) error {
	if properties["location"] != "" {
		return cmp.Or(c.allowIn(ctx, access.Write, levels), c.allowPlace(ctx, properties["location"]))
	}
	return c.allowIn(ctx, access.Create, levels)
}

// allowName keeps a caller who may create a namespace, but not write all of it, from taking its name from a deletion.
func (c *Catalog) allowName(r sqldb.Reader, levels []string) error {
	if c.allowIn(r.Context(), access.Write, levels) == nil {
		return nil
	}
	holder, _, err := ledger.HolderOf(r, namespaceKey(levels))
	if err == nil && holder.DeletionID != "" {
		err = problem.Forbidden.Errorf("the name of namespace %s is reserved by a deletion: ask a writer of that namespace to restore or release it", ledger.FormatLevels(levels))
	}
	return err
}

// keepLabels gives a table that is registered again the owner and tags that it had, unless an admin registers
// it. Otherwise any writer could take a table from its owner by an unregister and a register.
func (c *Catalog) keepLabels(tx *sqldb.Tx, nc *newTable) error {
	if nc.doc.UUID() == "" || c.allow(tx.Context(), access.Manage, nc.path) == nil {
		return nil
	}
	id, err := sqldb.Value[string](tx, "SELECT table_id FROM table_meta WHERE table_uuid = ? AND table_id <> ? ORDER BY table_id DESC LIMIT 1", nc.doc.UUID(), nc.id)
	if err != nil || id == "" {
		return err
	}
	earlier, err := tableByID(tx, id)
	// Anybody can write any UUID into a metadata file.
	if err != nil || !c.ledger.May(tx.Context(), access.Read, string(earlier.kind), earlier.path) {
		return err
	}
	return inheritLabels(tx, nc.id, id)
}

func inheritLabels(tx *sqldb.Tx, heir, from string) error {
	labels, err := labelsOf(tx, from)
	if labels.Owner != "" {
		tx.Exec("DELETE FROM table_owner WHERE table_id = ?", heir)
		insertOwner(tx, heir, labels.Owner)
	}
	tx.Exec("DELETE FROM table_tag WHERE table_id = ?", heir)
	for _, tag := range labels.Tags {
		tx.Exec("INSERT INTO table_tag (table_id, tag) VALUES (?, ?)", heir, tag)
	}
	return err
}

// keepRuled notes how much of the floor of a table that leaves its name only a catalog admin may cut short. That is what
// a rule gave, or all of it if a mere writer takes the table to other admins, of whom they may be one. Its row is locked.
func (c *Catalog) keepRuled(tx *sqldb.Tx, t *row, to ledger.Path, floor time.Duration) error {
	p, err := c.ledger.PolicyAt(tx, t.policyRevision)
	if err != nil || floor == 0 {
		return err
	}
	manages := func(at ledger.Path) bool { return c.ledger.May(tx.Context(), access.Manage, string(t.kind), at) }
	ruled := c.ledger.RuledRetention(p, string(t.kind), t.path)
	if !manages(t.path) && (manages(to) || !slices.Equal(t.path.Namespace, to.Namespace)) {
		ruled = floor
	}
	if ruled > 0 {
		tx.Exec("UPDATE table_meta SET ruled_floor = ? WHERE table_id = ? AND (ruled_floor IS NULL OR ruled_floor < ?)", ruled, t.id, ruled)
	}
	return nil
}

func ruledFloor(r sqldb.Reader, tableID string) (time.Duration, error) {
	floors, _, err := sqldb.One(r, func(d *[2]time.Duration) []any { return []any{&d[0], &d[1]} },
		"SELECT ruled_floor, retention_floor FROM table_meta WHERE table_id = ?", tableID)
	return min(floors[0], floors[1]), err // a move by a catalog admin ends both
}

// Delegate implements [ledger.Delegable]. An order to purge files also takes those that were
// there before the table, which may belong to somebody of whom the catalog knows nothing.
func (c tableData) Delegate(r sqldb.Reader, record ledger.Record) (time.Duration, error) {
	if record.DataOrdered && record.PurgeData {
		d, err := detailsOf(record)
		folders, failure := c.foldersOf(r, record.EntityID)
		if err = errors.Join(err, failure); err != nil {
			return 0, err
		}
		foreign := d.borrowed() || d.Unregistered
		for _, f := range folders {
			foreign = foreign || !f.Allocated && !f.OwnedSince.IsZero()
		}
		if foreign {
			return 0, problem.Forbidden.Errorf("%s was registered, unregistered or given a location by its client, so its files may be somebody else's: only a catalog admin can order them purged", record.Dotted())
		}
	}
	return ruledFloor(r, record.EntityID)
}

// mayEndWindow keeps an admin of a namespace from closing a window that is not theirs to close.
func (c *Catalog) mayEndWindow(ctx context.Context, t row) error {
	if c.ledger.CatalogAdmin(ctx) {
		return nil
	}
	r := c.db.Read(ctx)
	p, err := c.ledger.PolicyAt(r, t.policyRevision)
	if err != nil {
		return err
	}
	floor, err := ruledFloor(r, t.id)
	if err != nil {
		return err
	}
	extended, err := ledger.ExtendedUntil(r, string(t.kind), t.id)
	var why string
	switch {
	case err != nil:
		return err
	case c.ledger.RuledRetention(p, string(t.kind), t.path) > 0:
		why = "a catalog admin's rule"
	case floor > 0:
		why = "an earlier name"
	case c.ledger.Now().Before(extended):
		why = "a catalog admin's extension"
	default:
		return nil
	}
	return problem.Forbidden.Errorf("%s sets the retention of %s, and only a catalog admin can end its window sooner: leave out --now", why, t.path.Dotted())
}
