package ledger

import (
	"context"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A Chore is durable background work of a domain's own, about one entity.
type Chore struct {
	// Name identifies it in the delivery table, in at most 32 bytes.
	Name string
	// Destroys says that it waits while destruction is paused.
	Destroys bool
	// Do gets the entity's id and the number of this run, from 1. It returns how long to wait for
	// another run, or 0 for none. A chore is never a dead letter, so it sees to its own failures.
	Do func(ctx context.Context, entityID string, run int64) (again time.Duration)
}

// AddChore adds a sort of chore. Call it before any other method.
func (l *Ledger) AddChore(c Chore) {
	listener := queue.Listener{Name: c.Name, Handle: func(ctx context.Context, lease *queue.Lease) error {
		if again := c.Do(Background(ctx, lease.ID), lease.Subject, lease.Attempt); again > 0 {
			return queue.Postpone(again)
		}
		return ctx.Err()
	}}
	if c.Destroys {
		listener.Ready = l.unpaused
	}
	l.queue.Listen(listener)
}

// Schedule has a chore done at a time, in place of any with the same entity and tag.
func (l *Ledger) Schedule(tx *sqldb.Tx, chore, entityID, tag string, at time.Time) {
	id := entityID + "-" + chore + "-" + tag
	l.queue.Cancel(tx, id)
	l.queue.Add(tx, queue.Delivery{ID: id, Listener: chore, Subject: entityID, DueAt: at})
}

// PurgeAtOnce records the deletion of something outside SQL whose window has already ended, and starts its purge.
// It calls prepare first in the same transaction.
func (l *Ledger) PurgeAtOnce(ctx context.Context, s Subject, prepare func(*sqldb.Tx) error) (r Record, err error) {
	if err := l.MayDestroy(ctx, s.Type); err != nil {
		return r, err
	}
	err = l.db.Update(ctx, func(tx *sqldb.Tx) error {
		l.LockHolds(tx)
		t, drafted, err := l.draftOutside(tx, s)
		if err != nil {
			return err
		}
		r = drafted
		r.RetentionExpiresAt = r.DeletedAt
		if err := prepare(tx); err != nil {
			return err
		}
		if err := notPaused(tx); err != nil {
			return err
		}
		l.insert(tx, t, &r, s.Reason)
		l.transition(tx, &r, EventPurgeStarted, s.Reason, func() {
			r.schedulePurge()
			r.startPurge(l.now())
		})
		return nil
	})
	return r, err
}
