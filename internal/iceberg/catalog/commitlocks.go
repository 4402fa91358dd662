package catalog

import (
	"context"
	"slices"
	"sync"
)

// commitLocks queues this process's commits to each table. Nothing rests on it: the
// guarded update decides, among replicas too. It saves n racing commits from
// writing n²/2 metadata files, and the slowest of them from starving.
type commitLocks struct {
	mu    sync.Mutex
	locks map[string]*commitLock
}

type commitLock struct {
	held    chan struct{} // full while a commit runs
	waiters int
}

// lock waits for the held at each commit's table, and returns the func that ends them.
func (t *commitLocks) lock(ctx context.Context, commits []Commit) (done func(), err error) {
	keys := make([]string, len(commits))
	for i, commit := range commits {
		keys[i] = tableKey(commit.Path)
	}
	slices.Sort(keys) // so that two transactions cannot wait for each other
	var held []*commitLock
	done = func() {
		for i, q := range held {
			<-q.held
			t.leave(keys[i], q)
		}
	}
	for _, key := range keys {
		q := t.join(key)
		select {
		case q.held <- struct{}{}:
			held = append(held, q)
		case <-ctx.Done():
			t.leave(key, q)
			done()
			return nil, ctx.Err()
		}
	}
	return done, nil
}

func (t *commitLocks) join(key string) *commitLock {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.locks == nil {
		t.locks = map[string]*commitLock{}
	}
	if t.locks[key] == nil {
		t.locks[key] = &commitLock{held: make(chan struct{}, 1)}
	}
	t.locks[key].waiters++
	return t.locks[key]
}

func (t *commitLocks) leave(key string, q *commitLock) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if q.waiters--; q.waiters == 0 {
		delete(t.locks, key)
	}
}
