package history

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A Filter picks changes. Zero fields pick all.
type Filter struct {
	// Namespace alone picks the namespace, all that is nested in it, and moves out of it.
	Namespace []string
	// Name picks the tables and views that have or had it, under all their names.
	Name string
	// EntityIDs picks further entities beside those of Name.
	EntityIDs []string
	Actor     string
	// Since and Until are both included.
	Since, Until time.Time
	Operations   []Operation
	Destructive  bool
	ledger.Page
}

// A source is the start of a query whose index yields changes in order.
type source struct {
	from, where, order string
	// id is the index's column of change ids.
	id   string
	args []any
}

const (
	fromChanges = " FROM catalog_change c"
	fromMoves   = " FROM catalog_move m JOIN catalog_change c ON c.change_id = m.change_id"
	// idsAtOnce is how many entities one query asks about.
	idsAtOnce = 200
)

func inNamespace(levels []string) []source {
	args := []any{rootHash(levels), "%" + levelsHash(levels) + "%"}
	return []source{
		{fromChanges, "c.root_hash = ? AND c.lineage LIKE ?", "c.root_hash DESC, ", "c.change_id", args},
		{fromMoves, "m.root_hash = ? AND m.lineage LIKE ?", "m.root_hash DESC, ", "m.change_id", args},
	}
}

// ofEntities gives the first few a query each, which reads no more than a page.
// A name that a job makes anew every hour has too many generations for that.
func ofEntities(ids []string) (all []source) {
	few := min(len(ids), 8)
	for _, id := range ids[:few] {
		all = append(all, source{fromChanges, "c.entity_id = ?", "c.entity_id DESC, ", "c.change_id", []any{id}})
	}
	for some := range slices.Chunk(ids[few:], idsAtOnce) {
		all = append(all, source{fromChanges, "c.entity_id IN (" + sqldb.Params(len(some)) + ")", "", "c.change_id", sqldb.Args(some)})
	}
	return all
}

func (l *Log) sources(ctx context.Context, f Filter) ([]source, error) {
	ids := f.EntityIDs
	if f.Name != "" {
		named, err := l.Named(ctx, ledger.Path{Namespace: f.Namespace, Name: f.Name}, time.Time{})
		if err != nil {
			return nil, err
		}
		ids = slices.Concat(ids, slices.DeleteFunc(named, func(id string) bool { return slices.Contains(f.EntityIDs, id) }))
	}
	switch {
	case f.Name != "" || len(ids) > 0:
		return ofEntities(ids), nil
	case len(f.Namespace) > 0:
		return inNamespace(f.Namespace), nil
	}
	return []source{{from: fromChanges, where: "1 = 1", id: "c.change_id"}}, nil
}

// Named returns the tables and views that took or left a name at a time or
// later, newest first. A path with no namespace stands for the name in any.
func (l *Log) Named(ctx context.Context, p ledger.Path, since time.Time) ([]string, error) {
	where, name, tables := " WHERE name_key = ? AND change_id >= ?", nameKey("", p), ""
	if len(p.Namespace) == 0 {
		where, name, tables = " WHERE name = ? AND change_id >= ?", storable(p.Name), " AND entity_type <> '"+NamespaceType+"'"
	}
	first := ledger.FirstIDAt(since)
	ids, err := sqldb.Values[string](l.db.Read(ctx),
		"SELECT entity_id FROM catalog_change"+where+tables+" UNION SELECT entity_id FROM catalog_move"+where, name, first, name, first)
	slices.SortFunc(ids, func(a, b string) int { return strings.Compare(b, a) })
	return ids, err
}

