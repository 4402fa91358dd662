package cleanup

import (
	"context"
	"slices"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// A Message is known by its id. Its Thread, which James 3.9 needs to find its
// thread rows, may be zero: the message is then taken to begin its own.
type Message struct {
	ID     keyspace.ID `json:"id"`
	Thread keyspace.ID `json:"thread,omitzero"`
}

func idsOf(messages []Message) []keyspace.ID {
	ids := make([]keyspace.ID, len(messages))
	for i, m := range messages {
		ids[i] = m.ID
	}
	return ids
}

// Messages removes those of the messages that are in no mailbox, with their
// attachments, previews and thread rows.
func (c *Cleaner) Messages(ctx context.Context, messages ...Message) error {
	if err := c.findNeighbourCopies(ctx, messages); err != nil {
		return err
	}
	for page := range slices.Chunk(messages, pageSize) {
		held, _, err := c.references(ctx, page)
		if err != nil {
			return err
		}
		if err := c.removeOrExplain(ctx, page, held); err != nil {
			return err
		}
	}
	return c.recheckAttachments(ctx)
}

// removeOrExplain removes each of the messages, or says in the receipt why it stays.
func (c *Cleaner) removeOrExplain(ctx context.Context, messages []Message, held holders) error {
	if err := c.explain(ctx, messages, held); err != nil {
		return err
	}
	if err := c.removeContent(ctx, held.without(messages)); err != nil {
		return err
	}
	return c.progress(ctx)
}

// removeContent removes messages that nothing refers to. Each table is read on
// its own, since an earlier cleanup, ours or James's, may have stopped anywhere.
func (c *Cleaner) removeContent(ctx context.Context, messages []Message) error {
	messages = slices.DeleteFunc(slices.Clone(messages), func(m Message) bool { return c.gone[m.ID] })
	leaving := make(map[keyspace.ID]bool, len(messages))
	for _, m := range messages {
		leaving[m.ID] = true
	}
	tables := c.store.Layout.Owned(keyspace.Message)
	rows := map[string][]keyspace.Row{}
	var uses []use
	sizes := map[keyspace.ID]int64{}
	for _, table := range tables {
		found, err := c.store.Gather(ctx, reads(table, messages))
		if err != nil {
			return err
		}
		rows[table.Table] = found
		if table.Role != keyspace.Content {
			continue
		}
		for _, row := range found {
			sizes[row.ID("messageid")] = row.Int(table.Size)
			ids, err := row.Attachments()
			if err != nil {
				return err
			}
			for _, id := range ids {
				uses = append(uses, use{Attachment{keyspace.AttachmentKey(id), id}, row.ID("messageid")})
			}
		}
	}

	if err := c.release(ctx, uses, leaving); err != nil {
		return err
	}
	for _, table := range tables {
		if err := c.removeRows(ctx, table, rows); err != nil {
			return err
		}
	}
	for id, size := range sizes {
		c.gone[id] = true
		c.receipt.Remove(ledger.Tally{What: "messages", Unit: Items, Count: 1, Bytes: size})
	}
	return nil
}

// reads returns the statements that find the messages' rows in a table.
func reads(table *keyspace.Table, messages []Message) []keyspace.Statement {
	text := table.Select(slices.Concat(table.PrimaryKey(), table.Blobs, []string{table.Size, "attachments", "username", "mimemessageids"})...)
	switch table.Reach {
	case keyspace.ByKey:
		return keyspace.In(text+" WHERE messageid IN ?", idsOf(messages))
	case keyspace.ByThread:
		statements := make([]keyspace.Statement, len(messages))
		for i, m := range messages {
			if m.Thread == (keyspace.ID{}) {
				m.Thread = m.ID
			}
			statements[i] = keyspace.CQL(text+" WHERE threadid = ? AND messageid = ?", m.Thread, m.ID)
		}
		return statements
	}
	return nil
}

// removeRows takes only the messages' own rows from a partition that others
// share. James drops all of it, and so breaks the threads of live messages.
func (c *Cleaner) removeRows(ctx context.Context, table *keyspace.Table, rows map[string][]keyspace.Row) error {
	var removals []keyspace.Statement
	switch table.Reach {
	case keyspace.ByThread:
		for _, row := range rows[table.Table] {
			removals = append(removals, removal(table, row))
		}
	case keyspace.ByLookup:
		for _, row := range rows[table.Lookup] {
			var mimeIDs []keyspace.Cell
			if err := row.Decode("mimemessageids", &mimeIDs); err != nil {
				return err
			}
			for _, mimeID := range mimeIDs {
				if row.Cell("username") != nil {
					removals = append(removals, table.Delete(map[string]any{
						"username": row.Cell("username"), "mimemessageid": mimeID, "messageid": row.Cell("messageid"),
					}))
				}
			}
		}
	default:
		return c.dropRows(ctx, table, rows[table.Table])
	}
	if err := c.write(ctx, keyspace.Batch(removals)...); err != nil {
		return err
	}
	c.Removed(table.Table, int64(len(removals)))
	return nil
}
