package james_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
)

// before runs something, as James would, just before the first statement that starts with the text.
func (r *rig) before(text string, interlude func()) {
	var done atomic.Bool
	r.cluster.Intercept(func(st keyspace.Statement, send func() error) error {
		if strings.HasPrefix(st.Text, text) && !done.Swap(true) {
			interlude()
		}
		return send()
	})
	r.t.Cleanup(func() { assert.True(r.t, done.Load(), "no statement started with %q", text) })
}

// together purges on two workers, which both read the text's table before either goes on.
func (r *rig) together(text string, a, b ledger.ID) {
	var arrived atomic.Int64
	both := make(chan struct{})
	r.cluster.Intercept(func(st keyspace.Statement, send func() error) error {
		err := send()
		if st.Reads() && strings.Contains(st.Text, text) {
			if arrived.Add(1) == 2 {
				close(both)
			}
			select {
			case <-both:
			case <-time.After(time.Minute):
				r.t.Error("the second purge never came")
			}
		}
		return err
	})
	r.orderPurge(a)
	r.orderPurge(b)
	var workers sync.WaitGroup
	for range 2 {
		workers.Go(func() { assert.NoError(r.t, r.ledger.Step(r.t.Context())) })
	}
	workers.Wait()
	require.Equal(r.t, []ledger.State{ledger.Purged, ledger.Purged}, []ledger.State{r.get(a).State, r.get(b).State})
}

func TestSharedMailSurvivesWhileAnythingUsesIt(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		before := r.Dump()
		a, b, c := r.CreateMailbox(r.user, "A"), r.CreateMailbox(jamestest.NewUser(), "B"), r.CreateMailbox(r.user, "C")
		m := r.Append(a, jamestest.Mail{Attachments: 1})
		r.Copy(m, b)
		message := r.deleteMessage(r.Copy(m, c))
		r.purge(r.deleteMailbox(a))
		r.whole(m) // for a live mailbox
		hidden := r.deleteMailbox(b)
		r.purge(r.deleteMailbox(c))
		r.purge(hidden)
		r.whole(m) // for a deleted message
		r.purge(message)
		same(t, before, r.Dump())
	})
}

func TestAttachmentWithAnOwnerSurvives(t *testing.T) {
	onLayouts(t, []string{"3.5"}, func(t *testing.T, r *rig) {
		m := r.neighbour()
		r.Exec("INSERT INTO attachmentowners (id, owner) VALUES (?, ?)", keyspace.AttachmentKey(m.Attachments[0].ID), r.user)
		assert.Equal(t, map[string]int64{"a user has uploaded it, and owns it": 1}, kept(r.purge(r.deleteMailbox(m.Mailbox)), "attachments"))
		assert.Equal(t, map[string]int{"attachmentv2": 1}, r.rowsByTable(m.Attachments[0].ID))
	})
}

func TestOldAttachmentSurvivesWhenNoRowSaysThatItIsShared(t *testing.T) {
	onLayouts(t, []string{"3.9"}, func(t *testing.T, r *rig) {
		old := []jamestest.Attachment{{ID: strings.Repeat("5e", 32)}}
		first := r.Append(r.CreateMailbox(r.user, "A"), jamestest.Mail{Reuse: old})
		second := r.Append(r.CreateMailbox(jamestest.NewUser(), "B"), jamestest.Mail{Reuse: old})
		r.Exec("INSERT INTO attachmentv2 (idasuuid, id, message_id) VALUES (?, ?, ?)", keyspace.AttachmentKey(old[0].ID), old[0].ID, first.ID)
		assert.Len(t, kept(r.purge(r.deleteMailbox(first.Mailbox)), "attachments"), 1)
		r.whole(second)
	})
}

func TestTwoPurgesThatShareMailLeaveNothing(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		before := r.Dump()
		a, b := r.CreateMailbox(r.user, "A"), r.CreateMailbox(r.user, "B")
		r.Copy(r.Append(a, jamestest.Mail{Attachments: 1}), b)
		r.together("FROM imapuidtable WHERE", r.deleteMailbox(a), r.deleteMailbox(b))
		same(t, before, r.Dump(), "a message")

		a, b = r.CreateMailbox(r.user, "A"), r.CreateMailbox(r.user, "B")
		r.Append(b, jamestest.Mail{Classic: true, Reuse: r.Append(a, jamestest.Mail{Classic: true, Attachments: 1}).Attachments})
		r.together("FROM attachmentowners", r.deleteMailbox(a), r.deleteMailbox(b))
		same(t, before, r.Dump(), "an attachment")
	})
}

