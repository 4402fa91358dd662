package tablefiles

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// busyFor is how long a request makes the server count as busy.
	busyFor = 100 * time.Millisecond
	// maxSlotWait keeps a purge that is stuck in its slot from stopping the others.
	maxSlotWait = 2 * time.Second
)

// A Pace keeps purges to half the cores while the server is answering requests,
// and lets them have all otherwise. A nil Pace never holds them back.
type Pace struct {
	slots     chan struct{}
	busyUntil atomic.Pointer[time.Time]
}

// NewPace returns the pace for all of a process's purges.
func NewPace() *Pace { return &Pace{slots: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))} }

// Busy says that a request has arrived.
func (p *Pace) Busy() { p.busyUntil.Store(new(time.Now().Add(busyFor))) }

// acquire comes before work that keeps a core busy, and returns the func that comes after it.
func (p *Pace) acquire() (done func()) {
	if p != nil {
		if until := p.busyUntil.Load(); until != nil && time.Now().Before(*until) {
			select {
			case p.slots <- struct{}{}:
				return func() { <-p.slots }
			case <-time.After(maxSlotWait):
			}
		}
	}
	return func() {}
}
