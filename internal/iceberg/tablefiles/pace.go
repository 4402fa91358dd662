package tablefiles

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// busyFor is how long a request makes the server count as busy.
	busyFor = 100 * time.Millisecond
	// maxTurnWait keeps a purge that is stuck in its turn from stopping the others.
	maxTurnWait = 2 * time.Second
)

// A Pace keeps purges to half the cores while the server is answering requests,
// and lets them have all otherwise. A nil Pace never holds them back.
type Pace struct {
	turns     chan struct{}
	busyUntil atomic.Pointer[time.Time]
}

// NewPace returns the pace for all of a process's purges.
func NewPace() *Pace { return &Pace{turns: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))} }

// Busy says that a request has arrived.
func (p *Pace) Busy() { p.busyUntil.Store(new(time.Now().Add(busyFor))) }

// turn comes before work that keeps a core busy, and returns the func that comes after it.
func (p *Pace) turn() (done func()) {
	if p != nil {
		if until := p.busyUntil.Load(); until != nil && time.Now().Before(*until) {
			select {
			case p.turns <- struct{}{}:
				return func() { <-p.turns }
			case <-time.After(maxTurnWait):
			}
		}
	}
	return func() {}
}
