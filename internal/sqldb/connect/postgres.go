package connect

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/reprieve-project/reprieve/internal/pemfile"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

func openPostgres(u *url.URL) (*sql.DB, error) {
	config, err := postgresConfig(u, dialTimeout)
	if err != nil {
		return nil, err
	}
	direct := stdlib.GetConnector(*config)
	if u.Query().Has("default_query_exec_mode") {
		return sql.OpenDB(direct), nil
	}
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	return sql.OpenDB(&poolerAware{Connector: direct, unnamed: stdlib.GetConnector(*config)}), nil
}

// poolerAware prepares named statements, which is fastest, unless it finds a
// pooler such as PgBouncer in the way. There the next transaction may get another
// connection to the server, which does not know the names.
type poolerAware struct {
	driver.Connector
	unnamed driver.Connector
	pooled  atomic.Bool
}

// A named statement keeps its plan until its tables are next analyzed. One that was planned while a
// table was small, as a queue often is, would go on scanning it as it grows. Every request has an index.
// Before PostgreSQL 18 a scan that cannot be avoided then counts as so costly that it would be compiled.
const preferIndexes = "SELECT set_config('enable_seqscan', 'off', false), set_config('jit', 'off', false)"

func (p *poolerAware) Connect(ctx context.Context) (driver.Conn, error) {
	if p.pooled.Load() {
		return p.unnamed.Connect(ctx)
	}
	conn, err := p.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	// A pooler greets its clients with a process id that it has made up.
	session := conn.(*stdlib.Conn).Conn()
	var pid int64
	err = session.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&pid)
	if err == nil && pid == int64(session.PgConn().PID()) {
		if _, err = session.Exec(ctx, preferIndexes, pgx.QueryExecModeExec); err == nil {
			return conn, nil
		}
	}
	if _ = conn.Close(); err != nil { // it is of no more use, however that ends
		return nil, err
	}
	p.pooled.Store(true)
	return p.unnamed.Connect(ctx)
}

func postgresConfig(u *url.URL, connectTimeout time.Duration) (*pgx.ConnConfig, error) {
	u.Scheme = "postgres"
	config, err := pgx.ParseConfig(u.String())
	if err == nil && config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	q := u.Query()
	return config, pemfile.Explain(err, q.Get("sslrootcert"), q.Get("sslcert"), q.Get("sslkey"), os.Getenv("PGSSLROOTCERT"), os.Getenv("PGSSLCERT"), os.Getenv("PGSSLKEY"))
}

// pipeline is the wire that sends a batch to PostgreSQL in one round trip.
type pipeline struct{ sqldb.Plain }

func (p pipeline) Send(ctx context.Context, conn *sql.Conn, batch []sqldb.Statement, proceed func(int, int64) bool) ([]int64, error) {
	if len(batch) == 1 {
		return p.Plain.Send(ctx, conn, batch, proceed)
	}
	var queued pgx.Batch
	for _, s := range batch {
		queued.Queue(s.SQL, s.Args...)
	}
	counts := make([]int64, 0, len(batch))
	err := conn.Raw(func(driverConn any) error {
		results := driverConn.(*stdlib.Conn).Conn().SendBatch(ctx, &queued)
		for range batch {
			tag, err := results.Exec()
			if err != nil {
				break // Close returns it
			}
			counts = append(counts, tag.RowsAffected())
		}
		return results.Close()
	})
	return counts, err
}
