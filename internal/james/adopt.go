package james

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
)

// UserActor is who the ledger says made a deletion through James. The audit
// trail cannot be erased, so it is one word for all users.
const UserActor = "mail-user"

// An adoption is the part of a record's details that only mail deleted through James has.
type adoption struct {
	// Note is the id under which the extension pinned the mail, and At is when.
	Note keyspace.ID `json:"note"`
	At   time.Time   `json:"at"`
	// Former is the id that a deleted mailbox had. It comes back under the id of its
	// pin, since James may still hold a cleanup event for the former one.
	Former keyspace.ID `json:"former,omitzero"`
}

// A pin is a note of the extension's, with the messages that it holds.
type pin struct {
	store.Note
	copies []store.Copy
}

// An adopter turns the notes about one mailbox into deletions.
//
// Any replica may adopt at any time, and may stop anywhere. That is safe because
// a pinned message is let go only when something else is seen to hold it, and
// because of two pins it is always the older that gives way.
type adopter struct {
	*Mail
	store   store.Store
	mailbox store.Mailbox
	// all takes every pinned message for deleted, and waits for nothing.
	all bool
}

// A fate is what has become of the mailbox from which messages were pinned.
type fate int

const (
	mailboxLive   fate = iota
	mailboxHidden      // by Reprieve, which keeps its rows
	mailboxGone        // James has deleted it, and may remove its rows at any time
)

// Adopt turns what the extension has pinned into deletions, as far as James has finished with it.
func (m *Mail) Adopt(ctx context.Context) error { return m.adoptNow(ctx, nil) }

// adoptNow adopts from all mailboxes, or else leaves nothing unadopted in those that are picked.
func (m *Mail) adoptNow(ctx context.Context, picks func(store.Mailbox) bool) error {
	s, err := m.open(ctx)
	if err != nil {
		return err
	}
	groups, err := m.notes(ctx, s)
	for _, notes := range groups {
		if box := notes[0].Mailbox; picks == nil || picks(box) {
			err = errors.Join(err, adopter{m, s, box, picks != nil}.adopt(ctx, notes))
		}
	}
	return err
}

var errStale = errors.New("the keyspace carries the mark of another ledger, or of a later state of this one")

// notes returns the extension's notes by mailbox, newest first. A stale ledger
// gets none: what it adopted would be missing from the right one.
func (m *Mail) notes(ctx context.Context, s store.Store) (map[keyspace.ID][]store.Note, error) {
	notes, err := s.Notes(ctx)
	if err != nil || len(notes) == 0 {
		return nil, err
	}
	if stale, err := m.ledger.Stale(ctx, m.Store); err != nil {
		return nil, err
	} else if stale {
		return nil, errStale
	}
	groups := map[keyspace.ID][]store.Note{}
	for _, n := range notes {
		groups[n.Mailbox.ID] = append(groups[n.Mailbox.ID], n)
	}
	return groups, nil
}

// Unadopted returns the mailbox ids whose rows wait to become deletions. Ask for
// them before asking the ledger: a note goes only after its deletion is recorded.
func (m *Mail) Unadopted(ctx context.Context) ([]keyspace.ID, error) {
	s, err := m.open(ctx)
	if err != nil {
		return nil, err
	}
	notes, err := s.Notes(ctx)
	if err != nil {
		return nil, err
	}
	var ids, sources []keyspace.ID
	for _, n := range notes {
		ids, sources = append(ids, n.ID), append(sources, n.Mailbox.ID)
	}
	live, err := s.Live(ctx, sources...)
	return append(ids, slices.DeleteFunc(sources, func(id keyspace.ID) bool { _, exists := live[id]; return exists })...), err
}

func (a adopter) adopt(ctx context.Context, notes []store.Note) error {
	ctx = ledger.WithCaller(ctx, ledger.Caller{Actor: UserActor, RequestID: a.ledger.NewEntityID(), Rights: access.All})
	exists, err := a.exists(ctx)
	if err != nil {
		return err
	}
	if !exists {
		return a.adoptMailbox(ctx, notes)
	}
	pins, err := a.read(ctx, notes)
	if err == nil {
		err = a.dropRepeats(ctx, pins, mailboxLive)
	}
	if err != nil {
		return err
	}
	return a.adoptMessages(ctx, pins, mailboxLive)
}

func (a adopter) exists(ctx context.Context) (bool, error) {
	live, err := a.store.Live(ctx, a.mailbox.ID)
	return len(live) > 0, err
}

func (a adopter) read(ctx context.Context, notes []store.Note) ([]pin, error) {
	pins := make([]pin, len(notes))
	return pins, inParallel(ctx, len(notes), func(ctx context.Context, i int) (err error) {
		pins[i].Note = notes[i]
		pins[i].copies, err = a.store.Copies(ctx, notes[i].ID)
		return err
	})
}

// dropRepeats leaves each UID in the newest of the pins that has it. James runs
// the hook again when it retries, and so does a user whose deletion failed.
func (a adopter) dropRepeats(ctx context.Context, pins []pin, from fate) error {
	held := map[int64]bool{}
	var repeats []store.Copy
	for i, p := range pins {
		pins[i].copies = slices.DeleteFunc(p.copies, func(c store.Copy) bool {
			// The newer pin could be given up for failed while the hook of this one still runs.
			if held[c.UID] && (p.Complete || from == mailboxGone) {
				repeats = append(repeats, c)
				return true
			}
			// A pin that is not complete may have only one of a message's two rows.
			held[c.UID] = held[c.UID] || p.Complete
			return false
		})
	}
	return inParallel(ctx, len(repeats), func(ctx context.Context, i int) error { return a.release(ctx, repeats[i]) })
}

// release takes a message out of the extension's pin. It removes only the rows
// that were read, and so nothing that a restore has written there since.
func (a adopter) release(ctx context.Context, c store.Copy) error {
	return a.store.Unpin(ctx, c, c.Written)
}
