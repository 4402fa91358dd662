package problem

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// watchTimeout keeps the status quick: people ask for it when something hangs.
const watchTimeout = 3 * time.Second

// A Notice tells an operator of something that is wrong now.
type Notice struct {
	// Part is one of a few fixed words, such as "storage". It labels a metric.
	Part string `json:"part"`
	// Message says what is wrong, what follows from it and what to do. Every
	// reader sees it, so it holds no secret and no user's address.
	Message string    `json:"message"`
	Since   time.Time `json:"since,omitzero"`
}

// A Watch returns what is wrong with a part, and may leave [Notice.Part] empty.
// It runs for every status, so it reads only memory or the database.
type Watch func(context.Context) ([]Notice, error)

// A Board collects the notices of one process. The zero value is ready for use.
type Board struct {
	mu      sync.Mutex
	watches map[string][]Watch // has a key for every part that is known
	posted  map[topic]Notice
}

type topic struct{ part, subject string }

// Watch adds a source of notices about a part.
func (b *Board) Watch(part string, w Watch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.know(part, w)
}

func (b *Board) know(part string, more ...Watch) {
	if b.watches == nil {
		b.watches, b.posted = map[string][]Watch{}, map[topic]Notice{}
	}
	b.watches[part] = append(b.watches[part], more...)
}

// Report posts cause as the notice about one subject of a part, or takes that
// notice down if cause is nil. A notice that is replaced keeps its date.
func (b *Board) Report(part, subject string, cause error, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.know(part)
	t := topic{part, subject}
	if cause == nil {
		delete(b.posted, t)
		return
	}
	b.posted[t] = Notice{part, cause.Error(), cmp.Or(b.posted[t].Since, now)}
}

// Parts returns the parts that are watched or have been reported on.
func (b *Board) Parts() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Sorted(maps.Keys(b.watches))
}

// Notices returns what is wrong now, by part and then oldest first. A watch that
// fails becomes a notice itself, since silence would say that all is well.
func (b *Board) Notices(ctx context.Context) []Notice {
	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	b.mu.Lock()
	all, watches := slices.AppendSeq([]Notice{}, maps.Values(b.posted)), maps.Clone(b.watches)
	b.mu.Unlock()
	for part, ofPart := range watches {
		for _, watch := range ofPart {
			found, err := watch(ctx)
			if err != nil { // its text might say where the database is
				found = []Notice{{Message: "the state of this part could not be read just now"}}
			}
			for _, n := range found {
				n.Part = part
				all = append(all, n)
			}
		}
	}
	slices.SortFunc(all, func(a, b Notice) int {
		return cmp.Or(cmp.Compare(a.Part, b.Part), a.Since.Compare(b.Since), cmp.Compare(a.Message, b.Message))
	})
	return all
}
