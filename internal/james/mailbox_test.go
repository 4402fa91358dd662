package james_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

func TestMailboxIsHiddenRestoredAndPurged(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		neighbour := r.neighbour()
		r.CreateMailbox(r.user, "Workshop")
		before := r.Dump()
		tr := r.plant(neighbour)
		live := r.Dump()

		id := r.deleteMailbox(tr.root)
		assert.Equal(t, []string{"INBOX", "Workshop"}, r.names(r.user))
		hidden := r.Dump()
		for _, line := range live {
			if !slices.Contains(hidden, line) {
				assert.Regexp(t, `^mailbox(pathv\d)? `, line, "only the first level goes")
			}
		}
		assert.Contains(t, r.ledger.Describe(r.get(id)), ledger.Fact{Label: "Messages", Value: "4"})
		r.restore(id, "")
		same(t, live, r.Dump())

		id = r.deleteMailbox(tr.root)
		plan, err := r.ledger.Plan(t.Context(), id, ledger.PurgeRequest{})
		require.NoError(t, err)
		same(t, hidden, r.Dump(), "a plan changes nothing")
		receipt := r.purge(id)
		same(t, before, r.Dump())

		assert.ElementsMatch(t, plan.Removed, receipt.Removed)
		for _, what := range []string{"messages", "attachments", "blobs"} {
			assert.Equal(t, kept(plan, what), kept(receipt, what))
		}
		rows, _ := receipt.TotalRemoved(ledger.RowUnit)
		assert.EqualValues(t, len(hidden)-len(before), rows)
		assert.Equal(t, []int64{2, 3}, []int64{removed(receipt, "messages"), removed(receipt, "attachments")})
		assert.Equal(t, map[string]int64{"it is also in a live mailbox": 1}, kept(receipt, "messages"))
		assert.Equal(t, map[string]int64{"another message has it too": 1}, kept(receipt, "attachments"))
		assert.Len(t, kept(receipt, "blobs"), 1)
	})
}

func TestCleanupGoesThroughManyPages(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		before := r.Dump()
		box := r.CreateMailbox(r.user, "Archive")
		r.Fill(box, 1100, jamestest.Mail{Seen: true})
		page, next, err := r.mail.Messages(t.Context(), r.user, "Archive", ledger.Page{Size: 1000})
		require.NoError(t, err)
		rest, end, err := r.mail.Messages(t.Context(), r.user, "Archive", ledger.Page{Size: 100, Token: next})
		require.NoError(t, err)
		assert.Equal(t, []int{1000, 100, 0}, []int{len(page), len(rest), len(end)})

		assert.EqualValues(t, 1100, removed(r.purge(r.deleteMailbox(box)), "messages"))
		same(t, before, r.Dump())
	})
}

func TestHidingCostsTheSameWhateverTheMailboxHolds(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		var statements atomic.Int64
		r.cluster.Intercept(func(st keyspace.Statement, send func() error) error {
			assert.NotRegexp(t, "messageidtable|imapuidtable|messagev", st.Text)
			statements.Add(1)
			return send()
		})
		cost := func(messages int) int64 {
			box := r.CreateMailbox(jamestest.NewUser(), "Archive")
			r.Fill(box, messages, jamestest.Mail{})
			statements.Store(0)
			r.deleteMailbox(box)
			return statements.Load()
		}
		assert.Equal(t, cost(1), cost(60))
	})
}

