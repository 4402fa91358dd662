package queue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

const (
	pollEvery = time.Second
	// A listener starts up to quickSlots jobs at once. One that outlasts
	// quickTime gives up its slot and runs on, so that large jobs do not hold
	// up small ones; maxJobs bounds both sorts together.
	quickSlots = 4
	quickTime  = time.Second
	maxJobs    = 32
)

// A lane is a listener with workers of its own, so that it delays no other.
type lane struct {
	Listener
	wake chan struct{}
}

// Run delivers until ctx ends. It then interrupts the running jobs, hands their
// leases back and returns.
func (q *Queue) Run(ctx context.Context) {
	var lanes sync.WaitGroup
	for _, l := range q.lanes {
		lanes.Go(func() { q.runLane(ctx, l) })
	}
	lanes.Wait()
}

func (q *Queue) runLane(ctx context.Context, l *lane) {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	quick, all := make(chan struct{}, quickSlots), make(chan struct{}, maxJobs)
	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	for ctx.Err() == nil {
		due, err := q.due(ctx, l)
		for _, d := range due {
			all <- struct{}{}
			quick <- struct{}{}
			leaveQuick := sync.OnceFunc(func() { <-quick })
			var lease *Lease
			if lease, err = q.claim(ctx, d); lease == nil || err != nil {
				leaveQuick()
				<-all
				continue
			}
			jobs.Go(func() {
				slow := time.AfterFunc(quickTime, leaveQuick)
				_ = q.Work(ctx, lease, l.Handle) // recorded and logged there
				slow.Stop()
				leaveQuick()
				<-all
			})
		}
		if err != nil && ctx.Err() == nil {
			q.log.WarnContext(ctx, "cannot claim deliveries", "listener", l.Name, "error", err)
		}
		if len(due) == 0 || err != nil {
			select {
			case <-ctx.Done():
			case <-l.wake:
			case <-poll.C:
			}
		}
	}
}

// Step works through the deliveries that are due, one at a time, until none is.
// It returns their failures.
func (q *Queue) Step(ctx context.Context) error {
	var failures []error
	for worked := true; worked; {
		worked = false
		for _, name := range slices.Sorted(maps.Keys(q.lanes)) {
			due, err := q.due(ctx, q.lanes[name])
			if err != nil {
				return err
			}
			for _, d := range due {
				lease, err := q.claim(ctx, d)
				if err != nil {
					return err
				}
				if lease == nil {
					continue
				}
				worked = true
				if err := q.Work(ctx, lease, q.lanes[name].Handle); err != nil && !errors.As(err, new(postponed)) {
					failures = append(failures, err)
				}
			}
		}
	}
	return errors.Join(failures...)
}

func (q *Queue) due(ctx context.Context, l *lane) ([]Delivery, error) {
	due, err := sqldb.All(q.db.Read(ctx), (*Delivery).fields,
		fmt.Sprintf("SELECT %s FROM event_delivery WHERE listener = ? AND due_at <= ? ORDER BY listener, due_at LIMIT %d", columns, maxJobs),
		l.Name, q.now())
	if len(due) == 0 || l.Ready == nil {
		return due, err
	}
	if ready, err := l.Ready(ctx); err != nil || !ready {
		return nil, err
	}
	return due, nil
}
