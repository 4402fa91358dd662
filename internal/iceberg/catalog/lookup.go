package catalog

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

const (
	// maxShared is the most names in one query.
	maxShared = 16
	// maxQueued is how long a query waits for the one before it, which may be stuck.
	maxQueued = 2 * time.Millisecond
)

// lookups lets concurrent loads share a query, whose round trip is most of what
// a load costs. A load joins only a query that has not been sent yet, so it
// still sees every change that was committed before it began.
type lookups struct {
	db   *sqldb.DB
	busy chan struct{} // full while a query runs

	mu   sync.Mutex
	open *lookup
}

type lookup struct {
	keys []string
	done chan struct{}
	rows []row
	err  error
}

// find returns the live tables and views of some names, one of which is key.
func (l *lookups) find(ctx context.Context, key string) ([]row, error) {
	l.mu.Lock()
	first := l.open == nil || len(l.open.keys) == maxShared
	if first {
		l.open = &lookup{done: make(chan struct{})}
	}
	q := l.open
	if !slices.Contains(q.keys, key) {
		q.keys = append(q.keys, key)
	}
	l.mu.Unlock()
	if first {
		l.send(context.WithoutCancel(ctx), q) // the others need it even if this caller hangs up
	}
	<-q.done
	return q.rows, q.err
}

func (l *lookups) send(ctx context.Context, q *lookup) {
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
	q.rows, q.err = liveTables(l.db.Read(ctx), q.keys...)
}
