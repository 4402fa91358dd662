package purge_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

var errInjected = errors.New("injected")

// fewestCalls guards the loops over every call against ending before the purge has begun.
const fewestCalls = 15

// G6 and G7. Only the metadata leads to the specimen's files.
func TestAnyCallToTheStorageMayFail(t *testing.T) {
	inProcess(t, func(r *replica) {
		s := r.specimen(2)
		r.neighbour("neighbour", s.at+"2")
		for _, landed := range []bool{false, true} { // whether the failing call takes effect
			for n := int64(1); ; n++ {
				id := r.dropAgain(s)
				reached, err := r.workUpset(n, func(do func() error) error {
					if landed {
						_ = do()
					}
					return errInjected
				})
				if !reached {
					require.NoError(r, err)
					require.Greater(r, n, int64(fewestCalls))
					break
				}
				require.ErrorIs(r, err, errInjected, "call %d", n)
				record := r.record(id)
				require.True(r, record.State.Active(), "call %d", n)

				left := r.under(s.at)
				require.Len(r, s.Reachable(func(l location) bool { _, there := left[l]; return there }), len(left), "call %d", n)
				require.Equal(r, totalOf(left), removed(get[ledger.Receipt](r.lake, "/api/v1/deletions/"+id+"/plan")), "call %d", n)

				if record.CleanupStatus == ledger.CleanupFailed {
					require.Contains(r, record.LastError, "injected")
					r.post("/api/v1/deletions/"+id+"/retry", "")
				}
				r.work()
				require.Equal(r, totalOf(s.files), removed(r.receipt(id)), "call %d", n)
				require.Empty(r, r.under(s.at), "call %d", n)
			}
		}
	})
}

// G7. The first worker stalls past its lease at each call in turn. It goes on
// either beside the second worker, or after that one has finished.
//
// Each round has files of its own: S3 may still carry out a removal that the
// first worker gave up on, after the next round has begun.
func TestTwoWorkersEndAsOne(t *testing.T) {
	inProcess(t, func(first *replica) {
		second := first.another()
		at := first.files.Root().Join(strings.Repeat("t", 200))
		first.neighbour("neighbour", at)
		for _, together := range []bool{false, true} {
			for n := int64(1); ; n++ {
				at = at[:len(at)-1] // new, and a prefix of the neighbour's location
				first.adopt("t", first.files.Table(first, testtable.Spec{Location: at, Commits: 1, FilesPerCommit: 1}).MetadataFile)
				id := first.drop("t")
				var rival sync.WaitGroup
				reached, err := first.workUpset(n, func(do func() error) error {
					first.pass(time.Minute)
					removing := make(chan struct{})
					release := sync.OnceFunc(func() { close(removing) })
					second.intercept(func(op string, _ location, do func() error) error {
						if together && op == "list" {
							release()
						}
						return do()
					})
					rival.Go(func() {
						defer release()
						assert.NoError(first, second.ledger.Step(first.Context()), "call %d", n)
					})
					<-removing
					return do()
				})
				rival.Wait()
				if err != nil {
					require.ErrorIs(first, err, queue.ErrLeaseLost, "call %d", n)
				}
				assert.Empty(first, first.receipt(id).Kept, "call %d", n)
				require.Empty(first, first.under(at), "call %d", n)
				require.Zero(first, first.status().DeadLetters, "call %d", n)
				if !reached {
					require.Greater(first, n, int64(fewestCalls))
					break
				}
			}
		}
	})
}

// The huge table's storage does not answer until the small ones are gone, so they must pass it.
func TestAHugePurgeDelaysNoSmallOne(t *testing.T) {
	const small = 100 // three times as many as run at once
	inProcess(t, func(r *replica) {
		r.neighbour("neighbour", "")
		at := r.files.Root().Join("huge")
		written := r.files.Table(r, testtable.Spec{Location: at, Commits: 2, FilesPerCommit: 600})
		r.adopt("huge", written.MetadataFile)
		huge := r.drop("huge")
		for i := range small {
			r.create(fmt.Sprint("t", i))
			r.drop(fmt.Sprint("t", i))
		}
		status := r.status()
		require.EqualValues(r, small+1, status.Backlog)
		require.Equal(r, r.record(huge).RetentionExpiresAt, status.OldestOverdue)

		ctx, stop := context.WithCancel(storage.Patiently(r.Context())) // as in the server
		slow, answer := context.WithCancel(ctx)
		r.intercept(func(op string, l location, do func() error) error {
			if op == "remove files from" && l == at.Join("metadata") {
				<-slow.Done()
			}
			return do()
		})
		var running sync.WaitGroup
		running.Go(func() { r.ledger.Run(ctx) })
		defer running.Wait()
		defer stop()

		r.until("only the huge purge is left", func() bool { return r.status().Backlog == 1 })
		r.until("it shows its progress", func() bool {
			record := r.record(huge)
			require.Empty(r, record.LastError)
			progress := record.Receipt
			return progress != nil && sorts(*progress)["data files"] == 1200 && progress.Expected == int64(len(written.Files))
		})
		assert.EqualValues(r, small, r.status().Deletions[ledger.Purged])
		answer()
		r.receipt(huge)
		assert.Equal(r, r.under(r.load("neighbour").at()), r.under(r.files.Root().Join("db.db")))
		assert.Empty(r, r.under(at))
	})
}

func TestAPauseStopsARunningPurge(t *testing.T) {
	inProcess(t, func(r *replica) {
		s := r.specimen(1)
		for n := int64(1); ; n++ {
			id := r.dropAgain(s)
			var left contents
			reached, err := r.workUpset(n, func(do func() error) error {
				err := do()
				assert.NoError(r, r.ledger.Pause(r.Context(), ""))
				left = r.under(s.at)
				return err
			})
			require.NoError(r, err, "call %d: a pause is no failure", n)
			if !reached {
				require.Greater(r, n, int64(fewestCalls))
				break
			}
			require.Equal(r, left, r.under(s.at), "call %d", n)
			r.post("/api/v1/resume", "")
			r.pass(time.Minute)
			r.work()
			require.Equal(r, totalOf(s.files), removed(r.receipt(id)), "call %d", n)
		}
	})
}
