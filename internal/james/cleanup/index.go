package cleanup

import (
	"context"
	"fmt"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// A listing is what the indexes of some mailboxes held.
type listing struct {
	messages   []Message
	partitions []partition
}

// A partition is one mailbox's rows in messageidtable.
type partition struct {
	mailbox    keyspace.ID
	rows, half int64 // half counts the rows that name no message
	// upTo covers the writes that were listed. A later one must survive the
	// partition's removal: it is the only way to its message.
	upTo time.Time
}

// list reads the mailboxes' rows in messageidtable. If strays is set and the counters
// suggest that some are missing, it also scans for messages that only imapuidtable lists.
func (c *Cleaner) list(ctx context.Context, mailboxes []Mailbox, strays bool) (found listing, err error) {
	text := c.store.Layout.Table("messageidtable").Select("uid", "messageid", "threadid")
	text = "SELECT writetime(modseq) AS written," + text[len("SELECT"):] + " WHERE mailboxid = ?"
	suspect := c.options.Thorough
	for _, m := range mailboxes {
		p := partition{mailbox: m.ID, upTo: time.Now()}
		for row, err := range c.store.Rows(ctx, keyspace.CQL(text, m.ID)) {
			if err != nil {
				return found, err
			}
			p.rows, p.upTo = p.rows+1, latest(p.upTo, row)
			if row.Cell("messageid") == nil {
				p.half++
			} else {
				found.messages = append(found.messages, Message{row.ID("messageid"), row.ID("threadid")})
			}
		}
		counted, _, err := c.store.Counters(ctx, m.ID)
		if err != nil {
			return found, err
		}
		suspect = suspect || counted.Messages > p.rows-p.half
		found.partitions = append(found.partitions, p)
	}
	found.messages = distinct(found.messages)
	if strays && suspect && len(mailboxes) > 0 {
		err = c.findStrays(ctx, &found)
	}
	return found, err
}

func latest(t time.Time, row keyspace.Row) time.Time {
	if written := row.Written("written"); written.After(t) {
		return written
	}
	return t
}

// findStrays scans imapuidtable, which is keyed by message. James writes and
// removes the two index rows separately, so either can be there without the other.
func (c *Cleaner) findStrays(ctx context.Context, found *listing) error {
	if !c.planning() {
		if _, scanned, err := c.options.Job.Load(ctx, scannedKey); err != nil || scanned {
			return err
		}
	}
	listed := len(found.messages)
	table, columns := c.store.Layout.Table("imapuidtable"), "messageid, mailboxid"
	if table.Has("threadid") {
		columns += ", threadid"
	}
	err := c.store.Scanner(1, nil).Scan(ctx, table, columns, func(row keyspace.Row) error {
		if c.removing[row.ID("mailboxid")] {
			found.messages = append(found.messages, Message{row.ID("messageid"), row.ID("threadid")})
		}
		return nil
	})
	if err != nil {
		return err
	}
	found.messages = distinct(found.messages)
	if strays := len(found.messages) - listed; strays > 0 {
		c.Note(fmt.Sprintf("Half-written: %d of the messages were in imapuidtable but not in messageidtable.", strays))
	}
	return nil
}

// removeReferences deletes the purged mailboxes' rows of imapuidtable. The
// partition is not dropped: a COPY may be adding a row of its own to it.
func (c *Cleaner) removeReferences(ctx context.Context, rows []keyspace.Row) error {
	at := time.Now()
	messages := map[keyspace.ID][]keyspace.ID{}
	for _, row := range rows {
		at = latest(at, row)
		messages[row.ID("mailboxid")] = append(messages[row.ID("mailboxid")], row.ID("messageid"))
	}
	var removals []keyspace.Statement
	for mailbox, ids := range messages {
		removals = append(removals, keyspace.In("DELETE FROM imapuidtable WHERE messageid IN ? AND mailboxid = ?", ids, mailbox)...)
	}
	if err := c.write(ctx, keyspace.At(at, removals)...); err != nil {
		return err
	}
	c.Removed("imapuidtable", int64(len(rows)))
	return nil
}

// dropIndexes leaves one tombstone for each mailbox, where James leaves one for each message.
func (c *Cleaner) dropIndexes(ctx context.Context, found listing) error {
	if err := c.checkStillDeleted(ctx); err != nil {
		return err
	}
	if !c.planning() {
		// From here on the counters exceed the rows, which would call for a scan.
		if err := c.options.Job.Save(ctx, ledger.Checkpoint{Key: scannedKey, Value: "yes"}); err != nil {
			return err
		}
	}
	var half int64
	for _, p := range found.partitions {
		if p.rows == 0 {
			continue
		}
		if err := c.write(ctx, keyspace.CQL("DELETE FROM messageidtable WHERE mailboxid = ?", p.mailbox).At(p.upTo)); err != nil {
			return err
		}
		c.Removed("messageidtable", p.rows)
		half += p.half
	}
	if half > 0 {
		c.Note(fmt.Sprintf("Half-written: %d of the rows in messageidtable named no message.", half))
	}
	return nil
}
