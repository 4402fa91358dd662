package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

// A Grant is the rights of one user on another's mailbox. James keeps them in
// up to four places, and each field is what one of those holds.
type Grant struct {
	Mailbox keyspace.ID     `json:"mailbox"`
	Listed  string          `json:"listed"`            // usermailboxacl
	Current keyspace.Cell   `json:"current,omitempty"` // aclv2
	Classic json.RawMessage `json:"classic,omitempty"` // acl
	Logged  json.RawMessage `json:"logged,omitempty"`  // eventstore
}

// Shared returns the rights that a user holds, with only Mailbox and Listed set.
func (s Store) Shared(ctx context.Context, user string) ([]Grant, error) {
	rows, err := s.All(ctx, keyspace.CQL("SELECT mailboxid, rights FROM usermailboxacl WHERE username = ?", user))
	grants := make([]Grant, len(rows))
	for i, row := range rows {
		grants[i] = Grant{Mailbox: row.ID("mailboxid"), Listed: row.Text("rights")}
	}
	return grants, err
}

// Grants returns the rights that a user holds.
func (s Store) Grants(ctx context.Context, user string) ([]Grant, error) {
	grants, err := s.Shared(ctx, user)
	if err != nil {
		return nil, err
	}
	for i := range grants {
		g := &grants[i]
		classic, _, err := s.classicACL(ctx, g.Mailbox)
		if err != nil {
			return nil, err
		}
		g.Classic = classic.Entries[user]
		events, _, err := s.history(ctx, g.Mailbox)
		if err != nil {
			return nil, err
		}
		if len(events) > 0 {
			g.Logged = events[len(events)-1].Diff.New.Entries[user]
		}
		if table := s.Layout.Table("aclv2"); table != nil {
			row, _, err := s.One(ctx, table.Get(g.row(user)))
			if err != nil {
				return nil, err
			}
			g.Current = row.Cell("rights")
		}
	}
	return grants, nil
}

func (g Grant) row(user string) values {
	return values{"id": g.Mailbox, "key": user, "username": user, "mailboxid": g.Mailbox}
}

// Revoke takes a user's rights on a mailbox away.
func (s Store) Revoke(ctx context.Context, user string, mailbox keyspace.ID, at time.Time) error {
	none := Grant{Mailbox: mailbox}
	var writes []keyspace.Statement
	for _, name := range []string{"usermailboxacl", "aclv2"} {
		if table := s.Layout.Table(name); table != nil {
			writes = append(writes, table.Delete(none.row(user)))
		}
	}
	return s.setRights(ctx, user, none, keyspace.At(at, writes))
}

// Grant gives rights back.
func (s Store) Grant(ctx context.Context, user string, g Grant, at time.Time) error {
	var writes []keyspace.Statement
	if table := s.Layout.Table("aclv2"); table != nil && g.Current != nil {
		row := g.row(user)
		row["rights"] = g.Current
		writes = append(writes, table.Insert(row))
	}
	row := g.row(user)
	row["rights"] = g.Listed
	writes = append(writes, s.Layout.Table("usermailboxacl").Insert(row))
	return s.setRights(ctx, user, g, keyspace.At(at, writes))
}

func (s Store) setRights(ctx context.Context, user string, g Grant, rows []keyspace.Statement) error {
	if err := s.logChange(ctx, g.Mailbox, user, g.Logged); err != nil {
		return err
	}
	if err := s.setClassic(ctx, g.Mailbox, user, g.Classic); err != nil {
		return err
	}
	return s.ExecAll(ctx, rows)
}
