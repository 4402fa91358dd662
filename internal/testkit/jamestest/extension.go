package jamestest

import (
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

// OpenWithExtension is [Open] for James 3.8 with the extension's tables. It is for
// states that a real James passes through too fast: [StartWithExtension] runs the real one.
func OpenWithExtension(t testing.TB) *Keyspace {
	t.Helper()
	return open(t, "3.8", append(definitions("3.8"),
		"CREATE TABLE reprieve_note (id timeuuid PRIMARY KEY, kind text, mailbox timeuuid, user text, name text, uidvalidity bigint, "+
			"messages bigint, bytes bigint, complete boolean, acl frozen<map<text, text>>)",
		"CREATE TABLE reprieve_event (id timeuuid PRIMARY KEY, mailbox timeuuid, user text, name text, uid bigint, message timeuuid, purged boolean)",
		"CREATE TABLE reprieve_extension (part text, node text, value text, PRIMARY KEY (part, node))"))
}

// HookWrites returns, in order, what the extension's hook wrote some time ago to pin messages of one mailbox.
func (k *Keyspace) HookWrites(ago time.Duration, messages ...*Message) []keyspace.Statement {
	k.t.Helper()
	at, box := time.Now().Add(-ago), messages[0].Mailbox
	id := gocql.UUIDFromTime(at)
	note := values{
		"id": id, "kind": "pin", "mailbox": box.ID, "user": box.User, "name": box.Name, "messages": int64(len(messages)), "bytes": total(messages),
		"uidvalidity": k.Query("SELECT uidvalidity FROM mailbox WHERE id = ?", box.ID)[0].Int("uidvalidity"), "complete": false,
	}
	notes := k.Session.Layout.Table(keyspace.NoteTable)
	writes := []keyspace.Statement{notes.Insert(note).At(at)}
	for _, m := range messages {
		row := m.indexRow()
		row["mailboxid"] = id
		writes = append(writes, k.Session.Layout.Table("messageidtable").Insert(row).At(at), k.Session.Layout.Table("imapuidtable").Insert(row).At(at))
	}
	note["complete"] = true
	return append(writes, notes.Insert(note).At(at.Add(time.Microsecond)))
}

// Pin does all that the hook does, as of some time ago.
func (k *Keyspace) Pin(ago time.Duration, messages ...*Message) {
	k.t.Helper()
	for _, write := range k.HookWrites(ago, messages...) {
		k.run(write)
	}
}

// NoteDeletion does what the extension's listener does when James has deleted a mailbox with these messages.
func (k *Keyspace) NoteDeletion(m *Mailbox, messages ...*Message) {
	k.t.Helper()
	k.run(k.Session.Layout.Table(keyspace.NoteTable).Insert(values{
		"id": keyspace.NewID(), "kind": "mailbox", "mailbox": m.ID, "user": m.User, "name": m.Name, "bytes": total(messages), "acl": m.rights, "complete": true,
	}))
}

func total(messages []*Message) (bytes int64) {
	for _, m := range messages {
		bytes += m.Size
	}
	return bytes
}
