package catalog

import (
	"context"
	"slices"
	"sync"
)

// turns queues this process's commits to each table. Nothing rests on it: the
// guarded update decides, among replicas too. It saves n racing commits from
// writing n²/2 metadata files, and the slowest of them from starving.
type turns struct {
	mu     sync.Mutex
	queues map[string]*queue
}

type queue struct {
	turn    chan struct{} // full while a commit runs
	members int
}

// take waits for the turn at each commit's table, and returns the func that ends them.
func (t *turns) take(ctx context.Context, commits []Commit) (done func(), err error) {
	keys := make([]string, len(commits))
	for i, commit := range commits {
		keys[i] = tableKey(commit.Path)
	}
	slices.Sort(keys) // so that two transactions cannot wait for each other
	var held []*queue
	done = func() {
		for i, q := range held {
			<-q.turn
			t.leave(keys[i], q)
		}
	}
	for _, key := range keys {
		q := t.join(key)
		select {
		case q.turn <- struct{}{}:
			held = append(held, q)
		case <-ctx.Done():
			t.leave(key, q)
			done()
			return nil, ctx.Err()
		}
	}
	return done, nil
}

func (t *turns) join(key string) *queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queues == nil {
		t.queues = map[string]*queue{}
	}
	if t.queues[key] == nil {
		t.queues[key] = &queue{turn: make(chan struct{}, 1)}
	}
	t.queues[key].members++
	return t.queues[key]
}

func (t *turns) leave(key string, q *queue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if q.members--; q.members == 0 {
		delete(t.queues, key)
	}
}
