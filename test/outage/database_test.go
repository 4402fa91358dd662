package outage_test

import (
	"database/sql"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/sqldb/connect"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

func openPool(t *testing.T, address string) (*sql.DB, *sqldb.Dialect) {
	t.Helper()
	pool, dialect, err := connect.Pool(address)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, pool.Close()) })
	return pool, dialect
}

func run(t *testing.T, pool *sql.DB, statement string) {
	t.Helper()
	_, err := pool.ExecContext(t.Context(), statement)
	require.NoError(t, err)
}

func TestConnectionsToAReadOnlyNodeAreDiscarded(t *testing.T) {
	t.Parallel()
	for engine, demote := range map[string]string{
		"postgres": "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY",
		"mysql":    "SET SESSION TRANSACTION READ ONLY",
	} {
		t.Run(engine, func(t *testing.T) {
			pool, dialect := openPool(t, testserver.Database(t, engine))
			run(t, pool, "CREATE TABLE t (n INTEGER)")
			// Every connection in the pool is left with the old node, and new ones reach the new.
			stale := make([]*sql.Conn, 10)
			for i := range stale {
				var err error
				stale[i], err = pool.Conn(t.Context())
				require.NoError(t, err)
				_, err = stale[i].ExecContext(t.Context(), demote)
				require.NoError(t, err)
			}
			for _, conn := range stale {
				require.NoError(t, conn.Close())
			}

			db := sqldb.New(pool, dialect, sqldb.Plain{})
			require.NoError(t, db.Update(t.Context(), func(tx *sqldb.Tx) error { tx.Exec("INSERT INTO t VALUES (1)"); return nil }))
			rows, err := sqldb.Values[int](db.Read(t.Context()), "SELECT n FROM t")
			require.NoError(t, err)
			assert.Equal(t, []int{1}, rows)
			assert.Equal(t, 1, pool.Stats().OpenConnections)
		})
	}
}

func TestAFailoverThroughAReadOnlyNode(t *testing.T) {
	t.Parallel()
	address := testserver.Database(t, "postgres")
	dba, _ := openPool(t, address)
	dba.SetMaxOpenConns(1) // which connects before the change, and so can undo it
	u, err := url.Parse(address)
	require.NoError(t, err)
	proxy := testserver.Proxy(t, u.Host)
	u.Host = proxy.Addr()
	s := servertest.Start(t, servertest.Options{DB: u.String()})
	s.CreateNamespace("db")

	run(t, dba, "ALTER DATABASE "+u.Path[1:]+" SET default_transaction_read_only = on")
	proxy.Cut()
	proxy.Mend()
	until(t, "a write is refused as such", func() bool {
		return strings.Contains(s.Expect(http.StatusServiceUnavailable, http.MethodDelete, "/v1/namespaces/db", "").Body, "read-only")
	})
	reported(t, s, "database", "read-only")
	s.Expect(http.StatusOK, http.MethodGet, "/v1/namespaces/db", "")
	s.Expect(http.StatusOK, http.MethodGet, "/readyz", "")

	run(t, dba, "ALTER DATABASE "+u.Path[1:]+" RESET default_transaction_read_only")
	s.Drop("/v1/namespaces/db")
	recovered(t, s, "database")
}

// A limit on the size of its files fails the server's writes as a full disk does, and needs no root.
func TestAFullDiskIsReported(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("prlimit"); err != nil {
		t.Skip("needs prlimit, from util-linux")
	}
	s := servertest.Start(t, servertest.Options{})
	limit := func(bytes string) {
		out, err := exec.Command("prlimit", "--pid", strconv.Itoa(s.PID()), "--fsize="+bytes+":").CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	s.CreateNamespace("db")
	recovered(t, s, "database")

	limit("1")
	reported(t, s, "database", "disk is full")
	assert.NotContains(t, trouble(t, s, "database"), s.Data)
	assert.Contains(t, s.Expect(http.StatusServiceUnavailable, http.MethodGet, "/readyz", "").Body, "disk is full")
	s.Expect(http.StatusOK, http.MethodGet, "/v1/namespaces/db", "")

	limit("unlimited")
	recovered(t, s, "database")
	s.Expect(http.StatusOK, http.MethodGet, "/readyz", "")
	s.Drop("/v1/namespaces/db")
}

func TestPgBouncerInTransactionMode(t *testing.T) {
	t.Parallel()
	direct := testserver.Database(t, "postgres")
	o := servertest.Options{Data: t.TempDir(), DB: testserver.PgBouncer(t, direct)}
	// More replicas want to migrate than the pooler has connections.
	servers := make([]*servertest.Server, 4)
	var all sync.WaitGroup
	for i := range servers {
		all.Go(func() { servers[i] = servertest.Start(t, o) })
	}
	all.Wait()
	require.NotContains(t, servers, (*servertest.Server)(nil))
	dba, _ := openPool(t, direct)
	until(t, "the migration's lock has ended", func() bool { return advisoryLocks(t, dba) == 0 })

	for i, s := range servers {
		all.Go(func() {
			namespace := fmt.Sprint("db", i)
			s.CreateNamespace(namespace)
			s.CreateTable(namespace, "t")
			s.Expect(http.StatusOK, http.MethodPost, "/api/v1/deletions/"+s.Drop(servertest.TableRoute(namespace, "t"))+"/restore", "")
			id := s.Drop(servertest.TableRoute(namespace, "t") + "?purgeRequested=true")
			s.Expect(http.StatusAccepted, http.MethodPost, "/api/v1/deletions/"+id+"/purge", "")
			s.Await(id, ledger.Purged)
			assert.NotContains(t, s.Log(), "level=ERROR")
		})
	}
	all.Wait()
}

func advisoryLocks(t *testing.T, pool *sql.DB) (n int) {
	t.Helper()
	require.NoError(t, pool.QueryRowContext(t.Context(), `SELECT COUNT(*) FROM pg_locks
		WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`).Scan(&n))
	return n
}

func TestAMigrationsLockEndsWithItsProcessBehindPgBouncer(t *testing.T) {
	t.Parallel()
	direct := testserver.Database(t, "postgres")
	pooled := testserver.PgBouncer(t, direct) + "&default_query_exec_mode=cache_describe"
	dba, _ := openPool(t, direct)
	// The migration gets its lock, and then waits to record its first step.
	run(t, dba, "CREATE TABLE ledger_schema_version (version_id BIGINT NOT NULL PRIMARY KEY)")
	bar, err := dba.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	_, err = bar.ExecContext(t.Context(), "INSERT INTO ledger_schema_version VALUES (1)")
	require.NoError(t, err)
	migration := servertest.Command(t, nil, "migrate", "--db", pooled)
	require.NoError(t, migration.Start())
	until(t, "the migration has its lock", func() bool { return advisoryLocks(t, dba) == 1 })
	require.NoError(t, migration.Process.Kill())
	require.ErrorContains(t, migration.Wait(), "killed")
	require.NoError(t, bar.Rollback())

	until(t, "the lock has ended", func() bool { return advisoryLocks(t, dba) == 0 })
	assert.Zero(t, servertest.Run(t, nil, "migrate", "--db", pooled).Status)
}
