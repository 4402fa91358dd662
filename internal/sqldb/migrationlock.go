package sqldb

import (
	"context"
	"database/sql"
	"time"

	"github.com/gofrs/flock"
)

// A migrationLock waits until no other process is migrating the database. The
// lock ends with the process, so a killed migration blocks nobody.
type migrationLock func(context.Context, *DB) (unlock func(), err error)

// lockSession locks by running statements on a connection of its own.
func lockSession(statements ...string) migrationLock {
	return func(ctx context.Context, db *DB) (func(), error) {
		conn, err := db.pool.Conn(ctx)
		if err != nil {
			return nil, db.dialect.translate(err)
		}
		for _, s := range statements {
			if _, err := conn.ExecContext(ctx, s); err != nil && db.dialect.classify(err) != applied {
				discard(conn)
				return nil, db.dialect.translate(err)
			}
		}
		return func() { discard(conn) }, nil
	}
}

// lockAdvisory holds PostgreSQL's lock in an open transaction. Behind a pooler, a
// session's lock would stay with the pooler's connection, and outlive this process.
func lockAdvisory(ctx context.Context, db *DB) (func(), error) {
	for {
		tx, err := db.pool.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		if err != nil {
			return nil, db.dialect.translate(err)
		}
		unlock := func() { _ = tx.Rollback() } // fails only when the connection, and so the lock, has gone
		var locked bool
		if _, err = tx.ExecContext(ctx, "SET LOCAL idle_in_transaction_session_timeout = 0"); err == nil {
			// Those who waited inside the call could take all of a pooler's connections, and leave none to migrate with.
			err = tx.QueryRowContext(ctx, "SELECT pg_try_advisory_xact_lock(8243118334012389733)").Scan(&locked)
		}
		if locked {
			return unlock, nil
		}
		if unlock(); err != nil {
			return nil, db.dialect.translate(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// lockFile locks a file beside an SQLite database.
func lockFile(ctx context.Context, db *DB) (func(), error) {
	file, err := lockFileOf(ctx, db)
	if err != nil || file == "" { // no other process can reach a database that has no file
		return func() {}, err
	}
	lock := flock.New(file)
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil
}

func lockFileOf(ctx context.Context, db *DB) (string, error) {
	return Value[string](db.Read(ctx), "SELECT file || '.lock' FROM pragma_database_list WHERE name = 'main' AND file <> ''")
}
