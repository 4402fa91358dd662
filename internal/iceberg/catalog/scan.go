package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/reprieve-project/reprieve/internal/iceberg/fileindex"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A listedTable is a row as a scan finds it.
type listedTable struct {
	row
	deletionID ledger.ID
	copied     bool
}

var selectListed = "SELECT " + tableColumns + ", s.levels, t.deletion_id, " + fileindex.Copied("t.table_id") +
	" FROM table_meta t JOIN namespace_meta s ON s.namespace_id = t.namespace_id WHERE"

func (t *listedTable) fields() []any {
	return append(t.row.fields(), sqldb.AsJSON(&t.path.Namespace), &t.deletionID, &t.copied)
}

// scanLive visits the live tables and views that meet a condition, a page at a time.
func (c *Catalog) scanLive(ctx context.Context, condition string, args []any, visit func(listedTable) error) error {
	const page = 500
	for after := ""; ; {
		tables, err := sqldb.All(c.db.Read(ctx), (*listedTable).fields,
			fmt.Sprintf("%s %s AND t.deletion_id IS NULL AND t.table_id > ? ORDER BY t.table_id LIMIT %d", selectListed, condition, page), append(slices.Clip(args), after)...)
		for i := 0; err == nil && i < len(tables); i++ {
			after, err = tables[i].id, visit(tables[i])
		}
		if err != nil || len(tables) < page {
			return err
		}
	}
}

// A Target is one live table or view or, without a name, all that are in a namespace or nested in it.
type Target struct {
	Namespace []string `json:"namespace"`
	Name      string   `json:"name,omitempty"`
}

// tablesOf returns the tables and views of a target, if the caller may do an action on all of it.
func (c *Catalog) tablesOf(ctx context.Context, action access.Action, target Target) (all []row, err error) {
	if err := c.allow(ctx, action, ledger.Path(target)); err != nil {
		return nil, err
	}
	r := c.db.Read(ctx)
	if target.Name != "" {
		t, err := findTable(r, anyKind, ledger.Path{Namespace: target.Namespace, Name: target.Name})
		return []row{t}, err
	}
	if err := checkLevels(target.Namespace); err != nil {
		return nil, err
	}
	n, err := findNamespace(r, target.Namespace)
	for ids := []string{n.id}; err == nil && len(ids) > 0; ids = ids[1:] {
		var children []string
		if children, err = sqldb.Values[string](r, "SELECT namespace_id FROM namespace_meta WHERE parent_id = ? AND deletion_id IS NULL", ids[0]); err == nil {
			ids = append(ids, children...)
			err = c.scanLive(ctx, "t.namespace_id = ?", []any{ids[0]}, func(t listedTable) error {
				all = append(all, t.row)
				return nil
			})
		}
	}
	return all, err
}
