// Package sqldb runs one set of queries on SQLite, PostgreSQL, MySQL and H2. It
// owns transactions and their retries, and imports no driver.
//
// Queries use ? for parameters. A [time.Time] is stored as microseconds since
// the epoch and a bool as 0 or 1, which every engine treats alike; the zero
// time is NULL, and NULL scans as a zero value.
package sqldb

import (
	"context"
	"database/sql"
	"sync/atomic"
	"time"
)

// timeout bounds a transaction, and a read that has no deadline of its own, so
// that a database that has stopped answering is reported as unavailable.
const timeout = 30 * time.Second

// A DB is a pool of connections to one database.
type DB struct {
	pool    *sql.DB
	dialect *Dialect
	wire    Wire
	// writer queues this process's transactions where the engine has one writer.
	// SQLite's own lock decides between processes, but waits for it by sleeping.
	writer chan struct{}
	clock  *atomic.Pointer[reading]
	health *health
}

// A reading is what the database's clock said, and when.
type reading struct{ said, at time.Time }

// New returns a DB that sends statements to pool over wire.
func New(pool *sql.DB, dialect *Dialect, wire Wire) *DB {
	db := &DB{pool: pool, dialect: dialect, wire: wire, clock: new(atomic.Pointer[reading]), health: new(health)}
	if dialect.oneWriter {
		db.writer = make(chan struct{}, 1)
	}
	return db
}

// Wrap returns a DB that shares db's connections and reaches them through
// another wire, built around db's own.
func (db *DB) Wrap(wrap func(Wire) Wire) *DB {
	wrapped := *db
	wrapped.wire = wrap(db.wire)
	return &wrapped
}

// Dialect returns the engine's dialect.
func (db *DB) Dialect() *Dialect { return db.dialect }

// Close closes the connections.
func (db *DB) Close() error { return db.pool.Close() }

// Ping reports whether the database answers.
func (db *DB) Ping(ctx context.Context) error {
	_, err := Value[int](db.Read(ctx), "SELECT 1")
	return err
}

// Now returns the time by the database's clock, as last read by [DB.SyncClock].
// Replicas thus agree on a deadline even when their own clocks are wrong.
func (db *DB) Now() time.Time {
	now := time.Now()
	if r := db.clock.Load(); r != nil {
		now = r.said.Add(now.Sub(r.at))
	}
	return now.UTC().Truncate(time.Microsecond)
}

// SyncClock reads the database's clock. The reading is older than its arrival,
// so Now can lag the database by a round trip, but is never ahead of it.
func (db *DB) SyncClock(ctx context.Context) error {
	if db.dialect.now == "" {
		return nil
	}
	said, err := Value[time.Time](db.Read(ctx), db.dialect.now)
	if err == nil {
		db.clock.Store(&reading{said: said, at: time.Now()})
	}
	return err
}
