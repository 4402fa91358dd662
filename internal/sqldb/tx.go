package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// maxRuns bounds how often a transaction runs. Each lost run means that a rival
// has committed, so only a row under sustained contention gets near it.
const maxRuns = 100

// maxReconnects bounds how often a transaction tries a new connection, after a read-only one.
const maxReconnects = 2

// A Tx is a READ COMMITTED transaction.
//
// Writes return nothing. They are queued, and sent together at the next read,
// at [Tx.Flush] or at the commit, which lets PostgreSQL take them in one round
// trip. The first one to fail fails the transaction, and every later call.
type Tx struct {
	ctx   context.Context
	db    *DB
	conn  *sql.Conn
	again bool
	begun bool
	queue []Statement
	// guards holds, for each queued statement that must reach one row, the
	// error to fail with if it does not.
	guards []error
	err    error
	after  []func()
}

// Update runs fn in a transaction, and commits it unless fn or a write fails.
//
// After a deadlock or [ErrStale] it runs fn again, so fn must touch nothing but
// the database. An error of kind [problem.Unknown] means that the commit was
// sent and not confirmed; after any other, nothing has changed.
func (db *DB) Update(ctx context.Context, fn func(*Tx) error) error {
	for run, reconnects := 1, 0; ; run++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		err := db.attempt(ctx, fn, run > 1)
		if errors.Is(err, ErrReadOnly) {
			// After a failover the address leads to the new primary, but open connections do not.
			db.discardIdle()
			if reconnects++; reconnects <= maxReconnects {
				continue
			}
		}
		if !errors.Is(err, ErrStale) {
			return err
		}
		if run >= maxRuns {
			return problem.Unavailable.Errorf("gave up after %d conflicts with other transactions: try again", maxRuns)
		}
		time.Sleep(rand.N(time.Duration(run) * time.Millisecond))
	}
}

type limitKey struct{}

// WithTimeLimit returns a context whose transactions may take another time than the usual 30 seconds.
func WithTimeLimit(ctx context.Context, limit time.Duration) context.Context {
	return context.WithValue(ctx, limitKey{}, limit)
}

func (db *DB) attempt(ctx context.Context, fn func(*Tx) error, again bool) error {
	// A caller who hangs up must not turn a commit into an unknown outcome.
	limit, _ := ctx.Value(limitKey{}).(time.Duration)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cmp.Or(limit, timeout))
	defer cancel()
	if db.writer != nil {
		select {
		case db.writer <- struct{}{}:
			defer func() { <-db.writer }()
		case <-ctx.Done():
			return db.dialect.translate(ctx.Err())
		}
	}
	conn, err := db.pool.Conn(ctx)
	if err != nil {
		return db.dialect.translate(err)
	}
	tx := &Tx{ctx: ctx, db: db, conn: conn, again: again}
	defer tx.close()
	if db.dialect.oneWriter {
		tx.begin()
	}
	if err := fn(tx); err != nil {
		// A queued write came first, and its failure may be why fn failed.
		if queued := tx.Flush(); queued != nil {
			return queued
		}
		return err
	}
	if err := tx.commit(); err != nil {
		return err
	}
	for _, f := range tx.after {
		f()
	}
	return nil
}

// begin queues the start of the transaction. At READ COMMITTED a read sees the
// same with or without one, so it waits for the first write or lock.
func (tx *Tx) begin() {
	if !tx.begun {
		tx.begun = true
		tx.queue, tx.guards = append(tx.queue, Statement{SQL: tx.db.dialect.begin}), append(tx.guards, nil)
	}
}

func (tx *Tx) commit() error {
	if err := tx.Flush(); err != nil || !tx.begun {
		return err
	}
	if err := tx.send("COMMIT"); err != nil {
		tx.db.health.failed(tx.db.dialect.translate(err))
		tx.err = tx.db.dialect.translateCommit(err)
		return tx.err
	}
	tx.begun = false
	tx.db.health.wrote()
	return nil
}

func (tx *Tx) close() {
	stuck := tx.begun && tx.send("ROLLBACK") != nil
	if stuck || errors.Is(tx.err, ErrReadOnly) || errors.Is(tx.err, problem.Unknown) {
		discard(tx.conn)
	}
	_ = tx.conn.Close() // fails only when the connection is already discarded
}

