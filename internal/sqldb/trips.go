package sqldb

import (
	"sync"
	"time"
)

const (
	// maxShared is the most requests in one trip.
	maxShared = 16
	// maxQueued is how long a trip waits for the one before it, which may be stuck or far away.
	maxQueued = 2 * time.Millisecond
)

// Trips lets concurrent requests share a trip to the database, which is most of what a small one costs.
// A request never waits for company: only those that arrive while an earlier trip is under way go together.
// It joins only a trip that has not begun, so it sees all that was committed before it arrived.
type Trips[Request, Answer any] struct {
	busy chan struct{} // full while a trip is under way

	mu   sync.Mutex
	open *trip[Request, Answer]
}

type trip[Request, Answer any] struct {
	requests []Request
	done     chan struct{}
	answer   Answer
	err      error
}

// NewTrips returns trips for one kind of request.
func NewTrips[Request, Answer any]() *Trips[Request, Answer] {
	return &Trips[Request, Answer]{busy: make(chan struct{}, 1)}
}

// Join adds a request to the next trip, and returns the answer to them all. The first to
// join makes the trip, with its own send. The others need that even if its caller hangs up.
func (t *Trips[Request, Answer]) Join(r Request, send func([]Request) (Answer, error)) (Answer, error) {
	t.mu.Lock()
	first := t.open == nil || len(t.open.requests) == maxShared
	if first {
		t.open = &trip[Request, Answer]{done: make(chan struct{})}
	}
	next := t.open
	next.requests = append(next.requests, r)
	t.mu.Unlock()
	if first {
		t.make(next, send)
	}
	<-next.done
	return next.answer, next.err
}

func (t *Trips[Request, Answer]) make(next *trip[Request, Answer], send func([]Request) (Answer, error)) {
	defer close(next.done)
	select {
	case t.busy <- struct{}{}:
		defer func() { <-t.busy }()
	case <-time.After(maxQueued):
	}
	t.mu.Lock()
	if t.open == next {
		t.open = nil
	}
	t.mu.Unlock()
	next.err = ErrDown // if send panics
	next.answer, next.err = send(next.requests)
}
