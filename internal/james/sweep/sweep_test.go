package sweep_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/survey"
	"github.com/reprieve-project/reprieve/internal/james/sweep"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
)

// The oracle is a dump of the keyspace from before the leftovers were planted.
func TestEveryKindIsFoundAndRemoved(t *testing.T) {
	engines := []string{"sqlite", "postgres", "mysql", "h2"}
	for i, layout := range jamestest.Layouts {
		t.Run(layout, func(t *testing.T) {
			r := rigOn(t, jamestest.Open(t, layout), engines[i], blobs.InCassandra, storage.S3Config{})
			l := r.plantLive()
			before, blobsBefore := r.rows(), jamestest.Grep(r.DumpAll(), "chunknumber=")
			clean := r.check()
			require.True(t, clean.Clean(), "invented: %+v", clean)
			assert.EqualValues(t, 3, clean.Young)

			deadMailboxes := r.plantLeftovers(l)
			planted := r.rows()
			want := added(before, planted)
			found := r.check()
			require.Equal(t, want, byTable(found.Dangling))
			assert.Equal(t, deadMailboxes, found.DeadMailboxes)
			assert.Empty(t, found.Damaged)

			dry, err := r.sweeper.Sweep(t.Context(), sweep.Request{DryRun: true}, nil)
			require.NoError(t, err)
			swept := r.sweep()
			require.Equal(t, deadMailboxes+1, swept.Deletions, "one for each dead mailbox, and one batch")
			assert.Equal(t, swept.Deletions, dry.Deletions)
			assert.Empty(t, dry.DeletionIDs)

			retained := r.check()
			assert.True(t, retained.Clean(), "retained deletions are left out: %+v", retained)
			assert.Zero(t, r.sweep().Deletions)
			require.NoError(t, r.ledger.Step(t.Context()))
			batch := swept.DeletionIDs[deadMailboxes]
			plan, err := r.ledger.Plan(t.Context(), batch, ledger.PurgeRequest{})
			require.NoError(t, err)
			require.Equal(t, planted, r.rows(), "nothing goes before the deadline")

			receipt := r.purge(batch)
			assert.Equal(t, removedRows(plan), removedRows(receipt))
			for _, tally := range r.purge(swept.DeletionIDs[:deadMailboxes]...).Removed {
				receipt.Remove(tally)
			}
			require.Equal(t, before, r.rows())
			assert.Equal(t, want, removedRows(receipt))

			r.collect(sweep.CollectRequest{})
			all := r.DumpAll()
			assert.Empty(t, jamestest.Grep(all, marker))
			assert.Equal(t, blobsBefore, jamestest.Grep(all, "chunknumber="))
			again := r.check()
			assert.True(t, again.Clean(), "%+v", again)
		})
	}
}

func TestLargeTablesAreScannedByRange(t *testing.T) {
	r := newRig(t, "3.5")
	box := r.mailbox(jamestest.NewUser(), "INBOX")
	messages := r.Fill(box, 1200, jamestest.Mail{Age: old, Seen: true})
	var orphans []keyspace.ID
	for _, m := range messages[:1100] {
		orphans = append(orphans, m.ID)
	}
	require.NoError(t, r.Session.ExecAll(t.Context(), keyspace.In("DELETE FROM imapuidtable WHERE messageid IN ?", orphans)))
	r.Exec("DELETE FROM messageidtable WHERE mailboxid = ? AND uid <= 1100", box.ID)

	var last keyspace.Progress
	report, err := r.sweeper.Sweep(t.Context(), sweep.Request{}, func(p keyspace.Progress) {
		assert.GreaterOrEqual(t, p.Percent, last.Percent)
		last = p
	})
	require.NoError(t, err)
	assert.Equal(t, survey.Counts{{Table: "message_fast_view_projection", Rows: 1100}, {Table: "messagev2", Rows: 1100, Bytes: 1100 * messages[0].Size}}, report.Dangling)
	assert.EqualValues(t, 100, report.Messages)
	assert.EqualValues(t, 2, report.Deletions, "batches")
	assert.Equal(t, report.RowsScanned, last.Rows)
}