func TestTwoPurgesReleaseTheQuotaOnce(t *testing.T) {
	onLayouts(t, []string{"3.8"}, func(t *testing.T, r *rig) {
		inbox, a, b := r.neighbour().Mailbox, r.CreateMailbox(r.user, "A"), r.CreateMailbox(r.user, "B")
		r.Append(a, jamestest.Mail{})
		r.Append(b, jamestest.Mail{})
		r.together("flagseen", r.deleteMailbox(a), r.deleteMailbox(b))
		r.counted(inbox)
	})
}

func TestSecondLookSurvivesACrash(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		a, b := r.CreateMailbox(r.user, "A"), r.CreateMailbox(r.user, "B")
		m := r.Append(a, jamestest.Mail{Attachments: 1})
		duplicate := r.Copy(m, b)
		r.orderPurge(r.deleteMailbox(a))
		// James expunges the other copy while ours is still a reference, and so keeps the content.
		r.cluster.Intercept(func(st keyspace.Statement, send func() error) error {
			if err := send(); err != nil || !strings.HasPrefix(st.Text, "DELETE FROM messageidtable") {
				return err
			}
			r.Expunge(duplicate)
			return errInjected
		})
		require.ErrorIs(t, r.ledger.Step(t.Context()), errInjected)
		r.cluster.Intercept(nil)
		r.work()
		assert.Empty(t, r.rowsByTable(m.ID.String()))
	})
}

func TestReferenceThatOnlyAMailboxIndexShowsProtects(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		colleague := jamestest.NewUser()
		for _, holder := range []string{"live", "hidden", "a sharee's"} {
			a, owner := r.CreateMailbox(r.user, "A"), r.user
			if holder == "a sharee's" {
				owner = colleague
				r.Share(a, colleague, "lr")
			}
			b := r.CreateMailbox(owner, holder)
			m := r.Append(a, jamestest.Mail{Attachments: 1})
			r.Copy(m, b)
			r.Expunge(r.Copy(m, b))
			if holder == "hidden" {
				r.deleteMailbox(b)
			}
			r.purge(r.deleteMailbox(a))
			require.Zero(t, r.rowsByTable(m.ID.String())["imapuidtable"])
			r.whole(m)
		}
	})
}

func TestCopyThatLandsLate(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		inbox, a, b := r.CreateMailbox(r.user, "INBOX"), r.CreateMailbox(r.user, "A"), r.CreateMailbox(r.user, "B")
		m := r.Append(a, jamestest.Mail{Attachments: 1})
		r.before("SELECT messageid, mailboxid, writetime", func() { r.Copy(m, inbox) })
		r.purge(r.deleteMailbox(a))
		r.whole(m)

		// Past the last look nothing outside James can stop it, but the receipt tells.
		late := r.Append(b, jamestest.Mail{})
		r.before("DELETE FROM messagev3", func() { r.Copy(late, inbox) })
		assert.Contains(t, strings.Join(r.purge(r.deleteMailbox(b)).Notes, " "), "the copy has no content")
	})
}

func TestAppendThatLandsAfterTheWalkIsCleaned(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		before := r.Dump()
		box := r.neighbour().Mailbox
		r.before("DELETE FROM messageidtable", func() { r.Append(box, jamestest.Mail{Attachments: 1}) })
		assert.EqualValues(t, 2, removed(r.purge(r.deleteMailbox(box)), "messages"))
		same(t, before, r.Dump())
	})
}

func TestHalfWrittenRowsAreCleanedAndReported(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		before := r.Dump()
		box := r.CreateMailbox(r.user, "INBOX")
		r.Share(box, "colleague@example.org", "lr")
		m := r.Fill(box, 4, jamestest.Mail{})
		r.Exec("DELETE FROM messageidtable WHERE mailboxid = ? AND uid = ?", box.ID, m[0].UID)
		r.Exec("DELETE FROM imapuidtable WHERE messageid = ?", m[1].ID)
		for _, table := range r.Session.Layout.Owned(keyspace.Message, keyspace.Content) {
			r.Exec("DELETE FROM "+table.Table+" WHERE messageid = ?", m[2].ID)
		}
		r.Exec("UPDATE messageidtable SET modseq = 9, flagseen = true WHERE mailboxid = ? AND uid = 9", box.ID)
		future := time.Now().Add(time.Hour).UnixMicro()
		r.Exec("UPDATE messageidtable USING TIMESTAMP ? SET modseq = 10 WHERE mailboxid = ? AND uid = ?", future, box.ID, m[3].UID)
		r.Exec("UPDATE mailbox USING TIMESTAMP ? SET name = 'INBOX' WHERE id = ?", future, box.ID)
		if r.Release != "3.5" {
			r.Exec("INSERT INTO eventstore (aggregateid, eventid, event) VALUES (?, 5, 'not JSON')", box.ID.String())
		}

		notes := r.purge(r.deleteMailbox(box)).Notes
		assert.Contains(t, notes, "Half-written: 1 of the messages were in imapuidtable but not in messageidtable.")
		assert.Contains(t, notes, "Half-written: 1 of the rows in messageidtable named no message.")
		same(t, before, r.Dump())
	})
}

