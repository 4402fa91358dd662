package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// Hold keeps a deletion, and every deletion inside it, from being purged, at its
// deadline or on request, until [Ledger.Unhold].
func (l *Ledger) Hold(ctx context.Context, ref Ref, reason string) (Record, error) {
	reason, err := holdReason(reason)
	if err != nil {
		return Record{}, err
	}
	held, err := l.updateHold(ctx, ref, func(tx *sqldb.Tx, r *Record) (err error) {
		if places, err := l.placesHold(tx, r.ID, r.ownHold(), reason); err != nil {
			return err
		} else if places {
			l.hold(tx, r, reason)
		}
		if slices.Contains(l.containerTypes(), r.EntityType) {
			r.AlreadyPurging, err = l.purgingUnder(tx, *r.ownHold())
		}
		return err
	})
	if err != nil {
		return held, err
	}
	return held, l.markHold(ctx, held.EntityType)
}

func holdReason(typed string) (string, error) {
	reason, err := cleanReason(typed)
	if err == nil && reason == "" {
		err = problem.Invalid.Errorf("a hold needs a reason")
	}
	return reason, err
}

func (l *Ledger) hold(tx *sqldb.Tx, r *Record, reason string) {
	l.transition(tx, r, EventHeld, reason, func() { r.HoldReason = Optional(reason); r.schedulePurge() })
	l.protect(tx)
}

// updateHold is [Ledger.update] for a change to the hold of a deletion at rest.
func (l *Ledger) updateHold(ctx context.Context, ref Ref, change func(*sqldb.Tx, *Record) error) (Record, error) {
	if err := l.allowID(ctx, access.Manage, ref.ID); err != nil {
		return Record{}, err
	}
	return l.update(ctx, ref.ID, func(tx *sqldb.Tx, r *Record) error {
		if err := r.retained(ref); err != nil {
			return err
		}
		l.lockHolds(tx, sqldb.Exclusive)
		return change(tx, r)
	})
}

// Unhold ends a deletion's own hold. What is overdue, and under no other hold, is purged at once.
func (l *Ledger) Unhold(ctx context.Context, ref Ref, reason string) (Record, error) {
	reason, err := cleanReason(reason)
	if err != nil {
		return Record{}, err
	}
	return l.updateHold(ctx, ref, func(tx *sqldb.Tx, r *Record) error {
		if !r.Held() {
			return nil
		}
		if err := l.mayEndHold(tx, r.ID, r.ownHold()); err != nil {
			return err
		}
		l.transition(tx, r, EventUnheld, reason, func() { r.HoldReason = ""; r.schedulePurge() })
		return nil
	})
}

// An Extension moves a deadline: to Until, or By later than it is (or than now, if it has passed).
type Extension struct {
	Until  time.Time          `json:"until,omitzero"`
	By     timeparse.Duration `json:"by,omitempty"`
	Reason string             `json:"reason,omitempty"`
}

// Extend moves a deadline later. Nothing moves one earlier.
func (l *Ledger) Extend(ctx context.Context, ref Ref, e Extension) (Record, error) {
	if err := l.allowID(ctx, access.Manage, ref.ID); err != nil {
		return Record{}, err
	}
	reason, err := cleanReason(e.Reason)
	if err != nil {
		return Record{}, err
	}
	if e.Until.IsZero() == (e.By == 0) {
		return Record{}, problem.Invalid.Errorf("give either the new deadline (until) or how much later it is (by)")
	}
	seen, err := Read(l.db.Read(ctx), ref.ID)
	if err == nil && seen.State == Deleted {
		err = l.AdvanceMark(ctx, seen.EntityType)
	}
	if err != nil {
		return Record{}, err
	}
	return l.update(ctx, ref.ID, func(tx *sqldb.Tx, r *Record) error {
		if err := r.retained(ref); err != nil {
			return err
		}
		from := r.RetentionExpiresAt
		if now := l.now(); now.After(from) {
			from = now
		}
		until := e.Until.UTC().Truncate(time.Microsecond)
		if e.By != 0 {
			until = from.Add(time.Duration(e.By))
		}
		switch {
		case until.Equal(r.RetentionExpiresAt):
			return nil
		case !until.After(from):
			return problem.Invalid.Errorf("a deadline only moves later: give a time after %s", timeparse.Format(from))
		case until.Sub(l.now()) > timeparse.MaxDuration:
			return problem.Invalid.Errorf("a deadline can be at most 100 years away: use a hold")
		}
		note := "until " + timeparse.Format(until)
		if reason != "" {
			note += ": " + reason
		}
		l.protect(tx)
		l.transition(tx, r, EventExtended, note, func() { r.RetentionExpiresAt = until; r.schedulePurge() })
		return nil
	})
}
