package catalog

import (
	"context"
	"fmt"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A Page is part of a list, oldest entity first. Token is empty for the first
// page, and Size is 0 for all the rest.
type Page struct {
	Token string
	Size  int
}

// ListNamespaces returns the namespaces directly in parent, which is empty for
// the top level, and the token of the next page.
func (c *Catalog) ListNamespaces(ctx context.Context, parent []string, p Page) (all [][]string, next string, err error) {
	if err := c.allowIn(ctx, access.Browse, parent); err != nil {
		return nil, "", err
	}
	r := c.db.Read(ctx)
	var n namespace
	if len(parent) > 0 {
		if n, err = findNamespace(r, parent); err != nil {
			return nil, "", err
		}
	}
	granted := c.ledger.Caller(ctx).FilterNamespaces(parent, "levels")
	return list(r, p, func(levels *[]string) any { return sqldb.AsJSON(levels) },
		"SELECT namespace_id, levels FROM namespace_meta WHERE "+granted.SQL+" AND parent_id = ? AND deletion_id IS NULL AND namespace_id > ? ORDER BY namespace_id",
		append(granted.Args, n.id)...)
}

// List returns the names of the tables or views in a namespace, and the token of the next page.
func (c *Catalog) List(ctx context.Context, kind metadata.Kind, levels []string, p Page) (names []string, next string, err error) {
	if err := c.allowIn(ctx, access.Browse, levels); err != nil {
		return nil, "", err
	}
	r := c.db.Read(ctx)
	n, err := findNamespace(r, levels)
	if err != nil {
		return nil, "", err
	}
	granted := c.ledger.Caller(ctx).FilterNames(c.db.Dialect(), levels, "name")
	return list(r, p, func(name *string) any { return name },
		"SELECT table_id, name FROM table_meta WHERE "+granted.SQL+" AND namespace_id = ? AND kind = ? AND deletion_id IS NULL AND table_id > ? ORDER BY table_id",
		append(granted.Args, n.id, kind)...)
}

// list runs a query for ids and values, whose last parameter is the id to start after.
func list[T any](r sqldb.Reader, p Page, field func(*T) any, query string, args ...any) (values []T, next string, err error) {
	after, ok := ledger.ParseID(p.Token)
	if !ok && p.Token != "" {
		return nil, "", problem.Invalid.Errorf("%.100q is not a page token", p.Token)
	}
	if p.Size > 0 {
		query += fmt.Sprintf(" LIMIT %d", p.Size+1)
	}
	type entry struct {
		id    string
		value T
	}
	entries, err := sqldb.All(r, func(e *entry) []any { return []any{&e.id, field(&e.value)} }, query, append(args, after)...)
	if p.Size > 0 && len(entries) > p.Size {
		entries, next = entries[:p.Size], entries[p.Size-1].id
	}
	values = make([]T, len(entries))
	for i, e := range entries {
		values[i] = e.value
	}
	return values, next, err
}
