package ledger

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// ErrPaused is the kind of error for destruction that a pause forbids.
var ErrPaused = problem.Conflict.Narrow("paused")

// A Pause stops all destruction until an admin resumes it.
type Pause struct {
	At     time.Time `json:"paused_at"`
	By     string    `json:"paused_by"`
	Reason string    `json:"reason"`
}

// state is the row of ledger_state.
type state struct {
	ledgerID string
	Pause
	// revision rises with each pause and resume.
	revision int64
}

func readState(r sqldb.Reader) (state, error) {
	s, _, err := sqldb.One(r, func(s *state) []any { return []any{&s.ledgerID, &s.At, &s.By, &s.Reason, &s.revision} },
		"SELECT ledger_id, paused_at, paused_by, pause_reason, pause_revision FROM ledger_state")
	return s, err
}

func (p Pause) err() error {
	if p.At.IsZero() {
		return nil
	}
	return ErrPaused.Errorf("destruction is paused until an admin resumes it: %s", p.Reason)
}

func notPaused(r sqldb.Reader) error {
	s, err := readState(r)
	if err != nil {
		return err
	}
	return s.err()
}

func (l *Ledger) unpaused(ctx context.Context) (bool, error) {
	s, err := readState(l.db.Read(ctx))
	return s.At.IsZero(), err
}

// Paused returns the pause that is in force, or nil.
func (l *Ledger) Paused(ctx context.Context) (*Pause, error) {
	s, err := readState(l.db.Read(ctx))
	if err != nil || s.At.IsZero() {
		return nil, err
	}
	return &s.Pause, nil
}

// MayDestroy returns an error of kind [ErrPaused] unless destruction is allowed
// and the store of an entity type carries this ledger's mark (G11). Work that
// destroys things outside a purge asks before each batch.
func (l *Ledger) MayDestroy(ctx context.Context, entityType string) error {
	t, err := l.typeNamed(entityType)
	if err != nil {
		return err
	}
	return l.mayDestroy(ctx, t)
}

func (l *Ledger) mayDestroy(ctx context.Context, t *Type) error {
	if t.Store == nil {
		return notPaused(l.db.Read(ctx))
	}
	return l.marks[t.Store.Name].mayDestroy(ctx)
}

// Pause stops all destruction, running purges included. Overdue deletions stay restorable.
func (l *Ledger) Pause(ctx context.Context, reason string) error {
	reason, err := cleanReason(reason)
	if err != nil {
		return err
	}
	by := CallerOf(ctx).Actor
	return l.db.Update(ctx, func(tx *sqldb.Tx) error {
		s, err := readState(tx)
		if err == nil && s.At.IsZero() { // an earlier cause is kept: it may be a wrong mark
			l.pause(tx, s.revision, Pause{l.now(), by, cmp.Or(reason, "paused by "+by)})
			l.protect(tx) // a database from a backup would have forgotten the pause, and go on destroying
		}
		return err
	})
}

func (l *Ledger) pause(tx *sqldb.Tx, revision int64, p Pause) {
	tx.ExecOne(sqldb.ErrStale, "UPDATE ledger_state SET paused_at = ?, paused_by = ?, pause_reason = ?, pause_revision = ? WHERE pause_revision = ?",
		p.At, p.By, p.Reason, revision+1, revision)
	tx.After(func() {
		l.log.WarnContext(tx.Context(), "destruction is paused", "actor", p.By, "reason", p.Reason)
		l.interruptPurges(p.err())
	})
}

// Resume ends a pause. If the cause was a store's mark, the admin thereby
// accepts that cause, and that store gets a new mark. Any other fault, of that
// store or another, pauses the ledger again, and Resume returns why.
func (l *Ledger) Resume(ctx context.Context) error {
	s, err := readState(l.db.Read(ctx))
	if err != nil || s.At.IsZero() {
		return err
	}
	if s.By == System {
		for _, m := range l.marks {
			if err := m.takeOver(ctx, s.Reason); err != nil {
				return err
			}
		}
	}
	err = l.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.Exec("UPDATE ledger_state SET paused_at = NULL, paused_by = NULL, pause_reason = NULL, pause_revision = ? WHERE pause_revision = ?",
			s.revision+1, s.revision)
		return nil
	})
	if err != nil {
		return err
	}
	l.log.InfoContext(ctx, "destruction is resumed", "actor", CallerOf(ctx).Actor)
	for _, m := range l.marks {
		if err := m.mayDestroy(ctx); errors.Is(err, ErrPaused) {
			return err
		}
	}
	return nil
}

// obeyPause stops this process's purges when another process has paused the ledger.
func (l *Ledger) obeyPause(ctx context.Context) error {
	running := false
	l.purges.Range(func(_, _ any) bool { running = true; return false })
	if !running {
		return nil
	}
	err := notPaused(l.db.Read(ctx))
	if errors.Is(err, ErrPaused) {
		l.interruptPurges(err)
		return nil
	}
	return err
}

func (l *Ledger) interruptPurges(cause error) {
	l.purges.Range(func(_, stop any) bool {
		stop.(context.CancelCauseFunc)(cause)
		return true
	})
}
