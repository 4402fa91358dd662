package james_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/james/sweep"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

const (
	minAge  = time.Hour
	longAgo = 2 * minAge
)

// withExtension returns a rig whose user has an INBOX.
func withExtension(t *testing.T) (*rig, *jamestest.Mailbox) {
	r := newRig(t, jamestest.OpenWithExtension(t), james.Config{MinAge: minAge})
	return r, r.CreateMailbox(r.user, "INBOX")
}

func (r *rig) adopt() []ledger.Record {
	r.t.Helper()
	require.NoError(r.t, r.mail.Adopt(r.t.Context()))
	return slices.DeleteFunc(r.records(), func(record ledger.Record) bool { return !record.State.Active() })
}

func (r *rig) expunge(m *jamestest.Message) {
	r.Pin(0, m)
	r.Expunge(m)
}

// deleteThroughJames leaves what James 3.8 does once its cleanup has run.
func (r *rig) deleteThroughJames(box *jamestest.Mailbox, messages ...*jamestest.Message) {
	if len(messages) > 0 {
		r.Pin(0, messages...)
	}
	r.Unlink(box)
	r.NoteDeletion(box, messages...)
	for _, m := range messages {
		r.Expunge(m)
	}
	r.Exec("DELETE FROM aclv2 WHERE id = ?", box.ID)
}

func (r *rig) notes() int { return len(r.Query("SELECT id FROM reprieve_note")) }

func TestAdoptionSurvivesAFailureAtAnyStatement(t *testing.T) {
	for name, remove := range map[string]func(*rig, *jamestest.Message){
		"message": func(r *rig, m *jamestest.Message) { r.Pin(time.Second, m); r.expunge(m) },
		"mailbox": func(r *rig, m *jamestest.Message) { r.Pin(time.Second, m); r.deleteThroughJames(m.Mailbox, m) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, _ := withExtension(t)
			everyStatement(r, func(f *fault) {
				box := r.CreateMailbox(jamestest.NewUser(), "Work")
				m := r.Append(box, jamestest.Mail{})
				remove(r, m)
				_ = f.during(r.mail.Adopt)
				require.NotEmpty(t, r.Query("SELECT uid FROM imapuidtable WHERE messageid = ?", m.ID), "%s: James's cleanup would destroy it", f)

				r.work()
				active := r.adopt()
				require.Len(t, active, 1, f)
				require.Equal(t, []string{name, james.UserActor}, []string{active[0].EntityType, active[0].DeletedBy}, f)
				require.Zero(t, r.notes(), f)
				r.restore(active[0].ID, "")
				require.Len(t, r.messages(box), 1, f)
				require.Len(t, r.Query("SELECT uid FROM imapuidtable WHERE messageid = ?", m.ID), 1, "%s: a pin is left", f)
			})
		})
	}
}

func TestRestoreOfAnAdoptedMailboxSurvivesAFailureAtAnyStatement(t *testing.T) {
	t.Parallel()
	r, _ := withExtension(t)
	everyStatement(r, func(f *fault) {
		box := r.CreateMailbox(jamestest.NewUser(), "Work")
		m := r.Append(box, jamestest.Mail{Keywords: []string{"$Urgent"}})
		was := r.messages(box)
		r.deleteThroughJames(box, m)
		if id := r.adopt()[0].ID; f.failRestore(id) {
			require.Empty(t, r.names(box.User), f)
			r.restore(id, "")
		}
		require.Equal(t, was, r.messages(box), f)
		r.counted(r.FindMailbox(box.User, "Work"))
	})
}

func TestJamesMayDieAtAnyStepOfADeletion(t *testing.T) {
	t.Parallel()
	r, inbox := withExtension(t)
	m := r.Append(inbox, jamestest.Mail{})
	before := r.Dump()
	for written := 1; written <= 4; written++ {
		for _, write := range r.HookWrites(longAgo, m)[:written] {
			require.NoError(t, r.Session.Exec(t.Context(), write))
		}
		assert.Empty(t, r.adopt(), "James had removed nothing")
		same(t, before, r.Dump(), "after %d writes of the hook", written)
	}

	for _, write := range r.HookWrites(0, m)[:3] {
		require.NoError(t, r.Session.Exec(t.Context(), write))
	}
	r.Pin(time.Minute, m)
	assert.Empty(t, r.adopt())
	assert.Len(t, r.Query("SELECT uid FROM imapuidtable WHERE messageid = ?", m.ID), 3, "James may still be at work on both")

	work := r.CreateMailbox(r.user, "Work")
	r.Share(work, "colleague@example.org", "lr")
	r.Pin(time.Minute, r.Append(work, jamestest.Mail{}))
	was := r.messages(work)
	r.Unlink(work) // and no event follows
	active := r.adopt()
	require.Len(t, active, 1)
	r.restore(active[0].ID, "")
	assert.Equal(t, was, r.messages(work))
	assert.Len(t, r.Query("SELECT key FROM aclv2 WHERE id = ?", r.FindMailbox(r.user, "Work").ID), 1)
}

func TestOnlyALiveCopyOfTheSameUserMakesAMove(t *testing.T) {
	t.Parallel()
	r, inbox := withExtension(t)
	moved := r.Append(inbox, jamestest.Mail{})
	r.Copy(moved, r.CreateMailbox(r.user, "Work"))
	r.expunge(moved)
	assert.Empty(t, r.adopt())
	assert.Len(t, r.Query("SELECT uid FROM imapuidtable WHERE messageid = ?", moved.ID), 1)

	given, hidden := r.Append(inbox, jamestest.Mail{}), r.Append(inbox, jamestest.Mail{})
	r.Copy(given, r.CreateMailbox(jamestest.NewUser(), "Team"))
	r.deleteMailbox(r.Copy(hidden, r.CreateMailbox(r.user, "Old")).Mailbox)
	r.expunge(given)
	r.expunge(hidden)
	assert.Len(t, r.adopt(), 3)
	assert.Zero(t, r.notes())
}

