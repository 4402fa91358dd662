package ledger

import (
	"context"
	"fmt"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

func stepListener(entityType string) string { return "step:" + entityType }

// leaseStep writes the delivery that resumes r's pending step if its caller dies.
func (l *Ledger) leaseStep(tx *sqldb.Tx, r *Record) *queue.Lease {
	return l.queue.AddClaimed(tx, queue.Delivery{
		ID: string(r.ID) + "-step-" + fmt.Sprint(r.Revision), Listener: stepListener(r.EntityType), Subject: string(r.ID), Revision: r.Revision,
	})
}

func (r *Record) beginStep(now time.Time) {
	// A millisecond apart, so that a step may order its own writes by microseconds.
	if earliest := r.StepAt.Add(time.Millisecond); now.Before(earliest) {
		now = earliest
	}
	r.StepAt = now
}

// await runs a step for the caller who asked for it, and succeeds only if it is done.
func (l *Ledger) await(ctx context.Context, lease *queue.Lease, r Record) (Record, error) {
	job, step := l.newJob(r, lease), r.Pending
	var cause error
	err := l.queue.Work(ctx, lease, func(ctx context.Context, _ *queue.Lease) (err error) {
		cause, err = l.runStep(ctx, job)
		return err
	})
	switch {
	case err == nil:
		return job.Record, cause
	case job.Record.Undoing:
		return job.Record, problem.Unavailable.Errorf("the %s step of deletion %s failed, and will be undone in the background: %w", step, r.ID, cause)
	}
	return job.Record, problem.Unknown.Errorf("the %s step of deletion %s was interrupted, and will be resumed in the background: %v", step, r.ID, err.Error())
}

// step resumes a step whose caller has gone.
func (l *Ledger) step(ctx context.Context, lease *queue.Lease) error {
	r, err := l.Get(ctx, ID(lease.Subject))
	if err != nil || r.Pending == "" {
		return err
	}
	_, err = l.runStep(asSystem(ctx, r), l.newJob(r, lease))
	return err
}

// runStep brings the pending step to one of its two ends. It returns the cause
// if the step failed, and an error if the step is still pending.
func (l *Ledger) runStep(ctx context.Context, job *Job) (cause, err error) {
	t := l.types[job.Record.EntityType]
	step := t.Steps.Hide
	if job.Record.Pending == Restoring {
		step = t.Steps.Restore
	}
	if !job.Record.Undoing {
		if cause = step.Do(ctx, job); cause == nil {
			return nil, job.finish(ctx, func(tx *sqldb.Tx, r *Record) error { return l.stepDone(tx, r, job.Restoration) })
		}
		if ctx.Err() != nil {
			return nil, cause
		}
		err := job.change(ctx, func(tx *sqldb.Tx, r *Record) error {
			l.transition(tx, r, EventUndoStarted, "", func() {
				r.Undoing, r.LastError = true, Optional(queue.Describe(cause))
				r.beginStep(l.now())
			})
			job.lease.Fence(tx)
			return nil
		})
		if err != nil {
			return cause, err
		}
	}
	if err := step.Undo(ctx, job); err != nil {
		return cause, fmt.Errorf("undoing the %s step: %w", job.Record.Pending, err)
	}
	return cause, job.finish(ctx, func(tx *sqldb.Tx, r *Record) error { l.stepUndone(tx, r); return nil })
}

func (l *Ledger) stepDone(tx *sqldb.Tx, r *Record, done Restoration) error {
	if r.Pending == Hiding {
		l.transition(tx, r, EventHidden, "", func() { r.endStep(); r.schedulePurge() })
	} else {
		l.lockHoldsFor(tx, r, RestoreRequest{})
		l.protect(tx)
		if err := l.endHold(tx, r, &done); err != nil {
			return err
		}
		l.transition(tx, r, EventRestored, "", func() {
			r.endStep()
			r.State, r.Restoration, r.LastError = Restored, &done, ""
		})
	}
	l.announce(tx, r)
	return nil
}

func (l *Ledger) stepUndone(tx *sqldb.Tx, r *Record) {
	if r.Pending == Hiding {
		l.transition(tx, r, EventRestored, "the deletion could not be finished, and was undone", func() {
			r.endStep()
			r.State, r.Restoration, r.HoldReason = Restored, &Restoration{Path: r.Path}, ""
		})
		return
	}
	l.transition(tx, r, EventRestoreAbandoned, "", func() {
		cause := r.LastError
		r.endStep()
		r.schedulePurge()
		r.LastError = cause
	})
}

func (r *Record) endStep() { r.Pending, r.Undoing, r.RestoreRequest = "", false, nil }
