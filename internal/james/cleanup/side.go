package cleanup

import (
	"context"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

// removeSides removes a mailbox's rows from every table but the indexes.
func (c *Cleaner) removeSides(ctx context.Context, m Mailbox) error {
	for _, table := range c.store.Layout.Owned(keyspace.Mailbox) {
		var err error
		switch {
		case table.Role == keyspace.Index, table.Role == keyspace.Identity:
		case table.Reach == keyspace.ByKey:
			err = c.Partition(ctx, table, table.Value(m.ID))
		case table.Reach == keyspace.ByACL:
			err = c.removeRights(ctx, table, m.ID)
		}
		if err != nil {
			return err
		}
	}
	if err := c.removePaths(ctx, m); err != nil {
		return err
	}
	return c.progress(ctx)
}

// Partition drops the partition of a table that is keyed by its owner, and counts its rows.
func (c *Cleaner) Partition(ctx context.Context, table *keyspace.Table, key keyspace.Cell) error {
	where := " WHERE " + table.Column + " = ?"
	// By pages, since count(*) times out on a large partition.
	var rows int64
	for _, err := range c.store.Rows(ctx, keyspace.CQL(table.Select(table.Column)+where, key)) {
		if err != nil {
			return err
		}
		rows++
	}
	if rows == 0 {
		return nil
	}
	if err := c.write(ctx, keyspace.CQL("DELETE FROM "+table.Table+where, key)); err != nil {
		return err
	}
	c.Removed(table.Table, rows)
	return nil
}

func (c *Cleaner) removeRights(ctx context.Context, table *keyspace.Table, mailbox keyspace.ID) error {
	users, err := c.store.Sharees(ctx, mailbox)
	if err != nil {
		return err
	}
	rows, err := c.store.Gather(ctx, keyspace.In("SELECT username, mailboxid FROM "+table.Table+" WHERE username IN ? AND mailboxid = ?", users, mailbox))
	if err != nil {
		return err
	}
	var removals []keyspace.Statement
	for _, row := range rows {
		removals = append(removals, removal(table, row))
	}
	if err := c.write(ctx, removals...); err != nil {
		return err
	}
	c.Removed(table.Table, int64(len(rows)))
	return nil
}

// removePaths removes names that James's read repair has put back. A new mailbox
// may have the same name by now, so they are chosen by id.
func (c *Cleaner) removePaths(ctx context.Context, m Mailbox) error {
	if m.User == "" {
		return nil
	}
	paths, err := c.store.Paths(ctx, m.User)
	if err != nil {
		return err
	}
	for _, p := range paths {
		if p.Mailbox == m.ID {
			if err := c.write(ctx, p.Removal()); err != nil {
				return err
			}
			c.Removed(p.Table.Table, 1)
		}
	}
	return nil
}

// leftovers returns the mailboxes that have rows again.
func (c *Cleaner) leftovers(ctx context.Context, mailboxes []Mailbox) (left []Mailbox, err error) {
	if c.planning() {
		return nil, nil
	}
	for _, m := range mailboxes {
		var looks []keyspace.Statement
		for _, table := range c.store.Layout.Owned(keyspace.Mailbox) {
			if table.Reach == keyspace.ByKey {
				looks = append(looks, keyspace.CQL(table.Select(table.Column)+" WHERE "+table.Column+" = ? LIMIT 1", table.Value(m.ID)))
			}
		}
		rows, err := c.store.Gather(ctx, looks)
		if err != nil {
			return nil, err
		}
		if len(rows) > 0 {
			left = append(left, m)
		}
	}
	return left, nil
}
