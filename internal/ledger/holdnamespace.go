package ledger

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A HoldChange says which holds on a namespace were placed or ended. There are
// two only where a namespace and an account have the same name.
type HoldChange struct {
	Holds []Hold `json:"holds"`
	// AlreadyPurging lists the deletions inside for which a new hold came too late.
	AlreadyPurging []ID `json:"already_purging,omitempty"`
}

func namespaceHolds(r sqldb.Reader) ([]Hold, error) {
	return sqldb.All(r, func(h *Hold) []any {
		return []any{&h.ID, &h.EntityType, sqldb.AsJSON(&h.Namespace), &h.Reason, &h.PlacedAt, &h.PlacedBy}
	}, "SELECT hold_id, entity_type, namespace, reason, placed_at, placed_by FROM namespace_hold ORDER BY hold_id")
}

// readings returns the namespaces that a typed name can mean and the caller may hold, as holds without ids.
func (l *Ledger) readings(ctx context.Context, typed string) ([]Hold, error) {
	levels, err := ParseLevels(typed)
	if err != nil {
		return nil, err
	}
	var all []Hold
	if l.treeType != "" {
		all = append(all, Hold{EntityType: l.treeType, Namespace: levels})
		if len(levels) > 1 && !strings.Contains(typed, `"`) { // as in a filter or a rule, the dots may be a name's own
			all = append(all, Hold{EntityType: l.treeType, Namespace: []string{strings.Join(levels, ".")}})
		}
	}
	if l.accounts.Type != "" {
		all = append(all, Hold{EntityType: l.accounts.Type, Namespace: []string{accountName(typed)}})
	}
	return l.manageable(ctx, all)
}

func (h Hold) sameNamespace(other Hold) bool {
	return h.EntityType == other.EntityType && slices.Equal(h.Namespace, other.Namespace)
}

// exists reports whether a namespace of a [Tree] is live, or whether any namespace has something
// that a purge could still remove. Under the lock on the holds, none can slip between the two reads.
func (l *Ledger) exists(tx *sqldb.Tx, h Hold) (bool, error) {
	if last := len(h.Namespace) - 1; h.EntityType == l.treeType {
		if _, named, err := HolderOf(tx, l.types[l.treeType].nameKey(Path{h.Namespace[:last], h.Namespace[last]})); named || err != nil {
			return named, err
		}
	}
	var w where
	w.inNamespace(h.Namespace, true)
	w.add("(" + active + " OR kept_files > 0 AND followed_by IS NULL)")
	among(&w, "entity_type", slices.DeleteFunc(l.Types(), func(t string) bool { return l.namespaceType(t) != h.EntityType }))
	id, err := sqldb.Value[ID](tx, "SELECT deletion_id FROM entity_deletion"+w.String()+" LIMIT 1", w.args...)
	return id != "", err
}

// HoldNamespace holds a namespace or an account: all that is nested in it, and its
// present and future deletions. If it is held already, the hold gets the new reason.
func (l *Ledger) HoldNamespace(ctx context.Context, typed, reason string) (change HoldChange, err error) {
	if reason, err = holdReason(reason); err != nil {
		return change, err
	}
	readings, err := l.readings(ctx, typed)
	if err != nil {
		return change, err
	}
	// An outage of the accounts' store must not keep a namespace from being held.
	var (
		liveAccount bool
		outage      error
	)
	if l.CatalogAdmin(ctx) {
		outage = l.EachInAccount(ctx, typed, func(string, Path) { liveAccount = true })
	}
	err = l.db.Update(ctx, func(tx *sqldb.Tx) error {
		change = HoldChange{}
		l.lockHolds(tx, sqldb.Exclusive)
		placed, err := namespaceHolds(tx)
		if err != nil {
			return err
		}
		for _, h := range readings {
			if i := slices.IndexFunc(placed, h.sameNamespace); i >= 0 {
				h = placed[i]
			} else if exists, err := l.exists(tx, h); err != nil {
				return err
			} else if !exists && (!liveAccount || h.EntityType != l.accounts.Type) {
				continue
			}
			places, err := l.placesHold(tx, h.ID, &h, reason)
			if err == nil && places {
				err = l.place(tx, &h, reason)
			}
			if err != nil {
				return err
			}
			change.Holds = append(change.Holds, h)
		}
		if len(change.Holds) == 0 { // a hold on a misspelled name would be trusted, and keep nothing
			return cmp.Or(outage, problem.NotFound.Errorf("there is no namespace or user %.300q, live or deleted, so nothing was held", strings.TrimSpace(typed)))
		}
		change.AlreadyPurging, err = l.purgingUnder(tx, change.Holds...)
		return err
	})
	for i := 0; i < len(change.Holds) && err == nil; i++ {
		err = l.markHold(ctx, change.Holds[i].EntityType)
	}
	return change, err
}

