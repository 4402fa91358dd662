package james

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/cleanup"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
)

// An erasure has one receipt for all of a user's mail. So its own purge removes
// what the user's earlier deletions cover, and their purges wait for it. Only a
// dead mailbox goes first, since only its sweep knows the way to its rows.

const (
	takeTurns = time.Second
	// orderingTakes is how long an erasure's purge waits for [Mail.Erase] to order the next of the earlier ones.
	orderingTakes = time.Minute
)

// awaitErasure postpones a purge while that of a later deletion of the whole user runs, which may be an erasure.
func (m *Mail) awaitErasure(ctx context.Context, r ledger.Record) error {
	f := ledger.Filter{States: []ledger.State{ledger.Purging}, EntityTypes: []string{UserType}, Namespace: r.Namespace[0], Since: r.DeletedAt.Add(time.Microsecond)}
	if r.DeletedBy == UserActor { // it can have been adopted after the erasure began
		f.Since = time.Time{}
	}
	purging, err := m.ledger.Count(ctx, f)
	if err != nil || purging == 0 {
		return err
	}
	f.Failed = true
	if failed, err := m.ledger.Count(ctx, f); err != nil || failed >= purging {
		return err
	}
	return queue.Postpone(takeTurns)
}

// takeLatecomers adds to an erasure what James was still deleting from the user's mailboxes when they were hidden.
func (m *Mail) takeLatecomers(ctx context.Context, d details) error {
	erased, known := d.covered(), map[ledger.ID]bool{}
	for _, id := range slices.Concat(d.Erasure.Active, d.Erasure.Held) {
		known[id] = true
	}
	if err := m.adoptNow(ctx, func(box store.Mailbox) bool { return slices.Contains(erased, box.ID) }); err != nil {
		return err
	}
	for r, err := range m.ledger.All(ctx, ledger.Filter{EntityTypes: []string{MailboxType, MessageType}, Namespace: d.User, DeletedBy: UserActor}) {
		if err != nil {
			return err
		}
		late, err := detailsOf(r)
		switch {
		case err != nil:
			return err
		case late.Adopted == nil, !slices.Contains(erased, late.source()), r.Covered(), known[r.ID]:
			continue
		case r.Pending != "":
			return queue.Postpone(takeTurns)
		}
		if _, err := m.purgeAndBlank(ctx, r.ID); err != nil {
			return err
		}
		if r.State.Active() {
			d.Erasure.Active = append(d.Erasure.Active, r.ID)
		}
	}
	return nil
}

// earlier returns the details of the deletions whose mail an erasure takes, and the receipts of its dead mailboxes.
func (m *Mail) earlier(ctx context.Context, r ledger.Record, e *erasure, wait bool) (parts []details, receipts []ledger.Receipt, err error) {
	ordered := r.PurgeStartedAt
	for _, id := range e.Active {
		other, err := ledger.Read(m.db.Read(ctx), id)
		if err != nil {
			return nil, nil, err
		}
		if other.PurgeStartedAt.After(ordered) {
			ordered = other.PurgeStartedAt
		}
		dead := other.EntityType == DeadMailboxType
		switch {
		case wait && other.State == ledger.Deleted && m.ledger.Now().Sub(ordered) < orderingTakes,
			wait && other.State == ledger.Purging && dead && other.CleanupStatus != ledger.CleanupFailed:
			return nil, nil, queue.Postpone(takeTurns)
		case other.State == ledger.Purged && other.Receipt != nil:
			receipts = append(receipts, *other.Receipt)
		case other.State == ledger.Purging && !dead:
			d, err := detailsOf(other)
			if err != nil {
				return nil, nil, err
			}
			parts = append(parts, d)
		case other.State != ledger.Restored:
			left := ledger.Receipt{}
			left.Keep(ledger.Tally{What: "deletions", Unit: cleanup.Items, Count: 1}, "its purge had not ended: erase the user again", "")
			receipts = append(receipts, left)
		}
	}
	return parts, receipts, nil
}

// merge adds other receipts to one.
func merge(into ledger.Receipt, others []ledger.Receipt) ledger.Receipt {
	for _, other := range others {
		for _, t := range other.Removed {
			into.Remove(t)
		}
		for _, k := range other.Kept {
			into.Keep(k.Tally, k.Reason, "")
		}
	}
	return into
}

// finishErasure removes what a purge leaves of a user, and says what it cannot.
func (m *Mail) finishErasure(ctx context.Context, s store.Store, c *cleanup.Cleaner, d details, job *ledger.Job) error {
	e := d.Erasure
	if table := s.Layout.Table("subscription"); table != nil && !e.UserHeld {
		if err := c.Partition(ctx, table, keyspace.Cell(d.User)); err != nil {
			return err
		}
	}
	if job != nil {
		if err := s.Unmention(ctx, d.User); err != nil {
			return err
		}
		if err := m.eraseBlobs(ctx, s, c); err != nil {
			return err
		}
	}
	for _, id := range e.Held {
		c.Keep("deletions", "it was under a hold: unhold it, and erase the user again", string(id))
	}
	for range e.Unattributed {
		c.Keep("deletions", "a sweep found mail in it, and nothing says whose: see reprieve list --type dead_mailbox,loose_rows", "")
	}
	rules, err := m.ledger.CurrentPolicy(ctx)
	if err != nil {
		return err
	}
	for _, rule := range rules.Rules {
		if strings.EqualFold(strings.Trim(rule.Namespace, `"`), d.User) {
			c.Keep("rules", "it names the user: see reprieve policy", "")
		}
	}
	c.Note("Remains elsewhere: copies in the Deleted Messages Vault, the JMAP change log and uploads, mail in queues and repositories, and without the extension documents in the search index.")
	c.Note("Remains in James: the account with its settings, the keys of its quota counters, and entries of others' ACLs that deny it rights. James's deleteData task removes the settings.")
	c.Note("Remains in James for up to a week, unless it is set up otherwise: headers in its blob cache and, while James is down, the events that wait for the extension.")
	c.Note("Blobs that are kept for now remain until reprieve mail gc, and mail that James deleted without the extension may remain until reprieve mail sweep.")
	c.Note(m.ledger.Residue())
	return nil
}

// eraseBlobs spares what was written within the minimum age, as a collection does: a delivery may be about to refer to it.
func (m *Mail) eraseBlobs(ctx context.Context, s store.Store, c *cleanup.Cleaner) error {
	fates, err := blobs.Erase(ctx, s.Session, m.config.Blobs, c.Released(), time.Now().Add(-max(m.config.MinAge, m.config.Settle)))
	for id, fate := range fates {
		if fate.Shared {
			c.BlobShared(id)
		} else {
			c.BlobGone(id, fate.Size)
		}
	}
	return err
}
