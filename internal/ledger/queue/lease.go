package queue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

const (
	// leaseTime is how long the job of a crashed replica waits for another.
	leaseTime = 20 * time.Second
	// renewEvery leaves room for two renewals to fail.
	renewEvery = 5 * time.Second
	// leaseMargin is how long before its lease ends a worker stops, so that it
	// has stopped before another can start.
	leaseMargin = 2 * time.Second
	maxDelay    = 5 * time.Minute
	maxError    = 2000
)

// ErrLeaseLost says that a delivery was cancelled, or claimed by another worker.
var ErrLeaseLost = errors.New("the lease on the job was lost")

// ErrEndless says that a job's work grows as fast as it is done. Its progress then does not count.
var ErrEndless = problem.Unavailable.Narrow("endless")

// A Lease is one worker's claim on a delivery.
type Lease struct {
	Delivery
	queue      *Queue
	taken      time.Time // by the local monotonic clock, before the claim was written
	finished   bool
	progressed atomic.Bool
}

// Progressed says that this run has done work that the next need not repeat. The
// failures before it then no longer count: only a job that is stuck becomes a dead letter.
func (l *Lease) Progressed() { l.progressed.Store(true) }

// Postpone returns the error with which a listener asks to be called again
// later. It is not a failure.
func Postpone(d time.Duration) error { return postponed(d) }

type postponed time.Duration

func (p postponed) Error() string { return "postponed for " + time.Duration(p).String() }

// AddClaimed writes a delivery that the caller has already claimed, to pass to
// [Queue.Work] after the commit. If the caller dies, a listener takes over.
func (q *Queue) AddClaimed(tx *sqldb.Tx, d Delivery) *Lease {
	d.Attempt, d.DueAt = 1, q.now().Add(leaseTime)
	q.Add(tx, d)
	return &Lease{Delivery: d, queue: q, taken: time.Now()}
}

// claim returns nil if another worker was first.
func (q *Queue) claim(ctx context.Context, d Delivery) (*Lease, error) {
	lease := &Lease{Delivery: d, queue: q, taken: time.Now()}
	lease.Attempt++
	err := q.db.Update(ctx, func(tx *sqldb.Tx) error {
		now := q.now()
		tx.ExecOne(ErrLeaseLost, "UPDATE event_delivery SET attempt = ?, due_at = ? WHERE delivery_id = ? AND attempt = ? AND due_at <= ?",
			lease.Attempt, now.Add(leaseTime), d.ID, d.Attempt, now)
		return nil
	})
	if errors.Is(err, ErrLeaseLost) {
		return nil, nil
	}
	return lease, err
}

// Fence fails tx with [ErrLeaseLost] unless the lease still holds, and renews it.
func (l *Lease) Fence(tx *sqldb.Tx) { l.dueIn(tx, leaseTime) }

func (l *Lease) dueIn(tx *sqldb.Tx, d time.Duration) {
	tx.ExecOne(ErrLeaseLost, "UPDATE event_delivery SET due_at = ? WHERE delivery_id = ? AND attempt = ?",
		l.queue.now().Add(d), l.ID, l.Attempt)
}

// Finish is [Lease.Fence] for a listener's last transaction: it removes the delivery.
func (l *Lease) Finish(tx *sqldb.Tx) {
	tx.ExecOne(ErrLeaseLost, "DELETE FROM event_delivery WHERE delivery_id = ? AND attempt = ?", l.ID, l.Attempt)
	tx.After(func() { l.finished = true })
}

// Work runs handle under a lease that it keeps renewed, records the outcome,
// and returns handle's error.
func (q *Queue) Work(ctx context.Context, l *Lease, handle func(context.Context, *Lease) error) error {
	leased, cancel := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() { q.renew(leased, l, cancel) })
	err := protect(leased, l, handle)
	interrupted := leased.Err() != nil
	cancel(nil)
	renewing.Wait()
	if l.finished {
		return err
	}
	// If this fails too, the lease runs out and the delivery is claimed again.
	settling := q.db.Update(context.WithoutCancel(ctx), func(tx *sqldb.Tx) error { return q.settle(tx, l, err, interrupted) })
	if settling != nil && !errors.Is(settling, ErrLeaseLost) {
		q.log.WarnContext(ctx, "cannot record the outcome of a delivery", "delivery_id", l.ID, "error", settling)
	}
	return err
}

// protect keeps one job's panic, say on a corrupt file, from ending the server
// each time that the job is resumed.
func protect(ctx context.Context, l *Lease, handle func(context.Context, *Lease) error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	return handle(ctx, l)
}

func (q *Queue) renew(ctx context.Context, l *Lease, lose context.CancelCauseFunc) {
	expiry := time.AfterFunc(time.Until(l.taken.Add(leaseTime-leaseMargin)), func() { lose(ErrLeaseLost) })
	defer expiry.Stop()
	tick := time.NewTicker(renewEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		asked := time.Now()
		switch err := q.db.Update(ctx, func(tx *sqldb.Tx) error { l.Fence(tx); return nil }); {
		case err == nil:
			expiry.Reset(time.Until(asked.Add(leaseTime - leaseMargin)))
		case errors.Is(err, ErrLeaseLost):
			lose(err)
		}
	}
}

func (q *Queue) settle(tx *sqldb.Tx, l *Lease, outcome error, interrupted bool) error {
	var later postponed
	switch {
	case outcome == nil:
		l.Finish(tx)
	case errors.As(outcome, &later):
		l.dueIn(tx, time.Duration(later))
	case interrupted || errors.Is(outcome, ErrLeaseLost):
		l.dueIn(tx, 0)
	default:
		return q.fail(tx, l, outcome)
	}
	return nil
}

func (q *Queue) fail(tx *sqldb.Tx, l *Lease, cause error) error {
	d := l.Delivery
	if l.progressed.Load() && !errors.Is(cause, ErrEndless) {
		d.Failures = 0
	}
	d.Failures++
	d.LastError = Describe(cause)
	d.DueAt = time.Time{}
	dead := d.Failures >= q.retries.Attempts
	level := slog.LevelError
	if !dead {
		d.DueAt, level = q.now().Add(q.retries.after(d.Failures)), slog.LevelWarn
	}
	if failed := q.lanes[d.Listener].Failed; failed != nil {
		if err := failed(tx, d, dead); err != nil {
			return err
		}
	}
	tx.ExecOne(ErrLeaseLost, "UPDATE event_delivery SET failures = ?, due_at = ?, last_error = ? WHERE delivery_id = ? AND attempt = ?",
		d.Failures, d.DueAt, d.LastError, d.ID, d.Attempt)
	tx.After(func() {
		q.log.Log(tx.Context(), level, "a delivery failed", "listener", d.Listener, "deletion_id", d.Subject,
			"failures", d.Failures, "dead_letter", dead, "error", d.LastError)
	})
	return nil
}

// after returns the delay that follows a failure: between half and all of the
// nominal one, so that jobs that failed together do not return together.
func (r Retries) after(failures int) time.Duration {
	d := r.Delay
	for n := 1; n < failures && d < maxDelay; n++ {
		d *= 2
	}
	d = min(d, maxDelay)
	return d - rand.N(d/2+1)
}

// Describe returns an error's text, cut short and in a form that every engine stores.
func Describe(err error) string {
	text := strings.ReplaceAll(err.Error(), "\x00", "")
	return strings.ToValidUTF8(text[:min(len(text), maxError)], "?")
}
