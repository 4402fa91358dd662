package ledger

import (
	"cmp"
	"context"
	"errors"

	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A PurgeRequest is an admin's order to purge now.
type PurgeRequest struct {
	// Files, if set, overrides [Record.PurgeData].
	Files  *bool  `json:"files,omitempty"`
	Reason string `json:"reason,omitempty"`
}

func (req PurgeRequest) applyTo(t *Type, r *Record) {
	if req.Files != nil && t.keepable() {
		r.PurgeData, r.DataOrdered = *req.Files, true
	}
}

func (req PurgeRequest) wantsData(t *Type) bool {
	return t.keepable() && req.Files != nil && *req.Files
}

// Purge ends a deletion's retention now, and leaves the work to the background.
//
// Asked for the files of a deletion that was purged without them, it returns a
// new deletion, linked to the old, that purges those.
func (l *Ledger) Purge(ctx context.Context, ref Ref, req PurgeRequest) (Record, error) {
	if err := l.allowID(ctx, access.Manage, ref.ID); err != nil {
		return Record{}, err
	}
	reason, err := cleanReason(req.Reason)
	if err != nil {
		return Record{}, err
	}
	t, seen, err := l.latest(ctx, ref.ID, req)
	if err != nil {
		return seen, err
	}
	// A stale ledger should refuse now, while the deletion can still be restored.
	// If the store cannot be reached, the job asks again before it removes anything.
	if err := l.mayDestroy(ctx, t); errors.Is(err, ErrPaused) {
		return seen, err
	}
	ordered := seen
	req.applyTo(t, &ordered)
	if seen.State == Purged && req.wantsData(t) {
		if err := t.mayFollow(ctx, ordered); err != nil {
			return seen, err
		}
	}
	if seen.State == Deleted || seen.State == Purged && req.wantsData(t) {
		if err := t.ready(ctx, ordered); err != nil {
			return seen, err
		}
	}
	return l.update(ctx, seen.ID, func(tx *sqldb.Tx, r *Record) error {
		l.LockHolds(tx)
		switch {
		case r.State == Purged && req.wantsData(t):
			if err := l.mayPurgeNow(tx, t, *r, req); err != nil {
				return err
			}
			return l.follow(tx, t, r, ordered, reason)
		case r.State == Purging && t.keepable() && req.Files != nil && *req.Files != r.PurgeData:
			return problem.Conflict.Errorf("deletion %s is already being purged, and the fate of its files is settled; any that it keeps can be purged afterwards", r.ID)
		case r.State == Purging:
			return nil
		}
		if err := r.retained(ref); err != nil {
			return err
		}
		if err := l.purgeable(tx, r); err != nil {
			return err
		}
		if err := l.mayPurgeNow(tx, t, *r, req); err != nil {
			return err
		}
		l.transition(tx, r, EventPurgeStarted, reason, func() {
			req.applyTo(t, r)
			r.schedulePurge()
			r.startPurge(l.now())
		})
		return nil
	})
}

// latest returns the deletion that req is about: id's, or the last one linked to it.
func (l *Ledger) latest(ctx context.Context, id ID, req PurgeRequest) (*Type, Record, error) {
	for {
		r, err := l.Get(ctx, id)
		if err != nil {
			return nil, r, err
		}
		t, err := l.typeNamed(r.EntityType)
		if err != nil || r.FollowedBy == "" || !req.wantsData(t) {
			return t, r, err
		}
		id = r.FollowedBy
	}
}

// An obstacle is a hold or a deletion that must end before a purge can start.
type obstacle struct {
	error
	// id is the hold's or the deletion's, and revision the deletion's if it is inside.
	id       ID
	revision int64
}

func (o *obstacle) Unwrap() error { return o.error }

// purgeable refuses to start a purge that a hold, a deletion inside it or a pause forbids.
func (l *Ledger) purgeable(db sqldb.Reader, r *Record) error {
	switch h, err := l.HoldOn(db, *r); {
	case err != nil:
		return err
	case r.Held():
		return ErrHeld.Errorf("deletion %s is under a hold (%s): unhold it first", r.ID, r.HoldReason)
	case h != nil:
		return &obstacle{error: ErrHeld.Errorf("deletion %s is under %s: end that hold first", r.ID, h), id: cmp.Or(h.ID, h.DeletionID)}
	}
	// The one that is likely to end last, so that the purge is woken only once.
	child, found, err := sqldb.One(db, func(o *obstacle) []any { return []any{&o.id, &o.revision} },
		"SELECT deletion_id, revision FROM entity_deletion WHERE parent_id = ? AND "+active+
			" ORDER BY CASE WHEN hold_reason IS NULL THEN 1 ELSE 0 END, retention_expires_at DESC LIMIT 1", r.EntityID)
	if err != nil {
		return err
	}
	if found {
		child.error = problem.Conflict.Errorf("%s %s must outlast the deletions inside it, such as %s: purge those first", r.EntityType, r.Dotted(), child.id)
		return &child
	}
	return notPaused(db)
}

// Plan returns what [Ledger.Purge] would remove and keep, and changes nothing.
func (l *Ledger) Plan(ctx context.Context, id ID, req PurgeRequest) (Receipt, error) {
	t, r, err := l.latest(ctx, id, req)
	switch {
	case err != nil:
	case r.State == Purged && req.wantsData(t):
		req.applyTo(t, &r)
		err = t.mayFollow(ctx, r)
	case !r.State.Active():
		err = r.retained(Ref{})
	}
	if err != nil {
		return Receipt{}, err
	}
	if r.State != Purging {
		req.applyTo(t, &r)
	}
	var plan Receipt
	if t.Data != nil {
		if plan, err = t.Data.Plan(ctx, r); err != nil {
			return Receipt{}, err
		}
	}
	if t.Rows != nil {
		if err := t.Rows.count(l.db.Read(ctx), &r, &plan); err != nil {
			return Receipt{}, err
		}
	}
	if barred := cmp.Or(l.purgeable(l.db.Read(ctx), &r), t.ready(ctx, r)); errors.Is(barred, problem.Conflict) {
		plan.Note("For now no purge can go ahead: " + barred.Error() + ".")
	} else if barred != nil {
		return Receipt{}, barred
	}
	l.Censor(ctx, &plan)
	return *plan.complete(), nil
}
