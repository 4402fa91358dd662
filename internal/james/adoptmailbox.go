package james

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// listenerLag is how long the listener's note is waited for after the hook's, and the other way round.
const listenerLag = 5 * time.Second

// adoptMailbox deals with the notes about a mailbox that no longer exists. One
// pin may hold what James deleted with it. The others are of earlier expunges.
func (a adopter) adoptMailbox(ctx context.Context, notes []store.Note) error {
	earlier, err := a.successor(ctx, a.mailbox.ID, ledger.States...)
	if err != nil {
		return err
	}
	// Once the deletion is recorded, its pin is the deletion's, and may even be a live mailbox.
	recorded := func(n store.Note) bool { return earlier != (keyspace.ID{}) && (n.Deleted || n.ID == earlier) }
	for _, n := range notes {
		if n.ID == earlier {
			if err := a.indexAgain(ctx, n.ID); err != nil {
				return err
			}
		}
		if recorded(n) {
			if err := a.store.Dismiss(ctx, n); err != nil {
				return err
			}
		}
	}
	pins, err := a.read(ctx, slices.DeleteFunc(slices.Clone(notes), recorded))
	if err != nil || len(pins) == 0 {
		return err
	}
	heard := slices.IndexFunc(pins, func(p pin) bool { return p.Deleted })
	recent := time.Since(pins[max(heard, 0)].Written) < listenerLag && !a.all
	from := mailboxGone
	if heard < 0 && earlier == (keyspace.ID{}) {
		var settled bool
		if from, settled, err = a.unheardFate(ctx); err != nil || !settled || recent {
			return err
		}
	}
	if err := a.dropRepeats(ctx, pins, from); err != nil {
		return err
	}
	whole := -1
	switch {
	case heard >= 0:
		// James gives the listener the size of exactly what it gave the hook.
		whole = slices.IndexFunc(pins, func(p pin) bool { return !p.Deleted && p.Bytes == pins[heard].Bytes })
		if whole < 0 && pins[heard].Bytes > 0 && recent {
			return nil // the scan of the notes may have passed the hook's just before it was written
		} else if whole < 0 {
			whole = heard
		}
	case from == mailboxGone && earlier == keyspace.ID{}:
		if whole, err = a.interrupted(ctx, pins); err != nil {
			return err
		}
	}
	if whole < 0 {
		return a.adoptMessages(ctx, pins, from)
	}

	p := pins[whole]
	if heard >= 0 {
		p.Mailbox.Name, p.ACL = pins[heard].Mailbox.Name, pins[heard].ACL
	} else if p.ACL, err = a.store.Rights(ctx, a.mailbox.ID); err != nil {
		return err
	}
	if err := a.adoptMessages(ctx, slices.Concat(pins[:whole], pins[whole+1:]), from); err != nil {
		return err
	}
	if done, err := a.recordMailbox(ctx, p); err != nil || !done {
		return err
	}
	for _, other := range pins {
		if other.Deleted || other.ID == p.ID {
			err = errors.Join(err, a.store.Dismiss(ctx, other.Note))
		}
	}
	return err
}

// unheardFate finds out why a mailbox does not exist, where the listener has not said.
// It is not settled if the mailbox has been adopted or restored meanwhile.
func (a adopter) unheardFate(ctx context.Context) (from fate, settled bool, err error) {
	retained, err := a.retained(ctx, a.mailbox.User)
	if err != nil {
		return from, false, err
	}
	if adopted, err := a.successor(ctx, a.mailbox.ID, ledger.States...); err != nil || adopted != (keyspace.ID{}) {
		return from, false, err
	}
	if retained[a.mailbox.ID] != "" {
		return mailboxHidden, true, nil
	}
	exists, err := a.exists(ctx)
	return mailboxGone, !exists, err
}

// interrupted returns the pin of a deletion whose event was lost, or -1. James's
// cleanup has then missed it too, so the mailbox's own index still has the messages.
func (a adopter) interrupted(ctx context.Context, pins []pin) (int, error) {
	whole, most := -1, 0
	for i, p := range pins {
		present, err := a.store.Listed(ctx, a.mailbox.ID, p.copies...)
		if err != nil {
			return -1, err
		}
		if len(present) > most {
			whole, most = i, len(present)
		}
	}
	return whole, nil
}

// recordMailbox makes the pin a mailbox like one that Reprieve has hidden, but for what a restore can rebuild.
func (a adopter) recordMailbox(ctx context.Context, p pin) (done bool, err error) {
	if err := a.store.StartRights(ctx, p.ID, p.ACL, p.ID.Time()); err != nil {
		return false, err
	}
	// James tells the listener no UIDVALIDITY. An empty mailbox loses nothing by a new one.
	box := store.Mailbox{ID: p.ID, Name: p.Mailbox.Name, UIDValidity: cmp.Or(p.Mailbox.UIDValidity, 1+rand.Int64N(1<<31-1))}
	d := details{
		User: a.mailbox.User, Mailboxes: []store.Mailbox{box}, Messages: map[keyspace.ID]int64{p.ID: int64(len(p.copies))},
		Adopted: &adoption{Note: p.ID, At: p.ID.Time(), Former: a.mailbox.ID}, Written: p.Written,
		Summary: a.SummarizeMany(ctx, a.store, newestFirst(p.copies)),
	}
	r, err := a.record(ctx, ledger.Subject{Type: MailboxType, EntityID: a.mailbox.ID.String(), Version: box.UIDValidity, Path: pathOf(d.User, box.Name)}, d)
	if _, again := errors.AsType[*ledger.AlreadyDeletedError](err); again {
		return false, nil // by another replica, or through Reprieve just as James deleted it
	} else if err != nil {
		return false, err
	}
	return true, a.Index(ctx, a.store, r, newestFirst(p.copies))
}

// indexAgain finishes an adoption that may have stopped just after its record.
func (a adopter) indexAgain(ctx context.Context, pinned keyspace.ID) error {
	r, active, err := a.ledger.ActiveFor(ctx, MailboxType, a.mailbox.ID.String())
	if err != nil || !active {
		return err
	}
	copies, err := a.store.Copies(ctx, pinned)
	if err != nil {
		return err
	}
	return a.Index(ctx, a.store, r, newestFirst(copies))
}

// successor returns the id under which a mailbox that James deleted is kept or
// has come back, if its deletion is in one of the states. Otherwise it returns zero.
func (m *Mail) successor(ctx context.Context, former keyspace.ID, states ...ledger.State) (keyspace.ID, error) {
	records, err := ledger.Generations(m.db.Read(ctx), MailboxType, former.String())
	for _, r := range records {
		if d, err := detailsOf(r); err == nil && d.Adopted != nil && slices.Contains(states, r.State) {
			return d.Adopted.Note, nil
		}
	}
	return keyspace.ID{}, err
}
