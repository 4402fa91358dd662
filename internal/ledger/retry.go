package ledger

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// cleanupFailed shows a job's failure on its record.
func (l *Ledger) cleanupFailed(tx *sqldb.Tx, d queue.Delivery, dead bool) error {
	r, err := Read(tx, ID(d.Subject))
	if err != nil || !r.State.Active() {
		return err
	}
	cause := Optional(d.LastError)
	if r.Undoing { // why the step failed matters more than why its undoing did
		cause = r.LastError
	}
	if !dead {
		tx.Exec("UPDATE entity_deletion SET last_error = ? WHERE deletion_id = ?", cause, r.ID)
		return nil
	}
	l.transition(tx, &r, EventCleanupFailed, "", func() { r.CleanupStatus, r.LastError = CleanupFailed, cause })
	return nil
}

// DeadLetters returns the deliveries that have run out of attempts.
func (l *Ledger) DeadLetters(ctx context.Context) ([]queue.Delivery, error) {
	return l.queue.DeadLetters(l.db.Read(ctx), "")
}

// Retry redelivers a deletion's dead letters.
func (l *Ledger) Retry(ctx context.Context, ref Ref) (Record, error) {
	if err := l.allowID(ctx, access.Manage, ref.ID); err != nil {
		return Record{}, err
	}
	dead, err := l.queue.DeadLetters(l.db.Read(ctx), string(ref.ID))
	if err != nil {
		return Record{}, err
	}
	return l.retry(ctx, ref, dead)
}

// retry takes the dead letters from a caller who has read them: no index finds those of one deletion.
func (l *Ledger) retry(ctx context.Context, ref Ref, seen []queue.Delivery) (Record, error) {
	return l.update(ctx, ref.ID, func(tx *sqldb.Tx, r *Record) error {
		if err := r.current(ref); err != nil {
			return err
		}
		dead, err := l.queue.StillDead(tx, seen)
		if err != nil {
			return err
		}
		if len(dead) == 0 {
			return errNoDeadLetter.Errorf("deletion %s has no dead letter to retry", r.ID)
		}
		// A server that lacks the entity type sees only the subscribers' dead letters.
		if r.CleanupStatus == CleanupFailed && l.types[r.EntityType] != nil {
			l.transition(tx, r, EventRetried, "", func() {
				r.CleanupStatus = CleanupPending
				if r.State == Purging {
					r.CleanupStatus = CleanupRunning
				}
			})
		}
		for _, d := range dead {
			l.queue.Redeliver(tx, d)
		}
		return nil
	})
}

var errNoDeadLetter = problem.Conflict.Narrow("no dead letter")

// RetryAll redelivers every dead letter, and returns the deletions and other subjects that had one.
func (l *Ledger) RetryAll(ctx context.Context) ([]ID, error) {
	all, err := l.DeadLetters(ctx)
	if err != nil {
		return nil, err
	}
	dead := map[ID][]queue.Delivery{}
	for _, d := range all {
		dead[ID(d.Subject)] = append(dead[ID(d.Subject)], d)
	}
	retried := []ID{}
	for _, id := range slices.Sorted(maps.Keys(dead)) {
		if isNotice(dead[id][0]) {
			err = l.retryNotices(ctx, dead[id])
		} else {
			_, err = l.retry(ctx, Ref{ID: id}, dead[id])
		}
		switch {
		case err == nil:
			retried = append(retried, id)
		case !errors.Is(err, errNoDeadLetter):
			return retried, err
		}
	}
	return retried, nil
}