func TestRestoreRefusesANameThatJamesHasReused(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		tr := r.plant(r.neighbour())
		messages := r.messages(tr.root)
		id := r.deleteMailbox(tr.root)
		r.CreateMailbox(r.user, "Work.2026")
		hidden := r.Dump()

		_, err := r.tryRestore(id, "")
		require.ErrorIs(t, err, problem.Conflict)
		assert.ErrorContains(t, err, `"Work.2026"`)
		for _, bad := range []string{"a..b", "50%", "#news", strings.Repeat("x", 198)} {
			_, err = r.tryRestore(id, bad)
			assert.ErrorIs(t, err, problem.Invalid, bad)
		}
		_, err = r.ledger.Restore(t.Context(), ledger.Ref{ID: id}, ledger.RestoreRequest{Namespace: []string{"other@example.org"}})
		assert.ErrorIs(t, err, problem.Invalid)
		same(t, hidden, r.Dump())

		assert.Equal(t, "INBOX.Old", r.restore(id, " inbox.Old ").Restoration.Name)
		assert.Equal(t, []string{"INBOX", "INBOX.Old", "INBOX.Old.2026", "Work.2026"}, r.names(r.user))
		tr.root.Name = "INBOX.Old"
		assert.Equal(t, messages, r.messages(tr.root))
	})
}

func TestRestoreLooksBeforeItPromises(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		hollow, emptied := r.CreateMailbox(r.user, "Hollow"), r.CreateMailbox(r.user, "Emptied")
		lost := r.Fill(hollow, 2, jamestest.Mail{})[0]
		r.Fill(emptied, 2, jamestest.Mail{})
		first, second := r.deleteMailbox(hollow), r.deleteMailbox(emptied)
		r.Exec("DELETE FROM messagev3 WHERE messageid = ?", lost.ID)
		r.Exec("DELETE FROM messageidtable WHERE mailboxid = ?", emptied.ID)

		_, err := r.tryRestore(first, "")
		assert.ErrorContains(t, err, "1 of its 2 messages")
		_, err = r.tryRestore(second, "")
		assert.ErrorContains(t, err, "had 2 messages, and has 0 now")
		_, err = r.ledger.Restore(t.Context(), ledger.Ref{ID: first}, ledger.RestoreRequest{Force: true})
		require.NoError(t, err)
		assert.Equal(t, []string{"Hollow"}, r.names(r.user))
	})
}

func TestQuotaIsRightAfterJamesRecomputesIt(t *testing.T) {
	onLayouts(t, []string{"3.5"}, func(t *testing.T, r *rig) {
		inbox, restored, purged := r.neighbour().Mailbox, r.CreateMailbox(r.user, "A"), r.CreateMailbox(r.user, "B")
		size := r.Append(restored, jamestest.Mail{}).Size + r.Append(purged, jamestest.Mail{}).Size
		a, b := r.deleteMailbox(restored), r.deleteMailbox(purged)
		// James's task lists mailboxes by name, and so drops the hidden ones.
		r.Exec("UPDATE currentquota SET messagecount = messagecount - 2, storage = storage - ? WHERE quotaroot = ?", size, "#private&"+r.user)
		r.restore(a, "")
		r.counted(inbox, restored)
		r.purge(b)
		r.counted(inbox, restored)
	})
}

