package sweep_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/survey"
	"github.com/reprieve-project/reprieve/internal/james/sweep"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/sqldb/connect"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// old is past the default minimum age, and past James's generation window.
const old = 100 * 24 * time.Hour

var (
	anyAge   = new(timeparse.Duration)
	errFault = errors.New("injected fault")
)

// A rig is a sweeper on a keyspace and a ledger of its own.
type rig struct {
	*jamestest.Keyspace
	t       *testing.T
	cluster *keyspace.Cluster
	ledger  *ledger.Ledger
	mail    *james.Mail
	sweeper *sweep.Sweeper
	// onFault, if set, is called for each statement that dieAt fails.
	onFault func()
}

func newRig(t *testing.T, layout string) *rig {
	return rigOn(t, jamestest.Open(t, layout), "sqlite", blobs.InCassandra, storage.S3Config{})
}

func rigOn(t *testing.T, k *jamestest.Keyspace, engine, location string, s3 storage.S3Config) *rig {
	db, err := connect.Open(t.Context(), testserver.Database(t, engine))
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	require.NoError(t, db.Migrate(t.Context(), ledger.Schema))
	store, err := blobs.Open(t.Context(), location, s3)
	require.NoError(t, err)

	log := slog.New(slog.DiscardHandler)
	r := &rig{Keyspace: k.For(t), t: t, cluster: k.For(t).Cluster()}
	r.ledger = ledger.New(db, ledger.Config{Embedded: true, Log: log, Retries: queue.Retries{Attempts: 1000, Delay: time.Millisecond}})
	r.mail = james.New(r.ledger, db, r.cluster, james.Config{})
	r.sweeper = sweep.New(r.ledger, r.cluster, r.mail, sweep.Config{Blobs: store, Generation: blobs.DefaultGeneration, MinAge: sweep.DefaultMinAge, Log: log})
	t.Cleanup(func() {
		if !t.Failed() {
			report, err := r.ledger.Check(context.WithoutCancel(t.Context()))
			require.NoError(t, err)
			require.Empty(t, report.Findings)
		}
	})
	return r
}

func (r *rig) check() survey.Report {
	r.t.Helper()
	report, err := r.sweeper.Check(r.t.Context(), sweep.CheckRequest{}, nil)
	require.NoError(r.t, err)
	return report
}

func (r *rig) sweep() sweep.Report {
	r.t.Helper()
	report, err := r.sweeper.Sweep(r.t.Context(), sweep.Request{}, nil)
	require.NoError(r.t, err)
	return report
}

func (r *rig) collect(req sweep.CollectRequest) blobs.Report {
	r.t.Helper()
	report, err := r.sweeper.Collect(r.t.Context(), req, nil)
	require.NoError(r.t, err)
	return report
}

func (r *rig) get(id ledger.ID) ledger.Record {
	r.t.Helper()
	record, err := r.ledger.Get(r.t.Context(), id)
	require.NoError(r.t, err)
	return record
}

// deletionOf returns the deletion that a sweep made of a dead mailbox.
func (r *rig) deletionOf(m *jamestest.Mailbox) ledger.Record {
	r.t.Helper()
	record, found, err := r.ledger.ActiveFor(r.t.Context(), sweep.DeadMailboxType, m.ID.String())
	require.NoError(r.t, err)
	require.True(r.t, found, "a deletion of %s", m.Name)
	return record
}

func (r *rig) order(ids ...ledger.ID) {
	r.t.Helper()
	for _, id := range ids {
		_, err := r.ledger.Purge(r.t.Context(), ledger.Ref{ID: id}, ledger.PurgeRequest{})
		require.NoError(r.t, err)
	}
}

// purge purges deletions now, and returns their receipts as one.
func (r *rig) purge(ids ...ledger.ID) (all ledger.Receipt) {
	r.t.Helper()
	r.order(ids...)
	require.NoError(r.t, r.ledger.Step(r.t.Context()))
	for _, id := range ids {
		record := r.get(id)
		require.Equal(r.t, ledger.Purged, record.State)
		for _, tally := range record.Receipt.Removed {
			all.Remove(tally)
		}
		all.Kept = append(all.Kept, record.Receipt.Kept...)
	}
	return all
}

// rows is the dump, less what the fixtures change for good when they plant leftovers.
func (r *rig) rows() []string {
	return slices.DeleteFunc(r.Dump(), func(line string) bool { return strings.Contains(strings.Fields(line)[0], "quota") })
}

// added counts, by table, the lines of a dump that an earlier one lacks.
func added(before, after []string) map[string]int64 {
	counts := map[string]int64{}
	for _, line := range after {
		if _, found := slices.BinarySearch(before, line); !found {
			counts[strings.Fields(line)[0]]++
		}
	}
	return counts
}

func byTable(counts survey.Counts) map[string]int64 {
	rows := map[string]int64{}
	for _, c := range counts {
		rows[c.Table] = c.Rows
	}
	return rows
}

func removedRows(receipt ledger.Receipt) map[string]int64 {
	rows := map[string]int64{}
	for _, tally := range receipt.Removed {
		if tally.Unit == ledger.RowUnit {
			rows[tally.What] += tally.Count
		}
	}
	return rows
}

// dieAt lets n of the statements that match through, and then none at all, as if
// the process had been killed. It returns whether that happened.
func (r *rig) dieAt(n int64, matches func(keyspace.Statement) bool) (died func() bool) {
	var seen atomic.Int64
	r.cluster.Intercept(func(st keyspace.Statement, send func() error) error {
		if strings.Contains(st.Text, keyspace.MarkTable) || strings.Contains(st.Text, "system_schema.tables") {
			return send()
		}
		if seen.Load() > n || matches(st) && seen.Add(1) > n {
			if r.onFault != nil {
				r.onFault()
			}
			return errFault
		}
		return send()
	})
	return func() bool {
		r.cluster.Intercept(nil)
		return seen.Load() > n
	}
}

func writes(st keyspace.Statement) bool { return !st.Reads() }

// before calls do once, just before the nth statement that contains the text.
func (r *rig) before(n int64, text string, do func()) {
	var seen atomic.Int64
	r.cluster.Intercept(func(st keyspace.Statement, send func() error) error {
		if strings.Contains(st.Text, text) && seen.Add(1) == n {
			do()
		}
		return send()
	})
	r.t.Cleanup(func() { require.GreaterOrEqual(r.t, seen.Load(), n, "statements with %q", text) })
}

// stride is the step between the points at which a test injects a fault.
func stride(inCI int64) int64 {
	if testserver.Full() {
		return 1
	}
	return inCI
}
