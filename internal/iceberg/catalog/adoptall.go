package catalog

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// An Adoption says what [Catalog.AdoptAll] did, or in a dry run would do.
type Adoption struct {
	DryRun  bool          `json:"dry_run"`
	Adopted []ledger.Path `json:"adopted"`
	// Unchanged counts the tables and views that owned all their files already.
	Unchanged int `json:"unchanged"`
}

// AdoptAll adopts each live table and view in a namespace, and in those nested
// in it. Each is a change of its own, so after a failure it can be run again.
func (c *Catalog) AdoptAll(ctx context.Context, levels []string, dryRun bool) (Adoption, error) {
	a := Adoption{DryRun: dryRun, Adopted: []ledger.Path{}}
	if err := c.adoptIn(ctx, levels, &a); err != nil {
		return Adoption{}, err
	}
	slices.SortFunc(a.Adopted, func(p, q ledger.Path) int { return strings.Compare(p.Dotted(), q.Dotted()) })
	return a, nil
}

func (c *Catalog) adoptIn(ctx context.Context, levels []string, a *Adoption) error {
	r := c.db.Read(ctx)
	n, err := findNamespace(r, levels)
	if err != nil {
		return err
	}
	type member struct {
		name    string
		borrows bool
	}
	members, err := sqldb.All(r, func(m *member) []any { return []any{&m.name, &m.borrows} },
		`SELECT t.name, CASE WHEN t.registered = 1 AND t.adopted_at IS NULL
			OR EXISTS (SELECT 1 FROM location_claim l WHERE l.table_id = t.table_id AND l.owned_since IS NOT NULL) THEN 1 ELSE 0 END
		FROM table_meta t WHERE t.namespace_id = ? AND t.deletion_id IS NULL`, n.id)
	if err != nil {
		return err
	}
	for _, m := range members {
		if !m.borrows {
			a.Unchanged++
			continue
		}
		p := ledger.Path{Namespace: levels, Name: m.name}
		if !a.DryRun {
			if err := c.Adopt(ctx, p); errors.Is(err, problem.NotFound) {
				continue // dropped or moved meanwhile
			} else if err != nil {
				return err
			}
		}
		a.Adopted = append(a.Adopted, p)
	}
	children, _, err := c.ListNamespaces(ctx, levels, Page{})
	if err != nil {
		return err
	}
	for _, child := range children {
		if err := c.adoptIn(ctx, child, a); err != nil && !errors.Is(err, ErrNoNamespace) {
			return err
		}
	}
	return nil
}
