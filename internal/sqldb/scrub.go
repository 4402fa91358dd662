package sqldb

import (
	"context"
	"errors"
)

// CanScrub reports whether [DB.Scrub] does anything. A database server's files, logs and backups are its admin's.
func (db *DB) CanScrub() bool { return db.dialect.oneWriter }

// Scrub rewrites SQLite's file and empties its log, so that neither holds the
// bytes of rows that were changed or deleted. Writers wait for it, so it is not for every day.
func (db *DB) Scrub(ctx context.Context) error {
	if !db.CanScrub() {
		return nil
	}
	select {
	case db.writer <- struct{}{}:
		defer func() { <-db.writer }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if _, err := db.pool.ExecContext(ctx, "VACUUM"); err != nil {
		return err
	}
	var busy, frames, moved int
	if err := db.pool.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &frames, &moved); err != nil || busy == 0 {
		return err
	}
	return errors.New("a reader keeps SQLite's write-ahead log from being emptied")
}
