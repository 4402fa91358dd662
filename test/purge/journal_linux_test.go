package purge_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/sqldb/connect"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// A volatile disk is a replica's warehouse that can forget what was not synced.
type volatile struct {
	*replica
	failSync atomic.Bool

	mu       sync.Mutex
	unsynced map[location]bool
}

func needBatches(t *testing.T, files backend) {
	batch := files.NewBatch()
	if batch == nil {
		t.Skip("on the file system of the temporary folder, each file is synced by itself")
	}
	require.NoError(t, batch.Sync(t.Context()))
}

// newVolatile keeps one create in its sync until the test ends, so that every other change shares one.
func newVolatile(t *testing.T, engine string) *volatile {
	t.Parallel()
	files := testtable.Local(t)
	needBatches(t, files)
	v := &volatile{replica: newReplica(t, files, engine), unsynced: map[location]bool{}}
	require.NoError(t, v.ledger.Mark(t.Context()))
	stuck := make(chan struct{})
	v.intercept(func(op string, l location, do func() error) error {
		if op == "create" {
			close(stuck)
			<-t.Context().Done()
			return t.Context().Err()
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		switch op {
		case "write":
			v.unsynced[l] = true
		case "rewrite":
			delete(v.unsynced, l)
		case "sync":
			if v.failSync.Load() {
				return errors.Join(do(), syscall.EIO)
			}
			clear(v.unsynced)
		}
		return do()
	})
	var creating sync.WaitGroup
	t.Cleanup(creating.Wait)
	creating.Go(func() { _, _ = servertest.At(t, v.uri).Send(http.MethodPost, tables, creation("stuck", "")) }) // It fails.
	<-stuck
	return v
}

// cut has the unsynced files vanish, or come back empty, cut short or with another file's bytes. It returns their number.
func (v *volatile) cut() int {
	v.mu.Lock()
	defer v.mu.Unlock()
	for i, l := range slices.Sorted(maps.Keys(v.unsynced)) {
		require.NoError(v, []func(string) error{
			os.Remove,
			func(path string) error { return os.Truncate(path, 0) },
			func(path string) error { return os.Truncate(path, 100) },
			func(path string) error { return os.WriteFile(path, make([]byte, 64<<10), 0o600) },
		}[i%4](testtable.Path(l)))
	}
	defer clear(v.unsynced)
	return len(v.unsynced)
}

func (v *volatile) restart() *replica {
	next := v.another()
	next.catalog.Journal().Recover(v.Context())
	return next
}

func (r *replica) journalled() int {
	n, err := sqldb.Value[int](r.db.Read(r.Context()), "SELECT COUNT(*) FROM metadata_journal")
	require.NoError(r, err)
	return n
}

func TestAnAcknowledgedCommitSurvivesAPowerCut(t *testing.T) {
	for _, engine := range testserver.Engines {
		t.Run(engine, func(t *testing.T) {
			v := newVolatile(t, engine)
			v.create("synced")
			require.NoError(t, v.catalog.Journal().Checkpoint(t.Context()))
			require.Zero(t, v.journalled())

			v.touch("synced", "text", "🧊 and <é>")
			v.create("busy")
			v.grow("busy")
			v.grow("busy")
			v.commitCreate("staged", v.stage("staged", ""))
			v.retain("dropped")
			v.create("dropped")
			id := v.dropOnly("dropped")
			fresh := v.create("fresh").at()
			before := v.under(v.files.Root())
			require.Equal(t, 7, v.cut())
			require.NoError(t, os.RemoveAll(testtable.Path(fresh)))

			r := v.restart()
			after := r.under(r.files.Root())
			delete(before, r.files.Mark())
			delete(after, r.files.Mark())
			assert.Equal(t, before, after)
			assert.Zero(t, r.journalled())
			r.post("/api/v1/deletions/"+id+"/restore", "")
			for _, name := range []string{"synced", "busy", "staged", "dropped", "fresh"} {
				r.whole(name)
			}
		})
	}
}

func TestAFileThatIsReplayedHasASafetyCopy(t *testing.T) {
	v := newVolatile(t, "sqlite")
	names := []string{"a", "b", "c", "d"} // one for each kind of damage
	for _, name := range names {
		v.retain(name)
		v.create(name)
		v.post("/api/v1/deletions/"+v.dropOnly(name)+"/restore", "") // which has made its copy
	}
	require.Equal(t, len(names), v.cut())
	require.NoError(t, os.RemoveAll(testtable.Path(v.files.Root().Join(".reprieve-copies"))))

	r := v.restart()
	for _, name := range names {
		file := r.load(name).MetadataFile
		id := r.dropOnly(name)
		r.files.Lose(t, file)
		r.post("/api/v1/deletions/"+id+"/restore", "")
		r.whole(name)
	}
}

func TestNothingIsReplayedOntoABareMountPoint(t *testing.T) {
	v := newVolatile(t, "sqlite")
	v.create("t")
	require.Equal(t, 1, v.cut())
	mount := v.unmount()
	r := v.restart()
	assert.Contains(t, fmt.Sprint(r.ledger.Problems(t.Context())), "The database keeps them")

	mount()
	r.pass(time.Minute)
	require.NoError(t, r.catalog.Journal().Checkpoint(t.Context()))
	r.whole("t")
}

func TestAFailedSyncLosesNoCommit(t *testing.T) {
	v := newVolatile(t, "sqlite")
	v.create("t")
	v.failSync.Store(true)
	require.NoError(t, v.catalog.Journal().Checkpoint(t.Context()))
	v.cut()
	v.restart().whole("t")
}

func TestAReplayBringsNothingBackAfterAPurge(t *testing.T) {
	v := newVolatile(t, "sqlite")
	own, others := v.create("own").at(), v.create("others").at()
	id := v.drop("others")
	other := v.another()
	other.work()
	assert.Equal(t, ledger.Purging, v.record(id).State, "it waits for the replica that wrote the file")

	v.drop("own")
	v.pass(2 * time.Second)
	v.work()
	assert.Equal(t, ledger.Purged, v.record(id).State)
	r := v.restart()
	assert.Empty(t, r.under(own))
	assert.Empty(t, r.under(others))
}

func TestAPurgeWaitsForAReplayThatHasBegun(t *testing.T) {
	v := newVolatile(t, "sqlite")
	at := v.create("t").at()
	id := v.drop("t")
	starting := v.another()
	starting.intercept(func(op string, _ location, do func() error) error {
		if op == "rewrite" {
			assert.NoError(t, v.ledger.Step(t.Context()))
		}
		return do()
	})
	starting.catalog.Journal().Recover(t.Context())

	v.pass(2 * time.Second)
	v.work()
	assert.Equal(t, ledger.Purged, v.record(id).State)
	assert.Empty(t, v.under(at))
}

func TestAFileThatCannotBeReplayedHoldsUpNoOther(t *testing.T) {
	v := newVolatile(t, "sqlite")
	blocked := testtable.Path(v.create("blocked").MetadataFile)
	v.create("t")
	id := v.drop("t")
	require.Equal(t, 2, v.cut())
	require.NoError(t, errors.Join(os.RemoveAll(blocked), os.Mkdir(blocked, 0o700)))
	r := v.restart()
	r.work()
	assert.Equal(t, ledger.Purged, r.record(id).State)

	require.NoError(t, os.Remove(blocked))
	v.restart().whole("blocked")
}

func TestTheServerReplaysBeforeItAnswers(t *testing.T) {
	t.Parallel()
	needBatches(t, testtable.Local(t))
	s := servertest.Start(t, servertest.Options{DB: testserver.Database(t, "sqlite")})
	s.CreateNamespace("db")
	db, err := connect.Open(t.Context(), s.DB)
	require.NoError(t, err)
	defer db.Close()

	var unsynced []location
	for round := 0; len(unsynced) == 0; round++ { // A checkpoint may come just before the kill.
		require.Less(t, round, 20, "concurrent creates never shared a sync")
		s.Restart()
		var clients sync.WaitGroup
		for i := range 32 {
			clients.Go(func() {
				answer, err := s.Send(http.MethodPost, tables, creation(fmt.Sprint("t", round, "_", i), ""))
				assert.True(t, err == nil && answer.Status == http.StatusOK, "%v %v", err, answer)
			})
		}
		clients.Wait()
		s.Kill()
		unsynced, err = sqldb.Values[location](db.Read(t.Context()), "SELECT location FROM metadata_journal")
		require.NoError(t, err)
	}
	for _, l := range unsynced {
		require.NoError(t, os.Truncate(testtable.Path(l), 0))
	}
	s.Restart()
	report := servertest.Decode[catalog.RepairReport](t, s.CLI("repair", "--namespace", "db", "--dry-run", "--json"))
	assert.GreaterOrEqual(t, report.Checked, len(unsynced))
	assert.Empty(t, report.Tables)
}
