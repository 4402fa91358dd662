// Package mail_test runs the built program against real James servers, and
// looks at the mail as an IMAP client does.
package mail_test

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/emersion/go-imap/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// A site is James with Reprieve beside it, and one of its users.
type site struct {
	*jamestest.James
	*servertest.Server
	t    *testing.T
	user string
	imap *jamestest.IMAP
}

func serve(t *testing.T, host, keyspace string, args ...string) *servertest.Server {
	t.Helper()
	return servertest.Start(t, servertest.Options{Args: append([]string{"--cassandra", host, "--keyspace", keyspace, "--mail-settle", "0"}, args...)})
}

func (s site) delete(args ...string) string {
	s.t.Helper()
	out := s.CLI(slices.Concat([]string{"mail", args[0], "--json", s.user}, args[1:])...)
	if args[0] == "delete-message" {
		return string(servertest.Decode[api.Deletions](s.t, out).Deletions[0].ID)
	}
	return string(servertest.Decode[ledger.Record](s.t, out).ID)
}

// charged asserts that the quota is that of the mail that IMAP shows.
func (s site) charged() {
	s.t.Helper()
	var messages, bytes int64
	for _, name := range s.imap.List() {
		fetched := s.imap.Fetch(name).Messages
		for _, m := range fetched {
			messages, bytes = messages+1, bytes+m.Size
		}
		count, _ := s.Counters(s.FindMailbox(s.user, name))
		assert.EqualValues(s.t, len(fetched), count, "the counter of %s", name)
	}
	// James may update its quota after it has answered.
	assert.EventuallyWithT(s.t, func(t *assert.CollectT) {
		gotMessages, gotBytes := s.Quota(s.user)
		assert.Equal(t, []int64{messages, bytes}, []int64{gotMessages, gotBytes})
	}, patience, poll)
}

func TestWithJames(t *testing.T) {
	for _, release := range jamestest.Releases {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			j := jamestest.Start(t, release)
			server := serve(t, j.Host, j.Name)
			t.Run("every table has a rule", func(t *testing.T) { assert.Empty(t, j.Session.Layout.Unknown) })
			for name, test := range map[string]func(*testing.T, site){
				"mailbox": mailboxComesBackAndThenGoes, "reused name": reusedName, "message": messageComesBack,
				"same mailbox twice": copyThatJamesHasHalfForgotten, "user": userAndRights, "erasure": erasure,
			} {
				t.Run(name, func(t *testing.T) {
					s := site{James: j.For(t), Server: server.For(t), t: t, user: jamestest.NewUser()}
					s.imap = s.Login(s.user)
					test(t, s)
				})
			}
			if release == "3.5" { // last, since its sweep finds what the others have left
				s := site{James: j, Server: server, t: t, user: jamestest.NewUser()}
				s.imap = s.Login(s.user)
				sweptMailIsRescuedAndReported(t, s)
			}
		})
	}
}

func mailboxComesBackAndThenGoes(t *testing.T, s site) {
	const name, child = "Für später", "Für später.2026"
	colleague := jamestest.NewUser()
	s.imap.Create(name, child)
	copied := s.imap.Append(name, jamestest.MIME("copied", 2), imap.FlagSeen, "$Urgent")
	s.imap.Append(name, jamestest.MIME("only here", 1), imap.FlagFlagged)
	s.imap.Append(child, jamestest.MIME("in the child", 1))
	s.imap.Copy(name, "INBOX", copied)
	s.imap.Share(name, colleague, "lr")
	folder, below, inbox, rights := s.imap.Fetch(name), s.imap.Fetch(child), s.imap.Fetch("INBOX"), s.imap.Rights(name)
	require.Len(t, folder.Messages, 2)
	traces := []string{s.FindMailbox(s.user, name).ID.String(), s.FindMailbox(s.user, child).ID.String()}
	listed := servertest.Decode[api.Messages](t, s.CLI("mail", "list", "--json", s.user, name)).Messages
	traces = append(traces, listed[1].ID.String())
	shared := func() bool {
		return slices.ContainsFunc(s.Visible(colleague), func(v jamestest.Visible) bool { return v.Name == name })
	}

	id := s.delete("delete-mailbox", name)
	assert.NotContains(t, strings.Join(s.imap.List(), " "), name)
	_, err := s.imap.Client.Select(name, nil).Wait()
	require.Error(t, err)
	assert.False(t, s.Release == "3.8" && shared())

	s.CLI("restore", id)
	assert.Equal(t, folder, s.imap.Fetch(name))
	assert.Equal(t, below, s.imap.Fetch(child))
	assert.Equal(t, rights, s.imap.Rights(name))
	assert.True(t, s.Release != "3.8" || shared())
	assert.Equal(t, folder.UIDNext, s.imap.Append(name, jamestest.MIME("after the restore", 0)))
	s.charged()

	assert.Contains(t, s.CLI("purge", "--wait", s.delete("delete-mailbox", name)), "it is also in a live mailbox")
	assert.Equal(t, inbox, s.imap.Fetch("INBOX"))
	if s.Release == "3.8" {
		readable := s.Readable(s.user, listed[0].ID.String())
		require.Len(t, readable, 1)
		assert.Len(t, readable[0].Attachments, 2)
	}
	dump := s.Dump()
	for _, trace := range append(traces, "only here", colleague) {
		assert.Empty(t, jamestest.Grep(dump, trace))
	}
	s.charged()
}

