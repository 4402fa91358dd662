package store

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// creationTakes bounds how long James leaves a new name without its mailbox.
const creationTakes = time.Minute

// ErrNameTaken is the kind of error for a name that another mailbox has.
var ErrNameTaken = problem.Conflict.Narrow("name taken")

// A Path is a row that gives a mailbox a name. The mailbox may not exist.
type Path struct {
	Table      *keyspace.Table
	User, Name string
	Mailbox    keyspace.ID
	Written    time.Time
}

// Removal deletes only the write that was read. Unlike a lightweight
// transaction, it spares a later one even for the same mailbox.
func (p Path) Removal() keyspace.Statement {
	return p.Table.Delete(pathKey(p.User, p.Name)).At(p.Written)
}

func pathKey(user, name string) values {
	return values{"namespace": namespace, "user": user, "namespaceanduser": values{"namespace": namespace, "user": user}, "mailboxname": name}
}

// where restricts the columns to their values.
func where(columns []string, row values) (clause string, bound []any) {
	for _, column := range columns {
		bound = append(bound, row[column])
	}
	return " WHERE " + strings.Join(columns, " = ? AND ") + " = ?", bound
}

// Paths returns the names of a user's mailboxes, from every table that has some.
func (s Store) Paths(ctx context.Context, user string) ([]Path, error) {
	return s.paths(ctx, user, "")
}

func (s Store) paths(ctx context.Context, user, name string) ([]Path, error) {
	var paths []Path
	for _, table := range s.Layout.Owned(keyspace.Mailbox, keyspace.Path) {
		columns := table.Partition
		if name != "" {
			columns = table.PrimaryKey()
		}
		clause, bound := where(columns, pathKey(user, name))
		rows, err := s.All(ctx, keyspace.CQL("SELECT mailboxname, mailboxid, writetime(mailboxid) AS written FROM "+table.Table+clause, bound...).Serial())
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			if row.Cell("mailboxid") != nil {
				paths = append(paths, Path{table, user, row.Text("mailboxname"), row.ID("mailboxid"), row.Written("written")})
			}
		}
	}
	return paths, nil
}

// CheckName returns [ErrNameTaken] if another mailbox has m's name. It removes
// a name that has long led nowhere, as James's read repair would.
func (s Store) CheckName(ctx context.Context, m Mailbox) error {
	paths, err := s.paths(ctx, m.User, m.Name)
	if err != nil {
		return err
	}
	for _, p := range paths {
		if p.Mailbox == m.ID {
			continue
		}
		live, err := s.Live(ctx, p.Mailbox)
		if err != nil {
			return err
		}
		if len(live) > 0 || time.Since(p.Written) < creationTakes {
			return nameTaken(m)
		}
		if err := s.Exec(ctx, p.Removal()); err != nil {
			return err
		}
	}
	return nil
}

func nameTaken(m Mailbox) error {
	return ErrNameTaken.Errorf("%s has another mailbox named %q: restore under another name, with --as", m.User, m.Name)
}

func (s Store) pathTables(m Mailbox) []*keyspace.Table {
	all := s.Layout.Owned(keyspace.Mailbox, keyspace.Path)
	// James drops no table, but its migration empties the old ones and it then
	// reads only the newest. That one is therefore always written.
	newest := all[len(all)-1]
	return slices.DeleteFunc(all, func(t *keyspace.Table) bool { return t != newest && !slices.Contains(m.Paths, t.Table) })
}

// claim takes a name by the same compare-and-set as James.
func (s Store) claim(ctx context.Context, table *keyspace.Table, m Mailbox, row values) error {
	insert := table.Insert(row)
	insert.Text += " IF NOT EXISTS"
	applied, err := s.Apply(ctx, insert)
	if err != nil || applied {
		return err
	}
	// If the name is ours already, write it again: a removal may still be on its way.
	set, bound := " SET mailboxid = ?", []any{m.ID}
	if table.Has("uidvalidity") {
		set, bound = set+", uidvalidity = ?", append(bound, m.UIDValidity)
	}
	clause, key := where(table.PrimaryKey(), row)
	applied, err = s.Apply(ctx, keyspace.CQL("UPDATE "+table.Table+set+clause+" IF mailboxid = ?", slices.Concat(bound, key, []any{m.ID})...))
	if err == nil && !applied {
		return nameTaken(m)
	}
	return err
}
