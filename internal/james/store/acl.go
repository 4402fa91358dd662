package store

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// swaps bounds the attempts at a compare-and-set on an ACL.
const swaps = 20

var errBusyACL = problem.Unavailable.Errorf("a mailbox's rights keep changing: try again")

// An acl is the JSON that the table acl and the event store hold.
type acl struct {
	Entries map[string]json.RawMessage `json:"entries"`
}

// with returns a with the user's rights replaced, or removed if they are nil.
func (a acl) with(user string, rights json.RawMessage) acl {
	entries := map[string]json.RawMessage{}
	maps.Copy(entries, a.Entries)
	delete(entries, user)
	if rights != nil {
		entries[user] = rights
	}
	return acl{entries}
}

// An aclEvent is one change in the history from which James 3.6 and later
// compute the next change.
type aclEvent struct {
	EventID      int64  `json:"eventId"`
	AggregateKey string `json:"aggregateKey"`
	Type         string `json:"type"`
	Diff         struct {
		Old acl `json:"oldAcl"`
		New acl `json:"newAcl"`
	} `json:"aclDiff"`
}

// classicACL reads the table acl. Like James, it takes text that is not JSON for an empty ACL.
func (s Store) classicACL(ctx context.Context, mailbox keyspace.ID) (a acl, row keyspace.Row, err error) {
	if s.Layout.Table("acl") == nil {
		return a, row, nil
	}
	row, _, err = s.One(ctx, keyspace.CQL("SELECT acl, version FROM acl WHERE id = ?", mailbox).Serial())
	if json.Unmarshal(row.Cell("acl"), &a) != nil {
		a = acl{}
	}
	return a, row, err
}

// history returns the changes to a mailbox's ACL, oldest first, and the id of the next event.
func (s Store) history(ctx context.Context, mailbox keyspace.ID) (events []aclEvent, next int64, err error) {
	if s.Layout.Table("eventstore") == nil {
		return nil, 0, nil
	}
	rows, err := s.All(ctx, keyspace.CQL("SELECT eventid, event FROM eventstore WHERE aggregateid = ?", mailbox.String()).Serial())
	for _, row := range rows {
		var event aclEvent
		if json.Unmarshal(row.Cell("event"), &event) == nil && event.Type == "acl-updated" {
			event.EventID = row.Int("eventid")
			events = append(events, event)
		}
		next = row.Int("eventid") + 1
	}
	return events, next, err
}

// Sharees returns everyone whom a mailbox's ACL names, or has named. Groups are among them.
func (s Store) Sharees(ctx context.Context, mailbox keyspace.ID) ([]string, error) {
	classic, _, err := s.classicACL(ctx, mailbox)
	if err != nil {
		return nil, err
	}
	users := slices.Collect(maps.Keys(classic.Entries))
	events, _, err := s.history(ctx, mailbox)
	if err != nil {
		return nil, err
	}
	for _, event := range events {
		users = slices.AppendSeq(users, maps.Keys(event.Diff.New.Entries))
	}
	if s.Layout.Table("aclv2") != nil {
		rows, err := s.All(ctx, keyspace.CQL("SELECT key FROM aclv2 WHERE id = ?", mailbox))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			users = append(users, row.Text("key"))
		}
	}
	slices.Sort(users)
	return slices.DeleteFunc(slices.Compact(users), func(user string) bool { return user == "" }), nil
}

func (s Store) setClassic(ctx context.Context, mailbox keyspace.ID, user string, rights json.RawMessage) error {
	for range swaps {
		current, row, err := s.classicACL(ctx, mailbox)
		if err != nil || row.Cell("acl") == nil || bytes.Equal(current.Entries[user], rights) {
			return err
		}
		text, err := json.Marshal(current.with(user, rights))
		if err != nil {
			return err
		}
		applied, err := s.Apply(ctx, keyspace.CQL("UPDATE acl SET acl = ?, version = ? WHERE id = ? IF version = ?",
			string(text), row.Int("version")+1, mailbox, row.Cell("version")))
		if err != nil || applied {
			return err
		}
	}
	return errBusyACL
}

// logChange adds to the history. Without that, James would see nothing to do
// when the owner next grants the same rights.
func (s Store) logChange(ctx context.Context, mailbox keyspace.ID, user string, rights json.RawMessage) error {
	for range swaps {
		events, next, err := s.history(ctx, mailbox)
		if err != nil || len(events) == 0 {
			return err
		}
		event := events[len(events)-1]
		if bytes.Equal(event.Diff.New.Entries[user], rights) {
			return nil
		}
		event.EventID, event.Diff.Old, event.Diff.New = next, event.Diff.New, event.Diff.New.with(user, rights)
		text, err := json.Marshal(event)
		if err != nil {
			return err
		}
		applied, err := s.Apply(ctx, keyspace.CQL("INSERT INTO eventstore (aggregateid, eventid, event) VALUES (?, ?, ?) IF NOT EXISTS",
			mailbox.String(), next, string(text)))
		if err != nil || applied {
			return err
		}
	}
	return errBusyACL
}

// Unmention takes a user's name out of the history of every ACL in which the user
// has no rights now. Nothing leads to rights that have ended, so it scans for them.
func (s Store) Unmention(ctx context.Context, user string) error {
	table := s.Layout.Table("eventstore")
	if table == nil {
		return nil
	}
	mailboxes := map[keyspace.ID]bool{}
	err := s.Scanner(1, nil).Scan(ctx, table, "aggregateid, event", func(row keyspace.Row) error {
		var event aclEvent
		if json.Unmarshal(row.Cell("event"), &event) == nil && event.mentions(user) {
			mailboxes[row.ID("aggregateid")] = true
		}
		return nil
	})
	if err != nil {
		return err
	}
	for mailbox := range mailboxes {
		if err := s.unmention(ctx, mailbox, user); err != nil {
			return err
		}
	}
	return nil
}

func (e aclEvent) mentions(user string) bool {
	return e.Diff.Old.Entries[user] != nil || e.Diff.New.Entries[user] != nil
}

func (s Store) unmention(ctx context.Context, mailbox keyspace.ID, user string) error {
	events, _, err := s.history(ctx, mailbox)
	if err != nil || len(events) == 0 || events[len(events)-1].Diff.New.Entries[user] != nil {
		return err
	}
	for _, event := range events {
		if !event.mentions(user) {
			continue
		}
		event.Diff.Old, event.Diff.New = event.Diff.Old.with(user, nil), event.Diff.New.with(user, nil)
		text, err := json.Marshal(event)
		if err != nil {
			return err
		}
		_, err = s.Apply(ctx, keyspace.CQL("UPDATE eventstore SET event = ? WHERE aggregateid = ? AND eventid = ? IF EXISTS", string(text), mailbox.String(), event.EventID))
		if err != nil {
			return err
		}
	}
	return nil
}
