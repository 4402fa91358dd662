package jamestest

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/stretchr/testify/require"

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

// AgeBlobs renames every blob as if James had stored it so many generations
// earlier. It is for blobs that nothing refers to, since it changes no reference.
func (k *Keyspace) AgeBlobs(generations int64) {
	k.t.Helper()
	for _, name := range []string{"blobs", "blobparts"} {
		table := k.Session.Layout.Table(name)
		for _, row := range k.Query("SELECT * FROM " + name) {
			parts := strings.SplitN(row.Text("id"), "_", 3)
			current, err := strconv.ParseInt(parts[1], 10, 64)
			require.NoError(k.t, err)
			cells := values{}
			for column, cell := range row.Cells() {
				cells[column] = cell
			}
			removal := table.Delete(cells)
			cells["id"] = fmt.Sprintf("%s_%d_%s", parts[0], current-generations, parts[2])
			k.run(removal, table.Insert(cells).At(time.Now().Add(-time.Duration(generations)*generation)))
		}
	}
}
