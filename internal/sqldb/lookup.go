package sqldb

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// maxShared is the most keys in one query.
	maxShared = 16
	// maxQueued is how long a query waits for the one before it, which may be stuck or far away.
	maxQueued = 2 * time.Millisecond
)

// A Lookup lets concurrent searches by key share a query, whose round trip is most of what a small one costs.
// A search never waits for company: only those that arrive while an earlier query is under way go together.
// It joins only a query that has not begun, so it sees all that was committed before it arrived.
type Lookup[Row any] struct {
	db    *DB
	query func(r Reader, keys ...string) ([]Row, error)
	busy  chan struct{} // full while a query is under way

	mu   sync.Mutex
	open *sharedQuery[Row]
}

type sharedQuery[Row any] struct {
	keys []string
	done chan struct{}
	rows []Row
	err  error
}

// NewLookup returns a Lookup that finds its rows with query.
func NewLookup[Row any](db *DB, query func(r Reader, keys ...string) ([]Row, error)) *Lookup[Row] {
	return &Lookup[Row]{db: db, query: query, busy: make(chan struct{}, 1)}
}

// Find returns the rows of a key, among those of the other keys in its query. The caller must not change them.
func (l *Lookup[Row]) Find(ctx context.Context, key string) ([]Row, error) {
	l.mu.Lock()
	first := l.open == nil || len(l.open.keys) == maxShared
	if first {
		l.open = &sharedQuery[Row]{done: make(chan struct{})}
	}
	q := l.open
	if !slices.Contains(q.keys, key) {
		q.keys = append(q.keys, key)
	}
	l.mu.Unlock()
	if first {
		l.run(context.WithoutCancel(ctx), q) // The others need it even if this caller hangs up.
	}
	<-q.done
	return q.rows, q.err
}

func (l *Lookup[Row]) run(ctx context.Context, q *sharedQuery[Row]) {
	defer close(q.done)
	select {
	case l.busy <- struct{}{}:
		defer func() { <-l.busy }()
	case <-time.After(maxQueued):
	}
	l.mu.Lock()
	if l.open == q {
		l.open = nil
	}
	l.mu.Unlock()
	q.err = ErrDown // if the query panics
	q.rows, q.err = l.query(l.db.Read(ctx), q.keys...)
}