func TestRowThatCannotBeRemovedIsReported(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		box := r.neighbour().Mailbox
		r.Exec("UPDATE modseq USING TIMESTAMP ? SET nextmodseq = 5 WHERE mailboxid = ?", time.Now().Add(time.Hour).UnixMicro(), box.ID)
		assert.Len(t, kept(r.purge(r.deleteMailbox(box)), "mailboxes"), 1)
	})
}

// revive writes a hidden mailbox's rows again, as a rename that was in flight does.
func (r *rig) revive(m *jamestest.Mailbox, name string) {
	m.Name = name
	r.Exec("INSERT INTO mailboxpathv3 (namespace, user, mailboxname, mailboxid, uidvalidity) VALUES ('#private', ?, ?, ?, 1)", m.User, name, m.ID)
	r.Exec("INSERT INTO mailbox (id, mailboxbase, name, uidvalidity) VALUES (?, {namespace: '#private', user: ?}, ?, 1)", m.ID, m.User, name)
}

func TestMailboxThatJamesBringsBackIsNotPurged(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		m := r.neighbour()
		id := r.deleteMailbox(m.Mailbox)
		r.revive(m.Mailbox, "Renamed")
		assert.Equal(t, map[string]int64{"James has brought it back, and it is live": 1}, kept(r.purge(id), "mailboxes"))
		r.whole(m)

		id = r.deleteMailbox(m.Mailbox)
		r.revive(m.Mailbox, "Again")
		later := r.deleteUser(r.user)
		assert.Equal(t, map[string]int64{"another deletion retains it": 1}, kept(r.purge(id), "mailboxes"))
		r.restore(later, "")
		r.whole(m)
		r.counted(m.Mailbox)
	})
}

func TestRenameDuringAHideWins(t *testing.T) {
	onLayouts(t, []string{"3.9"}, func(t *testing.T, r *rig) {
		box := r.neighbour().Mailbox
		r.before("DELETE FROM mailbox ", func() {
			r.Exec("DELETE FROM mailboxpathv3 WHERE namespace = '#private' AND user = ?", r.user)
			r.revive(box, "Renamed")
		})
		record, err := r.mail.DeleteMailbox(t.Context(), r.user, "INBOX")
		require.ErrorIs(t, err, problem.Conflict)
		assert.Equal(t, ledger.Restored, record.State)
		assert.Equal(t, []string{"Renamed"}, r.names(r.user))
	})
}

func TestUndoneHideFindsANameIfJamesHasTakenTheOld(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		box := r.neighbour().Mailbox
		var failed atomic.Bool
		r.cluster.Intercept(func(st keyspace.Statement, send func() error) error {
			if err := send(); err != nil || !strings.HasPrefix(st.Text, "DELETE FROM mailboxpathv3") || failed.Swap(true) {
				return err
			}
			r.CreateMailbox(r.user, "INBOX")
			return errInjected
		})
		record, err := r.mail.DeleteMailbox(t.Context(), r.user, "INBOX")
		require.ErrorIs(t, err, errInjected)
		box.Name += "-" + string(record.ID)
		assert.Equal(t, []string{"INBOX", box.Name}, r.names(r.user))
		assert.Len(t, r.messages(box), 1)
	})
}

// A write that timed out may still be on its way. The fixture cannot hold one
// back inside Cassandra, so it sends each a second time, after the next step.
func TestStalledStepCannotLandAfterALaterOne(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		tr := r.plant(r.neighbour())
		r.Share(r.CreateMailbox(jamestest.NewUser(), "Team"), r.user, "lr")
		var mu sync.Mutex
		var writes []keyspace.Statement
		r.cluster.Intercept(func(st keyspace.Statement, send func() error) error {
			// Counters and compare-and-sets take no timestamp: docs/mail.md names that limit.
			if !st.Reads() && !strings.Contains(st.Text, " IF ") && !strings.Contains(st.Text, " + ?") && !strings.Contains(st.Text, keyspace.MarkTable) {
				mu.Lock()
				writes = append(writes, st)
				mu.Unlock()
			}
			return send()
		})
		replay := func(step string) {
			want := r.Dump()
			require.NotEmpty(t, writes)
			require.NoError(t, r.Session.ExecAll(t.Context(), writes))
			same(t, want, r.Dump(), step)
		}
		r.restore(r.deleteMessage(tr.own[1]), "")
		replay("the hide of a message")
		r.restore(r.deleteUser(r.user), "")
		replay("the hide of a user")
		r.deleteUser(r.user)
		replay("the restore of a user")
	})
}
