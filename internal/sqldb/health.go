package sqldb

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
)

const (
	// rememberFailure is how long a failed write counts, if no other follows it. It
	// must end by itself: a replica that is not ready gets no writes to show that it is.
	rememberFailure = 10 * time.Second
	// headroom is the free space that SQLite needs for an ordinary transaction, in bytes.
	headroom = 256 << 10
)

// A probe finds out, without a write, whether the database would take one. It
// returns [ErrReadOnly], [ErrFull], or nil if it would or cannot be asked.
type probe func(context.Context, *DB) *problem.Kind

// probeReadOnly asks with a query that gives 1 on a node that takes no writes.
func probeReadOnly(query string) probe {
	return func(ctx context.Context, db *DB) *problem.Kind {
		if yes, _ := Value[bool](db.Read(ctx), query); !yes { // or it cannot be asked
			return nil
		}
		db.discardIdle() // so that the next probe may reach a new primary
		return ErrReadOnly
	}
}

// probeDisk fills the lock file and empties it again. Unlike a question about
// free space, that also meets quotas, and works on every system.
func probeDisk(ctx context.Context, db *DB) *problem.Kind {
	name, err := lockFileOf(ctx, db)
	if err != nil || name == "" {
		return nil
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil
	}
	defer file.Close()
	_, err = file.Write(make([]byte, headroom))
	if cmp.Or(err, file.Truncate(0)) != nil {
		return ErrFull
	}
	return nil
}

// health is what this process knows of whether the database takes writes.
type health struct {
	mu sync.Mutex
	// probed and refused are the causes that the last probe and the last write found.
	probed, refused  *problem.Kind
	refusedAt, since time.Time
}

func (h *health) cause() *problem.Kind {
	if h.probed == nil && time.Since(h.refusedAt) < rememberFailure {
		return h.refused
	}
	return h.probed
}

func (h *health) change(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.cause() == nil {
		h.since = time.Now()
	}
	f()
}

func (h *health) wrote() { h.change(func() { h.refused = nil }) }

func (h *health) failed(err error) {
	for _, kind := range []*problem.Kind{ErrReadOnly, ErrFull} {
		if errors.Is(err, kind) {
			h.change(func() { h.refused, h.refusedAt = kind, time.Now() })
		}
	}
}

// Probe brings [DB.Unwritable] up to date while nothing is being written.
func (db *DB) Probe(ctx context.Context) {
	if db.dialect.probe != nil {
		found := db.dialect.probe(ctx, db)
		db.health.change(func() { db.health.probed = found })
	}
}

// Unwritable returns [ErrReadOnly] or [ErrFull] while the database takes no
// writes, and since when. It answers from memory.
func (db *DB) Unwritable() (cause *problem.Kind, since time.Time) {
	db.health.mu.Lock()
	defer db.health.mu.Unlock()
	return db.health.cause(), db.health.since.UTC()
}
