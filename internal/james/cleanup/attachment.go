package cleanup

import (
	"context"
	"maps"
	"regexp"
	"slices"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// An Attachment is known by its key. Its ID, which only the oldest table needs, may be empty.
type Attachment struct {
	Key keyspace.ID `json:"key"`
	ID  string      `json:"id,omitempty"`
}

// A use is a message's reference to an attachment.
type use struct {
	Attachment
	message keyspace.ID
}

const (
	hasOwner     = "a user has uploaded it, and owns it"
	otherMessage = "another message has it too"
	mayBeShared  = "its id comes from its content, so other messages may have it too: reprieve mail sweep takes it if none does"
)

// contentID matches the ids that James gave until 2018, when equal attachments were one.
var contentID = regexp.MustCompile(`^[0-9a-f]{40,}$`)

// untraceable reports whether other messages can have an attachment with no row to say so.
// The migration to James 3.7 keeps only one of an attachment's references.
func (c *Cleaner) untraceable(a Attachment) bool {
	return contentID.MatchString(a.ID) && c.store.Layout.Table("attachmentv2").Has("message_id")
}

// Attachments removes those of the attachments that have neither an owner nor
// a message. The caller has seen that no message's own row lists them.
func (c *Cleaner) Attachments(ctx context.Context, attachments ...Attachment) error {
	for page := range slices.Chunk(attachments, pageSize) {
		kept, err := c.removeAttachments(ctx, page, nil)
		if err != nil {
			return err
		}
		for _, a := range page {
			if reason := kept[a.Key]; reason != "" {
				c.Keep("attachments", reason, a.Key.String())
			}
		}
		if err := c.progress(ctx); err != nil {
			return err
		}
	}
	return nil
}

// release ends the uses, and removes the attachments that have no other. Its own
// references go first, so that of two purges that share an attachment, the later
// sees none. The messages' rows still lead to it.
func (c *Cleaner) release(ctx context.Context, uses []use, leaving map[keyspace.ID]bool) error {
	var attachments []Attachment
	var gets, removals []keyspace.Statement
	references := c.store.Layout.Table("attachmentmessageid")
	for _, u := range uses {
		if c.untraceable(u.Attachment) {
			c.Keep("attachments", mayBeShared, u.Key.String())
		} else {
			attachments = append(attachments, u.Attachment)
		}
		if references != nil {
			gets = append(gets, references.Get(map[string]any{"attachmentidasuuid": u.Key, "messageid": u.message.String()}))
		}
	}
	found, err := c.store.Gather(ctx, gets)
	if err != nil {
		return err
	}
	for _, row := range found {
		removals = append(removals, removal(references, row))
	}
	if err := c.write(ctx, keyspace.Batch(removals)...); err != nil {
		return err
	}
	c.Removed("attachmentmessageid", int64(len(removals)))

	kept, err := c.removeAttachments(ctx, attachments, leaving)
	if err != nil {
		return err
	}
	attachments = slices.DeleteFunc(attachments, func(a Attachment) bool { return kept[a.Key] == "" })
	for _, a := range attachments {
		c.spared[a.Key] = a
	}
	return saveCheckpoint(ctx, c.options.Job, attachmentsKey, attachments)
}

// removal deletes a row that was read with its whole key.
func removal(table *keyspace.Table, row keyspace.Row) keyspace.Statement {
	key := map[string]any{}
	for _, column := range table.PrimaryKey() {
		key[column] = row.Cell(column)
	}
	return table.Delete(key)
}

// recheckAttachments checks again those that this run or an earlier one kept, and removes those now unused.
func (c *Cleaner) recheckAttachments(ctx context.Context) error {
	earlier, err := loadCheckpoints[Attachment](ctx, c.options.Job, attachmentsKey)
	if err != nil {
		return err
	}
	for _, a := range earlier {
		c.spared[a.Key] = a
	}
	spared := slices.Collect(maps.Values(c.spared))
	clear(c.spared)
	return c.Attachments(ctx, spared...)
}

// removeAttachments returns why it kept those that it did. The leaving messages protect none.
func (c *Cleaner) removeAttachments(ctx context.Context, attachments []Attachment, leaving map[keyspace.ID]bool) (map[keyspace.ID]string, error) {
	wanted := map[keyspace.ID]string{}
	for _, a := range attachments {
		if !c.gone[a.Key] {
			wanted[a.Key] = a.ID
		}
	}
	tables := c.store.Layout.Owned(keyspace.Attachment)
	rows := map[*keyspace.Table][]keyspace.Row{}
	for _, table := range tables {
		var keys []keyspace.Cell
		for key, id := range wanted {
			switch {
			case table.Columns[table.Column] != "text":
				keys = append(keys, table.Value(key))
			case id != "":
				keys = append(keys, keyspace.Cell(id))
			}
		}
		text := table.Select(slices.Concat(table.PrimaryKey(), table.Blobs, []string{table.Size, "message_id"})...)
		var err error
		if rows[table], err = c.store.Gather(ctx, keyspace.In(text+" WHERE "+table.Column+" IN ?", keys)); err != nil {
			return nil, err
		}
	}
	kept, err := c.inUse(ctx, rows, leaving)
	if err != nil {
		return nil, err
	}
	for _, table := range tables {
		unused := slices.DeleteFunc(rows[table], func(row keyspace.Row) bool {
			// The leaving messages' own references are counted already, though a plan still sees them.
			return kept[attachmentKey(table, row)] != "" || c.planning() && (leaving[row.ID("messageid")] || c.gone[row.ID("messageid")])
		})
		if err := c.dropRows(ctx, table, unused); err != nil {
			return nil, err
		}
		for _, row := range unused {
			if key := attachmentKey(table, row); table.Role == keyspace.Content && !c.gone[key] {
				c.gone[key] = true
				c.receipt.Remove(ledger.Tally{What: "attachments", Unit: Items, Count: 1})
			}
		}
	}
	return kept, nil
}

func attachmentKey(table *keyspace.Table, row keyspace.Row) keyspace.ID {
	if table.Columns[table.Column] == "text" {
		return keyspace.AttachmentKey(row.Text(table.Column))
	}
	return row.ID(table.Column)
}

// inUse says why each attachment that is still in use must stay.
func (c *Cleaner) inUse(ctx context.Context, rows map[*keyspace.Table][]keyspace.Row, leaving map[keyspace.ID]bool) (map[keyspace.ID]string, error) {
	kept := map[keyspace.ID]string{}
	for _, key := range c.options.Shared {
		kept[key] = otherMessage
	}
	users := map[keyspace.ID][]keyspace.ID{}
	for table, found := range rows {
		for _, row := range found {
			key := attachmentKey(table, row)
			if table.Table == "attachmentowners" {
				kept[key] = hasOwner
			}
			for _, message := range []keyspace.ID{row.ID("messageid"), row.ID("message_id")} {
				// Only a time-based id can be a message's.
				if message.Version() == 1 && !leaving[message] && !c.gone[message] {
					users[message] = append(users[message], key)
				}
			}
		}
	}
	existing, err := c.store.Contents(ctx, slices.Collect(maps.Keys(users)))
	for message := range existing {
		for _, key := range users[message] {
			if kept[key] == "" {
				kept[key] = otherMessage
			}
		}
	}
	return kept, err
}
