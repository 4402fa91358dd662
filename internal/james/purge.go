package james

import (
	"context"
	"maps"
	"slices"

	"github.com/reprieve-project/reprieve/internal/james/cleanup"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
)

func (m mailData) Plan(ctx context.Context, r ledger.Record) (ledger.Receipt, error) {
	return m.purge(ctx, r, nil)
}

func (m mailData) Purge(ctx context.Context, job *ledger.Job) (ledger.Receipt, error) {
	if err := m.settled(ctx, job.Record); err != nil {
		return ledger.Receipt{}, err
	}
	if err := m.awaitErasure(ctx, job.Record); err != nil {
		return ledger.Receipt{}, err
	}
	return m.purge(ctx, job.Record, job)
}

// settled postpones a purge until the commands that found the mail before it was
// hidden are done. A late COPY is then a reference, and a late APPEND is listed.
func (m *Mail) settled(ctx context.Context, r ledger.Record) error {
	events, err := m.ledger.Events(ctx, r.ID)
	for _, e := range events {
		if e.Type != ledger.EventHidden && e.Type != ledger.EventRestoreAbandoned {
			continue
		}
		if wait := e.OccurredAt.Add(m.config.Settle).Sub(m.ledger.Now()); wait > 0 {
			return queue.Postpone(wait)
		}
	}
	return err
}

// purge removes what a deletion covers or, without a job, says what it would.
func (m *Mail) purge(ctx context.Context, r ledger.Record, job *ledger.Job) (ledger.Receipt, error) {
	d, err := detailsOf(r)
	if err != nil {
		return ledger.Receipt{}, err
	}
	s, err := m.open(ctx)
	if err != nil {
		return ledger.Receipt{}, err
	}
	s = store.New(s.Background())
	if job != nil && d.Copy != nil && d.Adopted != nil {
		// Its adoption may not have got this far yet, and the extension's pin would keep the content.
		if err := s.Unpin(ctx, d.noted(), d.Written); err != nil {
			return ledger.Receipt{}, err
		}
	}
	parts, receipts := []details{d}, []ledger.Receipt(nil)
	if d.Erasure != nil && job != nil {
		if err := m.takeLatecomers(ctx, d); err != nil {
			return ledger.Receipt{}, err
		}
	}
	if d.Erasure != nil {
		if parts, receipts, err = m.earlier(ctx, r, d.Erasure, job != nil); err != nil {
			return ledger.Receipt{}, err
		}
		parts = append([]details{d}, parts...)
	}
	users, err := sharers(ctx, s, parts, job)
	if err != nil {
		return ledger.Receipt{}, err
	}
	neighbours, err := m.Neighbours(ctx, s, users...)
	if err != nil {
		return ledger.Receipt{}, err
	}
	c := cleanup.New(s.Session, cleanup.Options{Job: job, Neighbours: neighbours, BlobNote: m.config.BlobNote, Thorough: d.Erasure != nil})
	mailboxes, err := m.removable(ctx, s, c, r, parts)
	if err == nil {
		err = c.Mailboxes(ctx, mailboxes...)
	}
	if err == nil && d.Erasure != nil {
		err = m.finishErasure(ctx, s, c, d, job)
	}
	// A message has left the quota when it was hidden. A mailbox's size was not known then.
	if err == nil && job != nil && d.Copy == nil {
		err = s.Recount(ctx, string(r.ID), d.User)
	}
	// James knows all about a mailbox that it has deleted itself.
	if err == nil && job != nil && d.Adopted == nil && d.Copy == nil {
		err = announceMailboxes(ctx, s, d.User, d.Mailboxes, true)
	}
	if err != nil {
		return c.Receipt(), err
	}
	if r.Erased && d.Erasure == nil {
		c.Note("The user was erased, and the receipt of that erasure counts this mail.")
	}
	return merge(c.Receipt(), receipts), nil
}

