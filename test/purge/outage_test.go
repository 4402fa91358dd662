package purge_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// G7. The next server waits for the lease of the one that died to run out.
func TestAKilledPurgeResumes(t *testing.T) {
	onEachStorage(t, atOnce, func(s *server) {
		s.neighbour("neighbour", "")
		id, at := s.interruptPurge(s.program.Kill)
		s.program.Restart()
		s.receipt(id)
		assert.Empty(s, s.under(at))
		assert.Equal(s, 1, s.events(id, ledger.EventPurgeStarted))
	})
}

func TestAStoppedPurgeResumesWithAnExactReceipt(t *testing.T) {
	t.Parallel()
	s := serve(t, testtable.InBucket(t, testserver.Bucket(t)), "", append(atOnce, "--retry-attempts", "1")...)
	id, at := s.interruptPurge(s.program.Stop)
	s.program.Restart()
	assert.Equal(s, map[string]int64{"data files": 2, "manifests": 2, "manifest lists": 2, "metadata files": 3}, sorts(s.receipt(id)))
	assert.Empty(s, s.under(at))
}

func TestWaitingForAPausedPurgeEnds(t *testing.T) {
	t.Parallel()
	s := serve(t, testtable.InBucket(t, testserver.Bucket(t)), "", atOnce...)
	at := s.create("t").at()
	s.admit(func(r *http.Request) bool { return !isDelete(r) })
	id := s.drop("t")
	s.until("the purge has failed once", func() bool { return s.record(id).LastError != "" })
	var pausing sync.WaitGroup
	s.Cleanup(pausing.Wait)
	// The command must get past its request to purge, which a pause would refuse, before the pause.
	pausing.Go(func() {
		for s.Context().Err() == nil && !strings.Contains(s.program.Log(), "/purge status=202") {
			time.Sleep(20 * time.Millisecond)
		}
		s.send(http.MethodPost, "/api/v1/pause", `{"reason": "an incident"}`)
	})
	s.refuses("waits for reprieve resume: an incident", "purge", id, "--wait")

	s.gate.Store(nil)
	s.program.CLI("resume")
	s.receipt(id)
	assert.Empty(s, s.under(at))
}

// interruptPurge ends the server when a purge has removed some of a table's files, and not all.
func (s *server) interruptPurge(end func()) (id string, at location) {
	s.Helper()
	if !s.files.Root().IsLocal() {
		at = s.write("t", shape{commits: 2}).at()
		var deletes atomic.Int64
		s.admit(func(r *http.Request) bool {
			if isDelete(r) && deletes.Add(1) == 2 {
				<-s.Context().Done()
				return false
			}
			return true
		})
		id = s.drop("t")
		s.until("the data files are gone", func() bool { return deletes.Load() == 2 })
		end()
		require.NotEmpty(s, s.under(at))
		return id, at
	}

	// Nothing can hold up a local purge, so the table grows until the signal is in time.
	for files := 500; ; files *= 2 {
		at = s.files.Root().Join(fmt.Sprint(files))
		written := s.files.Table(s, testtable.Spec{Location: at, Commits: 10, FilesPerCommit: files})
		s.adopt("t", written.MetadataFile)
		data := written.Of("data files")
		id = s.drop("t")
		for i, deadline := 0, time.Now().Add(time.Minute); time.Now().Before(deadline); i += files {
			if _, err := os.Stat(testtable.Path(data[i%len(data)])); err != nil {
				break
			}
		}
		end()
		if left := len(s.files.Sizes(s, at)); left > 0 {
			require.Less(s, left, len(written.Files))
			return id, at
		}
		s.program.Restart()
	}
}

// G7. One purge meets the outage half way, and the others before they start.
func TestALongOutageEndsInDeadLettersThatRetryCompletes(t *testing.T) {
	t.Parallel()
	s := serve(t, testtable.InBucket(t, testserver.Bucket(t)), testserver.Database(t, "postgres"),
		"--retention", "0", "--retry-attempts", "3", "--retry-delay", "100ms")
	s.neighbour("neighbour", "")
	written := map[string]table{}
	for _, name := range []string{"begun", "due", "saved"} {
		written[name] = s.write(name, shape{commits: 1})
	}
	begun := s.under(written["begun"].at())

	var deletes atomic.Int64
	s.admit(func(r *http.Request) bool {
		if isDelete(r) {
			deletes.Add(1)
		}
		return deletes.Load() < 2
	})
	ids := map[string]string{}
	for _, name := range []string{"begun", "due", "saved"} {
		ids[name] = s.drop(name)
		s.until("the purge gives up", func() bool { return s.record(ids[name]).CleanupStatus == ledger.CleanupFailed })
		assert.Contains(s, s.record(ids[name]).LastError, string(s.files.Root()))
	}
	assert.Equal(s, ledger.Purging, s.record(ids["begun"]).State)
	assert.EqualValues(s, 3, s.status().DeadLetters)
	assert.Contains(s, s.program.CLI("status"), ids["due"])
	for _, d := range get[api.DeadLetters](s.lake, "/api/v1/dead-letters").DeadLetters {
		assert.Equal(s, 3, d.Failures)
	}

	s.gate.Store(nil)
	s.program.CLI("restore", ids["saved"])
	s.program.CLI("retry", ids["begun"])
	assert.Equal(s, totalOf(begun), removed(s.receipt(ids["begun"])))
	assert.Equal(s, []ledger.ID{ledger.ID(ids["due"])}, cli[api.Retried](s, "retry", "--all").Deletions)
	s.receipt(ids["due"])
	assert.Empty(s, s.under(written["begun"].at()))
	assert.Empty(s, s.under(written["due"].at()))
	s.readsWhole("saved", 1)
	assert.Zero(s, s.status().DeadLetters)
	s.refuses("no dead letter", "retry", ids["due"])
}
