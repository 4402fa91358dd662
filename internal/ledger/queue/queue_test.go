package queue_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/sqldb/connect"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

var errBroken = errors.New("broken")

// A rig is a database, and a clock that a test can put forward.
type rig struct {
	*testing.T
	db      *sqldb.DB
	ahead   atomic.Int64
	retries queue.Retries
}

func newRig(t *testing.T, engine string) *rig {
	t.Helper()
	db, err := connect.Open(t.Context(), testserver.Database(t, engine))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	require.NoError(t, db.Migrate(t.Context(), ledger.Schema))
	return &rig{T: t, db: db, retries: queue.DefaultRetries}
}

func (r *rig) now() time.Time       { return time.Now().Add(time.Duration(r.ahead.Load())) }
func (r *rig) pass(d time.Duration) { r.ahead.Add(int64(d)) }

// replica returns a queue as another process would have it.
func (r *rig) replica(listeners ...queue.Listener) *queue.Queue {
	q := queue.New(r.db, r.now, slog.New(slog.DiscardHandler), r.retries)
	for _, l := range listeners {
		q.Listen(l)
	}
	return q
}

func (r *rig) update(write func(*sqldb.Tx)) error {
	return r.db.Update(r.Context(), func(tx *sqldb.Tx) error { write(tx); return nil })
}

func (r *rig) add(listener string, n int) {
	r.Helper()
	require.NoError(r, r.update(func(tx *sqldb.Tx) {
		for i := range n {
			r.replica().Add(tx, queue.Delivery{ID: fmt.Sprint(listener, i), Listener: listener, Subject: fmt.Sprint(i), DueAt: r.now()})
		}
	}))
}

// value returns an expression over the deliveries.
func value[T int | time.Time](r *rig, expression string) T {
	r.Helper()
	v, err := sqldb.Value[T](r.db.Read(r.Context()), "SELECT "+expression+" FROM event_delivery")
	require.NoError(r, err)
	return v
}

func (r *rig) left() int { return value[int](r, "COUNT(*)") }

func listener(name string, handle func(context.Context, *queue.Lease) error) queue.Listener {
	return queue.Listener{Name: name, Handle: handle}
}

func counting(calls *atomic.Int64, outcome error) queue.Listener {
	return listener("a", func(context.Context, *queue.Lease) error { calls.Add(1); return outcome })
}

func TestOnEachEngine(t *testing.T) {
	for _, engine := range testserver.Engines {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			db := newRig(t, engine).db
			for name, test := range map[string]func(*rig){
				"a delivery commits with its event":     commitsWithItsEvent,
				"racing replicas take each once":        racingReplicasTakeEachOnce,
				"failures back off into a dead letter":  failuresBackOffIntoADeadLetter,
				"a worker that was overtaken is fenced": overtakenWorkerIsFenced,
				"a caller that dies is taken over":      callerThatDiesIsTakenOver,
				"progress resets the failures":          progressResetsTheFailures,
				"waiting is not failing":                waitingIsNotFailing,
			} {
				t.Run(name, func(t *testing.T) {
					r := &rig{T: t, db: db, retries: queue.DefaultRetries}
					require.NoError(t, r.update(func(tx *sqldb.Tx) { tx.Exec("DELETE FROM event_delivery") }))
					test(r)
					assert.Zero(t, r.left())
				})
			}
		})
	}
}

func commitsWithItsEvent(r *rig) {
	var calls atomic.Int64
	q := r.replica(counting(&calls, nil))
	for _, outcome := range []error{errBroken, nil} {
		require.ErrorIs(r, r.db.Update(r.Context(), func(tx *sqldb.Tx) error {
			q.Add(tx, queue.Delivery{ID: fmt.Sprint(outcome), Listener: "a", Subject: "s", DueAt: r.now().Add(time.Hour)})
			return outcome
		}), outcome)
	}
	require.NoError(r, q.Step(r.Context()))
	assert.Zero(r, calls.Load(), "before it is due")
	r.pass(time.Hour)
	require.NoError(r, q.Step(r.Context()))
	assert.EqualValues(r, 1, calls.Load())
}

func racingReplicasTakeEachOnce(r *rig) {
	r.add("a", 50)
	var calls atomic.Int64
	var replicas sync.WaitGroup
	for range 4 {
		replicas.Go(func() { assert.NoError(r, r.replica(counting(&calls, nil)).Step(r.Context())) })
	}
	replicas.Wait()
	assert.EqualValues(r, 50, calls.Load())
}