func TestOfTwoCopiesExpungedAtOnceOneIsKept(t *testing.T) {
	t.Parallel()
	r, inbox := withExtension(t)
	first := r.Append(inbox, jamestest.Mail{})
	second := r.Copy(first, r.CreateMailbox(r.user, "Work"))
	r.Pin(0, first)
	r.Pin(0, second)
	r.Expunge(first)
	assert.Empty(t, r.adopt(), "so far it is a move")
	r.Expunge(second)
	active := r.adopt()
	require.Len(t, active, 1)
	r.restore(active[0].ID, "")
	r.whole(second)
}

func TestReplicasThatAdoptAtOnceMakeEachDeletionOnce(t *testing.T) {
	t.Parallel()
	r, inbox := withExtension(t)
	messages := r.Fill(inbox, 20, jamestest.Mail{})
	r.Pin(0, messages...)
	for _, m := range messages {
		r.Expunge(m)
	}
	var replicas sync.WaitGroup
	for range 3 {
		replicas.Go(func() { assert.NoError(t, r.mail.Adopt(t.Context())) })
	}
	replicas.Wait()
	assert.Len(t, r.adopt(), len(messages))
	assert.Len(t, r.Query("SELECT uid FROM imapuidtable"), len(messages))
	assert.Zero(t, r.notes())
}

func TestExpungeBeforeTheDeletionOfItsMailboxStaysApart(t *testing.T) {
	t.Parallel()
	r, _ := withExtension(t)
	before := r.Dump()
	work := r.CreateMailbox(r.user, "Work")
	r.expunge(r.Append(work, jamestest.Mail{Attachments: 1}))
	r.deleteThroughJames(work)
	active := r.adopt()
	require.Len(t, active, 2)
	mailbox, message := active[0], active[1]
	require.Equal(t, []string{"Work", "Work/1"}, []string{mailbox.Name, message.Name})

	r.restore(mailbox.ID, "")
	assert.Empty(t, r.messages(work))
	assert.Equal(t, "Work/2", r.restore(message.ID, "").Restoration.Name, "it finds its mailbox under the new id")

	r.purge(r.deleteMailbox(work))
	for _, table := range []string{"messagev3", "imapuidtable", "attachmentv2"} {
		assert.Equal(t, jamestest.Grep(before, table), jamestest.Grep(r.Dump(), table))
	}
}

func TestRuleForAMailboxSetsTheRetentionOfWhatIsExpunged(t *testing.T) {
	t.Parallel()
	r, inbox := withExtension(t)
	for selector, retention := range map[policy.Selector]time.Duration{{Name: "Drafts"}: 0, {Namespace: r.user}: time.Hour, {Name: "Drafts/2"}: time.Minute} {
		_, err := r.ledger.SetRule(t.Context(), policy.Rule{Selector: selector, Retention: new(timeparse.Duration(retention))})
		require.NoError(t, err)
	}
	for _, m := range append(r.Fill(r.CreateMailbox(r.user, "Drafts"), 2, jamestest.Mail{}), r.Append(inbox, jamestest.Mail{})) {
		r.expunge(m)
	}
	windows := map[string]time.Duration{}
	for _, record := range r.adopt() {
		windows[record.Name] = record.RetentionExpiresAt.Sub(record.DeletedAt)
	}
	assert.Equal(t, map[string]time.Duration{"Drafts/1": 0, "Drafts/2": time.Minute, "INBOX/1": time.Hour}, windows)
}

func TestPauseDoesNotStopAdoptionButAStaleLedgerDoes(t *testing.T) {
	t.Parallel()
	r, inbox := withExtension(t)
	r.expunge(r.Append(inbox, jamestest.Mail{}))
	stranger := newRig(t, r.Keyspace, james.Config{})
	require.ErrorContains(t, stranger.mail.Adopt(t.Context()), "another ledger")
	assert.Empty(t, stranger.records())

	require.NoError(t, r.ledger.Pause(t.Context(), ""))
	assert.Len(t, r.adopt(), 1)
}

func TestSweepAndGCSpareWhatIsNotYetAdopted(t *testing.T) {
	t.Parallel()
	r, _ := withExtension(t)
	const age = 100 * 24 * time.Hour
	work := r.CreateOldMailbox(r.user, "Work", age)
	r.deleteThroughJames(work, r.Append(work, jamestest.Mail{Age: age, Attachments: 1}))
	before := r.DumpAll()

	sweeper := r.sweeper()
	report, err := sweeper.Sweep(t.Context(), sweep.Request{}, nil)
	require.NoError(t, err)
	assert.Zero(t, report.Deletions)
	_, err = sweeper.Collect(t.Context(), sweep.CollectRequest{}, nil)
	require.NoError(t, err)
	same(t, before, r.DumpAll())
}

func TestErasureTakesWhatIsNotYetAdopted(t *testing.T) {
	t.Parallel()
	r, inbox := withExtension(t)
	r.expunge(r.Append(inbox, jamestest.Mail{Text: "expunged"}))
	r.Pin(0, r.Append(inbox, jamestest.Mail{Text: "its deletion failed"}))
	work := r.CreateMailbox(r.user, "Work")
	r.deleteThroughJames(work, r.Append(work, jamestest.Mail{}))

	_, err := r.mail.Erase(t.Context(), r.user)
	require.NoError(t, err)
	r.work()
	assert.Empty(t, r.mentions())
	assert.Empty(t, r.Query("SELECT messageid FROM messagev3"))
}
