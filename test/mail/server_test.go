package mail_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

const (
	patience = time.Minute
	poll     = 50 * time.Millisecond
)

func TestWithoutCassandraMailCommandsSayWhatToConfigure(t *testing.T) {
	s := servertest.Start(t, servertest.Options{})
	s.CreateNamespace("sales")
	for _, args := range [][]string{{"list", "bob"}, {"delete-mailbox", "bob", "Work"}, {"delete-message", "bob", "Work", "1"}, {"delete-user", "bob"}} {
		r := s.Try(append([]string{"mail"}, args...)...)
		assert.Equal(t, 1, r.Status)
		assert.Contains(t, r.Stderr, "--cassandra")
	}
	half := servertest.Run(t, nil, "serve", "--listen", "127.0.0.1:0", "--data", t.TempDir(), "--keyspace", "apache_james")
	assert.Contains(t, half.Stderr, "--cassandra and --keyspace go together")
}

func TestCommandsAndBadInput(t *testing.T) {
	k, user := jamestest.Open(t, "3.9"), jamestest.NewUser()
	k.Fill(k.CreateMailbox(user, "INBOX"), 3, jamestest.Mail{Keywords: []string{"$Urgent"}})
	k.CreateMailbox(user, "Evil\x1b[2J")
	s := serve(t, k.Host, k.Name)

	for body, status := range map[string]int{
		`{"user": "nobody@example.org", "mailbox": "INBOX", "uids": [1]}`:        http.StatusNotFound,
		`{"user": "` + user + `", "mailbox": "Nowhere", "uids": [1]}`:            http.StatusNotFound,
		`{"user": "` + user + `", "mailbox": "INBOX", "uids": [1, 4]}`:           http.StatusNotFound,
		`{"user": "` + user + `", "mailbox": "..", "uids": [1]}`:                 http.StatusBadRequest,
		`{"user": "` + user + `", "mailbox": "INBOX", "uids": [1], "dry": true}`: http.StatusBadRequest,
		`{"user": "` + user + `", "mailbox": "INBOX", "uids": ["one"]}`:          http.StatusBadRequest,
		``: http.StatusBadRequest,
	} {
		s.Expect(status, http.MethodPost, "/api/v1/mail/delete-messages", body)
	}
	s.Expect(http.StatusBadRequest, http.MethodPost, "/api/v1/mail/delete-user?dry_run=true", `{"user": "`+user+`"}`)
	s.Expect(http.StatusBadRequest, http.MethodPost, "/api/v1/mail/delete-user", `{"user": "`+user+`", "mailbox": "INBOX"}`)
	assert.Contains(t, s.Try("mail", "delete-message", user, "INBOX", "1:*").Stderr, "is not a UID")
	assert.Empty(t, servertest.Decode[api.Deletions](t, s.CLI("list", "--json")).Deletions)

	require.Eventually(t, func() bool { return strings.Contains(s.CLI("status"), "not loaded, so mail") }, patience, poll)
	assert.NotContains(t, s.CLI("status"), "Problem", "to do without the extension is a choice")

	listing := s.CLI("mail", "list", user)
	assert.Regexp(t, `INBOX +3 +3`, listing)
	assert.NotContains(t, listing, "\x1b")
	assert.Regexp(t, `(?s)INBOX/1\..*INBOX/3\..*reprieve restore`, s.CLI("mail", "delete-message", user, "inbox", "3,", "1", "3"))
	assert.Regexp(t, `^UID .*\n2 .*\$Urgent\n$`, s.CLI("mail", "list", user, "INBOX"))

	deletions := servertest.Decode[api.Deletions](t, s.CLI("list", "--json", "--namespace", user)).Deletions
	require.Len(t, deletions, 2)
	s.CLI("hold", string(deletions[0].ID), "--reason", "case 17")
	s.Env = []string{"REPRIEVE_ERASE=true"}
	assert.Contains(t, s.CLI("mail", "delete-user", user), "reprieve restore")
	incomplete := s.Try("mail", "delete-user", "--erase", "--wait", user)
	assert.Equal(t, 1, incomplete.Status)
	assert.Contains(t, incomplete.Stdout, "Kept under a hold (case 17)")
}

