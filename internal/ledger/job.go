package ledger

import (
	"context"

	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A Job is one leased run of a step or a purge. Its writes fail once another
// worker has taken the job over, and its context ends before that can happen.
type Job struct {
	Record Record
	Checkpoints
	// Restoration starts as what the restore was asked. A Restore step corrects it if the outcome differs.
	Restoration Restoration

	ledger *Ledger
	lease  *queue.Lease
	atEnd  []func(*sqldb.Tx)
}

func (l *Ledger) newJob(r Record, lease *queue.Lease) *Job {
	j := &Job{Record: r, Checkpoints: l.Checkpoints(r.ID), ledger: l, lease: lease}
	if req := r.RestoreRequest; req != nil {
		j.Restoration = Restoration{Path: req.Target(r), Forced: req.Force}
	}
	return j
}

// Progress stores a purge's receipt so far, for people to watch and for the
// next run to start from. The purge must stop if it fails.
func (j *Job) Progress(ctx context.Context, sofar Receipt) error {
	if err := j.saveReceipt(ctx, sofar); err != nil {
		return err
	}
	return notPaused(j.db.Read(ctx))
}

func (j *Job) saveReceipt(ctx context.Context, sofar Receipt) error {
	if sofar.count() > j.Record.Receipt.count() {
		j.lease.Progressed()
	}
	return j.fenced(ctx, func(tx *sqldb.Tx) {
		tx.Exec("UPDATE entity_deletion SET receipt = ? WHERE deletion_id = ? AND state = ?", sqldb.AsJSON(sofar.complete()), j.id, Purging)
	})
}

// count is how many things a receipt has removed; r may be nil. It leaves out
// rows, since a run that fails may count those that an earlier run removed.
func (r *Receipt) count() (n int64) {
	if r != nil {
		for _, t := range r.Removed {
			if t.Unit != RowUnit {
				n += t.Count
			}
		}
	}
	return n
}

// Save stores checkpoints in one transaction, in place of any with the same keys.
func (j *Job) Save(ctx context.Context, items ...Checkpoint) error {
	keys := make([]string, len(items))
	for i, item := range items {
		keys[i] = item.Key
	}
	return j.fenced(ctx, func(tx *sqldb.Tx) {
		deleteCheckpoints(tx, j.id, keys)
		insertCheckpoints(tx, j.id, items)
	})
}

// Discard removes checkpoints.
func (j *Job) Discard(ctx context.Context, keys ...string) error {
	return j.fenced(ctx, func(tx *sqldb.Tx) { deleteCheckpoints(tx, j.id, keys) })
}

// Fence fails tx unless this worker still has the job, so that one that has
// stalled cannot undo the work of its successor. Add it last: see the lock order.
func (j *Job) Fence(tx *sqldb.Tx) { j.lease.Fence(tx) }

// AtEnd adds a write to the transaction that records a purge as finished.
func (j *Job) AtEnd(write func(*sqldb.Tx)) { j.atEnd = append(j.atEnd, write) }

// fenced runs write in a transaction that commits only if the job still holds its lease.
func (j *Job) fenced(ctx context.Context, write func(*sqldb.Tx)) error {
	return j.db.Update(ctx, func(tx *sqldb.Tx) error {
		write(tx)
		j.Fence(tx)
		return nil
	})
}

// change is [Ledger.update] for the job's own record.
func (j *Job) change(ctx context.Context, change func(*sqldb.Tx, *Record) error) error {
	r, err := j.ledger.update(ctx, j.id, change)
	if err == nil {
		j.Record = r
	}
	return err
}

// finish is the job's last change. The work is done, so a caller who has just
// hung up does not stop it from being recorded.
func (j *Job) finish(ctx context.Context, change func(*sqldb.Tx, *Record) error) error {
	return j.change(context.WithoutCancel(ctx), func(tx *sqldb.Tx, r *Record) error {
		if !r.State.Active() {
			return queue.ErrLeaseLost
		}
		if err := change(tx, r); err != nil {
			return err
		}
		j.lease.Finish(tx)
		return nil
	})
}
