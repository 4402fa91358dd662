package james

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

const (
	adoptEvery = time.Second
	// silence is six of the extension's heartbeats.
	silence = 30 * time.Second
	// announcingTakes is more than James should need for any backlog of events.
	announcingTakes = 10 * time.Minute
	// statusPart is the part under which the status shows problems with the extension.
	statusPart = "james"
)

// Run adopts what the extension pins, and keeps the status up to date, until ctx ends.
func (m *Mail) Run(ctx context.Context) {
	w := &watcher{Mail: m, progress: map[keyspace.ID]progress{}, workers: make(chan struct{}, 8)}
	defer w.work.Wait()
	tick := time.NewTicker(adoptEvery)
	defer tick.Stop()
	for {
		w.poll(ctx)
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
	}
}

// A watcher adopts each mailbox on its own, so that a large deletion delays no other.
type watcher struct {
	*Mail
	work    sync.WaitGroup
	workers chan struct{}
	failing bool

	mu       sync.Mutex
	progress map[keyspace.ID]progress
}

// progress is how the last look at a mailbox's notes went.
type progress struct {
	busy bool
	// newest is the latest write to the notes. Unless there is a later one, the next look is at next.
	newest, next time.Time
	err          error
}

func (w *watcher) poll(ctx context.Context) {
	s, err := w.open(ctx)
	if err == nil {
		err = w.readHeartbeats(ctx, s)
	}
	if err != nil {
		w.safeguard.Store(&ledger.Safeguard{Message: "not known, because Cassandra cannot be read"})
		return
	}
	groups, err := w.notes(ctx, s)
	// Notes are acted on only while they are fresh: later ones may give them another meaning.
	stale := time.After(adoptEvery)
	w.report(ctx, cmp.Or(err, w.prune(groups)))
	for _, notes := range groups {
		select {
		case <-stale:
			return
		case w.workers <- struct{}{}:
			w.work.Go(func() {
				defer func() { <-w.workers }()
				w.attend(ctx, s, notes)
			})
		}
	}
}

// prune forgets the mailboxes that have no notes, and returns a failure of one that has.
func (w *watcher) prune(groups map[keyspace.ID][]store.Note) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, p := range w.progress {
		if groups[id] == nil && !p.busy {
			delete(w.progress, id)
		} else {
			err = cmp.Or(err, p.err)
		}
	}
	return err
}

// attend adopts one mailbox's notes, unless that is under way or has just been tried.
func (w *watcher) attend(ctx context.Context, s store.Store, notes []store.Note) {
	box := notes[0].Mailbox
	newest := slices.MaxFunc(notes, func(a, b store.Note) int { return a.Written.Compare(b.Written) }).Written
	w.mu.Lock()
	p := w.progress[box.ID]
	if p.busy || newest.Equal(p.newest) && time.Now().Before(p.next) {
		w.mu.Unlock()
		return
	}
	w.progress[box.ID] = progress{busy: true, err: p.err}
	w.mu.Unlock()

	err := adopter{Mail: w.Mail, store: s, mailbox: box}.adopt(ctx, notes)
	w.mu.Lock()
	defer w.mu.Unlock()
	// The pin of a deletion that failed stays for a day, and need not be read every second.
	w.progress[box.ID] = progress{newest: newest, next: time.Now().Add(min(time.Since(newest)/20, time.Minute)), err: err}
}

func (w *watcher) report(ctx context.Context, cause error) {
	var notice error
	switch {
	case ctx.Err() != nil:
		return
	case errors.Is(cause, errStale):
		notice = fmt.Errorf("mail deleted through James stays pinned, and is not listed, because %w: see why destruction is paused", cause)
	case cause != nil:
		notice = errors.New("some mail deleted through James stays pinned, and is not listed yet: the server's log has the cause")
	}
	if cause != nil && !w.failing {
		cmp.Or(w.config.Log, slog.Default()).WarnContext(ctx, "cannot adopt mail deleted through James", "error", cause)
	}
	w.failing = cause != nil
	w.ledger.Report(statusPart, "adoption", notice)
}

func (w *watcher) readHeartbeats(ctx context.Context, s store.Store) error {
	beats, err := s.Heartbeats(ctx, store.Hook, store.Listener)
	var waiting time.Time
	if err == nil && len(beats) > 0 {
		waiting, err = s.Unannounced(ctx)
	}
	if err != nil {
		return err
	}
	guard, trouble := judgeExtension(beats, waiting, time.Now())
	w.safeguard.Store(&guard)
	w.ledger.Report(statusPart, "extension", trouble)
	return nil
}

// judgeExtension says what the heartbeats mean. To do without the extension is a
// choice, and so is no trouble. Waiting is the time of a change that James has not been told of.
func judgeExtension(beats []store.Heartbeat, waiting, now time.Time) (guard ledger.Safeguard, trouble error) {
	var last time.Time
	loaded, lenient := map[string]int{}, false
	for _, b := range beats {
		if b.At.After(last) {
			last = b.At
		}
		if now.Sub(b.At) < silence {
			loaded[b.Part]++
			lenient = lenient || b.Lenient
		}
	}
	guard.Message = "not loaded, so mail that is deleted through James cannot be restored"
	if guard.Active = loaded[store.Hook] > 0; guard.Active {
		guard.Message = fmt.Sprintf("loaded, on %d of James's nodes", loaded[store.Hook])
	}
	if lenient {
		guard.Message += "; mail that it cannot pin is deleted for good"
	}
	switch {
	case len(beats) == 0:
	case len(loaded) == 0:
		trouble = fmt.Errorf("the extension has been silent since %s: James is down, or deletes mail for good", timeparse.Format(last))
	case !guard.Active:
		trouble = errors.New("mail that is deleted through James cannot be restored: add the extension's <preDeletionHook> to listeners.xml")
	case loaded[store.Listener] == 0:
		trouble = errors.New("deleted mailboxes are not recognised, and James is told of no restore: add the extension's <listener> to listeners.xml")
	case !waiting.IsZero() && now.Sub(waiting) > announcingTakes:
		trouble = fmt.Errorf("a change made at %s has not reached James's sessions and search index: see James's log", timeparse.Format(waiting))
	}
	return guard, trouble
}

// Safeguard says whether James has the extension loaded.
func (m mailData) Safeguard() ledger.Safeguard {
	guard := *cmp.Or(m.safeguard.Load(), &ledger.Safeguard{Message: "not known yet"})
	guard.Name, guard.Label = "james_extension", "James extension"
	return guard
}

// announceMessage has the extension tell James what is now under a message's UID.
func (s step) announceMessage(ctx context.Context, mailbox string, c store.Copy) error {
	return s.store.Announce(ctx, s.User, store.Change{Mailbox: c.Mailbox, Name: mailbox, UID: c.UID, Message: c.Message})
}

// announceMailboxes has the extension tell James what has become of mailboxes.
func announceMailboxes(ctx context.Context, s store.Store, user string, mailboxes []store.Mailbox, purged bool) error {
	changes := make([]store.Change, len(mailboxes))
	for i, box := range mailboxes {
		changes[i] = store.Change{Mailbox: box.ID, Name: box.Name, Purged: purged}
	}
	return s.Announce(ctx, user, changes...)
}
