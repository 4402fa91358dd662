package cleanup

import (
	"context"
	"slices"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

const (
	inLiveMailbox = "it is also in a live mailbox"
	inDeadMailbox = "another deletion has it too, and that one's purge removes it; if James made that deletion, run reprieve mail sweep"
)

// A neighbourCopy is a message's row in the index of one of [Options.Neighbours].
type neighbourCopy struct {
	mailbox keyspace.ID
	uid     int64
}

// holders lists, for each message that must stay, the mailboxes that have it.
type holders map[keyspace.ID][]keyspace.ID

// without returns the messages that nothing holds.
func (h holders) without(messages []Message) []Message {
	return slices.DeleteFunc(slices.Clone(messages), func(m Message) bool { return len(h[m.ID]) > 0 })
}

// findNeighbourCopies reads the neighbours' indexes. When James expunges one of two
// copies in a mailbox, it removes the rows of both from imapuidtable.
func (c *Cleaner) findNeighbourCopies(ctx context.Context, messages []Message) error {
	c.neighbourCopies = map[keyspace.ID][]neighbourCopy{}
	wanted := make(map[keyspace.ID]bool, len(messages))
	for _, m := range messages {
		wanted[m.ID] = true
	}
	for _, mailbox := range c.options.Neighbours {
		if c.removing[mailbox] || len(messages) == 0 {
			continue
		}
		for page, err := range c.store.Index(ctx, mailbox, 0) {
			if err != nil {
				return err
			}
			for _, row := range page {
				if id := row.ID("messageid"); wanted[id] {
					c.neighbourCopies[id] = append(c.neighbourCopies[id], neighbourCopy{mailbox, row.Int("uid")})
				}
			}
		}
	}
	return nil
}

// references returns who else holds the messages now, and the purged mailboxes'
// own rows in imapuidtable.
func (c *Cleaner) references(ctx context.Context, messages []Message) (held holders, own []keyspace.Row, err error) {
	rows, err := c.store.Gather(ctx, keyspace.In(
		"SELECT messageid, mailboxid, writetime(modseq) AS written FROM imapuidtable WHERE messageid IN ?", idsOf(messages)))
	if err != nil {
		return nil, nil, err
	}
	held = holders{}
	for _, row := range rows {
		if mailbox := row.ID("mailboxid"); c.removing[mailbox] {
			own = append(own, row)
		} else {
			held[row.ID("messageid")] = append(held[row.ID("messageid")], mailbox)
		}
	}
	var queries []keyspace.Statement
	for _, m := range held.without(messages) {
		for _, t := range c.neighbourCopies[m.ID] {
			queries = append(queries, keyspace.CQL("SELECT messageid, mailboxid FROM messageidtable WHERE mailboxid = ? AND uid = ?", t.mailbox, t.uid))
		}
	}
	rows, err = c.store.Gather(ctx, queries)
	for _, row := range rows {
		held[row.ID("messageid")] = append(held[row.ID("messageid")], row.ID("mailboxid"))
	}
	return held, own, err
}

// explain puts the messages that are held in the receipt.
func (c *Cleaner) explain(ctx context.Context, messages []Message, held holders) error {
	var mailboxes []keyspace.ID
	for _, ids := range held {
		for _, id := range ids {
			if !slices.Contains(mailboxes, id) {
				mailboxes = append(mailboxes, id)
			}
		}
	}
	live, err := c.store.Live(ctx, mailboxes...)
	if err != nil {
		return err
	}
	for _, m := range messages {
		switch ids := held[m.ID]; {
		case len(ids) == 0:
		case c.gone[m.ID]:
			c.Note("James copied a message while it was being removed, and the copy has no content: reprieve mail check lists it.")
		case slices.ContainsFunc(ids, func(id keyspace.ID) bool { _, exists := live[id]; return exists }):
			c.Keep("messages", inLiveMailbox, m.ID.String())
		default:
			c.Keep("messages", inDeadMailbox, m.ID.String())
		}
	}
	return nil
}
