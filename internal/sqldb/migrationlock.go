package sqldb

import (
	"context"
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

// lockFile locks a file beside an SQLite database.
func lockFile(ctx context.Context, db *DB) (func(), error) {
	file, err := Value[string](db.Read(ctx), "SELECT file FROM pragma_database_list WHERE name = 'main'")
	if err != nil || file == "" { // no other process can reach a database that has no file
		return func() {}, err
	}
	lock := flock.New(file + ".lock")
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil
}
