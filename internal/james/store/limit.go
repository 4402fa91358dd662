package store

import (
	"cmp"
	"context"
	"strings"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

// unlimited is how James writes a quota that has been lifted.
const unlimited = -1

// Quota returns what a user is charged for, and the limits that apply. A limit is negative if there is none.
func (s Store) Quota(ctx context.Context, user string) (used, limit Usage, err error) {
	meters, err := s.quotaMeters(ctx, user)
	if err != nil {
		return used, limit, err
	}
	readings, err := s.read(ctx, meters)
	if err != nil {
		return used, limit, err
	}
	for i, m := range meters {
		used.Messages, used.Bytes = max(used.Messages, readings[i]*m.of(Usage{Messages: 1})), max(used.Bytes, readings[i]*m.of(Usage{Bytes: 1}))
	}
	if limit.Messages, err = s.limit(ctx, user, "count", "maxmessagecount", "message"); err == nil {
		limit.Bytes, err = s.limit(ctx, user, "size", "maxstorage", "storage")
	}
	return used, limit, err
}

// limit takes the user's own, or else the domain's, or else the server's. Releases name each of those differently.
func (s Store) limit(ctx context.Context, user, kind, column, global string) (int64, error) {
	root := namespace + "&" + user
	_, domain, _ := strings.Cut(user, "@")
	domain = cmp.Or(domain, "@") // a key cannot be empty
	scoped := func(scope, identifier string) keyspace.Statement {
		return keyspace.CQL("SELECT quotalimit AS n FROM quotalimit WHERE quotascope = ? AND identifier = ? AND quotacomponent = 'MAILBOX' AND quotatype = ?", scope, identifier, kind)
	}
	for _, source := range []struct {
		table string
		query keyspace.Statement
	}{
		{"quotalimit", scoped("user", root)},
		{"maxquota", keyspace.CQL("SELECT "+column+" AS n FROM maxquota WHERE quotaroot = ?", root)},
		{"quotalimit", scoped("domain", domain)},
		{"domainmaxquota", keyspace.CQL("SELECT "+column+" AS n FROM domainmaxquota WHERE domain = ?", domain)},
		{"quotalimit", scoped("global", "global")},
		{"defaultmaxquota2", keyspace.CQL("SELECT " + global + " AS n FROM defaultmaxquota2 WHERE key = 'value'")},
		{"defaultmaxquota", keyspace.CQL("SELECT value AS n FROM defaultmaxquota WHERE type = ?", global)},
	} {
		if s.Layout.Table(source.table) == nil {
			continue
		}
		if row, _, err := s.One(ctx, source.query); err != nil || row.Cell("n") != nil {
			return row.Int("n"), err
		}
	}
	return unlimited, nil
}

// Unused reports whether a mailbox has never had a message, and is shared with nobody.
func (s Store) Unused(ctx context.Context, mailbox keyspace.ID) (bool, error) {
	rows, err := s.Gather(ctx, []keyspace.Statement{
		keyspace.CQL("SELECT nextuid FROM messagecounter WHERE mailboxid = ?", mailbox).Serial(),
		keyspace.CQL("SELECT uid FROM messageidtable WHERE mailboxid = ? LIMIT 1", mailbox),
	})
	if err != nil || len(rows) > 0 {
		return false, err
	}
	sharees, err := s.Sharees(ctx, mailbox)
	return len(sharees) == 0, err
}
