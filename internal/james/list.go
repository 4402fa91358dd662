package james

import (
	"context"
	"strconv"
	"time"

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
	contents, err := a.store.Contents(ctx, store.MessageIDs(rows))
	if err != nil {
		return nil, "", err
	}
	messages = make([]Message, len(rows))
	for i, row := range rows {
		id := row.ID("messageid")
		flags, err := flagsOf(row)
		if err != nil {
			return nil, "", err
		}
		messages[i] = Message{row.Int("uid"), id, contents[id].Date, contents[id].Size, flags}
	}
	return messages, next, nil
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
