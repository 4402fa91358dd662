package sweep_test

import (
	"crypto/rand"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
)

// marker is in every leftover that holds text, and in nothing else.
const marker = "must-not-survive"

type values = map[string]any

func oldID() keyspace.ID { return gocql.UUIDFromTime(time.Now().Add(-old)) }

// insert writes an old row to those of the tables that the layout has.
func (r *rig) insert(row values, tables ...string) {
	for _, name := range tables {
		if t := r.Session.Layout.Table(name); t != nil {
			if err := r.Session.Exec(r.t.Context(), t.Insert(row).At(time.Now().Add(-old))); err != nil {
				r.t.Error(err)
			}
		}
	}
}

// drop removes the rows of those of the tables that the layout has.
func (r *rig) drop(condition string, key any, tables ...string) {
	for _, name := range tables {
		if r.Session.Layout.Table(name) != nil {
			r.Exec("DELETE FROM "+name+" WHERE "+condition, key)
		}
	}
}

func (r *rig) mailbox(user, name string) *jamestest.Mailbox {
	return r.CreateOldMailbox(user, name, old)
}

// live is mail that must stay, much of which looks like a leftover.
type live struct {
	inbox                   *jamestest.Mailbox
	plain, classic, twinned *jamestest.Message
}

func (r *rig) plantLive() (l live) {
	l.inbox = r.mailbox(jamestest.NewUser(), "INBOX")
	r.Share(l.inbox, jamestest.NewUser(), "lr")
	l.plain = r.Append(l.inbox, jamestest.Mail{Age: old, Attachments: 1, Keywords: []string{"work"}, Recent: true, Deleted: true})
	l.classic = r.Append(l.inbox, jamestest.Mail{Age: old, Attachments: 1, Classic: true})

	// James expunged one of two copies, and took both rows of imapuidtable.
	l.twinned = r.Append(l.inbox, jamestest.Mail{Age: old, Seen: true})
	r.drop("messageid = ?", l.twinned.ID, "imapuidtable")
	// James died between the two index rows.
	half := r.Append(l.inbox, jamestest.Mail{Age: old})
	r.Exec("DELETE FROM messageidtable WHERE mailboxid = ? AND uid = ?", l.inbox.ID, half.UID)
	// James died between a mailbox's name and its row, and will put the name back.
	nameless := r.mailbox(jamestest.NewUser(), "Nameless")
	r.Append(nameless, jamestest.Mail{Age: old})
	r.drop("namespace = '#private' AND user = ?", nameless.User, "mailboxpathv2", "mailboxpathv3")

	if r.Session.Layout.Table("attachmentowners") != nil {
		upload := keyspace.AttachmentKey("upload")
		r.insert(values{"idasuuid": upload, "id": "upload", "blobid": l.plain.Attachments[0].Blob, "size": 1}, "attachmentv2")
		r.insert(values{"id": upload, "owner": l.inbox.User}, "attachmentowners")
	}
	r.insert(values{"aggregateid": "BlobStoreStorageStrategyConfiguration", "eventid": 0, "event": "{}"}, "eventstore")
	r.insert(values{"aggregateid": oldID().String(), "eventid": 0, "event": `{"type":"task-created"}`}, "eventstore")

	// A delivery under way, and a mailbox that was made and deleted just now.
	brief := r.CreateMailbox(jamestest.NewUser(), "Brief")
	r.Expunge(r.Append(brief, jamestest.Mail{Attachments: 1}))
	r.Unlink(brief)
	r.Exec("INSERT INTO attachmentv2 (idasuuid, id, size) VALUES (?, 'arriving', 1)", keyspace.AttachmentKey("arriving"))
	return l
}

