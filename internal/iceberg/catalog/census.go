package catalog

import (
	"context"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// EachLive calls visit for every live namespace, table and view.
func (c *Catalog) EachLive(ctx context.Context, visit func(entityType string, p ledger.Path)) error {
	r := c.db.Read(ctx)
	namespaces, err := sqldb.All(r, func(n *namespace) []any { return []any{&n.id, sqldb.AsJSON(&n.levels)} },
		"SELECT namespace_id, levels FROM namespace_meta WHERE deletion_id IS NULL")
	if err != nil {
		return err
	}
	levels := map[string][]string{}
	for _, n := range namespaces {
		levels[n.id] = n.levels
		visit(NamespaceType, pathOf(n.levels))
	}
	for after := ""; ; {
		tables, err := sqldb.All(r, func(t *row) []any { return []any{&t.id, &t.kind, &t.namespaceID, &t.path.Name} },
			"SELECT table_id, kind, namespace_id, name FROM table_meta WHERE table_id > ? AND deletion_id IS NULL ORDER BY table_id LIMIT 5000", after)
		if err != nil || len(tables) == 0 {
			return err
		}
		for _, t := range tables {
			if in, known := levels[t.namespaceID]; known {
				visit(string(t.kind), ledger.Path{Namespace: in, Name: t.path.Name})
			}
			after = t.id
		}
	}
}

// RetentionFloor returns the type of the live table or view that has a name, and
// the retention that it has kept from before a writer renamed it.
func (c *Catalog) RetentionFloor(ctx context.Context, p ledger.Path) (entityType string, floor time.Duration, err error) {
	if err := c.allow(ctx, access.Read, p); err != nil {
		return "", 0, err
	}
	t, err := findTable(c.db.Read(ctx), anyKind, p)
	return string(t.kind), t.floor, err
}
