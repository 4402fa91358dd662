package store

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

// firstWithACLv2 is the schema version from which James keeps rights in aclv2, and not in acl.
const firstWithACLv2 = 10

// Rights returns the ACL that aclv2 has for a mailbox, as letters for each entry.
func (s Store) Rights(ctx context.Context, mailbox keyspace.ID) (map[string]string, error) {
	rows, err := s.All(ctx, keyspace.CQL("SELECT key, rights FROM aclv2 WHERE id = ?", mailbox))
	rights := map[string]string{}
	for _, row := range rows {
		var letters []string
		if err := row.Decode("rights", &letters); err != nil {
			return nil, err
		}
		rights[row.Text("key")] = strings.Join(letters, "")
	}
	return rights, err
}

// StartRights gives a mailbox its first ACL. It changes nothing that was written after at.
func (s Store) StartRights(ctx context.Context, mailbox keyspace.ID, rights map[string]string, at time.Time) error {
	if len(rights) == 0 {
		return nil
	}
	event := aclEvent{AggregateKey: mailbox.String(), Type: "acl-updated"}
	event.Diff.Old = acl{map[string]json.RawMessage{}}
	var writes, listed []keyspace.Statement
	for key, letters := range rights {
		quoted, err := json.Marshal(letters)
		if err != nil {
			return err
		}
		event.Diff.New = event.Diff.New.with(key, quoted)
		writes = append(writes, keyspace.CQL("INSERT INTO aclv2 (id, key, rights) VALUES (?, ?, ?)", mailbox, key, strings.Split(letters, "")))
		if !strings.HasPrefix(key, "-") && !strings.HasPrefix(key, "$") { // a denial, or a group
			listed = append(listed, keyspace.CQL("INSERT INTO usermailboxacl (username, mailboxid, rights) VALUES (?, ?, ?)", key, mailbox, letters))
		}
	}
	version, _, err := s.One(ctx, keyspace.CQL("SELECT max(value) AS version FROM schemaversion"))
	if err != nil {
		return err
	}
	classic, _ := json.Marshal(event.Diff.New) // both hold only strings
	logged, _ := json.Marshal(event)
	writes = append(writes, keyspace.CQL("INSERT INTO eventstore (aggregateid, eventid, event) VALUES (?, 0, ?)", mailbox.String(), string(logged)))
	if version.Int("version") < firstWithACLv2 {
		writes = []keyspace.Statement{keyspace.CQL("INSERT INTO acl (id, acl, version) VALUES (?, ?, 0)", mailbox, string(classic))}
	}
	// The ACL goes first, since only it leads to the users' rows.
	if err := s.ExecAll(ctx, keyspace.At(at, writes)); err != nil {
		return err
	}
	return s.ExecAll(ctx, keyspace.At(at, listed))
}

// Rebuild writes what a mailbox needs beside its index rows, so that it can take
// the place of a former one. Its row, its name and its counters are the caller's.
func (s Store) Rebuild(ctx context.Context, mailbox, former keyspace.ID, at time.Time) error {
	copies, err := s.Copies(ctx, mailbox)
	if err != nil {
		return err
	}
	var uid, modSeq int64
	group, inserting := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, c := range copies {
		uid, modSeq = max(uid, c.UID), max(modSeq, c.ModSeq)
		group.Go(func() error { return s.Insert(inserting, c, at) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := s.carryOn(ctx, "messagecounter", "nextuid", mailbox, former, uid); err != nil {
		return err
	}
	return s.carryOn(ctx, "modseq", "nextmodseq", mailbox, former, modSeq)
}

// carryOn starts a sequence where the former mailbox's ended, so that no value is handed out twice.
func (s Store) carryOn(ctx context.Context, table, column string, mailbox, former keyspace.ID, atLeast int64) error {
	row, _, err := s.One(ctx, keyspace.CQL("SELECT "+column+" FROM "+table+" WHERE mailboxid = ?", former))
	if last := max(row.Int(column), atLeast); err == nil && last > 0 {
		_, err = s.Apply(ctx, keyspace.CQL("INSERT INTO "+table+" ("+column+", mailboxid) VALUES (?, ?) IF NOT EXISTS", last, mailbox))
	}
	return err
}