func TestErasureFailsWhileSweptMailMayBeTheUsers(t *testing.T) {
	k, user := jamestest.Open(t, "3.5"), jamestest.NewUser()
	k.CreateMailbox(user, "INBOX")
	work := k.CreateMailbox(user, "Work")
	k.Append(work, jamestest.Mail{})
	k.Unlink(work)
	s := serve(t, k.Host, k.Name)
	s.CLI("mail", "sweep", "--min-age", "0")
	dead := servertest.Decode[api.Deletions](t, s.CLI("list", "--json", "--type", "dead_mailbox")).Deletions[0].ID

	erasure := s.Try("mail", "delete-user", "--erase", "--wait", user)
	assert.Equal(t, 1, erasure.Status)
	assert.Contains(t, erasure.Stdout, "nothing says whose mail it is: deletion "+string(dead))
}

func TestWebhookHearsOfAUsersDeletionButNotItsSubject(t *testing.T) {
	k, user := jamestest.OpenWithExtension(t), jamestest.NewUser()
	m := k.Append(k.CreateMailbox(user, "INBOX"), jamestest.Mail{Text: "confidential"})
	k.Pin(0, m)
	k.Expunge(m)
	bodies := make(chan string, 10)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
	}))
	t.Cleanup(receiver.Close)
	s := serve(t, k.Host, k.Name, "--webhook", receiver.URL)

	require.Eventually(t, func() bool { return len(bodies) > 0 }, patience, poll)
	body := <-bodies
	assert.Contains(t, body, james.UserActor)
	assert.Contains(t, body, "INBOX/1")
	assert.NotContains(t, body, "confidential")
	assert.Contains(t, s.CLI("list"), "confidential")
}

func TestOutageOfCassandra(t *testing.T) {
	k, user := jamestest.Open(t, "3.8"), jamestest.NewUser()
	before := k.Dump()
	k.Append(k.CreateMailbox(user, "Work"), jamestest.Mail{Attachments: 1})
	proxy := testserver.Proxy(t, k.Host)
	proxy.Cut()
	s := serve(t, proxy.Addr(), k.Name, "--retention", "0", "--mail-settle", "2s", "--retry-delay", "100ms", "--retry-attempts", "100")
	const route = "/api/v1/mail/delete-mailbox"
	body := servertest.JSON(api.MailMailbox{User: user, Mailbox: "Work"})
	s.Expect(http.StatusServiceUnavailable, http.MethodPost, route, body)
	s.CreateNamespace("sales")

	proxy.Mend()
	var id string
	require.Eventually(t, func() bool {
		r, err := s.Send(http.MethodPost, route, body)
		if err == nil && r.Status == http.StatusOK {
			id = string(servertest.Decode[ledger.Record](t, r.Body).ID)
		}
		return id != ""
	}, patience, poll)
	proxy.Cut()
	s.Expect(http.StatusServiceUnavailable, http.MethodPost, route, body)
	require.Eventually(t, func() bool { return s.Deletion(id).LastError != "" }, patience, poll, "the purge fails")

	proxy.Mend()
	s.Await(id, ledger.Purged)
	assert.Equal(t, before, k.Dump())
}

func TestPurgeResumesAfterAKill(t *testing.T) {
	engines := []string{"postgres"}
	if testserver.Full() {
		engines = testserver.Engines
	}
	for _, engine := range engines {
		t.Run(engine, func(t *testing.T) {
			k, user := jamestest.Open(t, "3.5"), jamestest.NewUser()
			before := k.Dump()
			k.Fill(k.CreateMailbox(user, "Archive"), 1500, jamestest.Mail{Seen: true})
			s := servertest.Start(t, servertest.Options{DB: testserver.Database(t, engine), Args: []string{
				"--cassandra", k.Host, "--keyspace", k.Name, "--mail-settle", "0", "--retention", "0", "--cassandra-rate", "3000",
			}})
			id := string(servertest.Decode[ledger.Record](t, s.CLI("mail", "delete-mailbox", "--json", user, "Archive")).ID)
			require.Eventually(t, func() bool { return s.Deletion(id).Receipt != nil }, patience, poll)
			s.Restart()
			s.Await(id, ledger.Purged)
			assert.Equal(t, before, k.Dump())
		})
	}
}
