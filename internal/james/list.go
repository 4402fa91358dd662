package james

import (
	"context"
	"strconv"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/header"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// A Mailbox is a live one, with what James's counters say of it.
type Mailbox struct {
	ID          keyspace.ID `json:"mailbox_id"`
	Name        string      `json:"name"`
	UIDValidity int64       `json:"uid_validity"`
	Messages    int64       `json:"messages"`
	Unseen      int64       `json:"unseen"`
}

// Mailboxes returns a user's mailboxes in the order of their names.
func (m *Mail) Mailboxes(ctx context.Context, user string) ([]Mailbox, error) {
	a, err := m.account(ctx, user)
	if err != nil {
		return nil, err
	}
	if len(a.mailboxes) == 0 {
		return nil, unknownUser(a.user)
	}
	counters, err := a.store.AllCounters(ctx, details{Mailboxes: a.mailboxes}.covered())
	list := make([]Mailbox, len(a.mailboxes))
	for i, box := range a.mailboxes {
		list[i] = Mailbox{box.ID, box.Name, box.UIDValidity, counters[box.ID].Messages, counters[box.ID].Unseen}
	}
	return list, err
}

// A Message is one of a live mailbox. Its Date is zero if it has no content.
type Message struct {
	UID   int64       `json:"uid"`
	ID    keyspace.ID `json:"message_id"`
	Date  time.Time   `json:"date,omitzero"`
	Size  int64       `json:"size"`
	Flags []string    `json:"flags"`
	header.Header
}

var systemFlags = [][2]string{
	{"flaganswered", `\Answered`}, {"flagdeleted", `\Deleted`}, {"flagdraft", `\Draft`}, {"flagflagged", `\Flagged`}, {"flagseen", `\Seen`},
}

// Messages returns a page of a mailbox's messages in the order of their UIDs, and the token of the next page.
func (m *Mail) Messages(ctx context.Context, user, name string, page ledger.Page) (messages []Message, next string, err error) {
	var after int64
	if page.Token != "" {
		if after, err = strconv.ParseInt(page.Token, 10, 64); err != nil {
			return nil, "", problem.Invalid.Errorf("%.40q is not a page token of this list", page.Token)
		}
	}
	if page.Size == 0 {
		page.Size = ledger.DefaultPageSize
	}
	if page.Size < 0 || page.Size > ledger.MaxPageSize {
		return nil, "", problem.Invalid.Errorf("a page has 1 to %d messages", ledger.MaxPageSize)
	}
	a, err := m.account(ctx, user)
	if err != nil {
		return nil, "", err
	}
	box, err := m.pick(ctx, a.user, name, a.mailboxes)
	if err != nil {
		return nil, "", err
	}
	columns := []string{"userflags"}
	for _, flag := range systemFlags {
		columns = append(columns, flag[0])
	}
	var rows []keyspace.Row
	for some, err := range a.store.Index(ctx, box.ID, after, columns...) {
		if err != nil {
			return nil, "", err
		}
		if rows = append(rows, some...); len(rows) > page.Size {
			rows = rows[:page.Size]
			next = strconv.FormatInt(rows[page.Size-1].Int("uid"), 10)
			break
		}
	}
	if messages, err = m.Describe(ctx, a.store, store.MessageIDs(rows)); err != nil {
		return nil, "", err
	}
	for i, row := range rows {
		messages[i].UID = row.Int("uid")
		if messages[i].Flags, err = flagsOf(row); err != nil {
			return nil, "", err
		}
	}
	return messages, next, nil
}

// Describe returns messages in the order of their ids, without what only a mailbox gives them: a UID and flags.
func (m *Mail) Describe(ctx context.Context, s store.Store, ids []keyspace.ID) ([]Message, error) {
	contents, err := s.Contents(ctx, ids)
	if err != nil {
		return nil, err
	}
	blobs := make([]string, len(ids))
	for i, id := range ids {
		blobs[i] = contents[id].Header
	}
	messages := make([]Message, len(ids))
	for i, h := range header.Read(ctx, s.Session, m.config.Blobs, blobs) {
		messages[i] = Message{ID: ids[i], Date: contents[ids[i]].Date, Size: contents[ids[i]].Size, Flags: []string{}, Header: h}
	}
	return messages, nil
}

func flagsOf(row keyspace.Row) ([]string, error) {
	flags := []string{}
	for _, flag := range systemFlags {
		if row.Bool(flag[0]) {
			flags = append(flags, flag[1])
		}
	}
	var keywords []string
	err := row.Decode("userflags", &keywords)
	return append(flags, keywords...), err
}