func TestDamageIsFound(t *testing.T) {
	r := newRig(t, jamestest.Mixed)
	box := r.mailbox(jamestest.NewUser(), "INBOX")
	var m [5]*jamestest.Message
	for i := range m {
		m[i] = r.Append(box, jamestest.Mail{Age: old, Attachments: 1})
	}
	r.drop("messageid = ?", m[0].ID, "messagev3")
	r.drop("idasuuid = ?", keyspace.AttachmentKey(m[1].Attachments[0].ID), "attachmentv2")
	r.drop("id = ?", m[2].BodyBlob, "blobparts")
	r.drop("id = ?", m[3].Attachments[0].Blob, "blobs")
	rowless := r.mailbox(box.User, "Rowless")
	r.Append(rowless, jamestest.Mail{Age: old})
	r.drop("id = ?", rowless.ID, "mailbox")

	example := func(m *jamestest.Message, missing string) survey.Example {
		return survey.Example{User: box.User, Mailbox: "INBOX", MailboxID: box.ID, UID: m.UID, MessageID: m.ID, Missing: missing}
	}
	report := r.check()
	found := map[survey.Problem][]survey.Example{}
	for _, d := range report.Damaged {
		found[d.Problem] = d.Examples
	}
	assert.Equal(t, []survey.Example{example(m[0], "")}, found[survey.NoContent])
	assert.Equal(t, []survey.Example{example(m[1], keyspace.AttachmentKey(m[1].Attachments[0].ID).String())}, found[survey.NoAttachment])
	assert.ElementsMatch(t, []survey.Example{example(m[2], m[2].BodyBlob), example(m[3], m[3].Attachments[0].Blob)}, found[survey.NoBlob])
	assert.Equal(t, []survey.Example{{User: box.User, Mailbox: "Rowless", MailboxID: rowless.ID}}, found[survey.NoMailboxRow])
	assert.Empty(t, report.Dangling, "damaged mail is not swept")

	t.Run("an attachment may expire", func(t *testing.T) {
		r.Exec("UPDATE attachmentv2 USING TTL 9999 SET size = 1 WHERE idasuuid = ?", keyspace.AttachmentKey(m[4].Attachments[0].ID))
		assert.Len(t, r.check().Damaged, len(report.Damaged)-1)
	})
	t.Run("a failed read is no verdict", func(t *testing.T) {
		defer r.dieAt(0, func(st keyspace.Statement) bool { return strings.Contains(st.Text, "FROM mailbox LIMIT") })()
		_, err := r.sweeper.Sweep(t.Context(), sweep.Request{}, nil)
		assert.ErrorIs(t, err, errFault)
		records, _, err := r.ledger.List(t.Context(), ledger.Filter{})
		require.NoError(t, err)
		assert.Empty(t, records)
	})
}

func TestRetainedAndHeldMailIsNotTouched(t *testing.T) {
	r := newRig(t, "3.9")
	ctx, user := t.Context(), jamestest.NewUser()
	inbox, hidden, held, dead := r.mailbox(user, "INBOX"), r.mailbox(user, "Hidden"), r.mailbox(user, "Held"), r.mailbox(user, "Dead")
	mail := jamestest.Mail{Age: old, Attachments: 1}
	r.Copy(r.Append(hidden, mail), dead)
	oneSided := r.Append(held, mail)
	r.Copy(oneSided, dead)
	r.Exec("DELETE FROM imapuidtable WHERE messageid = ? AND mailboxid = ?", oneSided.ID, held.ID)
	pinned := r.Append(inbox, mail)
	_, err := r.mail.DeleteMailbox(ctx, user, "Hidden")
	require.NoError(t, err)
	_, err = r.mail.DeleteMessages(ctx, user, "INBOX", []int64{pinned.UID})
	require.NoError(t, err)
	r.Unlink(held)
	r.Unlink(dead)
	content := func() []string { return jamestest.Grep(r.DumpAll(), "attachment") }
	before := content()

	swept, err := r.sweeper.Sweep(ctx, sweep.Request{MinAge: anyAge}, nil)
	require.NoError(t, err)
	require.EqualValues(t, 2, swept.Deletions)
	assert.EqualValues(t, 2, swept.Retained)
	_, err = r.ledger.Hold(ctx, ledger.Ref{ID: r.deletionOf(held).ID}, "litigation")
	require.NoError(t, err)
	r.purge(r.deletionOf(dead).ID)
	assert.Empty(t, r.collect(sweep.CollectRequest{Request: sweep.Request{MinAge: anyAge}}).Removed)
	assert.Equal(t, before, content())
	assert.Empty(t, jamestest.Grep(r.Dump(), dead.ID.String()))

	standalone, err := survey.Run(ctx, r.Session, survey.Options{})
	require.NoError(t, err)
	assert.EqualValues(t, 3, standalone.DeadMailboxes)
	assert.Contains(t, standalone.Notes[0], "cannot tell")
}

