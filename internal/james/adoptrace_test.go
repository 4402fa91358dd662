package james_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/james/sweep"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
)

// readingAPin starts the statement with which adoption reads what a pin holds.
const readingAPin = "SELECT bodystartoctet"

// restoreAll adopts, and then restores every deletion, mailboxes first.
func (r *rig) restoreAll() {
	r.t.Helper()
	active := r.adopt()
	for _, entityType := range []string{james.MailboxType, james.MessageType} {
		for _, record := range active {
			if record.EntityType == entityType {
				r.restore(record.ID, "")
			}
		}
	}
}

func TestReplicaThatFallsBehindTakesNothingFromAnAdoptedMailbox(t *testing.T) {
	t.Parallel()
	r, _ := withExtension(t)
	work := r.CreateMailbox(r.user, "Work")
	r.Pin(longAgo, r.Fill(work, 2, jamestest.Mail{})...)
	was := r.messages(work)
	r.Unlink(work) // and no event follows

	r.before(readingAPin, func() { assert.NoError(t, r.mail.Adopt(t.Context())) })
	active := r.adopt()
	require.Len(t, active, 1)
	r.restore(active[0].ID, "")
	assert.Equal(t, was, r.messages(work))
}

func TestMailboxIsKeptWhenItsEventIsLostAndAnExpungeCameLater(t *testing.T) {
	t.Parallel()
	r, _ := withExtension(t)
	work := r.CreateMailbox(r.user, "Work")
	messages := r.Fill(work, 2, jamestest.Mail{})
	r.Pin(longAgo+time.Second, messages...)
	r.Pin(longAgo, messages[1])
	r.Expunge(messages[1])
	r.Unlink(work)

	require.Len(t, r.adopt(), 2)
	r.restoreAll()
	assert.Len(t, r.messages(work), 2)
}

func TestReplicasNeverLetTwoPinsGoEachForTheOther(t *testing.T) {
	t.Parallel()
	r, _ := withExtension(t)
	work := r.CreateMailbox(r.user, "Work")
	messages := r.Fill(work, 2, jamestest.Mail{})
	// One session deletes the mailbox while another expunges from it.
	r.Pin(time.Second, messages...)
	r.Pin(0, messages[0])

	r.before("DELETE FROM ", func() {
		r.Unlink(work)
		r.NoteDeletion(work, messages...)
		for _, m := range messages {
			r.Expunge(m)
		}
		assert.NoError(t, r.mail.Adopt(t.Context()))
	})
	r.adopt()
	require.NotEmpty(t, r.Query("SELECT uid FROM imapuidtable WHERE messageid = ?", messages[0].ID), "James's cleanup would destroy it")
	r.restoreAll()
	assert.Len(t, r.messages(work), 2)
}

func TestHookThatWasStoppedAddsNothingToTheNextDeletion(t *testing.T) {
	t.Parallel()
	r, _ := withExtension(t)
	work := r.CreateMailbox(r.user, "Work")
	messages := r.Fill(work, 2, jamestest.Mail{})
	for _, write := range r.HookWrites(longAgo, messages...)[:4] {
		require.NoError(t, r.Session.Exec(t.Context(), write))
	}
	r.deleteThroughJames(work, messages...)

	require.Len(t, r.adopt(), 1)
	r.restoreAll()
	assert.Len(t, r.Query("SELECT uid FROM imapuidtable"), 2)
	assert.Zero(t, r.notes())
}

// A scan is no snapshot, so it can pass the hook's note just before that is written, and still meet the listener's.
func TestMailboxIsNotTakenForEmptyBeforeItsPinIsSeen(t *testing.T) {
	t.Parallel()
	r, _ := withExtension(t)
	work := r.CreateMailbox(r.user, "Work")
	m := r.Append(work, jamestest.Mail{})
	was, hook := r.messages(work), r.HookWrites(0, m)
	r.Unlink(work)
	r.Expunge(m)
	r.NoteDeletion(work, m)
	r.Exec("UPDATE reprieve_note USING TIMESTAMP ? SET kind = 'mailbox' WHERE id = ?", // so that it is new however slow the test is
		time.Now().Add(time.Hour).UnixMicro(), r.Query("SELECT id FROM reprieve_note")[0].ID("id"))
	require.Empty(t, r.adopt())

	for _, write := range hook {
		require.NoError(t, r.Session.Exec(t.Context(), write))
	}
	r.restoreAll()
	assert.Equal(t, was, r.messages(work))
}

func TestFailedExpungeFromAMailboxThatReprieveHidLeavesNothing(t *testing.T) {
	t.Parallel()
	r, _ := withExtension(t)
	work := r.CreateMailbox(r.user, "Work")
	m := r.Append(work, jamestest.Mail{})
	r.Pin(longAgo, m)
	r.deleteMailbox(work)

	assert.Len(t, r.adopt(), 1)
	assert.Len(t, r.Query("SELECT uid FROM imapuidtable WHERE messageid = ?", m.ID), 1)
	assert.Zero(t, r.notes())
}

func TestMailAdoptedByALostDatabaseCanBeRescued(t *testing.T) {
	t.Parallel()
	r, inbox := withExtension(t)
	m := r.Append(inbox, jamestest.Mail{})
	r.expunge(m)
	require.Len(t, r.adopt(), 1)

	other := newRig(t, r.Keyspace, james.Config{})
	require.NoError(t, other.ledger.Resume(t.Context()))
	swept, err := other.sweeper().Sweep(t.Context(), sweep.Request{}, nil)
	require.NoError(t, err)
	require.Len(t, swept.DeletionIDs, 1)
	_, err = other.ledger.Restore(t.Context(), ledger.Ref{ID: swept.DeletionIDs[0]}, ledger.RestoreRequest{Namespace: []string{r.user}, Name: "Found"})
	require.NoError(t, err)
	assert.Equal(t, m.ID, r.messages(r.FindMailbox(r.user, "Found"))[0].ID)
}