// List returns a page of the changes that the caller may see, newest first, and the token of the next page.
func (l *Log) List(ctx context.Context, f Filter) (changes []Change, next string, err error) {
	by := l.ledger.Caller(ctx)
	if err := by.Allow(access.Browse, access.Catalog); err != nil {
		return nil, "", err
	}
	size := min(f.Size, ledger.MaxPageSize)
	if size <= 0 {
		size = ledger.DefaultPageSize
	}
	if f.Token != "" {
		last, ok := ledger.ParseID(f.Token)
		if !ok {
			return nil, "", problem.Invalid.Errorf("%.100q is not a page token", f.Token)
		}
		f.Token = string(last)
	}
	sources, err := l.sources(ctx, f)
	if err != nil {
		return nil, "", err
	}
	changes, visible := []Change{}, l.visible(by)
	for _, s := range sources {
		s = f.narrow(s)
		s.where, s.args = s.where+" AND "+visible.SQL, slices.Concat(s.args, visible.Args)
		some, err := sqldb.All(l.db.Read(ctx), (*Change).fields,
			fmt.Sprintf("SELECT %s%s WHERE %s ORDER BY %s%s DESC LIMIT %d", changeColumns, s.from, s.where, s.order, s.id, size+1), s.args...)
		if err != nil {
			return nil, "", err
		}
		changes = append(changes, some...)
		slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(b.ID, a.ID) })
		changes = slices.CompactFunc(changes, func(a, b Change) bool { return a.ID == b.ID })
		changes = changes[:min(len(changes), size+1)]
	}
	if len(changes) > size {
		changes, next = changes[:size], changes[size-1].ID
	}
	l.Censor(ctx, changes)
	return changes, next, l.countRows(ctx, changes)
}

func (f Filter) narrow(s source) source {
	and := func(applies bool, term string, args ...any) {
		if applies {
			s.where, s.args = s.where+" AND "+term, slices.Concat(s.args, args)
		}
	}
	and(f.Token != "", s.id+" < ?", f.Token)
	and(!f.Since.IsZero(), s.id+" >= ?", ledger.FirstIDAt(f.Since))
	and(!f.Until.IsZero(), s.id+" < ?", ledger.FirstIDAt(f.Until.Add(time.Microsecond)))
	and(f.Actor != "", "c.actor = ?", storable(f.Actor))
	and(f.Destructive, "c.destructive = 1")
	and(len(f.Operations) > 0, "c.operation IN ("+sqldb.Params(len(f.Operations))+")", sqldb.Args(f.Operations)...)
	return s
}

// countRows gives the changes that read no metadata file, such as drops, the
// count of the last change that did. Done here, it costs a drop nothing.
func (l *Log) countRows(ctx context.Context, changes []Change) error {
	for i := range changes {
		c := &changes[i]
		if c.EntityType != string(metadata.Table) || c.MetadataFile != "" {
			continue
		}
		rows, _, err := sqldb.One(l.db.Read(ctx), func(n **int64) []any { return []any{sqldb.AsJSON(n)} }, `SELECT rows_after FROM catalog_change
			WHERE entity_id = ? AND change_id < ? AND metadata_location IS NOT NULL ORDER BY entity_id DESC, change_id DESC LIMIT 1`, c.EntityID, c.ID)
		if err != nil {
			return err
		}
		switch c.RowsBefore, c.RowsAfter = rows, rows; {
		case c.Prior.Absent:
			c.RowsBefore = new(int64)
		case c.DeletionID != "":
			c.RowsAfter = new(int64)
		}
	}
	return nil
}

// Get returns the change whose id a person typed.
func (l *Log) Get(ctx context.Context, typed string) (Change, error) {
	id, ok := ledger.ParseID(typed)
	if !ok {
		return Change{}, problem.Invalid.Errorf("%.100q is not the id of a change: reprieve history lists them", typed)
	}
	found, err := sqldb.All(l.db.Read(ctx), (*Change).fields, "SELECT "+changeColumns+fromChanges+" WHERE c.change_id = ?", id)
	if err != nil {
		return Change{}, err
	}
	if len(found) == 0 {
		return Change{}, problem.NotFound.Errorf("there is no change %s: reprieve history lists them", id)
	}
	err = l.countRows(ctx, found)
	return found[0], err
}
