package ledger

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// lookAgain is how long a due purge waits for a pending step, or for the mark.
const lookAgain = 3 * time.Second

func cleanupListener(entityType string) string { return "cleanup:" + entityType }

func (r *Record) startPurge(now time.Time) {
	r.State, r.CleanupStatus, r.PurgeStartedAt, r.LastError = Purging, CleanupRunning, now, ""
}

// cleanUp is the purge job: it runs when a deadline has passed, or an admin has said so.
func (l *Ledger) cleanUp(ctx context.Context, lease *queue.Lease) error {
	r, err := Read(l.db.Read(ctx), ID(lease.Subject))
	if err != nil || !r.State.Active() || string(r.PurgeJobID) != lease.ID {
		return err
	}
	err = l.purge(asSystem(ctx, r), l.types[r.EntityType], l.newJob(r, lease))
	if errors.Is(err, ErrPaused) {
		return queue.Postpone(time.Second)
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
	if err := job.awaitReady(ctx, t); err != nil {
		return err
	}
	if job.Record.State == Deleted {
		if err := job.change(ctx, func(tx *sqldb.Tx, r *Record) error { return l.expire(tx, r, job.lease) }); err != nil || job.Record.State == Deleted {
			return err
		}
	}
	var receipt Receipt
	if t.Data != nil {
		if receipt, err = t.Data.Purge(ctx, job); err != nil {
			if len(receipt.Removed) > 0 {
				_ = job.saveReceipt(context.WithoutCancel(ctx), receipt) // at worst, the receipt counts too little
			}
			return err
		}
		// An unmounted disk looks just like one on which everything is gone, so the mark must still be there.
		if err := l.mayDestroy(ctx, t); err != nil {
			_ = job.saveReceipt(context.WithoutCancel(ctx), receipt)
			return err
		}
	}
	return job.finish(ctx, func(tx *sqldb.Tx, r *Record) error {
		for _, write := range job.atEnd {
			write(tx)
		}
		return l.endPurge(tx, t, r, receipt)
	})
}

// expire starts the purge of a deletion whose deadline has passed, or parks
// its job until the hold or the deletion that is in its way has ended.
func (l *Ledger) expire(tx *sqldb.Tx, r *Record, lease *queue.Lease) error {
	switch left := r.RetentionExpiresAt.Sub(l.now()); {
	case r.State != Deleted || string(r.PurgeJobID) != lease.ID:
		return queue.ErrLeaseLost
	case r.Pending != "":
		return queue.Postpone(lookAgain)
	case left > 0:
		return queue.Postpone(left)
	}
	// Restores are refused while the mark cannot be written, so the window stays open.
	if failing, err := l.markFailing(tx, r.EntityType); err != nil || failing {
		return cmp.Or(err, queue.Postpone(lookAgain))
	}
	l.LockHolds(tx)
	err := l.purgeable(tx, r)
	if o, barred := errors.AsType[*obstacle](err); barred {
		if o.revision != 0 { // either this sees the deletion end, or its end sees this wait
			tx.ExecOne(sqldb.ErrStale, "UPDATE entity_deletion SET revision = revision WHERE deletion_id = ? AND revision = ?", o.id, o.revision)
		}
		lease.Park(tx, string(o.id))
		return nil
	} else if err != nil {
		return err
	}
	l.transition(tx, r, EventPurgeStarted, "the deadline passed", func() { r.startPurge(l.now()) })
	lease.Fence(tx)
	return nil
}

// endPurge removes the entity's rows. They go last, since they were the way to everything else (G6).
func (l *Ledger) endPurge(tx *sqldb.Tx, t *Type, r *Record, cleaned Receipt) error {
	receipt := cleaned.complete()
	receipt.Expected = 0
	if t.Rows != nil {
		if err := t.Rows.count(tx, r, receipt); err != nil {
			return err
		}
		t.Rows.remove(tx, r)
		receipt.Note("Backups of the database may still hold the rows.")
	}
	unreserve(tx, r)
	r.Receipt = receipt
	count, bytes := t.kept(receipt)
	tx.Exec("UPDATE entity_deletion SET receipt = ?, kept_files = ?, kept_bytes = ? WHERE deletion_id = ?", sqldb.AsJSON(receipt), count, bytes, r.ID)
	l.transition(tx, r, EventPurged, "", func() { r.State, r.CleanupStatus, r.LastError = Purged, CleanupSucceeded, "" })
	l.announce(tx, r)
	return nil
}