// removable returns the mailboxes that a purge may remove. James can bring a hidden
// mailbox back, and it may then have been deleted again, with a later deadline.
// Nothing may be destroyed before its deadline (G5), so that one stays.
func (m *Mail) removable(ctx context.Context, s store.Store, c *cleanup.Cleaner, r ledger.Record, parts []details) ([]cleanup.Mailbox, error) {
	d := parts[0]
	if d.Copy != nil {
		return []cleanup.Mailbox{{ID: d.Pin}}, nil
	}
	var ids []keyspace.ID
	for _, part := range parts {
		ids = append(ids, part.covered()...)
	}
	if d.Erasure != nil {
		ids = append(ids, d.Erasure.Nameless...)
	}
	// The keyspace is read before the ledger, and again by the cleaner. A deletion is
	// recorded before its hide and ends after its restore, so none can slip between.
	live, err := s.Live(ctx, ids...)
	if err != nil {
		return nil, err
	}
	retained, err := m.retainedBut(ctx, d.User, r.ID)
	if err != nil {
		return nil, err
	}
	var mailboxes []cleanup.Mailbox
	for _, id := range ids {
		if _, exists := live[id]; exists {
			c.Keep("mailboxes", cleanup.BroughtBack, id.String())
		} else if retained[id] != "" {
			c.Keep("mailboxes", "another deletion retains it", string(retained[id]))
		} else {
			mailboxes = append(mailboxes, cleanup.Mailbox{ID: id, User: d.User})
		}
	}
	return mailboxes, nil
}

// retained returns the mailboxes that can still be restored, and by which
// deletion: those of one user, or of all if it is empty.
func (m *Mail) retained(ctx context.Context, user string) (map[keyspace.ID]ledger.ID, error) {
	return m.retainedBut(ctx, user, "")
}

func (m *Mail) retainedBut(ctx context.Context, user string, except ledger.ID) (map[keyspace.ID]ledger.ID, error) {
	retained := map[keyspace.ID]ledger.ID{}
	filter := ledger.Filter{States: []ledger.State{ledger.Deleted}, EntityTypes: []string{MailboxType, UserType}, Namespace: user}
	for r, err := range m.ledger.All(ctx, filter) {
		if err != nil {
			return nil, err
		}
		if r.ID == except {
			continue
		}
		ids, err := Covered(r)
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			retained[id] = r.ID
		}
	}
	return retained, nil
}

// sharers returns the users who could have copied the deleted mail. A job
// remembers them, since it removes the ACLs that name them.
func sharers(ctx context.Context, s store.Store, parts []details, job *ledger.Job) ([]string, error) {
	if job != nil {
		if users, found, err := load[[]string](ctx, job, usersKey); err != nil || found {
			return users, err
		}
	}
	mailboxes, granted := map[keyspace.ID]bool{}, []keyspace.ID(nil)
	for _, d := range parts {
		granted = append(granted, mailboxesOf(d.Grants)...)
		ids := append(d.covered(), mailboxesOf(d.Grants)...)
		if d.Copy != nil {
			ids = []keyspace.ID{d.Copy.Mailbox}
		}
		for _, id := range ids {
			mailboxes[id] = true
		}
	}
	users := []string{parts[0].User}
	for id := range mailboxes {
		sharees, err := s.Sharees(ctx, id)
		if err != nil {
			return nil, err
		}
		users = append(users, sharees...)
	}
	// The rights of a deleted user no longer lead to their mailboxes, but the owners' names do.
	shared, err := s.Live(ctx, granted...)
	if err != nil {
		return nil, err
	}
	for _, box := range shared {
		users = append(users, box.User)
	}
	users = slices.Compact(slices.Sorted(slices.Values(users)))
	if job != nil {
		err = save(ctx, job, usersKey, users)
	}
	return users, err
}

// Neighbours returns the mailboxes into which the users can have copied mail:
// their own, live or restorable, and those shared with them.
func (m *Mail) Neighbours(ctx context.Context, s store.Store, users ...string) ([]keyspace.ID, error) {
	found := map[keyspace.ID]bool{}
	for _, user := range users {
		// The ledger is read on both sides of the names, so that a mailbox being
		// hidden or restored just now is in one or the other.
		before, err := m.retained(ctx, user)
		if err != nil {
			return nil, err
		}
		paths, err := s.Paths(ctx, user)
		if err != nil {
			return nil, err
		}
		after, err := m.retained(ctx, user)
		if err != nil {
			return nil, err
		}
		grants, err := s.Shared(ctx, user)
		if err != nil {
			return nil, err
		}
		for _, id := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)), mailboxesOf(grants)) {
			found[id] = true
		}
		for _, p := range paths {
			found[p.Mailbox] = true
		}
	}
	return slices.Collect(maps.Keys(found)), nil
}
