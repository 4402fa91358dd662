package connect

import (
	"context"
	"database/sql"
	"net/url"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

func openPostgres(u *url.URL) (*sql.DB, error) {
	config, err := postgresConfig(u)
	if err != nil {
		return nil, err
	}
	return stdlib.OpenDB(*config), nil
}

func postgresConfig(u *url.URL) (*pgx.ConnConfig, error) {
	u.Scheme = "postgres"
	config, err := pgx.ParseConfig(u.String())
	if err == nil && config.ConnectTimeout == 0 {
		config.ConnectTimeout = dialTimeout
	}
	return config, err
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