func reusedName(t *testing.T, s site) {
	s.imap.Append("INBOX", jamestest.MIME("old", 0))
	old := s.imap.Fetch("INBOX")
	id := s.delete("delete-mailbox", "inbox")
	s.imap = s.Login(s.user)
	require.Empty(t, s.imap.Fetch("INBOX").Messages, "a login makes a new INBOX")

	refusal := s.Try("restore", id)
	assert.Equal(t, 1, refusal.Status)
	assert.Contains(t, refusal.Stderr, "--as")
	s.CLI("restore", id, "--as", "Old inbox")
	assert.Equal(t, old, s.imap.Fetch("Old inbox"))

	// James can rename and delete what Reprieve has written.
	require.NoError(t, s.imap.Client.Rename("Old inbox", "Older", nil).Wait())
	assert.Equal(t, old, s.imap.Fetch("Older"))
	s.imap.Delete("Older")
	assert.NotContains(t, s.imap.List(), "Older")
}

func messageComesBack(t *testing.T, s site) {
	s.imap.Create("Work")
	uid := s.imap.Append("Work", jamestest.MIME("retained", 1), imap.FlagAnswered, "$Urgent")
	s.imap.Append("Work", jamestest.MIME("stays", 0), imap.FlagSeen)
	s.imap.Copy("Work", "INBOX", uid)
	before := s.imap.Fetch("Work")

	id := s.delete("delete-message", "Work", strconv.Itoa(int(uid)))
	assert.Equal(t, before.Messages[1:], s.imap.Fetch("Work").Messages)
	s.charged()
	s.imap.Expunge("INBOX", s.imap.Fetch("INBOX").Messages[0].UID)

	assert.Contains(t, s.CLI("restore", id), "UID is 3")
	want := before.Messages[0]
	want.UID = before.UIDNext
	assert.Equal(t, []jamestest.Fetched{before.Messages[1], want}, s.imap.Fetch("Work").Messages)
	assert.Equal(t, want.UID+1, s.imap.Append("Work", jamestest.MIME("later", 0)))
	s.charged()

	s.imap.Expunge("Work", want.UID)
	assert.Len(t, s.imap.Fetch("Work").Messages, 2, "James can flag and expunge it")
	s.charged()
}

func copyThatJamesHasHalfForgotten(t *testing.T, s site) {
	s.imap.Create("Work")
	uid := s.imap.Append("Work", jamestest.MIME("twice", 1))
	s.imap.Copy("Work", "INBOX", uid)
	s.imap.Copy("Work", "INBOX", uid)
	s.imap.Expunge("INBOX", s.imap.Fetch("INBOX").Messages[0].UID)
	inbox := s.imap.Fetch("INBOX")
	require.Len(t, inbox.Messages, 1)

	s.CLI("purge", "--wait", s.delete("delete-mailbox", "Work"))
	assert.Equal(t, inbox, s.imap.Fetch("INBOX"))
}

