package release_test

import (
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

func TestMailOfAReleaseOpensWhole(t *testing.T) {
	onEachRelease(t, func(t *testing.T, r release) {
		for i, engine := range engines() {
			// Each engine meets another of James's layouts, starting with 3.8.
			layout := jamestest.Layouts[(i+1)%len(jamestest.Layouts)]
			t.Run(engine+"/"+layout, func(t *testing.T) { upgradeMail(t, r, engine, jamestest.Open(t, layout)) })
		}
	})
}

func upgradeMail(t *testing.T, r release, engine string, k *jamestest.Keyspace) {
	const age = 48 * time.Hour // A sweep leaves younger rows alone.
	user, leaver := jamestest.NewUser(), jamestest.NewUser()
	boxes, mail := map[string]*jamestest.Mailbox{}, map[string][]*jamestest.Message{}
	for _, name := range []string{"INBOX", "Dropped", "Dropped.Child", "Held", "Purged", "Expendable", "Swept"} {
		boxes[name] = k.CreateOldMailbox(user, name, age)
		mail[name] = k.Fill(boxes[name], 3, jamestest.Mail{Attachments: 1, Keywords: []string{"$Urgent"}, Age: age})
	}
	k.Fill(k.CreateMailbox(leaver, "INBOX"), 2, jamestest.Mail{Seen: true})
	k.Share(boxes["Dropped"], leaver, "lr")
	k.Unlink(boxes["Swept"])

	s := servertest.StartWithTokens(t, servertest.Options{
		Binary: r.binary, DB: testserver.Database(t, engine), Args: []string{"--cassandra", k.Host, "--keyspace", k.Name, "--mail-settle", "0"},
	})
	list := func(args ...string) string { return s.CLI(append([]string{"mail", "list", "--json"}, args...)...) }
	deleteMailbox := func(name string) string { return record(t, s, "mail", "delete-mailbox", user, name) }
	type deletions struct{ Deletions []ledger.Record }
	dropped, child, leaverMail := list(user, "Dropped"), list(user, "Dropped.Child"), list(leaver, "INBOX")

	s.CLI("mail", "sweep")
	swept := servertest.Decode[deletions](t, s.CLI("list", "--json")).Deletions
	require.Len(t, swept, 1)
	messages := servertest.Decode[deletions](t, s.CLI("mail", "delete-message", "--json", user, "INBOX", "1", "2")).Deletions
	require.Len(t, messages, 2)
	droppedID, held, expendable, left := deleteMailbox("Dropped"), deleteMailbox("Held"), deleteMailbox("Expendable"), record(t, s, "mail", "delete-user", leaver)
	s.CLI("hold", held, "--reason", "case 114")
	s.CLI("purge", deleteMailbox("Purged"), "--wait")
	s.CLI("policy", "set", "--name", "INBOX/*", "--retention", "0")
	s.CLI("pause")
	overdue := servertest.Decode[deletions](t, s.CLI("mail", "delete-message", "--json", user, "INBOX", "3")).Deletions[0]

	before := k.Dump()
	upgrade(t, s, "/api/v1/mail/mailboxes?user="+url.QueryEscape(user))
	assert.Equal(t, before, k.Dump(), "an upgrade changes no mail")

	s.CLI("resume")
	s.Await(string(overdue.ID), ledger.Purged)
	s.Expect(http.StatusConflict, http.MethodPost, "/api/v1/deletions/"+held+"/purge", "")
	s.CLI("unhold", held)
	for _, id := range []string{held, expendable, string(messages[1].ID)} {
		s.CLI("purge", id, "--wait")
	}
	s.CLI("restore", string(swept[0].ID), "--into", user, "--as", "Rescued")
	for _, id := range []string{left, droppedID, string(messages[0].ID)} {
		s.CLI("restore", id)
	}
	assertSettled(t, s)

	assert.Subset(t, fields(t, list(user, "Dropped")), fields(t, dropped))
	assert.Subset(t, fields(t, list(user, "Dropped.Child")), fields(t, child))
	assert.Subset(t, fields(t, list(leaver, "INBOX")), fields(t, leaverMail))
	for name, want := range map[string]int64{"INBOX": 1, "Dropped": 3, "Rescued": 3} {
		count, _ := k.Counters(k.FindMailbox(user, name))
		assert.Equal(t, want, count, "the messages of %s", name)
	}
	rows := k.Dump()
	for _, m := range slices.Concat(mail["Held"], mail["Expendable"], mail["INBOX"][1:]) {
		assert.NotEmpty(t, jamestest.Grep(before, m.ID.String()))
		assert.Empty(t, jamestest.Grep(rows, m.ID.String()), "a purged message of %s", m.Mailbox.Name)
	}
	for _, m := range slices.Concat(mail["Dropped"], mail["Swept"], mail["INBOX"][:1]) {
		assert.NotEmpty(t, jamestest.Grep(rows, m.BodyBlob), "a restored message of %s", m.Mailbox.Name)
	}
}
