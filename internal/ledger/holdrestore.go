package ledger

import (
	"slices"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// moves reports whether req may put an entity somewhere else than where it was.
func (req RestoreRequest) moves() bool { return req.Name != "" || req.Namespace != nil }

// lockHoldsFor takes the first lock of a restore that ends a hold, or could escape one.
func (l *Ledger) lockHoldsFor(tx *sqldb.Tx, r *Record, req RestoreRequest) {
	switch {
	case r.Held():
		l.lockHolds(tx, sqldb.Exclusive)
	case req.moves() || r.EntityType == l.treeType:
		l.lockHolds(tx, sqldb.Shared)
	}
}

// staysHeld refuses a restore that would take an entity out from under a hold above it.
func (l *Ledger) staysHeld(reader sqldb.Reader, r *Record, req RestoreRequest, to Path) error {
	// Without being asked to, an entity follows a parent that was restored under another name.
	if !req.moves() && slices.Equal(to.Namespace, r.Namespace) {
		return nil
	}
	if l.accounts.ownerless(r) { // it is in no account, so it leaves none
		return nil
	}
	if l.accounts.has(r.EntityType) && len(to.Namespace) == 1 {
		to.Namespace = []string{accountName(to.Namespace[0])}
	}
	c, err := l.coverage(reader)
	if err != nil {
		return err
	}
	holds, err := c.above(r)
	if err != nil {
		return err
	}
	return l.staysUnder(holds, r.EntityType, r.Path, to)
}

// endHold records that a restore ends r's hold. The deletions inside each get a hold
// of their own: one that is overdue would otherwise be purged before anybody could restore it too.
func (l *Ledger) endHold(tx *sqldb.Tx, r *Record, done *Restoration) error {
	if !r.Held() {
		return nil
	}
	inside, err := l.directlyInside(tx, r)
	if err != nil {
		return err
	}
	theirs, err := heldByCatalogAdmin(tx, r.ID)
	if err != nil {
		return err
	}
	done.EndedHold = string(r.HoldReason)
	for i := range inside {
		inner := &inside[i]
		if inner.Held() { // That will do, unless more people can end it.
			if innerTheirs, err := heldByCatalogAdmin(tx, inner.ID); err != nil {
				return err
			} else if innerTheirs || !theirs {
				continue
			}
		}
		l.hold(tx, inner, done.EndedHold)
		done.HoldsPassedOn++
	}
	l.transition(tx, r, EventUnheld, "ended by the restore", func() { r.HoldReason = "" })
	return nil
}

// directlyInside returns the restorable deletions in r.
func (l *Ledger) directlyInside(tx *sqldb.Tx, r *Record) ([]Record, error) {
	var w where
	w.add("state = ?", Deleted)
	switch {
	case r.EntityType == l.treeType:
		w.add("parent_id = ?", r.EntityID)
	case slices.Contains(l.accounts.Containers, r.EntityType):
		w.inNamespace(r.Namespace, true)
		among(&w, "entity_type", l.accounts.Members)
	default:
		return nil, nil
	}
	inside, err := sqldb.All(tx, (*Record).fields, selectRecords+w.String()+" ORDER BY deletion_id", w.args...)
	return slices.DeleteFunc(inside, func(inner Record) bool { return r.EntityType != l.treeType && !l.accounts.Encloses(*r, inner) }), err
}
