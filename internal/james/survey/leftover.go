package survey

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

// A Kind is a sort of leftover. The values are stored in the ledger.
type Kind byte

// The kinds.
const (
	Mailbox      Kind = 1 // everything under a mailbox that does not exist
	Message      Kind = 2 // the rows of a message that no mailbox holds
	Attachment   Kind = 3 // the rows of an attachment that nothing lists or owns
	UIDViews     Kind = 4 // what a live mailbox keeps about a UID that it does not have
	MessageViews Kind = 5 // what a live mailbox keeps about a message that it does not hold
)

// A Subject is what a leftover belonged to.
type Subject struct {
	Kind Kind        `json:"kind"`
	ID   keyspace.ID `json:"id"`
	// Within is the UID or the message, for the views of mailbox ID.
	Within keyspace.ID `json:"within,omitzero"`
}

// A Leftover is dangling rows that stay or go together.
type Leftover struct {
	Subject
	// Rows has every row or, of a dead mailbox, those that its id may not lead to.
	Rows []Row `json:"rows,omitempty"`
	// Shared are its attachments that something else lists too.
	Shared []keyspace.ID `json:"shared,omitempty"`
	// Neighbours are the mailboxes that share a message with a dead one.
	Neighbours []keyspace.ID `json:"neighbours,omitempty"`
	// Users are up to two of those in whose threads a dead mailbox's messages are.
	Users []string `json:"-"`
	// Newest is when James received the last of a dead mailbox's messages.
	Newest time.Time `json:"-"`
	// Tables counts every row.
	Tables Counts `json:"-"`
}

// A Row is the address of a row.
type Row struct {
	Table string   `json:"table"`
	Key   [][]byte `json:"key"`
	// Stray says that cleanup cannot find the row by itself.
	Stray bool `json:"stray,omitempty"`
	// Message is set if the row is a message's, and must stay while the message does.
	Message keyspace.ID `json:"message,omitzero"`
}

func (s *survey) row(e entry) Row {
	r := Row{Table: s.tables[e.table].Table, Stray: e.tag == stray, Message: e.message}
	for _, cell := range e.key {
		r.Key = append(r.Key, append([]byte{}, cell...))
	}
	return r
}

// Statement returns a SELECT or DELETE of the row, and false if its table has been dropped.
func (r Row) Statement(layout *keyspace.Layout, verb string) (keyspace.Statement, bool) {
	t := layout.Table(r.Table)
	if t == nil {
		return keyspace.Statement{}, false
	}
	var bound []any
	for _, cell := range r.Key {
		bound = append(bound, keyspace.Cell(cell))
	}
	return keyspace.CQL(verb+" FROM "+t.Table+" WHERE "+strings.Join(t.PrimaryKey(), " = ? AND ")+" = ?", bound...), true
}

// Read returns the row, if it exists.
func (r Row) Read(ctx context.Context, s *keyspace.Session) (keyspace.Row, bool, error) {
	st, ok := r.Statement(s.Layout, "SELECT *")
	if !ok {
		return keyspace.Row{}, false, nil
	}
	return s.One(ctx, st)
}

// Dangles reads by key, and reports whether there is still nothing that refers to the leftover.
func (l Leftover) Dangles(ctx context.Context, s *keyspace.Session) (bool, error) {
	var used bool
	var err error
	switch l.Kind {
	case Mailbox:
		state, err := l.mailboxState(ctx, s)
		return state == dead && err == nil, err
	case Message:
		used, err = exists(ctx, s, references(l.ID))
	case Attachment:
		used, err = attachmentUsed(ctx, s, l.ID)
	case MessageViews:
		used, err = exists(ctx, s, keyspace.CQL("SELECT uid FROM "+byMessage+" WHERE messageid = ? AND mailboxid = ?", l.Within, l.ID).Serial())
	case UIDViews:
		var row keyspace.Row
		uid := int64(binary.BigEndian.Uint64(l.Within[8:]))
		row, _, err = s.One(ctx, keyspace.CQL("SELECT messageid FROM "+byMailbox+" WHERE mailboxid = ? AND uid = ?", l.ID, uid))
		used = row.Cell("messageid") != nil
	default:
		used = true // a kind of a later release
	}
	return !used && err == nil, err
}

// references is a serial read, since James adds a reference with a lightweight transaction.
func references(message keyspace.ID) keyspace.Statement {
	return keyspace.CQL("SELECT uid FROM "+byMessage+" WHERE messageid = ? LIMIT 1", message).Serial()
}

type mailboxState int

const (
	alive   mailboxState = iota
	rowless              // it has messages and can be opened, until James repairs it by dropping its name
	dead
)

// opens reports whether James opens a mailbox from a table's path alone.
func opens(t *keyspace.Table) bool {
	return t != nil && t.Role == keyspace.Path && t.Has("uidvalidity")
}

func (l Leftover) mailboxState(ctx context.Context, s *keyspace.Session) (mailboxState, error) {
	if found, err := exists(ctx, s, keyspace.CQL("SELECT id FROM mailbox WHERE id = ?", l.ID)); err != nil || found {
		return alive, err
	}
	for _, r := range l.Rows {
		if !opens(s.Layout.Table(r.Table)) {
			continue
		}
		path, _, err := r.Read(ctx, s)
		if err != nil {
			return alive, err
		}
		if path.ID("mailboxid") != l.ID {
			continue
		}
		if found, err := exists(ctx, s, keyspace.CQL("SELECT uid FROM "+byMailbox+" WHERE mailboxid = ? LIMIT 1", l.ID)); err != nil {
			return alive, err
		} else if found {
			return rowless, nil
		}
	}
	return dead, nil
}

// attachmentUsed reports whether an attachment has an owner, or names a message that has content.
func attachmentUsed(ctx context.Context, s *keyspace.Session, key keyspace.ID) (bool, error) {
	var content, owned bool
	for _, t := range s.Layout.Owned(keyspace.Attachment) {
		if t.Columns[t.Column] == "text" {
			continue
		}
		for row, err := range s.Rows(ctx, keyspace.CQL(t.Select(t.Column, "messageid", "message_id")+" WHERE "+t.Column+" = ?", key)) {
			if err != nil {
				return false, err
			}
			content, owned = content || t.Role == keyspace.Content, owned || t.Has("owner")
			for _, message := range slices.DeleteFunc([]keyspace.ID{row.ID("messageid"), row.ID("message_id")}, notMessage) {
				if ids, err := Content(ctx, s, message); err != nil || ids != nil {
					return ids != nil, err
				}
			}
		}
	}
	return content && owned, nil
}

// notMessage is true of null, and of any id that is not time-based.
func notMessage(id keyspace.ID) bool { return id.Version() != 1 }

// exists reports whether any of the statements finds a row.
func exists(ctx context.Context, s *keyspace.Session, statements ...keyspace.Statement) (bool, error) {
	for _, st := range statements {
		if _, found, err := s.One(ctx, st); err != nil || found {
			return found, err
		}
	}
	return false, nil
}