func userAndRights(t *testing.T, s site) {
	owner := s.Login(jamestest.NewUser())
	owner.Create("Team")
	owner.Share("Team", "colleague@example.org", "l")
	without := owner.Rights("Team")
	owner.Share("Team", s.user, "lrw")
	with := owner.Rights("Team")
	s.imap.Append("INBOX", jamestest.MIME("mine", 1))
	names, inbox := s.imap.List(), s.imap.Fetch("INBOX")

	id := s.delete("delete-user")
	assert.Empty(t, s.imap.List())
	assert.Equal(t, without, owner.Rights("Team"))
	s.imap = s.Login(s.user) // which makes James's default mailboxes again
	s.CLI("restore", id)
	assert.Equal(t, names, s.imap.List())
	assert.Equal(t, inbox, s.imap.Fetch("INBOX"))
	assert.Equal(t, with, owner.Rights("Team"))

	// James 3.8 works out a change of rights from their history, which must be in step.
	s.delete("delete-user")
	owner.Share("Team", s.user, "lrw")
	assert.Equal(t, with, owner.Rights("Team"))
}

func erasure(t *testing.T, s site) {
	owner := s.Login(jamestest.NewUser())
	owner.Create("Team")
	owner.Share("Team", s.user, "lr")
	s.imap.Create("Diary")
	s.imap.Append("Diary", jamestest.MIME("dear diary", 1))
	s.imap.Append("INBOX", jamestest.MIME("a letter", 1))
	earlier := s.delete("delete-mailbox", "Diary")

	erased := servertest.Decode[james.Erasure](t, s.CLI("mail", "delete-user", "--erase", "--wait", "--json", s.user))
	assert.Equal(t, ledger.Purged, erased.Deletion.State)
	assert.Equal(t, ledger.Purged, s.Deletion(earlier).State)
	assert.Empty(t, jamestest.Grep(s.Dump(), s.user))
	assert.NotContains(t, s.CLI("list", "--json", "--state", "purged,restored")+s.Log(), s.user)

	owner.Share("Team", "colleague@example.org", "l")
	assert.Contains(t, owner.Rights("Team"), "colleague@example.org", "James still reads the history")
}

func sweptMailIsRescuedAndReported(t *testing.T, s site) {
	s.imap.Create("Work")
	s.imap.Append("Work", jamestest.MIME("in a folder", 0))
	uids := []imap.UID{s.imap.Append("INBOX", jamestest.MIME("the invoice", 1)), s.imap.Append("INBOX", jamestest.MIME("spam", 0))}
	want := s.imap.Fetch("INBOX").Messages[0]
	s.imap.Expunge("INBOX", uids...)
	s.imap.Delete("Work")
	s.CLI("mail", "sweep", "--min-age", "0")

	id := strings.TrimSpace(s.CLI("list", "--quiet", "--search", "the invoice"))
	rescue := []string{"restore", id, "--into", s.user, "--as", "Recovered"}
	assert.Contains(t, s.Try(rescue...).Stderr, "--only")
	page := "/console/deletions/" + id
	assert.Contains(t, s.Expect(http.StatusOK, http.MethodGet, page, "").Body, `name="only"`)
	form := url.Values{"revision": {strconv.FormatInt(s.Deletion(id).Revision, 10)}, "namespace": {s.user}, "name": {"Recovered"}, "only": {"receipt"}}
	assert.Contains(t, s.Expect(http.StatusConflict, http.MethodPost, page+"/restore", form.Encode(), "Content-Type", "application/x-www-form-urlencoded").Body, "none of the")
	s.CLI(append(rescue, "--only", "INVOICE")...)
	assert.Equal(t, []jamestest.Fetched{want}, s.imap.Fetch("Recovered").Messages)
	s.imap.Expunge("Recovered", want.UID)
	assert.Empty(t, s.imap.Fetch("Recovered").Messages, "James can flag and expunge it")

	dead := strings.TrimSpace(s.CLI("list", "--quiet", "--search", "in a folder"))
	assert.Contains(t, s.Try("restore", dead, "--into", s.user, "--as", "Part", "--only", "folder").Stderr, "restored whole")
	erasure := s.Try("mail", "delete-user", "--erase", "--wait", s.user)
	assert.Equal(t, 1, erasure.Status)
	assert.Contains(t, erasure.Stdout, dead)
}
