package ledger

import (
	"context"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// Hold keeps a deletion from being purged, at its deadline or on request, until [Ledger.Unhold].
func (l *Ledger) Hold(ctx context.Context, ref Ref, reason string) (Record, error) {
	reason, err := cleanReason(reason)
	if err != nil {
		return Record{}, err
	}
	if reason == "" {
		return Record{}, problem.Invalid.Errorf("a hold needs a reason")
	}
	return l.update(ctx, ref.ID, func(tx *sqldb.Tx, r *Record) error {
		if err := r.retained(ref); err != nil || string(r.HoldReason) == reason {
			return err
		}
		tx.After(l.noteProtection)
		l.transition(tx, r, EventHeld, reason, func() { r.HoldReason = Optional(reason); r.schedulePurge() })
		return nil
	})
}

// Unhold ends a hold. If the deadline has passed, the purge starts at once.
func (l *Ledger) Unhold(ctx context.Context, ref Ref, reason string) (Record, error) {
	reason, err := cleanReason(reason)
	if err != nil {
		return Record{}, err
	}
	return l.update(ctx, ref.ID, func(tx *sqldb.Tx, r *Record) error {
		if err := r.retained(ref); err != nil || !r.Held() {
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
	reason, err := cleanReason(e.Reason)
	if err != nil {
		return Record{}, err
	}
	if e.Until.IsZero() == (e.By == 0) {
		return Record{}, problem.Invalid.Errorf("give either the new deadline (until) or how much later it is (by)")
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
			return problem.Invalid.Errorf("a deadline only moves later: give a time after %s", from.Format(time.RFC3339))
		case until.Sub(l.now()) > timeparse.MaxDuration:
			return problem.Invalid.Errorf("a deadline can be at most 100 years away: use a hold")
		}
		note := "until " + until.Format(time.RFC3339)
		if reason != "" {
			note += ": " + reason
		}
		tx.After(l.noteProtection)
		l.transition(tx, r, EventExtended, note, func() { r.RetentionExpiresAt = until; r.schedulePurge() })
		return nil
	})
}
