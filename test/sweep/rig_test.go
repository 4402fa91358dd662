// Package sweep_test drives mail check, sweep and gc through the built program.
package sweep_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/survey"
	"github.com/reprieve-project/reprieve/internal/james/sweep"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

const (
	// old is past the default minimum age, and past James's generation window.
	old = 100 * 24 * time.Hour
	// marker is in all the mail that is deleted, and in no other.
	marker = "must-not-survive"
)

// A rig is a server on a keyspace.
type rig struct {
	*servertest.Server
	k *jamestest.Keyspace
	t *testing.T
}

func connection(k *jamestest.Keyspace, more ...string) []string {
	return append([]string{"--cassandra", k.Host, "--keyspace", k.Name}, more...)
}

// quiet are the flags for a keyspace in which no command of James's is in flight.
func quiet(more ...string) []string { return append([]string{"--mail-settle", "0"}, more...) }

func serve(t *testing.T, k *jamestest.Keyspace, args ...string) rig {
	return rig{servertest.Start(t, servertest.Options{Args: connection(k, args...)}), k, t}
}

// For returns the same rig, reporting its own failures to a subtest.
func (r rig) For(t *testing.T) rig { return rig{r.Server, r.k.For(t), t} }

func (r rig) restart(args ...string) {
	r.Stop()
	r.Args = connection(r.k, args...)
	r.Restart()
}

func (r rig) check(status int) survey.Report {
	r.t.Helper()
	result := r.Try("mail", "check", "--json")
	require.Equal(r.t, status, result.Status, "%s", result)
	return servertest.Decode[survey.Report](r.t, result.Stdout)
}

func (r rig) sweep() sweep.Report {
	r.t.Helper()
	return servertest.Decode[sweep.Report](r.t, r.CLI("mail", "sweep", "--json"))
}

// gc returns how many blobs were removed.
func (r rig) gc(args ...string) int64 {
	r.t.Helper()
	report := servertest.Decode[blobs.Report](r.t, r.CLI(append([]string{"mail", "gc", "--json"}, args...)...))
	removed, _ := report.TotalRemoved(ledger.FileUnit)
	return removed
}

func (r rig) deletions(query string) []ledger.Record {
	r.t.Helper()
	return servertest.Decode[api.Deletions](r.t, r.Expect(200, "GET", "/api/v1/deletions?"+query, "").Body).Deletions
}

// purgeAll purges the retained deletions now, and returns what their receipts kept.
func (r rig) purgeAll() (kept []ledger.Kept) {
	r.t.Helper()
	retained := r.deletions("state=DELETED")
	for _, d := range retained {
		r.CLI("purge", string(d.ID))
	}
	for _, d := range retained {
		kept = append(kept, r.Await(string(d.ID), ledger.Purged).Receipt.Kept...)
	}
	return kept
}

// census counts the rows of each table, less those that belong to users and the blobs.
func census(k *jamestest.Keyspace) map[string]int64 {
	rows := map[string]int64{}
	for _, line := range k.Dump() {
		if table := strings.Fields(line)[0]; !strings.Contains(table, "quota") {
			rows[table]++
		}
	}
	return rows
}

func growth(before, after map[string]int64) map[string]int64 {
	for table, n := range before {
		after[table] -= n
	}
	maps.DeleteFunc(after, func(_ string, n int64) bool { return n == 0 })
	return after
}

func byTable(counts survey.Counts) map[string]int64 {
	rows := map[string]int64{}
	for _, c := range counts {
		rows[c.Table] = c.Rows
	}
	return rows
}

// mailRows is the whole keyspace with its blobs, less the rows that belong to users or to the ledger.
func mailRows(k *jamestest.Keyspace) []string {
	return slices.DeleteFunc(k.DumpAll(), func(line string) bool {
		table := strings.Fields(line)[0]
		return strings.Contains(table, "quota") || table == "subscription" || table == "reprieve_mark"
	})
}

// await polls in the test's own goroutine, so that done may fail the test.
func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waiting for %s", what)
	}
}
