package mail_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/emersion/go-imap/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// TestMailDeletedThroughJames runs James with the extension, which James's own loader finds.
func TestMailDeletedThroughJames(t *testing.T) {
	t.Parallel()
	j := jamestest.StartWithExtension(t)
	server := serve(t, j.Host, j.Name)
	for _, step := range []struct {
		name string
		test func(*testing.T, site)
	}{
		// The first finds the keyspace empty.
		{"no trace after the deadline", nothingOutlastsTheDeadline},
		{"status", statusShowsTheExtension},
		{"message", expungedMessageComesBack},
		{"search", mailIsFoundBySubject},
		{"every way to delete", everyWayToDeleteIsRetained},
		{"mailbox", deletedMailboxComesBack},
		{"delivery meanwhile", deliveryDuringALongDeletionIsRetained},
		{"move", moveLeavesNoDeletion},
		{"same mailbox twice", bothCopiesInOneMailboxAreRetained},
		{"own deletions", jamesHearsOfReprievesDeletions},
		{"holds and erasure", holdsAndErasureApply},
		{"no pin", deletionThatCannotBePinned},
	} {
		t.Run(step.name, func(t *testing.T) {
			s := site{James: j.For(t), Server: server.For(t), t: t, user: jamestest.NewUser()}
			s.imap = s.Login(s.user)
			step.test(t, s)
		})
	}
	// Only the test that started the servers can restart them.
	s := site{James: j, Server: server, t: t, user: jamestest.NewUser()}
	s.imap = s.Login(s.user)
	killsLoseNoMail(t, s)
}

func (s site) list(args ...string) []ledger.Record {
	s.t.Helper()
	return servertest.Decode[api.Deletions](s.t, s.CLI(append([]string{"list", "--json", "--namespace", s.user}, args...)...)).Deletions
}

// drained waits until one of the extension's tables has nothing left for the user.
func (s site) drained(table string) {
	s.t.Helper()
	require.Eventually(s.t, func() bool {
		return len(s.Query("SELECT id FROM "+table+" WHERE user = ? ALLOW FILTERING", s.user)) == 0
	}, patience, poll, "%s is emptied", table)
}

// adopted returns the user's restorable deletions, once Reprieve has dealt with every pin.
func (s site) adopted() []ledger.Record {
	s.t.Helper()
	s.drained("reprieve_note")
	return s.list("--state", "deleted")
}

func (s site) messageID(mailbox string) string {
	s.t.Helper()
	return servertest.Decode[api.Messages](s.t, s.CLI("mail", "list", "--json", s.user, mailbox)).Messages[0].ID.String()
}

// watch returns a session that keeps a mailbox selected.
func (s site) watch(mailbox string) *jamestest.IMAP {
	s.t.Helper()
	session := s.Login(s.user)
	_, err := session.Client.Select(mailbox, nil).Wait()
	require.NoError(s.t, err)
	return session
}

// sees waits until a session that has a mailbox selected knows of so many messages.
func (s site) sees(session *jamestest.IMAP, messages uint32) {
	s.t.Helper()
	require.Eventually(s.t, func() bool {
		return session.Client.Noop().Wait() == nil && session.Client.Mailbox().NumMessages == messages
	}, patience, poll, "the open session has %d messages", messages)
}

func (s site) flagDeleted(session *jamestest.IMAP) {
	s.t.Helper()
	require.NoError(s.t, session.Client.Store(imap.SeqSet{{Start: 1}}, &imap.StoreFlags{Op: imap.StoreFlagsAdd, Silent: true, Flags: []imap.Flag{imap.FlagDeleted}}, nil).Close())
}

func statusShowsTheExtension(t *testing.T, s site) {
	assert.Empty(t, s.Session.Layout.Unknown, "every table has a rule")
	require.Eventually(t, func() bool {
		status := s.CLI("status")
		return strings.Contains(status, "loaded, on 1 of James's nodes") && !strings.Contains(status, "Problem")
	}, patience, poll)
}

func nothingOutlastsTheDeadline(t *testing.T, s site) {
	s.CLI("policy", "set", "--namespace", s.user, "--retention", "1s")
	colleague := jamestest.NewUser()
	s.imap.Create("Secret")
	s.imap.Share("Secret", colleague, "lr")
	s.imap.Append("Secret", jamestest.MIME("in the folder", 1))
	uid := s.imap.Append("INBOX", jamestest.MIME("in the inbox", 1))
	traces := []string{"in the folder", "in the inbox", colleague, s.messageID("Secret"), s.messageID("INBOX"), s.FindMailbox(s.user, "Secret").ID.String()}
	s.imap.Expunge("INBOX", uid)
	s.imap.Delete("Secret")
	require.Eventually(t, func() bool { return len(s.list("--state", "purged")) == 2 }, patience, poll)

	// A blob of James's two newest generations is spared, so have these be of an older one.
	s.AgeBlobs(3)
	s.CLI("mail", "gc", "--min-age", "0")
	dump := s.DumpAll()
	for _, trace := range traces {
		assert.Empty(t, jamestest.Grep(dump, trace))
	}
	assert.Empty(t, s.list("--search", "in the"), "the ledger has forgotten the subjects")
	s.CLI("mail", "check", "--min-age", "0")
	s.charged()
}

