// Package conformance_test holds the ledger and the catalog to their guarantees,
// with one suite on every SQL engine.
package conformance_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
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

const retention = 14 * 24 * time.Hour

// serverEngines are the engines that take several writers at once, and that can be out of reach.
var serverEngines = []string{"postgres", "mysql", "h2"}

// eachEngine runs a test on some engines, or else on all, given the URL of an empty database.
func eachEngine(t *testing.T, test func(t *testing.T, url string), engines ...string) {
	t.Parallel()
	if len(engines) == 0 {
		engines = testserver.Engines
	}
	for _, engine := range engines {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			test(t, testserver.Database(t, engine))
		})
	}
}

// eachRig is eachEngine with a rig, and ends the test with a check.
func eachRig(t *testing.T, test func(*testing.T, *rig), engines ...string) {
	eachEngine(t, func(t *testing.T, url string) {
		r := newRig(t, url)
		test(t, r)
		r.check()
	}, engines...)
}

// A database is reached as a DBA would, past the server.
type database struct {
	*sql.DB
	t           *testing.T
	url, engine string
}

func openDatabase(t *testing.T, url string) database {
	pool, dialect, err := connect.Pool(url)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, pool.Close()) })
	return database{pool, t, url, dialect.Name}
}

func (d database) run(statements ...string) {
	d.t.Helper()
	for _, s := range statements {
		_, err := d.Exec(s)
		require.NoError(d.t, err, s)
	}
}

// table returns the columns of a query's result, and its rows.
func (d database) table(query string) (columns []string, cells [][]sql.NullString) {
	d.t.Helper()
	rows, err := d.Query(query)
	require.NoError(d.t, err, query)
	defer rows.Close()
	columns, err = rows.Columns()
	require.NoError(d.t, err)
	for rows.Next() {
		row, into := make([]sql.NullString, len(columns)), make([]any, len(columns))
		for i := range row {
			into[i] = &row[i]
		}
		require.NoError(d.t, rows.Scan(into...))
		cells = append(cells, row)
	}
	require.NoError(d.t, rows.Err())
	return columns, cells
}

// lines returns a query's rows as sorted text.
func (d database) lines(query string) (all []string) {
	d.t.Helper()
	_, cells := d.table(query)
	for _, row := range cells {
		var texts []string
		for _, cell := range row {
			if !cell.Valid {
				cell.String = "NULL"
			}
			texts = append(texts, cell.String)
		}
		all = append(all, strings.Join(texts, " | "))
	}
	slices.Sort(all)
	return all
}

var (
	entityTables  = []string{"table_meta", "table_version", "table_column", "table_owner", "table_tag"}
	catalogTables = slices.Concat(entityTables, []string{"namespace_meta", "location_claim"})
	allTables     = slices.Concat(catalogTables, []string{"entity_name", "entity_deletion", "entity_deletion_audit", "event_delivery"})
)

// dump returns every row of some tables that meets a condition.
func (d database) dump(tables []string, where string) (all []string) {
	d.t.Helper()
	for _, table := range tables {
		for _, line := range d.lines("SELECT * FROM " + table + " WHERE " + where) {
			all = append(all, table+": "+line)
		}
	}
	return all
}

func (d database) everything() []string { return d.dump(allTables, "1 = 1") }

func (d database) rowsOf(entityID string) []string {
	return d.dump(entityTables, "table_id = '"+entityID+"'")
}

// A rig is a server in the test's own process, on a real database and warehouse.
// The test moves its clock, steps its background work and breaks its statements.
// It starts with the namespace "db".
type rig struct {
	*servertest.Server
	t      *testing.T
	raw    database
	root   string
	db     *sqldb.DB
	wire   *faultyWire
	ledger *ledger.Ledger
	ahead  *atomic.Int64
}

func newRig(t *testing.T, url string) *rig {
	r := (&rig{t: t, raw: openDatabase(t, url), root: t.TempDir(), ahead: new(atomic.Int64)}).replica()
	r.CreateNamespace("db")
	r.pass(0)
	return r
}