func (l *Ledger) place(tx *sqldb.Tx, h *Hold, reason string) error {
	h.Reason = reason
	if h.ID == "" {
		id, now := l.newID()
		h.ID, h.PlacedAt, h.PlacedBy = ID(id), now, CallerOf(tx.Context()).Actor
		tx.Exec("INSERT INTO namespace_hold (hold_id, entity_type, namespace, reason, placed_at, placed_by) VALUES (?, ?, ?, ?, ?, ?)",
			h.ID, h.EntityType, sqldb.AsJSON(&h.Namespace), reason, h.PlacedAt, h.PlacedBy)
	} else {
		tx.Exec("UPDATE namespace_hold SET reason = ? WHERE hold_id = ?", reason, h.ID)
	}
	l.protect(tx)
	return l.recordHold(tx, h, EventNamespaceHeld, HoldPlaced, reason)
}

// recordHold appends a hold's event to the audit trail, under the hold's id and without its name.
func (l *Ledger) recordHold(tx *sqldb.Tx, h *Hold, event EventType, state State, reason string) error {
	last, err := sqldb.Value[int64](tx, "SELECT MAX(revision) FROM entity_deletion_audit WHERE deletion_id = ?", h.ID)
	l.appendEvent(tx, &Record{ID: h.ID, EntityType: h.EntityType, State: state, Revision: last + 1}, "", event, reason)
	l.reviseHolds(tx)
	return err
}

// purgingUnder returns the deletions that some holds would cover, had their purges not begun.
func (l *Ledger) purgingUnder(tx *sqldb.Tx, holds ...Hold) (late []ID, err error) {
	c, err := l.coverage(tx)
	if err != nil {
		return nil, err
	}
	purging, err := sqldb.All(tx, (*Record).fields, selectRecords+" WHERE state = ? ORDER BY deletion_id", Purging)
	for i := 0; i < len(purging) && err == nil; i++ {
		var above []*Hold
		above, err = c.above(&purging[i])
		if slices.ContainsFunc(holds, func(h Hold) bool { return slices.ContainsFunc(above, h.is) }) {
			late = append(late, purging[i].ID)
		}
	}
	return late, err
}

func (h Hold) is(other *Hold) bool { return h.ID == other.ID && h.DeletionID == other.DeletionID }

// UnholdNamespace ends the hold on a namespace or an account. What is overdue,
// and under no other hold, is purged at once.
func (l *Ledger) UnholdNamespace(ctx context.Context, typed, reason string) (change HoldChange, err error) {
	if reason, err = cleanReason(reason); err != nil {
		return change, err
	}
	readings, err := l.readings(ctx, typed)
	if err != nil {
		return change, err
	}
	err = l.db.Update(ctx, func(tx *sqldb.Tx) error {
		l.lockHolds(tx, sqldb.Exclusive)
		placed, err := namespaceHolds(tx)
		if err != nil {
			return err
		}
		change.Holds = slices.DeleteFunc(placed, func(h Hold) bool { return !slices.ContainsFunc(readings, h.sameNamespace) })
		if len(change.Holds) == 0 {
			return problem.NotFound.Errorf("no hold was placed on %.300q itself: list the holds to find the one that you mean", strings.TrimSpace(typed))
		}
		for _, h := range change.Holds {
			if err := l.mayEndHold(tx, h.ID, &h); err != nil {
				return err
			}
			tx.Exec("DELETE FROM namespace_hold WHERE hold_id = ?", h.ID)
			if err := l.recordHold(tx, &h, EventNamespaceUnheld, HoldEnded, reason); err != nil {
				return err
			}
			l.queue.Unpark(tx, string(h.ID))
		}
		return nil
	})
	return change, err
}

// Holds returns the holds in force that the caller may see:
// those on namespaces and then those on deletions, each oldest first.
func (l *Ledger) Holds(ctx context.Context) ([]Hold, error) {
	r := l.db.Read(ctx)
	holds, err := l.readableHolds(ctx)
	if err != nil {
		return nil, err
	}
	var w where
	w.add("d.state = ? AND d.hold_reason IS NOT NULL", Deleted)
	w.add("a.revision = (SELECT MAX(b.revision) FROM entity_deletion_audit b WHERE b.deletion_id = d.deletion_id AND b.event_type = ?)", EventHeld)
	if err := l.readable(ctx, &w, "d."); err != nil {
		return nil, err
	}
	onDeletions, err := sqldb.All(r, func(h *Hold) []any {
		return []any{&h.DeletionID, &h.EntityType, sqldb.AsJSON(&h.Namespace), &h.Name, &h.Reason, &h.PlacedAt, &h.PlacedBy}
	}, `SELECT d.deletion_id, d.entity_type, d.namespace, d.name, d.hold_reason, a.occurred_at, a.actor
		FROM entity_deletion d JOIN entity_deletion_audit a ON a.deletion_id = d.deletion_id`+w.String()+" ORDER BY a.event_id", w.args...)
	return append(holds, onDeletions...), err
}

// CountHolds returns how many namespaces, and how many deletions, have a hold of their own.
func (l *Ledger) CountHolds(ctx context.Context) (namespaces, deletions int64, err error) {
	_, _, err = sqldb.One(l.db.Read(ctx), func(*struct{}) []any { return []any{&namespaces, &deletions} },
		"SELECT (SELECT COUNT(*) FROM namespace_hold), (SELECT COUNT(*) FROM entity_deletion WHERE state = 'DELETED' AND hold_reason IS NOT NULL)")
	return namespaces, deletions, err
}
