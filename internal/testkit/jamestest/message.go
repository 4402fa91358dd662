package jamestest

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

const generation = 30 * 24 * time.Hour

// Mail describes a message to seed. The zero value is a short, unseen one.
type Mail struct {
	// Text goes into the subject, the body, the preview and new attachments.
	Text string
	// Attachments is how many new attachments it has. Reuse adds those of other
	// messages, as James did when it derived their ids from their content.
	Attachments int
	Reuse       []Attachment

	Seen, Recent, Deleted bool
	Keywords              []string

	// ReplyTo puts it in another message's thread.
	ReplyTo *Message
	// Age sets back its id, its blobs' generation and the timestamps of its rows.
	Age time.Duration
	// Classic writes it as James did before the upgrade of a mixed keyspace.
	Classic bool
}

// An Attachment is a seeded attachment.
type Attachment struct {
	ID   string
	Blob string
}

// A Message is one copy of a seeded message.
type Message struct {
	ID      keyspace.ID
	Thread  keyspace.ID
	Mailbox *Mailbox
	UID     int64

	Size        int64
	HeaderBlob  string
	BodyBlob    string
	Attachments []Attachment

	mail      Mail
	date      time.Time
	bodyStart int
	mimeIDs   []string
}

// Append writes a message with every row that James would write, JMAP's too.
func (k *Keyspace) Append(m *Mailbox, mail Mail) *Message {
	k.t.Helper()
	return k.Fill(m, 1, mail)[0]
}

// Fill appends n messages. Each has its own ids and rows, and they share blobs.
func (k *Keyspace) Fill(m *Mailbox, n int, mail Mail) []*Message {
	k.t.Helper()
	mail.Text = cmp.Or(mail.Text, rand.Text())
	mail.Classic = k.Release == "3.5" || mail.Classic && k.Release == Mixed
	header := "From: sender@example.org\r\nSubject: " + mail.Text + "\r\nContent-Type: text/plain\r\n\r\n"
	body := "Body of " + mail.Text + "\r\n"
	model := Message{
		Size: int64(len(header) + len(body)), HeaderBlob: k.blob(mail, header), BodyBlob: k.blob(mail, body),
		mail: mail, bodyStart: len(header),
	}
	var attachmentBlobs []string
	for i := range mail.Attachments {
		attachmentBlobs = append(attachmentBlobs, k.blob(mail, fmt.Sprintf("Attachment %d of %s", i, mail.Text)))
	}

	messages := make([]*Message, n)
	for i := range messages {
		message := model
		message.date = time.Now().Add(-mail.Age)
		message.ID = gocql.UUIDFromTime(message.date)
		message.Thread, message.mimeIDs = message.ID, []string{"<" + message.ID.String() + "@example.org>"}
		if mail.ReplyTo != nil {
			message.Thread, message.mimeIDs = mail.ReplyTo.Thread, append(message.mimeIDs, mail.ReplyTo.mimeIDs[0])
		}
		for _, blob := range attachmentBlobs {
			message.Attachments = append(message.Attachments, Attachment{ID: strings.ToLower(rand.Text()[:20]), Blob: blob})
		}
		message.Attachments = append(message.Attachments, mail.Reuse...)
		messages[i] = &message
	}
	for chunk := range slices.Chunk(messages, 1000) {
		var statements []keyspace.Statement
		for _, message := range chunk {
			statements = append(statements, k.content(m.User, message)...)
		}
		k.run(append(statements, k.index(m, chunk)...)...)
	}
	return messages
}

// Copy puts a message in a mailbox once more, as IMAP's COPY does.
func (k *Keyspace) Copy(message *Message, to *Mailbox) *Message {
	k.t.Helper()
	duplicate := *message
	k.run(k.index(to, []*Message{&duplicate})...)
	return &duplicate
}

// Expunge removes a message from its mailbox as James does before any cleanup.
// Like James, it takes every imapuidtable row of the message in that mailbox.
func (k *Keyspace) Expunge(message *Message) {
	k.t.Helper()
	statements := k.remove(message.indexRow(), append(views(Mail{Recent: true, Deleted: true}), "messageidtable")...)
	statements = append(statements, keyspace.CQL("DELETE FROM imapuidtable WHERE messageid = ? AND mailboxid = ?", message.ID, message.Mailbox.ID))
	k.run(append(statements, k.charge(message.Mailbox, -1, -message.unseen(), -message.Size)...)...)
}

// blob stores content under the id that the release would give it.
func (k *Keyspace) blob(mail Mail, content string) string {
	k.t.Helper()
	sum := sha256.Sum256([]byte(content))
	id := fmt.Sprintf("%x", sum)
	if !mail.Classic {
		encoding := base64.URLEncoding
		if k.Release == "3.8" {
			encoding = base64.StdEncoding
		}
		id = fmt.Sprintf("1_%d_%s", time.Now().Add(-mail.Age).Unix()/int64(generation.Seconds()), encoding.EncodeToString(sum[:]))
	}
	k.run(k.insert(mail.Age, values{"id": id, "position": 1, "chunknumber": 0, "data": []byte(content)}, "blobparts", "blobs")...)
	return id
}

