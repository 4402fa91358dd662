package cleanup

import (
	"context"
	"slices"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

// removeSideRows removes the mailboxes' rows from every table but the indexes.
func (c *Cleaner) removeSideRows(ctx context.Context, mailboxes []Mailbox) error {
	for _, table := range c.store.Layout.Owned(keyspace.Mailbox) {
		switch {
		case table.Role == keyspace.Index, table.Role == keyspace.Identity:
		case table.Reach == keyspace.ByKey:
			if err := c.Partition(ctx, table, keysOf(table, mailboxes)...); err != nil {
				return err
			}
		case table.Reach == keyspace.ByACL:
			for _, m := range mailboxes {
				if err := c.removeRights(ctx, table, m.ID); err != nil {
					return err
				}
			}
		}
	}
	if err := c.removePaths(ctx, mailboxes); err != nil {
		return err
	}
	return c.progress(ctx)
}

func keysOf(table *keyspace.Table, mailboxes []Mailbox) []keyspace.Cell {
	keys := make([]keyspace.Cell, len(mailboxes))
	for i, m := range mailboxes {
		keys[i] = table.Value(m.ID)
	}
	return keys
}

// Partition drops partitions of a table that is keyed by its owner, and counts their rows.
func (c *Cleaner) Partition(ctx context.Context, table *keyspace.Table, keys ...keyspace.Cell) error {
	where := " WHERE " + table.Column + " IN ?"
	var found []keyspace.Cell
	var rows int64
	// By pages, since count(*) times out on a large partition.
	for _, st := range keyspace.In(table.Select(table.Column)+where, keys) {
		for row, err := range c.store.Rows(ctx, st) {
			if err != nil {
				return err
			}
			if key := row.Cell(table.Column); len(found) == 0 || !slices.Equal(found[len(found)-1], key) {
				found = append(found, key)
			}
			rows++
		}
	}
	if err := c.write(ctx, keyspace.In("DELETE FROM "+table.Table+where, found)...); err != nil {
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
func (c *Cleaner) removePaths(ctx context.Context, mailboxes []Mailbox) error {
	seen := map[string]bool{"": true}
	for _, m := range mailboxes {
		if seen[m.User] {
			continue
		}
		seen[m.User] = true
		paths, err := c.store.Paths(ctx, m.User)
		if err != nil {
			return err
		}
		for _, p := range paths {
			if !c.removing[p.Mailbox] {
				continue
			}
			if err := c.write(ctx, p.Removal()); err != nil {
				return err
			}
			c.Removed(p.Table.Table, 1)
		}
	}
	return nil
}

// leftovers returns the mailboxes that have rows again.
func (c *Cleaner) leftovers(ctx context.Context, mailboxes []Mailbox) ([]Mailbox, error) {
	if c.planning() {
		return nil, nil
	}
	var queries []keyspace.Statement
	for _, table := range c.store.Layout.Owned(keyspace.Mailbox) {
		if table.Reach == keyspace.ByKey {
			text := "SELECT " + table.Column + " AS owner FROM " + table.Table + " WHERE " + table.Column + " IN ? PER PARTITION LIMIT 1"
			queries = append(queries, keyspace.In(text, keysOf(table, mailboxes))...)
		}
	}
	rows, err := c.store.Gather(ctx, queries)
	return slices.DeleteFunc(slices.Clone(mailboxes), func(m Mailbox) bool {
		return !slices.ContainsFunc(rows, func(row keyspace.Row) bool { return row.ID("owner") == m.ID })
	}), err
}
