package james

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

const (
	adoptionPage = 500
	// expungeTakes is far more than James needs to remove one message.
	expungeTakes = 20 * time.Millisecond
)

// inParallel calls f for each of 0 to n-1, several at a time.
func inParallel(ctx context.Context, n int, f func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i := range n {
		group.Go(func() error { return f(ctx, i) })
	}
	return group.Wait()
}

// abandoned reports whether the deletion behind a pin can no longer be under way.
// The hook is not told how a deletion ends, so only time can tell that it failed.
func (a adopter) abandoned(p pin) bool {
	return time.Since(p.Written) > max(a.config.MinAge, DefaultSettle+time.Duration(len(p.copies))*expungeTakes)
}

// adoptMessages makes a deletion of each pinned message that its user no longer
// has. The fate is as of when the pins were read.
func (a adopter) adoptMessages(ctx context.Context, pins []pin, from fate) error {
	return inParallel(ctx, len(pins), func(ctx context.Context, i int) error {
		p := pins[len(pins)-1-i] // oldest first
		var left int64
		for page := range slices.Chunk(p.copies, adoptionPage) {
			n, err := a.adoptPage(ctx, p, page, from)
			if err != nil {
				return err
			}
			left += n
		}
		if left > 0 || p.Deleted && from != mailboxLive || !p.Complete && !a.abandoned(p) && !a.all {
			return nil
		}
		return a.store.Dismiss(ctx, p.Note)
	})
}

// adoptPage returns how many of the messages have to stay in the pin for now.
//
// The order of its reads matters. The originals come before the mailbox, or the
// deletion of a mailbox would look like that of its messages. They come before the
// other copies, or two copies expunged at once would each be let go for the other.
func (a adopter) adoptPage(ctx context.Context, p pin, page []store.Copy, from fate) (int64, error) {
	present, err := a.store.Listed(ctx, a.mailbox.ID, page...)
	if err != nil {
		return 0, err
	}
	if exists, err := a.exists(ctx); err != nil || exists != (from == mailboxLive) {
		return int64(len(page)), err
	}
	if from == mailboxGone {
		clear(present) // rows that only wait for James's cleanup hold nothing
		if adopted, err := a.successor(ctx, a.mailbox.ID, ledger.States...); err != nil || adopted == p.ID {
			return int64(len(page)), err
		}
	}
	var gone []keyspace.ID
	for _, c := range page {
		if !present[c.UID] {
			gone = append(gone, c.Message)
		}
	}
	moved, err := a.store.Kept(ctx, a.mailbox.User, gone)
	if err != nil {
		return 0, err
	}
	var left atomic.Int64
	err = inParallel(ctx, len(page), func(ctx context.Context, i int) (err error) {
		c := page[i]
		var held bool
		switch {
		case present[c.UID] && !a.all:
			held = a.abandoned(p)
		case !present[c.UID] && moved[c.Message]:
			held = true
		default:
			held, err = a.recordMessage(ctx, p.Note, c)
		}
		if !held {
			left.Add(1)
			return err
		}
		return a.release(ctx, c)
	})
	return left.Load(), err
}

// recordMessage reports whether a deletion now holds the message under a pin of its own.
func (a adopter) recordMessage(ctx context.Context, n store.Note, c store.Copy) (bool, error) {
	c.Mailbox = a.mailbox.ID
	_, err := a.recordCopy(ctx, a.store, n.Mailbox, c, &adoption{Note: n.ID, At: n.ID.Time()})
	if other, again := errors.AsType[*ledger.AlreadyDeletedError](err); again {
		return other.Record.State == ledger.Deleted && other.Record.Pending == "", nil
	}
	if errors.Is(err, errAdopted) {
		return false, nil
	}
	return err == nil, err
}

var errAdopted = problem.Conflict.Narrow("adopted already")

// noted returns the message as the extension pinned it.
func (d details) noted() store.Copy {
	c := *d.Copy
	c.Mailbox = d.Adopted.Note
	return c
}

// repin is the hide step of a message that James has removed already.
func repin(ctx context.Context, s step) error {
	if err := s.store.Pin(ctx, s.pinned(), s.at); err != nil {
		return err
	}
	// Only while the extension's pin stands is the content sure to be there.
	listed, err := s.store.Listed(ctx, s.Adopted.Note, *s.Copy)
	if err == nil && len(listed) == 0 {
		return errAdopted.Errorf("another replica has dealt with the message meanwhile")
	}
	return err
}