func TestWhatIsUnknownGetsNoRecord(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		ctx, m := t.Context(), r.neighbour()
		r.CreateMailbox(r.user, "Work.Plans")
		r.Exec("UPDATE messageidtable SET modseq = 7 WHERE mailboxid = ? AND uid = 7", m.Mailbox.ID)
		before := r.Dump()

		_, err := r.mail.DeleteUser(ctx, "nobody@example.org")
		assert.ErrorIs(t, err, problem.NotFound)
		_, err = r.mail.Erase(ctx, "nobody@example.org")
		assert.ErrorIs(t, err, problem.NotFound)
		_, err = r.mail.DeleteMailbox(ctx, "nobody@example.org", "INBOX")
		assert.ErrorContains(t, err, `no mailbox of a user "nobody@example.org"`)
		_, err = r.mail.DeleteMailbox(ctx, r.user, "work/plans")
		assert.ErrorIs(t, err, problem.NotFound)
		assert.ErrorContains(t, err, `but has "Work.Plans"`)
		_, err = r.mail.DeleteMailbox(ctx, r.user, "x' OR name > '")
		assert.ErrorIs(t, err, problem.NotFound)
		for _, bad := range []string{"", "a\x00b", "\xff", strings.Repeat("x", 70000)} {
			_, err = r.mail.DeleteMailbox(ctx, r.user, bad)
			assert.ErrorIs(t, err, problem.Invalid)
			_, err = r.mail.DeleteUser(ctx, bad)
			assert.ErrorIs(t, err, problem.Invalid)
		}
		for kind, uids := range map[*problem.Kind][][]int64{
			problem.NotFound: {{2}, {1, 2}, {7}}, problem.Invalid: {nil, {1, 0}}, problem.TooLarge: {make([]int64, james.MaxUIDs+1)},
		} {
			for _, some := range uids {
				_, err = r.mail.DeleteMessages(ctx, r.user, "INBOX", some)
				assert.ErrorIs(t, err, kind)
			}
		}
		assert.Empty(t, r.records())
		same(t, before, r.Dump())

		record, err := r.mail.DeleteMailbox(ctx, " "+strings.ToUpper(r.user)+"\n", "inbox ")
		require.NoError(t, err)
		assert.Equal(t, ledger.Path{Namespace: []string{r.user}, Name: "INBOX"}, record.Path)
		_, err = r.mail.DeleteMailbox(ctx, r.user, "INBOX")
		assert.ErrorContains(t, err, string(record.ID))
	})
}

func TestLongerRetentionOfAMailboxHoldsHoweverItIsDeleted(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		const year = 365 * 24 * time.Hour
		_, err := r.ledger.SetRule(t.Context(), policy.Rule{Selector: policy.Selector{Namespace: "*", Name: "Work.2026"}, Retention: new(timeparse.Duration(year))})
		require.NoError(t, err)
		neighbour := r.neighbour()
		tr := r.plant(neighbour)
		retention := func(id ledger.ID) time.Duration { return r.get(id).RetentionExpiresAt.Sub(r.get(id).DeletedAt) }
		assert.Equal(t, 14*24*time.Hour, retention(r.deleteMessage(neighbour)))
		assert.Equal(t, year, retention(r.deleteMessage(r.Append(tr.child, jamestest.Mail{}))))
		assert.Equal(t, year, retention(r.deleteMailbox(tr.root)))
	})
}

func TestPurgeWaitsForCommandsInFlight(t *testing.T) {
	r := newRig(t, jamestest.Open(t, jamestest.Mixed), james.Config{Settle: time.Hour})
	m := r.neighbour()
	id := r.deleteMailbox(m.Mailbox)
	r.orderPurge(id)
	r.work()
	assert.Equal(t, ledger.Purging, r.get(id).State)
	r.whole(m)
}

func TestStaleLedgerDestroysNoMail(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		m := r.neighbour()
		id := r.deleteMailbox(m.Mailbox)
		r.orderPurge(id)
		mark := r.Query("SELECT value FROM reprieve_mark WHERE name = 'ledger'")[0].Text("value")
		for name, tamper := range map[string]func(){
			"vanished": func() { r.Exec("DELETE FROM reprieve_mark WHERE name = 'ledger'") },
			"ahead": func() {
				r.Exec("INSERT INTO reprieve_mark (name, value) VALUES ('ledger', ?)", strings.Replace(mark, `"counter":`, `"counter":99`, 1))
			},
		} {
			tamper()
			r.work()
			status, err := r.ledger.Status(t.Context())
			require.NoError(t, err)
			require.True(t, status.Paused)
			assert.Contains(t, status.Pause.Reason, name)
			_, err = r.mail.Erase(t.Context(), r.user)
			assert.ErrorIs(t, err, ledger.ErrPaused)
			r.whole(m)
			require.NoError(t, r.ledger.Resume(t.Context()))
		}
		r.work()
		assert.Equal(t, ledger.Purged, r.get(id).State)
	})
}