func expungedMessageComesBack(t *testing.T, s site) {
	s.imap.Create("Work")
	uid := s.imap.Append("Work", jamestest.MIME("the contract", 2), imap.FlagAnswered, "$Urgent")
	want := s.imap.Fetch("Work").Messages[0]
	s.imap.Expunge("Work", uid)
	deletions := s.adopted()
	require.Len(t, deletions, 1)
	assert.Equal(t, []string{"Work/1", james.UserActor}, []string{deletions[0].Name, deletions[0].DeletedBy})
	s.charged()

	require.NoError(t, s.imap.Client.Rename("Work", "Job", nil).Wait())
	open := s.watch("Job")
	s.CLI("restore", string(deletions[0].ID))
	s.sees(open, 1)
	whole := &imap.FetchItemBodySection{Peek: true}
	fetched, err := open.Client.Fetch(imap.SeqSetNum(1), &imap.FetchOptions{BodySection: []*imap.FetchItemBodySection{whole}}).Collect()
	require.NoError(t, err)
	assert.Equal(t, want.Content, string(fetched[0].FindBodySection(whole)))

	require.NoError(t, open.Client.UnselectAndExpunge().Wait())
	want.UID++
	assert.Equal(t, []jamestest.Fetched{want}, s.imap.Fetch("Job").Messages, "it has its date and flags, and a CLOSE spares it")
	s.drained("reprieve_event")
	s.charged()
}

func mailIsFoundBySubject(t *testing.T, s site) {
	const encoded = "From: =?iso-8859-1?q?Zo=EB?= <zoe@example.org>\r\nSubject: =?UTF-8?Q?Rechnung_f=C3=BCr?=\r\n <b>100%</b>\r\n\r\nBody\r\n"
	uid := s.imap.Append("INBOX", encoded)
	s.imap.Create("Work")
	for _, subject := range []string{"the oldest offer", "second", "third", "fourth"} {
		s.imap.Append("Work", jamestest.MIME(subject, 0))
	}
	assert.Regexp(t, `Zoë <zoe@example.org> +Rechnung für <b>100%</b>`, s.CLI("mail", "list", s.user, "INBOX"))
	s.imap.Expunge("INBOX", uid)
	s.imap.Delete("Work")
	require.Len(t, s.adopted(), 2)

	for text, want := range map[string]string{"RECHNUNG FÜR": "INBOX/1", "zoë": "INBOX/1", "100%": "INBOX/1", "oldest offer": "Work"} {
		found := s.list("--search", text)
		require.Len(t, found, 1, text)
		assert.Equal(t, want, found[0].Name)
	}
	assert.Empty(t, s.list("--search", "r%g"))
	listing := s.CLI("list", "--namespace", s.user)
	assert.Regexp(t, `INBOX/1 .* mail-user .* \d+ B +Zoë <zoe@example.org> +Rechnung für`, listing)
	assert.Contains(t, listing, "fourth; third; second")
	assert.Regexp(t, `(?s)Mailbox +INBOX.*Size.*Subject +Rechnung für.*From +Zoë.*Received `, s.CLI("show", string(s.list("--search", "zoë")[0].ID)))
	page := s.Expect(http.StatusOK, http.MethodGet, "/?search=rechnung", "").Body
	assert.Contains(t, page, "Rechnung für &lt;b&gt;100%&lt;/b&gt; · Zoë")

	s.CLI("restore", "--search", "oldest offer", "--yes")
	assert.Len(t, s.imap.Fetch("Work").Messages, 4)
	assert.Empty(t, s.imap.Fetch("INBOX").Messages)
}

func everyWayToDeleteIsRetained(t *testing.T, s site) {
	s.imap.Create("Closed", "By id", "Empty", "Both")
	for _, name := range []string{"Closed", "By id", "Both", "Both"} {
		s.imap.Append(name, jamestest.MIME("in "+name, 0))
	}
	closing := s.watch("Closed")
	s.flagDeleted(closing)
	require.NoError(t, closing.Client.UnselectAndExpunge().Wait())
	s.Destroy(s.user, s.messageID("By id"))
	s.imap.Delete("Empty")
	s.imap.Expunge("Both", 1)
	s.imap.Delete("Both")

	var names []string
	for _, r := range s.adopted() {
		names = append(names, r.Name)
	}
	assert.ElementsMatch(t, []string{"Closed/1", "By id/1", "Empty", "Both/1", "Both"}, names)
	s.CLI("restore", "--namespace", s.user, "--by", james.UserActor, "--since", "1h", "--yes")
	for name, messages := range map[string]int{"Closed": 1, "By id": 1, "Empty": 0, "Both": 2} {
		assert.Len(t, s.imap.Fetch(name).Messages, messages, name)
	}
	s.drained("reprieve_event")
	s.charged()
}

