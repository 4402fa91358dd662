// Package store reads and writes mailboxes, messages, rights and counters in the
// shape that James does, while James runs. It knows nothing of the ledger.
//
// Writes are idempotent unless they say otherwise. Most take a timestamp, so
// that one which is delayed cannot undo a later one.
package store

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// namespace is that of every user's own mailboxes.
const namespace = "#private"

type values = map[string]any

// A Store is James's mail, seen through one session.
type Store struct{ *keyspace.Session }

// New returns the store behind a session.
func New(s *keyspace.Session) Store { return Store{s} }

// A Mailbox is what James needs in order to show one.
type Mailbox struct {
	ID          keyspace.ID `json:"id"`
	User        string      `json:"-"`
	Name        string      `json:"name"`
	UIDValidity int64       `json:"uid_validity"`
	// Paths lists the tables that name it. An upgraded keyspace has several, and
	// none means the newest.
	Paths []string `json:"paths,omitempty"`
	// Written is the timestamp of its row.
	Written time.Time `json:"-"`
}

// Live returns those of the mailboxes that exist, without their Paths.
func (s Store) Live(ctx context.Context, ids ...keyspace.ID) (map[keyspace.ID]Mailbox, error) {
	rows, err := s.Gather(ctx, keyspace.In(
		"SELECT id, mailboxbase.user AS user, name, uidvalidity, writetime(name) AS written FROM mailbox WHERE id IN ?", ids))
	live := make(map[keyspace.ID]Mailbox, len(rows))
	for _, row := range rows {
		live[row.ID("id")] = Mailbox{
			ID: row.ID("id"), User: row.Text("user"), Name: row.Text("name"), UIDValidity: row.Int("uidvalidity"), Written: row.Written("written"),
		}
	}
	return live, err
}

// Mailboxes returns a user's mailboxes in the order of their names.
func (s Store) Mailboxes(ctx context.Context, user string) ([]Mailbox, error) {
	paths, err := s.Paths(ctx, user)
	if err != nil {
		return nil, err
	}
	tables := map[keyspace.ID][]string{}
	for _, p := range paths {
		if !slices.Contains(tables[p.Mailbox], p.Table.Table) {
			tables[p.Mailbox] = append(tables[p.Mailbox], p.Table.Table)
		}
	}
	live, err := s.Live(ctx, slices.Collect(maps.Keys(tables))...)
	if err != nil {
		return nil, err
	}
	var mailboxes []Mailbox
	for _, m := range live {
		if m.User == user {
			m.Paths = tables[m.ID]
			mailboxes = append(mailboxes, m)
		}
	}
	slices.SortFunc(mailboxes, func(a, b Mailbox) int { return cmp.Compare(a.Name, b.Name) })
	return mailboxes, nil
}

// Link makes a mailbox exist under its name, or returns [ErrNameTaken]. After
// a failure the mailbox may exist without a name: [Store.Unlink] it.
//
// The row goes first, so that James's read repair pushes the same way.
func (s Store) Link(ctx context.Context, m Mailbox, at time.Time) error {
	if err := s.CheckName(ctx, m); err != nil {
		return err
	}
	row := pathKey(m.User, m.Name)
	maps.Copy(row, values{"id": m.ID, "mailboxid": m.ID, "name": m.Name, "uidvalidity": m.UIDValidity, "mailboxbase": row["namespaceanduser"]})
	if err := s.Exec(ctx, s.Layout.Table("mailbox").Insert(row).At(at)); err != nil {
		return err
	}
	live, err := s.Live(ctx, m.ID)
	if err != nil {
		return err
	}
	if live[m.ID].Name != m.Name {
		return ErrChanged.Errorf("mailbox %q was renamed or deleted through James meanwhile", m.Name)
	}
	for _, table := range s.pathTables(m) {
		if err := s.claim(ctx, table, m, row); err != nil {
			return err
		}
	}
	return nil
}

// ErrChanged is the kind of error for a write that lost to a later one by James.
var ErrChanged = problem.Conflict.Narrow("changed meanwhile")

// Unlink removes the rows and then the names of a user's mailboxes, and nothing
// below them. If James has rewritten one since at, that one stays and the error
// is [ErrChanged].
func (s Store) Unlink(ctx context.Context, user string, ids []keyspace.ID, at time.Time) error {
	if err := s.ExecAll(ctx, keyspace.At(at, keyspace.In("DELETE FROM mailbox WHERE id IN ?", ids))); err != nil {
		return err
	}
	// A read repair that saw the row can put its name back, so read the names again until none is left.
	for range 5 {
		paths, err := s.Paths(ctx, user)
		if err != nil {
			return err
		}
		// The rows are read after the names. Link writes them before, so a name
		// whose row is missing here is not one that a later step has written.
		live, err := s.Live(ctx, ids...)
		if err != nil {
			return err
		}
		var removals []keyspace.Statement
		for _, p := range paths {
			if _, exists := live[p.Mailbox]; !exists && slices.Contains(ids, p.Mailbox) {
				removals = append(removals, p.Removal())
			}
		}
		if len(removals) == 0 {
			for _, m := range live {
				return ErrChanged.Errorf("mailbox %q was renamed through James meanwhile", m.Name)
			}
			return nil
		}
		if err := s.ExecAll(ctx, removals); err != nil {
			return err
		}
	}
	return problem.Unavailable.Errorf("James keeps putting a mailbox's name back: try again")
}
