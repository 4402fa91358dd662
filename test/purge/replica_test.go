package purge_test

import (
	"context"
	"log/slog"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/rest"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/sqldb/connect"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// A replica is a lake that this process serves. Its retention is 0, one failure
// makes a dead letter, and it purges only when it is told to.
type replica struct {
	*lake
	db      *sqldb.DB
	ledger  *ledger.Ledger
	catalog *catalog.Catalog
	ahead   *atomic.Int64 // how far the replicas' clock has been put forward
	through atomic.Pointer[storage.Interceptor]
}

func inProcess(t *testing.T, test func(*replica)) {
	testtable.OnEachStorage(t, func(t *testing.T, files backend) { test(newReplica(t, files, engineFor(files))) })
}

func newReplica(t *testing.T, files backend, engine string) *replica {
	t.Helper()
	db, err := connect.Open(t.Context(), testserver.Database(t, engine))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	require.NoError(t, db.Migrate(t.Context(), ledger.Schema, catalog.Schema, history.Schema))

	r := (&replica{lake: &lake{T: t, files: files}, db: db, ahead: new(atomic.Int64)}).another()
	t.Cleanup(func() {
		report, err := r.ledger.Check(context.WithoutCancel(t.Context()))
		require.NoError(t, err)
		assert.Empty(t, report.Findings)
	})
	r.post("/v1/namespaces", `{"namespace": ["db"]}`)
	return r
}

// another returns a further replica of the same lake.
func (r *replica) another() *replica {
	o := &replica{db: r.db, ahead: r.ahead}
	terms, log := policy.Default, slog.New(slog.DiscardHandler)
	terms.Retention = 0
	o.ledger = ledger.New(r.db, ledger.Config{
		Embedded: true, Defaults: terms, Retries: queue.Retries{Attempts: 1, Delay: time.Second}, Log: log,
		Now: func() time.Time { return r.db.Now().Add(time.Duration(r.ahead.Load())) },
	})
	c := catalog.New(r.db, o.ledger, r.files.Intercepted(func(op string, l location, do func() error) error {
		if f := o.through.Load(); f != nil {
			return (*f)(op, l, do)
		}
		return do()
	}), log)
	o.catalog, c.PurgeVersions = c, r.catalog != nil && r.catalog.PurgeVersions
	served := httptest.NewServer(web.Handler(web.Config{Log: log}, slices.Concat(rest.Routes(c), api.Routes(o.ledger, c))))
	r.Cleanup(served.Close)
	o.lake = &lake{T: r.T, uri: served.URL, files: r.files}
	return o
}

func (r *replica) pass(d time.Duration) { r.ahead.Add(int64(d)) }

func (r *replica) intercept(f storage.Interceptor) { r.through.Store(&f) }

// work does all that is due.
func (r *replica) work() {
	r.Helper()
	require.NoError(r, r.ledger.Step(r.Context()))
}

// workUpset does all that is due, with upset in place of call n to the storage.
// It reports whether there were that many calls.
func (r *replica) workUpset(n int64, upset func(do func() error) error) (reached bool, err error) {
	r.Helper()
	require.NoError(r, r.ledger.Mark(r.Context())) // so that each run makes the same calls
	var calls atomic.Int64
	r.intercept(func(_ string, _ location, do func() error) error {
		if calls.Add(1) == n {
			return upset(do)
		}
		return do()
	})
	defer r.through.Store(nil)
	err = r.ledger.Step(r.Context())
	return calls.Load() >= n, err
}

// A specimen is a table that PyIceberg wrote, and that can be purged again and again.
type specimen struct {
	testtable.Table
	at    location
	files contents
}

func (r *replica) specimen(commits int) specimen {
	r.Helper()
	s := specimen{at: r.files.Root().Join("t")}
	r.write("t", shape{at: s.at, commits: commits})
	s.Table, s.files = r.references("t"), r.under(s.at)
	r.drop("t")
	r.work()
	require.Empty(r, r.under(s.at))
	return s
}

// dropAgain puts a specimen back, and drops it.
func (r *replica) dropAgain(s specimen) string {
	r.Helper()
	for at, content := range s.files {
		r.files.Put(r, at, content)
	}
	r.adopt("t", s.MetadataFile)
	return r.drop("t")
}