func deletedMailboxComesBack(t *testing.T, s site) {
	const name = "Für später"
	colleague := jamestest.NewUser()
	s.imap.Create(name)
	s.imap.Append(name, jamestest.MIME("read", 1), imap.FlagSeen, "$Urgent")
	s.imap.Append(name, jamestest.MIME("unread", 0), imap.FlagFlagged)
	s.imap.Copy(name, "INBOX", s.imap.Append(name, jamestest.MIME("moved away", 0)))
	s.imap.Expunge(name, 3)
	s.imap.Share(name, colleague, "lr")
	folder, rights := s.imap.Fetch(name), s.imap.Rights(name)

	for range 2 { // what has come back can be deleted like any other
		s.imap.Delete(name)
		deletions := s.adopted()
		require.Len(t, deletions, 1)
		assert.False(t, slices.ContainsFunc(s.Visible(colleague), func(v jamestest.Visible) bool { return v.Name == name }))
		s.CLI("restore", string(deletions[0].ID))
		assert.Equal(t, folder, s.imap.Fetch(name))
		assert.Equal(t, rights, s.imap.Rights(name))
		assert.True(t, slices.ContainsFunc(s.Visible(colleague), func(v jamestest.Visible) bool { return v.Name == name && v.Unseen == 1 }))
		s.drained("reprieve_event")
		s.charged()
	}
	assert.Equal(t, folder.UIDNext, s.imap.Append(name, jamestest.MIME("later", 0)))
	require.NoError(t, s.imap.Client.SetACL(name, imap.RightsIdentifier(colleague), imap.RightModificationRemove, imap.RightSet("lr")).Wait())
	assert.Empty(t, s.imap.Rights(name)[colleague], "James can take the restored rights away")
}

// James gives the hook the messages that it has listed, and then destroys all that the mailbox has by then.
func deliveryDuringALongDeletionIsRetained(t *testing.T, s site) {
	if !testserver.Full() {
		t.Skip("it needs a large mailbox, so only a full run has it")
	}
	const messages = 2000
	s.imap.Create("Large")
	large := s.FindMailbox(s.user, "Large")
	s.Fill(large, messages, jamestest.Mail{})

	deleting := s.imap.Client.Delete("Large")
	var pin keyspace.ID
	require.Eventually(t, func() bool {
		for _, note := range s.Query("SELECT id FROM reprieve_note WHERE user = ? AND kind = 'pin' ALLOW FILTERING", s.user) {
			pin = note.ID("id")
		}
		return pin != keyspace.ID{}
	}, patience, poll/10)
	s.Append(large, jamestest.Mail{Text: "just in time"})
	inTime := len(s.Query("SELECT uid FROM messageidtable WHERE mailboxid = ?", pin)) < messages
	require.NoError(t, deleting.Wait())
	if !inTime {
		t.Skip("the hook had ended before the delivery")
	}
	require.Len(t, s.adopted(), 1)
	found := s.list("--search", "just in time")
	require.Len(t, found, 1)
	assert.Regexp(t, `(?s)Recoverable +yes.*Messages +2001`, s.CLI("show", string(found[0].ID)))
}

func moveLeavesNoDeletion(t *testing.T, s site) {
	s.imap.Create("Work")
	copied, moved := s.imap.Append("INBOX", jamestest.MIME("copied", 0)), s.imap.Append("INBOX", jamestest.MIME("moved", 0))
	s.imap.Copy("INBOX", "Work", copied)
	s.imap.Expunge("INBOX", copied)
	_, err := s.watch("INBOX").Client.Move(imap.UIDSetNum(moved), "Work").Wait()
	require.NoError(t, err)
	assert.Empty(t, s.adopted())
	assert.Len(t, s.imap.Fetch("Work").Messages, 2)
	assert.Len(t, jamestest.Grep(jamestest.Grep(s.Dump(), "imapuidtable "), "messageid="+s.messageID("Work")), 1, "no pin is left")
}

// When James expunges one of two copies in a mailbox, it forgets half of the other.
func bothCopiesInOneMailboxAreRetained(t *testing.T, s site) {
	s.imap.Create("Work")
	first := s.imap.Append("Work", jamestest.MIME("twice", 1))
	s.imap.Copy("Work", "Work", first)
	want := s.imap.Fetch("Work").Messages[1:]
	s.imap.Expunge("Work", first)
	assert.Equal(t, want, s.imap.Fetch("Work").Messages)
	s.imap.Delete("Work")
	require.Len(t, s.adopted(), 2)
	s.CLI("purge", "--wait", string(s.list("--type", "message")[0].ID))
	s.CLI("restore", string(s.list("--type", "mailbox")[0].ID))
	assert.Equal(t, want, s.imap.Fetch("Work").Messages)
}