// content writes what belongs to a message, whichever mailboxes hold it.
func (k *Keyspace) content(user string, message *Message) (statements []keyspace.Statement) {
	mail := message.mail
	add := func(row values, tables ...string) {
		statements = append(statements, k.insert(mail.Age, row, tables...)...)
	}
	var parts []values
	for i, attachment := range message.Attachments {
		key := keyspace.AttachmentKey(attachment.ID)
		parts = append(parts, values{"id": attachment.ID, "name": fmt.Sprintf("part%d.txt", i), "cid": nil, "isinline": false})
		if i < mail.Attachments {
			add(values{"idasuuid": key, "id": attachment.ID, "blobid": attachment.Blob, "type": "text/plain",
				"size": len("Attachment 0 of " + mail.Text), "message_id": message.ID}, "attachmentv2")
		}
		if mail.Classic {
			add(values{"attachmentidasuuid": key, "attachmentid": attachment.ID, "messageid": message.ID.String()}, "attachmentmessageid")
		}
	}

	row := values{
		"messageid": message.ID, "internaldate": message.date, "bodystartoctet": message.bodyStart,
		"bodyoctets": message.Size - int64(message.bodyStart), "fullcontentoctets": message.Size, "textuallinecount": 1,
		"headercontent": message.HeaderBlob, "bodycontent": message.BodyBlob, "attachments": parts,
		"mediatype": "text", "subtype": "plain", "preview": "Body of " + mail.Text, "hasattachment": len(parts) > 0,
	}
	add(row, "message_fast_view_projection")
	if mail.Classic {
		add(row, "messagev2")
	} else {
		add(row, "messagev3")
	}

	thread := func(mimeID, subject any) values {
		return values{"username": user, "mimemessageid": mimeID, "messageid": message.ID, "threadid": message.Thread, "basesubject": subject}
	}
	lookup := func(mimeIDs any) values {
		return values{"username": user, "mimemessageids": mimeIDs, "messageid": message.ID, "threadid": message.Thread}
	}
	if mail.Classic || k.Release == "3.8" {
		for _, mimeID := range message.mimeIDs {
			add(thread(mimeID, mail.Text), "threadtable")
		}
		add(lookup(message.mimeIDs), "threadlookuptable")
		return statements
	}
	var hashes []int32
	for _, mimeID := range message.mimeIDs {
		hashes = append(hashes, hash(mimeID))
		add(thread(hash(mimeID), hash(mail.Text)), "thread_2")
	}
	add(lookup(hashes), "thread_lookup_3")
	return statements
}

// hash stands for the 32-bit hash that James 3.9 keeps in place of a header.
func hash(text string) int32 { return int32(crc32.ChecksumIEEE([]byte(text)) >> 1) }

// index gives messages of one Mail their UIDs and rows in a mailbox.
func (k *Keyspace) index(m *Mailbox, messages []*Message) (statements []keyspace.Statement) {
	first := messages[0]
	mail := first.mail
	for _, message := range messages {
		m.lastUID++
		message.Mailbox, message.UID = m, m.lastUID
		statements = append(statements, k.insert(mail.Age, message.indexRow(), append(views(mail), "imapuidtable", "messageidtable")...)...)
	}
	// These rows are written again and again, so their timestamps must ascend.
	statements = append(statements, k.insert(m.age, values{"mailboxid": m.ID, "nextuid": m.lastUID, "nextmodseq": m.lastUID}, "messagecounter", "modseq")...)
	if len(mail.Keywords) > 0 {
		statements = append(statements,
			keyspace.CQL("UPDATE applicableflag SET userflags = userflags + ? WHERE mailboxid = ?", mail.Keywords, m.ID).At(time.Now().Add(-mail.Age)))
	}
	n := int64(len(messages))
	return append(statements, k.charge(m, n, n*first.unseen(), n*first.Size)...)
}

// views names the tables that repeat something of such a message.
func views(mail Mail) []string {
	wanted := map[string]bool{
		"firstunseen": !mail.Seen, "mailboxrecents": mail.Recent, "messagedeleted": mail.Deleted, "pop3metadata": true,
		"email_query_view_sent_at": true, "email_query_view_received_at": true, "email_query_view_date_lookup": true,
	}
	maps.DeleteFunc(wanted, func(_ string, yes bool) bool { return !yes })
	return slices.Collect(maps.Keys(wanted))
}

func (m *Message) indexRow() values {
	return values{
		"mailboxid": m.Mailbox.ID, "uid": m.UID, "recent_mesage_uid": m.UID, "messageid": m.ID, "threadid": m.Thread, "modseq": m.UID,
		"flaganswered": false, "flagdeleted": m.mail.Deleted, "flagdraft": false, "flagflagged": false,
		"flagrecent": m.mail.Recent, "flagseen": m.mail.Seen, "flaguser": false, "userflags": m.mail.Keywords,
		"internaldate": m.date, "save_date": m.date, "sentat": m.date.Add(-time.Minute), "receivedat": m.date,
		"bodystartoctet": m.bodyStart, "fullcontentoctets": m.Size, "size": m.Size, "headercontent": m.HeaderBlob,
	}
}

func (m *Message) unseen() int64 {
	if m.mail.Seen {
		return 0
	}
	return 1
}
