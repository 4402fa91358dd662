package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// MaxUndone is the most changes that one rewind undoes. It holds them all in memory.
const MaxUndone = 250_000

// ChangedIn returns the entities that changed in a namespace, or left it, at a time or later: at most limit and one more.
func (l *Log) ChangedIn(ctx context.Context, levels []string, since time.Time, limit int) (ids []string, err error) {
	for _, s := range inNamespace(levels) {
		s = Filter{Since: since}.narrow(s)
		some, err := sqldb.Values[string](l.db.Read(ctx), fmt.Sprintf("SELECT DISTINCT c.entity_id%s WHERE %s LIMIT %d", s.from, s.where, limit+1), s.args...)
		if err != nil {
			return nil, err
		}
		ids = append(ids, some...)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// Since returns the changes to some entities at a time or later, by entity and oldest first, ready to be undone.
func (l *Log) Since(ctx context.Context, entityIDs []string, since time.Time) (map[string][]Change, error) {
	all, left := map[string][]Change{}, MaxUndone
	for some := range slices.Chunk(entityIDs, idsAtOnce) {
		found, err := sqldb.All(l.db.Read(ctx), (*Change).undoFields, fmt.Sprintf("%s WHERE c.entity_id IN (%s) AND c.change_id >= ? LIMIT %d",
			selectUndoable, sqldb.Params(len(some)), MaxUndone+1), append(sqldb.Args(some), ledger.FirstIDAt(since))...)
		if err != nil {
			return nil, err
		}
		if left -= len(found); left < 0 {
			return nil, problem.TooLarge.Errorf("that would undo more than the limit of %d changes: choose a later time, or fewer tables", MaxUndone)
		}
		for _, c := range found {
			all[c.EntityID] = append(all[c.EntityID], c)
		}
	}
	for _, changes := range all {
		slices.SortFunc(changes, inOrder)
	}
	return all, nil
}

const selectUndoable = "SELECT " + changeColumns + ", c.prior_metadata" + fromChanges

func (c *Change) undoFields() []any { return append(c.fields(), &c.undo) }

// inOrder trusts an entity's version before the ids, which come from the clocks of several replicas.
func inOrder(a, b Change) int {
	return cmp.Or(cmp.Compare(a.Version, b.Version), strings.Compare(a.ID, b.ID))
}

// Open reports whether a change can be undone at a time, given whether its entity is under a hold.
func (c Change) Open(now time.Time, held bool) bool {
	return !c.ExpiresAt.IsZero() && (held || now.Before(c.ExpiresAt))
}

// Bar returns the newest of an entity's changes, given oldest first, that a rewind cannot go back past, or nil.
// To undo a change is to undo the later ones, so an open window carries a rewind past those that have
// merely ended sooner, as after a cut in the retention. Only a window that was closed for good bars all.
func Bar(changes []Change, now time.Time, held bool) (bar *Change) {
	carried := false
	for i, c := range changes {
		switch {
		case c.DeletionID != "":
		case c.Open(now, held):
			carried = carried || c.Version > 1 || c.Operation != Create && c.Operation != Register
		case !carried || c.ExpiresAt.IsZero():
			bar, carried = &changes[i], false
		}
	}
	return bar
}

// carries is the condition, for [Bar], on a change whose open window carries a rewind past later ones.
// A creation does not: to undo it needs none of the table's past.
const carries = " deletion_id IS NULL AND (entity_version > 1 OR operation NOT IN ('" + string(Create) + "', '" + string(Register) + "'))"

// IsHeld reports whether a hold covers an entity, live or dropped, given its latest change.
func (l *Log) IsHeld(ctx context.Context, latest Change) (bool, error) {
	return l.held(l.db.Read(ctx), latest)
}

func (l *Log) held(r sqldb.Reader, latest Change) (bool, error) {
	if latest.DeletionID == "" {
		hold, err := l.ledger.HoldAt(r, latest.EntityType, latest.Path)
		return hold != nil, err
	}
	record, err := ledger.Read(r, latest.DeletionID)
	if err != nil {
		return false, err
	}
	hold, err := l.ledger.HoldOn(r, record)
	return hold != nil, err
}

func latest(r sqldb.Reader, entityID string) (Change, bool, error) {
	return sqldb.One(r, (*Change).fields, "SELECT "+changeColumns+fromChanges+" WHERE c.entity_id = ? ORDER BY c.entity_id DESC, c.change_id DESC LIMIT 1", entityID)
}
