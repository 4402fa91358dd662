package jamestest

import (
	"crypto/sha256"
	"fmt"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

// Bulk seeds n old, seen messages faster than [Keyspace.Fill], for benchmarks.
// Each has its content row, both index rows and a header blob of its own.
func (k *Keyspace) Bulk(m *Mailbox, n int) {
	k.t.Helper()
	mail := Mail{Seen: true, Age: m.age, Classic: k.Release == "3.5"}
	content, body := "messagev3", k.blob(mail, "Body\r\n")
	if mail.Classic {
		content = "messagev2"
	}
	rows := map[string][]keyspace.Statement{}
	for range n {
		m.lastUID++
		message := Message{ID: gocql.UUIDFromTime(time.Now().Add(-m.age)), Mailbox: m, UID: m.lastUID, Size: 100, mail: mail}
		message.Thread = message.ID
		header := "Subject: " + message.ID.String() + "\r\n\r\n"
		message.HeaderBlob = fmt.Sprintf("%x", sha256.Sum256([]byte(header)))
		row := message.indexRow()
		row["bodycontent"], row["id"], row["position"], row["chunknumber"], row["data"] = body, message.HeaderBlob, 1, 0, []byte(header)
		delete(row, "userflags") // an empty collection would leave a tombstone
		for _, table := range []string{"blobparts", "blobs", content, "imapuidtable", "messageidtable"} {
			rows[table] = append(rows[table], k.Session.Layout.Table(table).Insert(row))
		}
	}
	for _, statements := range rows {
		k.run(keyspace.At(time.Now().Add(-m.age), keyspace.Batch(statements))...)
	}
}