func TestWhatChangesDuringTheScanIsSpared(t *testing.T) {
	r := newRig(t, "3.9")
	user := jamestest.NewUser()
	inbox, box := r.mailbox(user, "INBOX"), r.mailbox(user, "Box")
	r.Append(box, jamestest.Mail{Age: old})
	late := r.Append(r.mailbox(user, "Source"), jamestest.Mail{Age: old, Attachments: 1})
	r.Expunge(late)

	r.before(1, "FROM mailbox LIMIT", func() { // the last table, so the indexes are read
		r.Copy(late, inbox)
		_, err := r.mail.DeleteMailbox(t.Context(), user, "Box")
		assert.NoError(t, err)
	})
	report := r.sweep()
	assert.Empty(t, report.Dangling)
	assert.Zero(t, report.Deletions)
}

// The message is old, so the minimum age does not protect it.
func TestCopyInFlightIsGivenTimeToLand(t *testing.T) {
	r := newRig(t, "3.9")
	inbox := r.mailbox(jamestest.NewUser(), "INBOX")
	message := r.Append(r.mailbox(inbox.User, "Source"), jamestest.Mail{Age: old})
	r.Expunge(message)

	const settle = time.Second
	var scanned, looked time.Time
	r.cluster.Intercept(func(st keyspace.Statement, send func() error) error {
		if strings.Contains(st.Text, "FROM mailbox LIMIT") {
			scanned = time.Now()
		} else if strings.Contains(st.Text, "FROM imapuidtable WHERE messageid = ?") {
			looked = time.Now()
			r.Copy(message, inbox)
		}
		return send()
	})
	session, err := r.cluster.Session(t.Context())
	require.NoError(t, err)
	report, err := survey.Run(t.Context(), session, survey.Options{MinAge: sweep.DefaultMinAge, Settle: settle})
	require.NoError(t, err)
	assert.Empty(t, report.Dangling)
	assert.GreaterOrEqual(t, looked.Sub(scanned), settle)
}

// In 3.9 an attachment names one message, though an old one can serve many.
func TestAttachmentOfAHeldMailboxSurvivesAnothersPurge(t *testing.T) {
	r := newRig(t, "3.9")
	first, held := r.mailbox(jamestest.NewUser(), "First"), r.mailbox(jamestest.NewUser(), "Held")
	original := r.Append(first, jamestest.Mail{Age: old, Attachments: 1})
	r.Append(held, jamestest.Mail{Age: old, Reuse: original.Attachments})
	r.Unlink(first)
	r.Unlink(held)
	r.sweep()

	r.purge(r.deletionOf(first).ID)
	require.Len(t, r.Query("SELECT id FROM attachmentv2"), 1)
	r.purge(r.deletionOf(held).ID)
	assert.Empty(t, r.Query("SELECT id FROM attachmentv2"))
}

func TestForgottenBlobStoreIsToldBeforeTheScan(t *testing.T) {
	r := rigOn(t, jamestest.Open(t, "3.9"), "sqlite", "file://"+t.TempDir(), storage.S3Config{})
	r.Append(r.mailbox(jamestest.NewUser(), "INBOX"), jamestest.Mail{Age: old})
	report, err := r.sweeper.Check(t.Context(), sweep.CheckRequest{}, func(p keyspace.Progress) { assert.Zero(t, p.Rows) })
	assert.ErrorContains(t, err, "--blobs")
	assert.Zero(t, report.Messages)
}