// replica returns another server on the same database, warehouse and clock.
func (r rig) replica() *rig {
	t := r.t
	db, err := connect.Open(t.Context(), r.raw.url)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	require.NoError(t, db.Migrate(t.Context(), server.Schemas...))
	files, err := storage.Open(t.Context(), storage.Config{Root: r.root})
	require.NoError(t, err)

	r.db = db.Wrap(func(w sqldb.Wire) sqldb.Wire { r.wire = &faultyWire{Wire: w}; return r.wire })
	log := slog.New(slog.DiscardHandler)
	r.ledger = ledger.New(r.db, ledger.Config{Embedded: true, Log: log, MarkProof: time.Hour, Now: func() time.Time { return db.Now().Add(time.Duration(r.ahead.Load())) }})
	c := catalog.New(r.db, r.ledger, files, log)
	// Once for the whole test, so that the only transaction of a restore, and the one that a test breaks or stalls, is its own.
	require.NoError(t, r.ledger.AdvanceMark(t.Context(), catalog.NamespaceType))
	front := httptest.NewServer(web.Handler(web.Config{Log: log}, slices.Concat(rest.Routes(c), api.Routes(r.ledger, c))))
	t.Cleanup(front.Close)
	r.Server = servertest.At(t, front.URL)
	return &r
}

// pass lets time go by, and does the work that is then due.
func (r *rig) pass(d time.Duration) {
	r.t.Helper()
	r.ahead.Add(int64(d))
	require.NoError(r.t, r.ledger.Step(r.t.Context()))
}

func (r *rig) check() {
	r.t.Helper()
	report, err := r.ledger.Check(context.Background())
	require.NoError(r.t, err)
	require.Empty(r.t, report.Findings)
}

// names sets the policy for names, everywhere.
func (r *rig) names(names policy.Names) {
	_, err := r.ledger.SetRule(r.t.Context(), policy.Rule{Names: names})
	require.NoError(r.t, err)
}

func route(name string) string { return servertest.TableRoute("db", name) }

func setProperty(key string) string {
	return fmt.Sprintf(`{"requirements": [], "updates": [{"action": "set-properties", "updates": {%q: "set"}}]}`, key)
}

func renaming(fromNamespace, from, toNamespace, to string) string {
	type move struct {
		Source      ledger.Path `json:"source"`
		Destination ledger.Path `json:"destination"`
	}
	return servertest.JSON(move{ledger.Path{Namespace: []string{fromNamespace}, Name: from}, ledger.Path{Namespace: []string{toNamespace}, Name: to}})
}

// furnish creates a table that has rows of every kind.
func (r *rig) furnish(name string) catalog.Entry {
	r.t.Helper()
	r.CreateTable("db", name)
	r.Expect(http.StatusOK, http.MethodPost, route(name), setProperty("first"))
	return r.label(name, `{"owner": "analytics", "add_tags": ["gold", "pii"]}`)
}

func (r *rig) label(name, change string) catalog.Entry {
	r.t.Helper()
	at := api.TableRoute(ledger.Path{Namespace: []string{"db"}, Name: name})
	return servertest.Decode[catalog.Entry](r.t, r.Expect(http.StatusOK, http.MethodPatch, at, change).Body)
}

// act asks for something to be done to a deletion.
func (r *rig) act(status int, id, action, body string) servertest.Response {
	r.t.Helper()
	return r.Expect(status, http.MethodPost, "/api/v1/deletions/"+id+"/"+action, body)
}

func (r *rig) history(id string) (types []ledger.EventType) {
	r.t.Helper()
	events, err := r.ledger.Events(r.t.Context(), ledger.ID(id))
	require.NoError(r.t, err)
	for _, e := range events {
		types = append(types, e.Type)
	}
	return types
}

// folder returns where a table's files are.
func folder(e catalog.Entry) string {
	dir, _, _ := strings.Cut(strings.TrimPrefix(e.MetadataFile, "file://"), "/metadata/")
	return dir
}