func (tx *Tx) send(query string) error {
	_, err := tx.db.wire.Send(tx.ctx, tx.conn, []Statement{{SQL: query}}, func(int, int64) bool { return true })
	return err
}

// discard closes a connection for good, which ends its transaction and its locks.
func discard(conn *sql.Conn) {
	_ = conn.Raw(func(any) error { return driver.ErrBadConn })
}

// discardIdle closes the connections that are not in use.
func (db *DB) discardIdle() {
	db.pool.SetMaxIdleConns(0)
	db.pool.SetMaxIdleConns(db.pool.Stats().MaxOpenConnections)
}

// Exec queues a write.
func (tx *Tx) Exec(query string, args ...any) { tx.add(nil, false, query, args) }

// ExecOne queues a write that must affect exactly one row. If it does not, or a
// unique index refuses it, the transaction fails with otherwise.
func (tx *Tx) ExecOne(otherwise error, query string, args ...any) {
	tx.add(otherwise, false, query, args)
}

// Confirm queues a query, and fails the transaction with [ErrStale] unless it selects one row.
func (tx *Tx) Confirm(query string, args ...any) { tx.add(ErrStale, true, query, args) }

func (tx *Tx) add(guard error, selects bool, query string, args []any) {
	if tx.err != nil {
		return
	}
	s, err := tx.db.statement(query, args)
	if err != nil {
		tx.err = err
		return
	}
	s.Selects = selects
	tx.begin()
	tx.queue, tx.guards = append(tx.queue, s), append(tx.guards, guard)
}

// Flush sends the queued writes, and returns the first failure so far.
func (tx *Tx) Flush() error {
	if tx.err != nil || len(tx.queue) == 0 {
		return tx.err
	}
	batch, guards := tx.queue, tx.guards
	tx.queue, tx.guards = nil, nil
	holds := func(i int, rows int64) bool { return guards[i] == nil || rows == 1 }
	counts, err := tx.db.wire.Send(tx.ctx, tx.conn, batch, holds)
	for i, rows := range counts {
		if !holds(i, rows) {
			tx.err = guards[i]
			return tx.err
		}
	}
	if i := len(counts); err != nil && i < len(guards) && guards[i] != nil && tx.db.dialect.classify(err) == duplicate {
		tx.err = guards[i]
	} else {
		tx.err = tx.db.dialect.translate(err)
		tx.db.health.failed(tx.err)
	}
	return tx.err
}

// Again reports whether the transaction has run before. Its first run can save a round trip by using
// what was read just before it, provided that it fails with [ErrStale] if that has changed.
func (tx *Tx) Again() bool { return tx.again }

// After runs f once the transaction has committed.
func (tx *Tx) After(f func()) { tx.after = append(tx.after, f) }

// A LockMode says who else may lock a row.
type LockMode int

// The lock modes.
const (
	Shared    LockMode = iota // others who ask for a shared lock
	Exclusive                 // nobody
)

// Lock queues a lock on the one row that query selects, given id as its first
// parameter, and fails the transaction with [ErrStale] if there is none.
//
// H2 has only exclusive row locks. There each id maps to a group of rows in the
// table row_latch: a shared lock takes the one that belongs to its connection,
// and an exclusive lock takes them all.
func (tx *Tx) Lock(mode LockMode, query, id string, more ...any) {
	d := tx.db.dialect
	latch, suffix := "SELECT slot FROM row_latch WHERE bucket = ? AND slot = MOD(SESSION_ID(), 64) FOR UPDATE", d.share
	if mode == Exclusive {
		latch, suffix = "SELECT slot FROM row_latch WHERE bucket = ? ORDER BY slot FOR UPDATE", d.exclude
	}
	if d.latched {
		tx.add(nil, true, latch, []any{crc32.ChecksumIEEE([]byte(id)) % 32})
	}
	tx.Confirm(query+suffix, append([]any{id}, more...)...)
}

// Context implements [Reader].
func (tx *Tx) Context() context.Context { return tx.ctx }

func (tx *Tx) read(query string, args []any, row func(*sql.Rows) error) error {
	if err := tx.Flush(); err != nil {
		return err
	}
	// H2 carries on in autocommit after some errors, so the first one is final.
	tx.err = tx.db.query(tx.ctx, tx.conn, query, args, row)
	return tx.err
}