func jamesHearsOfReprievesDeletions(t *testing.T, s site) {
	s.imap.Create("Work")
	s.imap.Append("INBOX", jamestest.MIME("a message", 1))
	s.imap.Append("Work", jamestest.MIME("in a mailbox", 1))
	open, folder := s.watch("INBOX"), s.imap.Fetch("Work")

	message, mailbox := s.delete("delete-message", "INBOX", "1"), s.delete("delete-mailbox", "Work")
	s.sees(open, 0)
	s.drained("reprieve_event")
	s.CLI("restore", "--yes", message, mailbox)
	s.sees(open, 1)
	s.drained("reprieve_event")
	assert.Equal(t, folder, s.imap.Fetch("Work"), "James's cleanup has taken nothing")
	s.charged()

	work := s.FindMailbox(s.user, "Work").ID.String()
	s.CLI("purge", "--wait", s.delete("delete-mailbox", "Work"))
	s.drained("reprieve_event")
	assert.Empty(t, jamestest.Grep(s.Dump(), work), "James's answer to the event leaves no row")
	assert.Empty(t, s.adopted(), "the extension does not take its own event for a user's deletion")
	s.charged()
}

func holdsAndErasureApply(t *testing.T, s site) {
	s.imap.Create("Diary")
	s.imap.Append("Diary", jamestest.MIME("dear diary", 1))
	uid := s.imap.Append("INBOX", jamestest.MIME("a letter", 1))
	s.CLI("hold", "--namespace", s.user, "--reason", "case 17")
	s.imap.Expunge("INBOX", uid)
	assert.Contains(t, s.Try("purge", string(s.adopted()[0].ID)).Stderr, "case 17")
	s.CLI("unhold", "--namespace", s.user)

	s.imap.Delete("Diary") // which the erasure may find unadopted
	erased := servertest.Decode[james.Erasure](t, s.CLI("mail", "delete-user", "--erase", "--wait", "--json", s.user))
	assert.True(t, slices.ContainsFunc(erased.Deletion.Receipt.Removed, func(n ledger.Tally) bool { return n.What == "messages" && n.Count == 2 }))
	s.drained("reprieve_event")
	s.drained("reprieve_note")
	assert.Empty(t, jamestest.Grep(s.Dump(), s.user))
	assert.NotContains(t, s.CLI("list", "--json", "--state", "deleted,purged,restored")+s.CLI("audit", "--json"), s.user)
}

func deletionThatCannotBePinned(t *testing.T, s site) {
	s.imap.Append("INBOX", jamestest.MIME("stays", 0))
	session := s.watch("INBOX")
	s.flagDeleted(session)
	s.Exec("ALTER TABLE reprieve_note DROP messages")
	defer s.Exec("ALTER TABLE reprieve_note ADD messages bigint")

	require.Error(t, session.Client.Expunge().Close())
	assert.Len(t, s.imap.Fetch("INBOX").Messages, 1)

	s.SetProperty("reprieve.pin.failure", "delete")
	defer s.SetProperty("reprieve.pin.failure", "refuse")
	require.NoError(t, session.Client.Expunge().Close())
	assert.Empty(t, s.imap.Fetch("INBOX").Messages)
}

// killsLoseNoMail has real processes die. The tests of internal/james try every step.
func killsLoseNoMail(t *testing.T, s site) {
	const messages = 300
	s.imap.Create("Large")
	s.Fill(s.FindMailbox(s.user, "Large"), messages, jamestest.Mail{})
	uid := s.imap.Append("INBOX", jamestest.MIME("while Reprieve is down", 0))
	folder := s.imap.Fetch("Large")

	s.Server.Kill()
	s.imap.Expunge("INBOX", uid)
	large := s.FindMailbox(s.user, "Large").ID
	s.imap.Client.Delete("Large")
	require.Eventually(t, func() bool { return len(s.Query("SELECT id FROM mailbox WHERE id = ?", large)) == 0 }, patience, poll/10)
	s.James.Kill()
	s.Restart()
	deletions := s.adopted()
	require.Len(t, deletions, 2)
	s.CLI("restore", "--yes", string(deletions[0].ID), string(deletions[1].ID))

	s.Revive()
	s.imap = s.Login(s.user)
	assert.Equal(t, folder, s.imap.Fetch("Large"))
	assert.Len(t, s.imap.Fetch("INBOX").Messages, 1)
	s.drained("reprieve_event")
	s.charged()
}
