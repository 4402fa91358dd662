package bench_test

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/rest"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/sqldb/connect"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// A tap notes the statements that go over a wire.
type tap struct {
	sqldb.Wire
	mu   sync.Mutex
	seen []sqldb.Statement
}

func (t *tap) note(all ...sqldb.Statement) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seen = append(t.seen, all...)
}

func (t *tap) Send(ctx context.Context, conn *sql.Conn, batch []sqldb.Statement, proceed func(int, int64) bool) ([]int64, error) {
	t.note(batch...)
	return t.Wire.Send(ctx, conn, batch, proceed)
}

func (t *tap) Query(ctx context.Context, conn *sql.Conn, s sqldb.Statement) (*sql.Rows, error) {
	t.note(s)
	return t.Wire.Query(ctx, conn, s)
}

const large = `(entity_deletion|entity_deletion_audit|entity_name|event_delivery|table_meta|location_claim|indexed_table|file_reference|kept_for|[nt])\b`

// planners says how each engine shows a plan, and how a plan shows that it reads or sorts a whole large table.
var planners = map[string]struct{ explain, slow string }{
	"sqlite":   {"EXPLAIN QUERY PLAN ", `SCAN ` + large},
	"postgres": {"EXPLAIN ", `Seq Scan on ` + large + `|Sort .*rows=\d{4}`},
	"mysql":    {"EXPLAIN FORMAT=TRADITIONAL ", large + ` +(ALL|index) `},
	"h2":       {"EXPLAIN ", `(?i)\.` + large + `\.tableScan`},
}

func explain(t *testing.T, db *sql.DB, prefix string, s sqldb.Statement) (plan string) {
	rows, err := db.QueryContext(t.Context(), prefix+s.SQL, s.Args...)
	require.NoError(t, err, s.SQL)
	defer rows.Close()
	names, err := rows.Columns()
	require.NoError(t, err)
	for rows.Next() {
		cells := make([]any, len(names))
		for i := range cells {
			cells[i] = new(sql.NullString)
		}
		require.NoError(t, rows.Scan(cells...))
		for _, cell := range cells {
			plan += cell.(*sql.NullString).String + " "
		}
		plan += "\n"
	}
	require.NoError(t, rows.Err())
	return plan
}

func TestNoRequestReadsAWholeTable(t *testing.T) {
	for engine, planner := range planners {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			url, log, wire := testserver.Database(t, engine), slog.New(slog.DiscardHandler), &tap{}
			db, err := connect.Open(t.Context(), url)
			require.NoError(t, err)
			defer db.Close()
			require.NoError(t, db.Migrate(t.Context(), server.Schemas...))
			addHistory(t, url, 20)
			db = db.Wrap(func(w sqldb.Wire) sqldb.Wire { wire.Wire = w; return wire })
			files, manifests := smallSnapshot(t)
			l := ledger.New(db, ledger.Config{Embedded: true, Log: log})
			c := catalog.New(db, l, files.Warehouse, log)
			front := httptest.NewServer(web.Handler(web.Config{Log: log}, slices.Concat(rest.Routes(c), api.Routes(l, c))))
			defer front.Close()

			n := anyone.newNamespace(t, front.URL+"/v1", manifests)
			for _, step := range []func(int) error{n.create, n.commit, n.load} {
				require.NoError(t, step(0))
			}
			id, err := n.drop(0)
			require.NoError(t, err)
			for _, path := range []string{"", "?state=DELETED", "?name=t0", "?since=15m", "?deleted_by=anonymous", "?namespace=" + n.url[strings.LastIndex(n.url, "/")+1:], "/" + id + "/events"} {
				_, err := anyone.send(http.MethodGet, front.URL+"/api/v1/deletions"+path, "", http.StatusOK, id)
				require.NoError(t, err)
			}
			require.NoError(t, n.restore(id))
			id, err = n.drop(0)
			require.NoError(t, err)
			purge := func(id string) {
				_, err = l.Purge(t.Context(), ledger.Ref{ID: ledger.ID(id)}, ledger.PurgeRequest{Files: new(true)})
				require.NoError(t, err)
				require.NoError(t, l.Step(t.Context()))
			}
			purge(id)

			// A table whose files another names, and then that other, so that they go by themselves.
			seed := manifests.Dir().Dir()
			_, err = anyone.send(http.MethodPost, n.url+"/tables", fmt.Sprintf(`{"name": "t1", "location": %q, "schema": %s}`, seed, schema), http.StatusOK, "")
			require.NoError(t, cmp.Or(err, n.commit(1), n.create(2), n.commit(2)))
			for table := 1; table <= 2; table++ {
				require.True(t, files.Sizes(t, seed)[manifests] > 0)
				id, err = n.drop(table)
				require.NoError(t, err)
				purge(id)
			}
			require.NotContains(t, files.Sizes(t, seed), manifests)

			if engine == "postgres" { // With the server's own settings it would hide a scan in an index.
				url += "&default_query_exec_mode=cache_statement"
			}
			raw, _, err := connect.Pool(url)
			require.NoError(t, err)
			defer raw.Close()
			require.Regexp(t, planner.slow, explain(t, raw, planner.explain, sqldb.Statement{SQL: "SELECT name FROM entity_deletion WHERE request_id = 'x'"}))
			require.Greater(t, len(wire.seen), 60)
			for _, s := range wire.seen {
				verb, _, _ := strings.Cut(s.SQL, " ")
				switch {
				case !slices.Contains([]string{"SELECT", "UPDATE", "DELETE"}, verb):
				case strings.Contains(s.SQL, "FROM entity_deletion ORDER BY"): // walks the primary key, and stops after a page
					assert.NotRegexp(t, `TEMP B-TREE|Sort |filesort|tableScan`, explain(t, raw, planner.explain, s), s.SQL)
				default:
					assert.NotRegexp(t, planner.slow, explain(t, raw, planner.explain, s), s.SQL)
				}
			}
		})
	}
}