func failuresBackOffIntoADeadLetter(r *rig) {
	r.retries = queue.Retries{Attempts: 6, Delay: time.Minute}
	r.add("a", 2)
	var deaths int
	outcome := fmt.Errorf("%w: \x00\xff%s", errBroken, strings.Repeat("é", 5000))
	l := listener("a", func(context.Context, *queue.Lease) error { return outcome })
	l.Failed = func(tx *sqldb.Tx, _ queue.Delivery, dead bool) error {
		if dead {
			tx.After(func() { deaths++ })
		}
		return nil
	}
	q := r.replica(l)
	for _, minutes := range []int{1, 2, 4, 5, 5} {
		before, delay := r.now(), time.Duration(minutes)*time.Minute
		require.ErrorIs(r, q.Step(r.Context()), errBroken)
		first, last := value[time.Time](r, "MIN(due_at)"), value[time.Time](r, "MAX(due_at)")
		assert.WithinRange(r, first, before.Add(delay/2), last)
		assert.WithinRange(r, last, first, r.now().Add(delay))
		r.pass(delay)
	}
	require.Zero(r, deaths)
	require.ErrorIs(r, q.Step(r.Context()), errBroken)
	require.Equal(r, 2, deaths)

	outcome = nil
	r.pass(1000 * time.Hour)
	require.NoError(r, q.Step(r.Context()))
	reader := r.db.Read(r.Context())
	for queue, want := range map[*queue.Queue]int64{q: 2, r.replica(): 0} {
		count, err := queue.CountDeadLetters(reader)
		require.NoError(r, err)
		assert.Equal(r, want, count)
	}
	for _, subject := range []string{"0", "1"} {
		dead, err := q.DeadLetters(reader, subject)
		require.NoError(r, err)
		require.Len(r, dead, 1)
		assert.Contains(r, dead[0].LastError, "broken")
		require.NoError(r, r.update(func(tx *sqldb.Tx) { q.Redeliver(tx, dead[0]) }))
	}
	assert.Zero(r, value[int](r, "MAX(failures)"))
	require.NoError(r, q.Step(r.Context()))
}

func overtakenWorkerIsFenced(r *rig) {
	r.retries.Attempts = 1
	r.add("a", 1)
	var stalled *queue.Lease
	second := r.replica(listener("a", func(context.Context, *queue.Lease) error {
		assert.ErrorIs(r, r.update(stalled.Fence), queue.ErrLeaseLost)
		assert.ErrorIs(r, r.update(stalled.Finish), queue.ErrLeaseLost)
		return queue.Postpone(time.Hour)
	}))
	first := r.replica(listener("a", func(ctx context.Context, lease *queue.Lease) error {
		stalled = lease
		assert.NoError(r, second.Step(ctx))
		assert.NoError(r, r.update(lease.Fence), "nobody takes a lease that still runs")
		r.pass(time.Minute)
		assert.NoError(r, second.Step(ctx))
		return errBroken
	}))
	require.ErrorIs(r, first.Step(r.Context()), errBroken)
	assert.Equal(r, 2, value[int](r, "attempt"))
	assert.Zero(r, value[int](r, "failures"), "the outcome is the second worker's to record")
	require.NoError(r, r.update(func(tx *sqldb.Tx) { first.Cancel(tx, stalled.ID) }))
}

func callerThatDiesIsTakenOver(r *rig) {
	var calls atomic.Int64
	q := r.replica(counting(&calls, nil))
	require.NoError(r, r.update(func(tx *sqldb.Tx) { q.AddClaimed(tx, queue.Delivery{ID: "x", Listener: "a", Subject: "s"}) }))
	require.NoError(r, q.Step(r.Context()))
	assert.Zero(r, calls.Load())
	r.pass(time.Minute)
	require.NoError(r, q.Step(r.Context()))
	assert.EqualValues(r, 1, calls.Load())
}

func waitingIsNotFailing(r *rig) {
	r.retries.Attempts = 1
	r.add("a", 1)
	var calls atomic.Int64
	barred := counting(&calls, nil)
	barred.Ready = func(context.Context) (bool, error) { return false, nil }
	require.NoError(r, r.replica(barred).Step(r.Context()))
	require.Zero(r, calls.Load())

	require.NoError(r, r.replica(counting(&calls, queue.Postpone(time.Hour))).Step(r.Context()))
	r.pass(time.Hour)
	require.NoError(r, r.replica(counting(&calls, nil)).Step(r.Context()))
	assert.EqualValues(r, 2, calls.Load())
}

func progressResetsTheFailures(r *rig) {
	r.retries.Attempts = 3
	r.add("a", 1)
	var progresses bool
	var outcome error
	q := r.replica(listener("a", func(_ context.Context, lease *queue.Lease) error {
		if progresses {
			lease.Progressed()
		}
		return outcome
	}))
	for i, run := range []struct {
		progresses bool
		outcome    error
		failures   int
	}{{false, errBroken, 1}, {false, errBroken, 2}, {true, errBroken, 1}, {true, errBroken, 1}, {true, queue.ErrEndless, 2}, {false, nil, 0}} {
		progresses, outcome = run.progresses, run.outcome
		require.ErrorIs(r, q.Step(r.Context()), outcome)
		assert.Equal(r, run.failures, value[int](r, "MAX(failures)"), "run %d", i)
		r.pass(time.Hour)
	}
}