// plantLeftovers plants every kind, and returns how many dead mailboxes that makes.
func (r *rig) plantLeftovers(l live) (deadMailboxes int64) {
	user := jamestest.NewUser()
	mail := func(m jamestest.Mail) jamestest.Mail {
		m.Age, m.Text = old, marker+rand.Text()
		return m
	}
	dead := func() *jamestest.Mailbox {
		m := r.mailbox(user, "Dead"+rand.Text())
		r.Unlink(m)
		deadMailboxes++
		return m
	}

	// A whole mailbox, which shares messages, an attachment and a thread with live mail.
	whole := dead()
	r.Share(whole, jamestest.NewUser(), "lrs")
	r.Append(whole, mail(jamestest.Mail{Attachments: 2, Keywords: []string{marker}, Recent: true, Deleted: true}))
	r.Append(whole, mail(jamestest.Mail{Attachments: 1, Classic: true, Reuse: l.classic.Attachments}))
	r.Append(whole, mail(jamestest.Mail{Reuse: l.plain.Attachments, ReplyTo: l.plain}))
	r.Copy(l.plain, whole)
	r.Copy(l.twinned, whole)

	// Two that share a message, and one of which James cleaned in part.
	partial := dead()
	r.Copy(r.Append(whole, mail(jamestest.Mail{Attachments: 1})), partial)
	r.Share(partial, jamestest.NewUser(), "l")
	r.drop("id = ?", partial.ID, "acl", "aclv2")
	r.drop("messageid = ?", r.Append(partial, mail(jamestest.Mail{Attachments: 1, Classic: true})).ID, "messagev2", "messagev3", "threadlookuptable")
	unlisted := r.Append(partial, mail(jamestest.Mail{Attachments: 1, ReplyTo: l.plain}))
	r.Exec("DELETE FROM messageidtable WHERE mailboxid = ? AND uid = ?", partial.ID, unlisted.UID)

	// What James 3.8 forgets, and a name that leads nowhere.
	r.insert(values{"mailboxid": oldID(), "nextuid": 7, "nextmodseq": 9}, "messagecounter", "modseq")
	r.insert(values{
		"namespaceanduser": values{"namespace": "#private", "user": user}, "namespace": "#private", "user": user,
		"mailboxname": marker, "mailboxid": oldID(), "uidvalidity": 1,
	}, "mailboxpath", "mailboxpathv2", "mailboxpathv3")
	deadMailboxes += 2

	// Expunged messages: whole, and with only their side rows left.
	source := dead()
	r.Expunge(r.Append(source, mail(jamestest.Mail{Attachments: 2, ReplyTo: l.plain})))
	r.Expunge(r.Append(source, mail(jamestest.Mail{Attachments: 1, Classic: true, Reuse: l.classic.Attachments})))
	for _, classic := range []bool{false, true} {
		m := r.Append(source, mail(jamestest.Mail{Attachments: 1, Classic: classic}))
		r.Expunge(m)
		r.drop("messageid = ?", m.ID, "messagev2", "messagev3", "threadlookuptable")
		r.drop("threadid = ?", m.Thread, "thread_lookup_3")
	}

	// Attachments with no message, and an owner with no attachment.
	r.insert(values{"idasuuid": keyspace.AttachmentKey(marker), "id": marker, "size": 5, "payload": []byte(marker)}, "attachment", "attachmentv2")
	r.insert(values{"id": keyspace.AttachmentKey("gone"), "owner": marker}, "attachmentowners")

	// What a live mailbox kept of a message that it lost, and half a row.
	r.insert(values{"mailboxid": l.inbox.ID, "uid": 900, "recent_mesage_uid": 900, "messageid": oldID(), "sentat": time.Now(), "receivedat": time.Now()},
		"firstunseen", "mailboxrecents", "messagedeleted", "pop3metadata", "email_query_view_sent_at", "email_query_view_received_at", "email_query_view_date_lookup")
	r.insert(values{"mailboxid": l.inbox.ID, "uid": 901, "modseq": 1, "flagseen": true}, "messageidtable")
	return deadMailboxes
}
