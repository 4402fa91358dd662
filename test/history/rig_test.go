// Package history_test holds the history and the rewind to G12: every change can be undone inside its window.
package history_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/history/rewind"
	"github.com/reprieve-project/reprieve/internal/iceberg/rest"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/server"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/sqldb/connect"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

const day = 24 * time.Hour

// A lake is a server as its users reach it. Names are written with dots.
type lake struct {
	*servertest.Server
	t testing.TB
}

// A rig is a lake in the test's own process, on a real database and warehouse.
// The test moves its clock. Dropped names yield, and it starts with the namespace "db".
type rig struct {
	lake
	url     string
	db      *sqldb.DB
	ledger  *ledger.Ledger
	catalog *catalog.Catalog
	ahead   atomic.Int64
}

func eachEngine(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	for _, engine := range testserver.Engines {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, engine, nil))
		})
	}
}

// newRig ends the test with a check. wrap, if set, stands between the server and its database.
func newRig(t testing.TB, engine string, wrap func(sqldb.Wire) sqldb.Wire) *rig {
	r, log := &rig{url: testserver.Database(t, engine)}, slog.New(slog.DiscardHandler)
	db, err := connect.Open(t.Context(), r.url)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	require.NoError(t, db.Migrate(t.Context(), server.Schemas...))
	files, err := storage.Open(t.Context(), storage.Config{Root: t.TempDir()})
	require.NoError(t, err)
	if r.db = db; wrap != nil {
		r.db = db.Wrap(wrap)
	}
	terms := policy.Default
	terms.Names = policy.Yield
	r.ledger = ledger.New(r.db, ledger.Config{Embedded: true, Log: log, Defaults: terms, Now: func() time.Time { return db.Now().Add(time.Duration(r.ahead.Load())) }})
	r.catalog = catalog.New(r.db, r.ledger, files, log)
	require.NoError(t, r.catalog.History().Begin(t.Context()))
	front := httptest.NewServer(web.Handler(web.Config{Log: log}, slices.Concat(rest.Routes(r.catalog), api.Routes(r.ledger, r.catalog))))
	t.Cleanup(func() {
		front.Close()
		report, err := r.ledger.Check(context.Background())
		require.NoError(t, err)
		assert.Empty(t, report.Findings)
	})
	r.lake = lake{servertest.At(t, front.URL), t}
	r.CreateNamespace("db")
	return r
}

// pass lets time go by, and does the work that is then due.
func (r *rig) pass(d time.Duration) {
	r.t.Helper()
	r.ahead.Add(int64(d))
	require.NoError(r.t, r.ledger.Step(r.t.Context()))
}

// now returns a time that lies after all changes so far, and before all later ones.
func (r *rig) now() string {
	r.ahead.Add(int64(time.Millisecond))
	defer r.ahead.Add(int64(time.Millisecond))
	return r.ledger.Now().Format(time.RFC3339Nano)
}

// purge has a deletion purged now, files included.
func (r *rig) purge(id string) {
	r.t.Helper()
	r.Expect(http.StatusAccepted, http.MethodPost, "/api/v1/deletions/"+id+"/purge", `{"files": true}`)
	for range 100 {
		if r.pass(2 * time.Second); r.Deletion(id).State == ledger.Purged {
			return
		}
	}
	require.FailNow(r.t, "the purge has not ended", r.Deletion(id).LastError)
}

func pathOf(dotted string) ledger.Path {
	levels := strings.Split(dotted, ".")
	return ledger.Path{Namespace: levels[:len(levels)-1], Name: levels[len(levels)-1]}
}

func namespaceRoute(levels ...string) string {
	return "/v1/namespaces/" + url.PathEscape(strings.Join(levels, "\x1f"))
}

func routeOf(sort, dotted string) string {
	p := pathOf(dotted)
	return namespaceRoute(p.Namespace...) + "/" + sort + "/" + p.Name
}

func route(dotted string) string { return routeOf("tables", dotted) }

func (l lake) changes(query string) []history.Change {
	l.t.Helper()
	return servertest.Decode[api.Changes](l.t, l.Expect(http.StatusOK, http.MethodGet, "/api/v1/changes?"+query, "").Body).Changes
}

// story returns the summaries of some changes, oldest first.
func (l lake) story(query string) (summaries []string) {
	l.t.Helper()
	for _, c := range slices.Backward(l.changes(query)) {
		summaries = append(summaries, c.Summary)
	}
	return summaries
}

func tableAt(dotted, to string) rewind.Request {
	return rewind.Request{Namespace: pathOf(dotted).Namespace, Name: pathOf(dotted).Name, To: to}
}

func namespace(dotted, to string) rewind.Request {
	return rewind.Request{Namespace: strings.Split(dotted, "."), To: to}
}

// undo returns req for just before the latest change.
func (l lake) undo(req rewind.Request) rewind.Request {
	req.To, req.Before = "", l.changes("page_size=1")[0].ID
	return req
}

func (l lake) rewind(req rewind.Request) rewind.Plan {
	l.t.Helper()
	return servertest.Decode[rewind.Plan](l.t, l.Expect(http.StatusOK, http.MethodPost, "/api/v1/rewind", servertest.JSON(req)).Body)
}

// refusal returns why a rewind is refused.
func (l lake) refusal(status int, req rewind.Request) string {
	l.t.Helper()
	return servertest.Decode[web.ErrorBody](l.t, l.Expect(status, http.MethodPost, "/api/v1/rewind", servertest.JSON(req)).Body).Error.Message
}

func actions(p rewind.Plan) (all []string) {
	for _, s := range p.Steps {
		all = append(all, string(s.Action)+" "+s.Dotted())
	}
	return all
}

// column reads the database as a DBA would.
func (r *rig) column(query string) []string {
	r.t.Helper()
	values, err := sqldb.Values[string](r.db.Read(r.t.Context()), query)
	require.NoError(r.t, err)
	return values
}