func TestWhatComesBackBeforeThePurgeIsKept(t *testing.T) {
	r := newRig(t, jamestest.Mixed)
	ctx, user := t.Context(), jamestest.NewUser()
	inbox := r.mailbox(user, "INBOX")
	repaired, hidden, nameOnly := r.mailbox(user, "Repaired"), r.mailbox(user, "Hidden"), r.mailbox(user, "Reused")
	mail := jamestest.Mail{Age: old, Attachments: 1}
	copied := r.Append(r.mailbox(user, "Source"), mail)
	r.Expunge(copied)
	r.insert(values{"mailboxid": inbox.ID, "messageid": copied.ID, "size": 1}, "pop3metadata")
	r.insert(values{"idasuuid": keyspace.AttachmentKey("adopted"), "id": "adopted", "size": 1}, "attachmentv2")
	for _, m := range []*jamestest.Mailbox{repaired, hidden} {
		r.Append(m, mail)
		r.Unlink(m)
	}
	r.drop("id = ?", nameOnly.ID, "mailbox")
	swept := r.sweep()
	require.EqualValues(t, 4, swept.Deletions)
	assert.Equal(t, ledger.Path{Namespace: []string{user}, Name: "Reused"}, r.deletionOf(nameOnly).Path)
	assert.Equal(t, []string{user}, r.deletionOf(repaired).Namespace, "its threads name the user")

	r.Copy(copied, inbox)
	r.insert(values{"id": keyspace.AttachmentKey("adopted"), "owner": user}, "attachmentowners")
	for _, m := range []*jamestest.Mailbox{repaired, hidden} {
		r.Exec("INSERT INTO mailbox (id, mailboxbase, name, uidvalidity) VALUES (?, {namespace: '#private', user: ?}, ?, 1)", m.ID, user, m.Name)
		r.Exec("INSERT INTO mailboxpathv3 (namespace, user, mailboxname, mailboxid, uidvalidity) VALUES ('#private', ?, ?, ?, 1)", user, m.Name, m.ID)
	}
	_, err := r.mail.DeleteMailbox(ctx, user, "Hidden")
	require.NoError(t, err)
	r.CreateMailbox(user, "Reused")
	before := r.rows()

	receipt := r.purge(swept.DeletionIDs...)
	assert.Equal(t, map[string]int64{"annotation": 1}, added(r.rows(), before), "only the row of the mailbox that stayed dead goes")
	var reasons []string
	for _, kept := range receipt.Kept {
		reasons = append(reasons, kept.Reason)
	}
	assert.ElementsMatch(t, []string{
		"it has come back, and is live", "it has come back, and belongs to a later deletion", "it is also in a live mailbox", "something refers to it again",
	}, reasons)
}

func TestTwoSweepsDoNotRecordTheSameRows(t *testing.T) {
	r := newRig(t, "3.9")
	box := r.mailbox(jamestest.NewUser(), "INBOX")
	r.Expunge(r.Append(box, jamestest.Mail{Age: old}))
	r.Unlink(box)

	var rival sweep.Report
	r.before(1, "FROM imapuidtable WHERE messageid = ?", func() { rival, _ = r.sweeper.Sweep(t.Context(), sweep.Request{}, nil) })
	report, err := r.sweeper.Sweep(t.Context(), sweep.Request{}, nil)
	assert.ErrorContains(t, err, "another sweep")
	assert.EqualValues(t, 2, rival.Deletions)
	assert.Zero(t, report.Deletions)
}

func TestStaleLedgerNeitherSweepsNorCollects(t *testing.T) {
	r := newRig(t, "3.9")
	box := r.mailbox(jamestest.NewUser(), "Box")
	r.Append(box, jamestest.Mail{Age: old})
	r.drop("messageid = ?", r.Append(box, jamestest.Mail{Age: old}).ID, "messagev3", "imapuidtable")
	_, err := r.mail.DeleteMailbox(t.Context(), box.User, "Box")
	require.NoError(t, err)
	require.NoError(t, r.ledger.Mark(t.Context()))
	before := r.DumpAll()

	stale := rigOn(t, r.Keyspace, "sqlite", blobs.InCassandra, storage.S3Config{})
	_, err = stale.sweeper.Sweep(t.Context(), sweep.Request{}, nil)
	assert.ErrorIs(t, err, ledger.ErrPaused)
	_, err = stale.sweeper.Collect(t.Context(), sweep.CollectRequest{}, nil)
	assert.ErrorIs(t, err, ledger.ErrPaused)
	assert.Equal(t, before, r.DumpAll())

	_, err = stale.sweeper.Check(t.Context(), sweep.CheckRequest{Keyspace: "another"}, nil)
	assert.ErrorIs(t, err, problem.Invalid)
}

// Each run dies some writes further on than the last did, so the runs together
// stop at points all through the purges.
func TestPurgeSurvivesBeingKilled(t *testing.T) {
	r := newRig(t, jamestest.Mixed)
	l := r.plantLive()
	before := r.rows()
	r.plantLeftovers(l)
	r.order(r.sweep().DeletionIDs...)

	deaths := 0
	for n := int64(1); ; n += stride(2) {
		died := r.dieAt(n, writes)
		ctx, kill := context.WithCancel(t.Context())
		r.onFault = kill
		_ = r.ledger.Step(ctx)
		kill()
		if died() {
			deaths++
		}
		require.Empty(t, added(r.rows(), before), "live rows lost after %d writes", n)
		status, _, err := r.ledger.List(t.Context(), ledger.Filter{States: []ledger.State{ledger.Purging}})
		require.NoError(t, err)
		if len(status) == 0 {
			break
		}
	}
	assert.Greater(t, deaths, 5)
	assert.Equal(t, before, r.rows())
}
