package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/reprieve-project/reprieve/internal/delivery"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// lookAgain is how long a due purge waits when something bars it for now.
const lookAgain = 3 * time.Second

func cleanupListener(entityType string) string { return "cleanup:" + entityType }

func (r *Record) startPurge(now time.Time) {
	r.State, r.CleanupStatus, r.PurgeStartedAt = Purging, CleanupRunning, now
}

// cleanUp is the purge job: it runs when a deadline has passed, or an admin has said so.
func (l *Ledger) cleanUp(ctx context.Context, lease *delivery.Lease) error {
	r, err := l.Get(ctx, ID(lease.Subject))
	if err != nil || !r.State.Active() || string(r.PurgeJobID) != lease.ID {
		return err
	}
	err = l.purge(asSystem(ctx, r), l.types[r.EntityType], l.newJob(r, lease))
	switch {
	case errors.Is(err, ErrPaused):
		return delivery.Postpone(time.Second)
	case errors.Is(err, errOutlasts):
		return delivery.Postpone(lookAgain)
	}
	return err
}

func (l *Ledger) purge(ctx context.Context, t *Type, job *Job) (err error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer func() {
		if cause := context.Cause(ctx); err != nil && errors.Is(cause, ErrPaused) {
			err = cause // whatever the pause interrupted has not failed
		}
		stop(nil)
	}()
	l.purges.Store(job, stop)
	defer l.purges.Delete(job)

	if err := l.mayDestroy(ctx, t); err != nil {
		return err
	}
	if job.Record.State == Deleted {
		if err := job.change(ctx, func(tx *sqldb.Tx, r *Record) error { return l.expire(tx, r, job.lease) }); err != nil {
			return err
		}
	}
	var receipt Receipt
	if t.Clean != nil {
		if receipt, err = t.Clean(ctx, job); err != nil {
			if len(receipt.Removed) > 0 {
				_ = job.saveReceipt(context.WithoutCancel(ctx), receipt) // at worst, the receipt counts too little
			}
			return err
		}
		// An unmounted disk looks just like one on which everything is gone (G10).
		if err := l.mayDestroy(ctx, t); err != nil {
			_ = job.saveReceipt(context.WithoutCancel(ctx), receipt)
			return err
		}
	}
	return job.finish(ctx, func(tx *sqldb.Tx, r *Record) error { return l.endPurge(tx, t, r, receipt) })
}

// expire starts the purge of a deletion whose deadline has passed.
func (l *Ledger) expire(tx *sqldb.Tx, r *Record, lease *delivery.Lease) error {
	switch left := r.RetentionExpiresAt.Sub(l.now()); {
	case r.State != Deleted || string(r.PurgeJobID) != lease.ID:
		return delivery.ErrLeaseLost
	case r.Pending != "":
		return delivery.Postpone(lookAgain)
	case left > 0:
		return delivery.Postpone(left)
	}
	if err := purgeable(tx, r); err != nil {
		return err
	}
	l.transition(tx, r, EventPurgeStarted, "the deadline passed", func() { r.startPurge(l.now()) })
	lease.Fence(tx)
	return nil
}

// endPurge removes the entity's rows, which were the way to everything else (G6).
func (l *Ledger) endPurge(tx *sqldb.Tx, t *Type, r *Record, cleaned Receipt) error {
	receipt := cleaned.complete()
	receipt.Expected = 0
	if t.Tables != nil {
		if err := t.Tables.count(tx, r, receipt); err != nil {
			return err
		}
		t.Tables.remove(tx, r)
		receipt.Note("Backups of the database may still hold the rows.")
	}
	if t.Forget != nil {
		if err := t.Forget(tx, *r); err != nil {
			return err
		}
	}
	unreserve(tx, r)
	r.Receipt = receipt
	var files, bytes int64
	if t.HasFiles {
		files, bytes = receipt.TotalKept(Files)
	}
	tx.Exec("UPDATE entity_deletion SET receipt = ?, kept_files = ?, kept_bytes = ? WHERE deletion_id = ?", sqldb.AsJSON(receipt), files, bytes, r.ID)
	l.transition(tx, r, EventPurged, "", func() { r.State, r.CleanupStatus, r.LastError = Purged, CleanupSucceeded, "" })
	l.announce(tx, r)
	return nil
}
