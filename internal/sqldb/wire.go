package sqldb

import (
	"context"
	"database/sql"
)

// A Statement is SQL in the engine's own style, with its arguments.
type Statement struct {
	SQL  string
	Args []any
	// Selects marks a statement that is sent to lock or count the rows that it selects.
	Selects bool
}

// A Wire carries statements over a connection.
type Wire interface {
	// Send runs the statements in order and stops at the first that fails. It
	// returns how many rows each one before that affected or selected. It may
	// also stop, with no error, after one that reached no row when proceed
	// says no.
	Send(ctx context.Context, conn *sql.Conn, batch []Statement, proceed func(i int, rows int64) bool) ([]int64, error)
	// Query runs one statement that returns rows.
	Query(ctx context.Context, conn *sql.Conn, s Statement) (*sql.Rows, error)
}

// Plain is the wire that works with every driver: one round trip a statement.
type Plain struct{}

// Send implements [Wire].
func (p Plain) Send(ctx context.Context, conn *sql.Conn, batch []Statement, proceed func(int, int64) bool) ([]int64, error) {
	counts := make([]int64, 0, len(batch))
	for i, s := range batch {
		n, err := p.count(ctx, conn, s)
		if err != nil {
			return counts, err
		}
		counts = append(counts, n)
		if !proceed(i, n) {
			break
		}
	}
	return counts, nil
}

func (p Plain) count(ctx context.Context, conn *sql.Conn, s Statement) (n int64, err error) {
	if !s.Selects {
		result, err := conn.ExecContext(ctx, s.SQL, s.Args...)
		if err != nil {
			return 0, err
		}
		return result.RowsAffected()
	}
	rows, err := p.Query(ctx, conn, s)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for rows.Next() {
		n++
	}
	return n, rows.Err()
}

// Query implements [Wire].
func (Plain) Query(ctx context.Context, conn *sql.Conn, s Statement) (*sql.Rows, error) {
	return conn.QueryContext(ctx, s.SQL, s.Args...)
}
