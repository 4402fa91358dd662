package queue_test

import (
	"context"
	"database/sql"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// inFakeTime runs a test on SQLite, with a clock that jumps whenever every goroutine waits.
func inFakeTime(t *testing.T, test func(*rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(newRig(t, "sqlite")) })
}

// run starts a queue, and returns what shuts it down.
func (r *rig) run(q *queue.Queue) (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() { q.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	r.Cleanup(stop)
	return stop
}

func after(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// endless is a listener whose jobs run until they are interrupted.
func endless(name string, running *atomic.Int64) queue.Listener {
	return listener(name, func(ctx context.Context, _ *queue.Lease) error {
		running.Add(1)
		defer running.Add(-1)
		<-ctx.Done()
		return ctx.Err()
	})
}

func TestALongJobKeepsItsLeaseAndHandsItBackOnShutdown(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.retries.Attempts = 1
		r.add("a", 1)
		var running, calls atomic.Int64
		stop := r.run(r.replica(endless("a", &running)))
		after(time.Second)
		r.run(r.replica(counting(&calls, nil)))
		after(3 * time.Minute)
		require.EqualValues(r, 1, running.Load())
		require.Zero(r, calls.Load())

		stop()
		assert.Zero(r, running.Load())
		after(2 * time.Second)
		assert.EqualValues(r, 1, calls.Load())
	})
}

func TestACancelledJobIsInterrupted(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.add("a", 1)
		var running atomic.Int64
		r.run(r.replica(endless("a", &running)))
		after(time.Second)
		require.EqualValues(r, 1, running.Load())
		require.NoError(r, r.update(func(tx *sqldb.Tx) { r.replica().Cancel(tx, "a0") }))
		after(5 * time.Second)
		assert.Zero(r, running.Load())
	})
}

// A partition is a wire whose writes can be made to fail.
type partition struct {
	sqldb.Wire
	cut *atomic.Bool
}

func (p partition) Send(ctx context.Context, conn *sql.Conn, batch []sqldb.Statement, holds func(int, int64) bool) ([]int64, error) {
	if p.cut.Load() {
		return nil, errBroken
	}
	return p.Wire.Send(ctx, conn, batch, holds)
}

func TestAWorkerThatCannotRenewStopsBeforeAnotherStarts(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.add("a", 1)
		var cut atomic.Bool
		var running atomic.Int64
		remote := &rig{T: r.T, retries: r.retries, db: r.db.Wrap(func(w sqldb.Wire) sqldb.Wire { return partition{w, &cut} })}
		r.run(remote.replica(endless("a", &running)))
		after(7 * time.Second)
		require.EqualValues(r, 1, running.Load())

		cut.Store(true)
		r.run(r.replica(listener("a", func(context.Context, *queue.Lease) error {
			assert.Zero(r, running.Load())
			return nil
		})))
		after(time.Minute)
		assert.Zero(r, r.left())
	})
}

func TestNoListenerOrJobDelaysAnother(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		var hung, huge, small atomic.Int64
		q := r.replica(
			endless("hung", &hung),
			listener("panics", func(context.Context, *queue.Lease) error { panic("a corrupt file") }),
			listener("mixed", func(ctx context.Context, lease *queue.Lease) error {
				if len(lease.Subject) == 1 {
					return endless("", &huge).Handle(ctx, lease)
				}
				small.Add(1)
				return nil
			}))
		r.add("hung", 50)
		r.add("panics", 1)
		r.add("mixed", 110)
		r.run(q)
		after(5 * time.Second)
		assert.EqualValues(r, 10, huge.Load())
		assert.EqualValues(r, 100, small.Load())

		after(time.Minute)
		assert.EqualValues(r, 32, hung.Load(), "one listener's jobs are bounded")
		assert.Greater(r, value[int](r, "MAX(failures)"), 3)
	})
}

func TestJobsThatFailTogetherReturnApart(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.add("a", 10)
		require.ErrorIs(r, r.replica(counting(new(atomic.Int64), errBroken)).Step(r.Context()), errBroken)
		assert.Greater(r, value[int](r, "COUNT(DISTINCT due_at)"), 5)
	})
}
