package jamestest

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"strings"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

const namespace = "#private"

type values = map[string]any

// A Mailbox is one that a test has seeded or looked up.
type Mailbox struct {
	ID   keyspace.ID
	User string
	Name string

	age     time.Duration
	lastUID int64
	rights  map[string]string
	events  int
}

// NewUser returns a user name that no other test has.
func NewUser() string { return strings.ToLower(rand.Text()[:10]) + "@example.org" }

// CreateMailbox writes a mailbox, with an annotation and a subscription.
func (k *Keyspace) CreateMailbox(user, name string) *Mailbox {
	k.t.Helper()
	return k.CreateOldMailbox(user, name, 0)
}

// CreateOldMailbox is CreateMailbox some time ago: the mailbox's id and the
// timestamps of its rows are that old, except those of counters.
func (k *Keyspace) CreateOldMailbox(user, name string, age time.Duration) *Mailbox {
	k.t.Helper()
	m := &Mailbox{ID: gocql.UUIDFromTime(time.Now().Add(-age)), User: user, Name: name, age: age, rights: map[string]string{}}
	base := values{"namespace": namespace, "user": user}
	row := values{
		"id": m.ID, "mailboxid": m.ID, "mailboxbase": base, "namespace": namespace, "user": user,
		"name": name, "mailboxname": name, "uidvalidity": int64(m.ID[1])<<8 + int64(m.ID[2]) + 1,
		"key": "/private/comment", "value": "about " + name, "mailbox": name,
	}
	k.run(k.insert(age, row, "mailbox", "mailboxpathv2", "mailboxpathv3", "annotation", "subscription")...)
	return m
}

// FindMailbox looks up a mailbox that a real James has made.
func (k *Keyspace) FindMailbox(user, name string) *Mailbox {
	k.t.Helper()
	paths := k.Session.Layout.Owned(keyspace.Mailbox, keyspace.Path)
	rows := k.Query("SELECT mailboxid FROM "+paths[len(paths)-1].Table+" WHERE namespace = ? AND user = ? AND mailboxname = ?", namespace, user, name)
	require.Len(k.t, rows, 1, "mailbox %s of %s", name, user)
	m := &Mailbox{ID: rows[0].ID("mailboxid"), User: user, Name: name, rights: map[string]string{}}
	for _, row := range k.Query("SELECT nextuid FROM messagecounter WHERE mailboxid = ?", m.ID) {
		m.lastUID = row.Int("nextuid")
	}
	return m
}

// Share gives a user rights, such as "lr", on a mailbox.
func (k *Keyspace) Share(m *Mailbox, user, rights string) {
	k.t.Helper()
	before := values{"entries": maps.Clone(m.rights)}
	m.rights[user] = rights
	after := values{"entries": m.rights}
	event := values{"eventId": m.events, "aggregateKey": m.ID, "type": "acl-updated", "aclDiff": values{"oldAcl": before, "newAcl": after}}

	statements := k.insert(m.age, values{"username": user, "mailboxid": m.ID, "rights": rights}, "usermailboxacl")
	statements = append(statements, k.insert(m.age, values{
		"id": m.ID, "key": user, "rights": strings.Split(rights, ""),
		"aggregateid": m.ID.String(), "eventid": m.events, "event": k.json(event),
	}, "aclv2", "eventstore")...)
	if k.classic() {
		statements = append(statements, k.insert(m.age, values{"id": m.ID, "acl": k.json(after), "version": m.events}, "acl")...)
	}
	m.events++
	k.run(statements...)
}

// Unlink deletes a mailbox as James does before any cleanup: its name and its
// own row go, and the rest dangles. Quota is not touched.
func (k *Keyspace) Unlink(m *Mailbox) {
	k.t.Helper()
	row := values{"id": m.ID, "namespace": namespace, "user": m.User, "mailboxname": m.Name}
	k.run(k.remove(row, "mailboxpathv2", "mailboxpathv3", "mailbox")...)
}

// Counters returns what James would report as a mailbox's size.
func (k *Keyspace) Counters(m *Mailbox) (messages, unseen int64) {
	k.t.Helper()
	for _, row := range k.Query("SELECT count, unseen FROM mailboxcounters WHERE mailboxid = ?", m.ID) {
		return row.Int("count"), row.Int("unseen")
	}
	return 0, 0
}

// Quota returns what a user is charged for.
func (k *Keyspace) Quota(user string) (messages, bytes int64) {
	k.t.Helper()
	root := namespace + "&" + user
	if k.Session.Layout.Table("quotacurrentvalue") == nil {
		for _, row := range k.Query("SELECT messagecount, storage FROM currentquota WHERE quotaroot = ?", root) {
			return row.Int("messagecount"), row.Int("storage")
		}
		return 0, 0
	}
	used := map[string]int64{}
	for _, row := range k.Query("SELECT quotatype, currentvalue FROM quotacurrentvalue WHERE identifier = ? AND quotacomponent = 'MAILBOX'", root) {
		used[row.Text("quotatype")] = row.Int("currentvalue")
	}
	return used["count"], used["size"]
}

// charge adds to a mailbox's counters and its user's quota.
func (k *Keyspace) charge(m *Mailbox, messages, unseen, bytes int64) []keyspace.Statement {
	root := namespace + "&" + m.User
	counters := keyspace.CQL("UPDATE mailboxcounters SET count = count + ?, unseen = unseen + ? WHERE mailboxid = ?", messages, unseen, m.ID)
	if k.Session.Layout.Table("quotacurrentvalue") == nil {
		return []keyspace.Statement{counters,
			keyspace.CQL("UPDATE currentquota SET messagecount = messagecount + ?, storage = storage + ? WHERE quotaroot = ?", messages, bytes, root)}
	}
	const add = "UPDATE quotacurrentvalue SET currentvalue = currentvalue + ? WHERE identifier = ? AND quotacomponent = 'MAILBOX' AND quotatype = ?"
	return []keyspace.Statement{counters, keyspace.CQL(add, messages, root, "count"), keyspace.CQL(add, bytes, root, "size")}
}

// classic reports whether the keyspace has ever been written by James 3.5.
func (k *Keyspace) classic() bool { return k.Release == "3.5" || k.Release == Mixed }

// insert writes a row to those of the tables that the keyspace has.
func (k *Keyspace) insert(age time.Duration, row values, tables ...string) []keyspace.Statement {
	var statements []keyspace.Statement
	for _, name := range tables {
		if table := k.Session.Layout.Table(name); table != nil {
			statements = append(statements, table.Insert(row).At(time.Now().Add(-age)))
		}
	}
	return statements
}

func (k *Keyspace) remove(row values, tables ...string) []keyspace.Statement {
	var statements []keyspace.Statement
	for _, name := range tables {
		if table := k.Session.Layout.Table(name); table != nil {
			statements = append(statements, table.Delete(row))
		}
	}
	return statements
}

func (k *Keyspace) json(value values) string {
	text, err := json.Marshal(value)
	require.NoError(k.t, err)
	return string(text)
}
