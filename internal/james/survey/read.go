package survey

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

// The tables that are asked by name. Every layout has them.
const (
	byMailbox = "messageidtable"
	byMessage = "imapuidtable"
)

func (s *survey) read(ctx context.Context) error {
	for i, t := range s.tables {
		key, columns := t.PrimaryKey(), selection(t)
		err := s.scanner.Scan(ctx, t, columns, func(row keyspace.Row) error {
			e := entry{tag: stored, table: int64(i), bytes: row.Int(t.Size), young: time.UnixMicro(row.Int("written")).After(s.cutoff)}
			if t.Role != keyspace.Index { // whose key is its indexRow
				for _, column := range key {
					e.key = append(e.key, row.Text(column))
				}
			}
			switch t.Owner {
			case keyspace.Mailbox:
				s.readMailboxRow(t, row, e)
			case keyspace.Message:
				return s.readMessageRow(t, row, e)
			default:
				s.readAttachmentRow(t, row, e)
			}
			return nil
		})
		if err = errors.Join(err, s.mailboxes.Err(), s.messages.Err(), s.attachments.Err()); err != nil {
			return err
		}
	}
	s.scanned = time.Now()
	return nil
}

// selection lists what a survey needs from a table.
func selection(t *keyspace.Table) string {
	wanted := append(t.PrimaryKey(), t.Column, "messageid", "event")
	switch {
	case t.Table == byMailbox: // where cleanup takes a message's thread from
		wanted = append(wanted, "threadid")
	case t.Role == keyspace.Content:
		wanted = slices.Concat(wanted, t.Blobs, []string{t.Size, "attachments", "message_id"})
	}
	wanted = slices.DeleteFunc(wanted, func(column string) bool { return !t.Has(column) })
	columns := slices.Compact(slices.Sorted(slices.Values(wanted)))
	if column := clock(t); column != "" {
		columns = append(columns, "writetime("+column+") AS written")
		if t.Owner == keyspace.Attachment {
			columns = append(columns, "ttl("+column+") AS expires")
		}
	}
	return strings.Join(columns, ", ")
}

// clock returns the column whose write time is the row's age. Keys, counters
// and collections have none.
func clock(t *keyspace.Table) string {
	candidates := []string{"modseq", t.Size} // modseq changes with every flag
	for _, need := range t.Needs {
		column, _, _ := strings.Cut(need, " ")
		candidates = append(candidates, column)
	}
	for _, column := range append(candidates, slices.Sorted(maps.Keys(t.Columns))...) {
		if kind := t.Columns[column]; kind != "" && kind != "counter" && !strings.Contains(kind, "<") && !slices.Contains(t.PrimaryKey(), column) {
			return column
		}
	}
	return ""
}

func (s *survey) readMailboxRow(t *keyspace.Table, row keyspace.Row, e entry) {
	var none keyspace.ID
	mailbox := row.ID(t.Column)
	if t.Has("event") && (row.Text(t.Column) != mailbox.String() || !strings.Contains(row.Text("event"), "acl-updated")) || mailbox.Version() != 1 {
		return // another aggregate of the event store, or a path that names no mailbox
	}
	if e.young {
		s.addToMailbox(mailbox, aboutMailbox, none, entry{tag: fresh})
	}
	switch {
	case t.Role == keyspace.Identity, t.Role == keyspace.Path:
		s.addToMailbox(mailbox, aboutMailbox, none, e)
	case t.Role == keyspace.Index:
		e.uid, e.message, e.other = row.Int("uid"), row.ID("messageid"), row.ID("threadid")
		s.addToMailbox(mailbox, UIDViews, uidKey(e.uid), e)
		if t.Table == byMailbox {
			s.addToMailbox(mailbox, aboutMailbox, none, entry{tag: occupied})
		}
		if e.message != none {
			s.addToMailbox(mailbox, MessageViews, e.message, entry{tag: occupied})
		}
	case t.Role == keyspace.View && t.Has("messageid"):
		if message := row.ID("messageid"); !notMessage(message) {
			s.addToMailbox(mailbox, MessageViews, message, e)
		}
	case t.Role == keyspace.View:
		s.addToMailbox(mailbox, UIDViews, uidKey(row.Int(t.Clustering[0])), e)
	default:
		s.addToMailbox(mailbox, sideRows, none, e)
	}
}

func (s *survey) readMessageRow(t *keyspace.Table, row keyspace.Row, e entry) error {
	e.blobs, e.other = blobsOf(t, row), row.ID("threadid")
	attachments, err := row.Attachments()
	for _, id := range attachments {
		e.parts = append(e.parts, keyspace.AttachmentKey(id))
	}
	if message := row.ID(t.Column); !notMessage(message) {
		s.add(&s.messages, message, e)
	}
	return err
}

func (s *survey) readAttachmentRow(t *keyspace.Table, row keyspace.Row, e entry) {
	attachment := row.ID(t.Column)
	if t.Columns[t.Column] == "text" {
		attachment = keyspace.AttachmentKey(row.Text(t.Column))
	}
	s.expiring = s.expiring || row.Int("expires") > 0
	if t.Has("messageid") { // the row shares the fate of its message
		if message := row.ID("messageid"); !notMessage(message) {
			e.other = attachment
			s.add(&s.messages, message, e)
		} else {
			s.add(&s.attachments, attachment, entry{tag: inKept})
		}
		return
	}
	e.blobs = blobsOf(t, row)
	s.add(&s.attachments, attachment, e)
	if message := row.ID("message_id"); message != (keyspace.ID{}) {
		s.add(&s.messages, message, entry{tag: claims, other: attachment})
	}
}

func blobsOf(t *keyspace.Table, row keyspace.Row) []string {
	var ids []string
	for _, column := range t.Blobs {
		ids = append(ids, row.Text(column))
	}
	return ids
}
