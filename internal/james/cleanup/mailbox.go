package cleanup

import (
	"context"
	"maps"
	"slices"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// rounds bounds how often a mailbox is cleaned because rows arrived meanwhile.
const rounds = 3

// BroughtBack is why a mailbox that exists again is kept.
const BroughtBack = "James has brought it back, and it is live"

// A Mailbox is known by its id. Its User, if known, leads to names that James has put back.
type Mailbox struct {
	ID   keyspace.ID
	User string
}

// Mailboxes removes all that is left of mailboxes that no longer exist. One that
// does exist is kept. Call it once for a purge, with all its mailboxes.
func (c *Cleaner) Mailboxes(ctx context.Context, mailboxes ...Mailbox) error {
	mailboxes, err := c.selectForRemoval(ctx, mailboxes)
	if err != nil {
		return err
	}
	earlier, err := loadCheckpoints[Message](ctx, c.options.Job, messagesKey)
	if err != nil {
		return err
	}
	left := mailboxes
	for round := 0; round < rounds && (round == 0 || len(left) > 0); round++ {
		if err := c.removeMessages(ctx, left, earlier, round == 0); err != nil {
			return err
		}
		earlier = nil
		if err := c.removeSideRows(ctx, left); err != nil {
			return err
		}
		if left, err = c.leftovers(ctx, left); err != nil {
			return err
		}
	}
	for _, m := range left {
		c.Keep("mailboxes", "rows are still being written to it, or have timestamps in the future: reprieve mail check lists them", m.ID.String())
	}
	return c.recheckAttachments(ctx)
}

// selectForRemoval returns the mailboxes that do not exist, and notes that they are being removed.
func (c *Cleaner) selectForRemoval(ctx context.Context, mailboxes []Mailbox) (selected []Mailbox, err error) {
	ids := make([]keyspace.ID, len(mailboxes))
	for i, m := range mailboxes {
		ids[i] = m.ID
	}
	live, err := c.store.Live(ctx, ids...)
	if err != nil {
		return nil, err
	}
	for _, m := range mailboxes {
		if _, exists := live[m.ID]; exists {
			c.Keep("mailboxes", BroughtBack, m.ID.String())
		} else if !c.removing[m.ID] {
			c.removing[m.ID], selected = true, append(selected, m)
		}
	}
	return selected, nil
}

// checkStillDeleted fails if a rename that was in flight has brought a mailbox back.
// The next run then keeps it.
func (c *Cleaner) checkStillDeleted(ctx context.Context) error {
	live, err := c.store.Live(ctx, slices.Collect(maps.Keys(c.removing))...)
	for id := range live {
		return problem.Conflict.Errorf("James has brought mailbox %s back during its purge", id)
	}
	return err
}

// removeMessages empties the mailboxes' indexes, and then reads the references to
// every message again. Two purges that share a message may each keep it at first,
// for the other's index row. On the second read, the later of them finds no row and removes it.
func (c *Cleaner) removeMessages(ctx context.Context, mailboxes []Mailbox, earlier []Message, first bool) error {
	found, err := c.list(ctx, mailboxes, first)
	if err != nil {
		return err
	}
	all := distinct(slices.Concat(earlier, found.messages))
	if err := c.findNeighbourCopies(ctx, all); err != nil {
		return err
	}
	start, _ := c.receipt.TotalRemoved(ledger.RowUnit)
	var done int64
	for page := range slices.Chunk(found.messages, pageSize) {
		if err := c.removePage(ctx, page); err != nil {
			return err
		}
		// The rest is taken to have as many rows for each message.
		rows, _ := c.receipt.TotalRemoved(ledger.RowUnit)
		done += int64(len(page))
		c.receipt.Expected = start + (rows-start)*int64(len(found.messages))/done
		if err := c.progress(ctx); err != nil {
			return err
		}
	}
	if err := c.dropIndexes(ctx, found); err != nil {
		return err
	}
	for page := range slices.Chunk(all, pageSize) {
		if err := c.recheckMessages(ctx, page); err != nil {
			return err
		}
	}
	return nil
}

func distinct(messages []Message) []Message {
	seen := make(map[keyspace.ID]bool, len(messages))
	return slices.DeleteFunc(messages, func(m Message) bool {
		again := seen[m.ID]
		seen[m.ID] = true
		return again
	})
}

func (c *Cleaner) removePage(ctx context.Context, messages []Message) error {
	if err := c.checkStillDeleted(ctx); err != nil {
		return err
	}
	if err := saveCheckpoint(ctx, c.options.Job, messagesKey, messages); err != nil {
		return err
	}
	held, own, err := c.references(ctx, messages)
	if err != nil {
		return err
	}
	if err := c.removeContent(ctx, held.without(messages)); err != nil {
		return err
	}
	return c.removeReferences(ctx, own)
}

// recheckMessages reads the references to the messages again, and removes those that have none.
// The receipt rests on this read: it says "removed" or "kept" only of what was checked (G10).
func (c *Cleaner) recheckMessages(ctx context.Context, messages []Message) error {
	held, own, err := c.references(ctx, messages)
	if err != nil {
		return err
	}
	if c.planning() {
		return c.explain(ctx, messages, held)
	}
	if err := c.removeReferences(ctx, own); err != nil {
		return err
	}
	// A message's content row is removed last, so while that remains the message is not gone.
	remaining, err := c.store.Contents(ctx, idsOf(held.without(messages)))
	if err != nil {
		return err
	}
	messages = slices.DeleteFunc(slices.Clone(messages), func(m Message) bool {
		_, remains := remaining[m.ID]
		return c.gone[m.ID] && !remains && len(held[m.ID]) == 0
	})
	for id := range remaining {
		delete(c.gone, id)
	}
	return c.removeOrExplain(ctx, messages, held)
}
