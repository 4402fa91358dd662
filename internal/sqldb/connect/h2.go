package connect

import (
	"context"
	"database/sql"
	"net"
	"net/url"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// H2 closes a database with its last connection, and answers the next login only when
// it has opened it again. That takes a while after many writes.
const h2LoginTimeout = 30 * time.Second

// openH2 reaches H2 through its PostgreSQL wire mode.
func openH2(u *url.URL) (*sql.DB, error) {
	config, err := postgresConfig(u, h2LoginTimeout)
	if err != nil {
		return nil, err
	}
	// In the modes that do not prepare first, a statement that fails to parse
	// makes H2 run the previous one again with the new arguments.
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheStatement
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if tcp, ok := conn.(*net.TCPConn); ok {
			return acknowledgeQuickly(tcp), err
		}
		return conn, err
	}
	return stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		// By default H2 answers a commit before it writes it, and waits only
		// two seconds for a lock.
		for _, setting := range []string{"SET WRITE_DELAY 0", "SET LOCK_TIMEOUT 10000"} {
			if _, err := conn.Exec(ctx, setting); err != nil {
				return err
			}
		}
		return nil
	})), nil
}
