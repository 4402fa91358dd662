package james_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/sweep"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// erase returns an erasure once all of its purges have ended.
func (r *rig) erase() james.Erasure {
	r.t.Helper()
	e, err := r.mail.Erase(r.t.Context(), r.user)
	require.NoError(r.t, err)
	r.work()
	for _, id := range append(e.Earlier, e.Deletion.ID) {
		require.False(r.t, r.get(id).State.Active())
	}
	e.Deletion = r.get(e.Deletion.ID)
	return e
}

// onSQLiteFile returns a rig, and a function that counts the database's files that name its user or a subject.
func onSQLiteFile(t *testing.T) (r *rig, mentions func() int) {
	dir := t.TempDir()
	r = newRigOn(t, "sqlite:"+filepath.Join(dir, "reprieve.db"), jamestest.Open(t, "3.8"), withBlobs(t))
	return r, func() int {
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		var files []string
		for _, entry := range entries {
			// Closing the shared memory file would end SQLite's locks on it, and it holds no row.
			if filepath.Ext(entry.Name()) != ".db-shm" {
				bytes, err := os.ReadFile(filepath.Join(dir, entry.Name()))
				require.NoError(t, err)
				files = append(files, string(bytes))
			}
		}
		return len(jamestest.Grep(files, r.user)) + len(jamestest.Grep(files, "dear diary"))
	}
}

// idle works until nothing waits but dead letters.
func (r *rig) idle() {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(t *assert.CollectT) {
		_ = r.ledger.Step(r.t.Context()) // a failure shows in its record
		soon, err := sqldb.Value[int64](r.db.Read(r.t.Context()), "SELECT COUNT(*) FROM event_delivery WHERE due_at < ?", time.Now().Add(time.Minute))
		require.NoError(t, err)
		assert.Zero(t, soon)
	}, time.Minute, 50*time.Millisecond)
}

func TestErasureLeavesNoNameInSQLitesFiles(t *testing.T) {
	t.Parallel()
	r, mentions := onSQLiteFile(t)
	inbox := r.CreateMailbox(r.user, "INBOX")
	r.restore(r.deleteMessage(r.Append(inbox, jamestest.Mail{Text: "dear diary"})), "")
	r.deleteMessage(r.Append(inbox, jamestest.Mail{Text: "dear diary"}))
	r.deleteUser(r.user)
	require.Positive(t, mentions())

	r.erase()
	r.idle()
	assert.Zero(t, mentions())
}

func TestErasureThatEndsAfterARetryLeavesNoNameInSQLitesFiles(t *testing.T) {
	t.Parallel()
	r, mentions := onSQLiteFile(t)
	r.Append(r.CreateMailbox(r.user, "INBOX"), jamestest.Mail{})
	e, err := r.mail.Erase(t.Context(), r.user)
	require.NoError(t, err)
	r.cluster.Intercept(func(st keyspace.Statement, send func() error) error {
		if strings.Contains(st.Text, "messageidtable") {
			return errInjected
		}
		return send()
	})
	r.idle()
	require.Equal(t, ledger.CleanupFailed, r.get(e.Deletion.ID).CleanupStatus)

	r.cluster.Intercept(nil)
	r.work()
	r.idle()
	require.Equal(t, ledger.Purged, r.get(e.Deletion.ID).State)
	assert.Zero(t, mentions())
}

func TestErasureBlanksARescueIntoItsUser(t *testing.T) {
	t.Parallel()
	r := newRig(t, jamestest.Open(t, "3.5"), withBlobs(t))
	r.Expunge(r.Append(r.CreateMailbox(r.user, "INBOX"), jamestest.Mail{Text: "expunged"}))
	swept, err := r.sweeper().Sweep(t.Context(), sweep.Request{}, nil)
	require.NoError(t, err)
	_, err = r.ledger.Restore(t.Context(), ledger.Ref{ID: swept.DeletionIDs[0]}, ledger.RestoreRequest{Namespace: []string{r.user}, Name: "Found"})
	require.NoError(t, err)

	r.erase()
	assert.Empty(t, r.mentions())
}

func TestErasureTakesWhatJamesWasDeletingMeanwhile(t *testing.T) {
	t.Parallel()
	r, inbox := withExtension(t)
	messages := r.Fill(inbox, 2, jamestest.Mail{})
	hooks := [][]keyspace.Statement{r.HookWrites(time.Minute, messages[0]), r.HookWrites(time.Minute, messages[1])}
	e, err := r.mail.Erase(t.Context(), r.user)
	require.NoError(t, err)
	for i, hook := range hooks { // the first is adopted before the erasure's purge, and the second is not
		r.adopt()
		for _, write := range hook {
			require.NoError(t, r.Session.Exec(t.Context(), write))
		}
		r.Expunge(messages[i])
	}

	r.idle()
	assert.Empty(t, r.adopt())
	assert.EqualValues(t, 2, removed(*r.get(e.Deletion.ID).Receipt, "messages"))
	assert.Empty(t, r.mentions())
}

func TestErasureSaysThatARuleStillNamesItsUser(t *testing.T) {
	t.Parallel()
	r := newRig(t, jamestest.Open(t, "3.8"), james.Config{})
	r.CreateMailbox(r.user, "INBOX")
	for _, namespace := range []string{strings.ToUpper(r.user), "*@example.org"} {
		_, err := r.ledger.SetRule(t.Context(), policy.Rule{Selector: policy.Selector{Namespace: namespace}, Retention: new(timeparse.Duration(time.Hour))})
		require.NoError(t, err)
	}
	assert.Equal(t, []int64{1}, slices.Collect(maps.Values(kept(*r.erase().Deletion.Receipt, "rules"))))
}

func TestErasureHasOneReceiptForAllOfAUsersMail(t *testing.T) {
	t.Parallel()
	r := newRig(t, jamestest.Open(t, "3.8"), james.Config{})
	inbox, work, dead := r.CreateMailbox(r.user, "INBOX"), r.CreateMailbox(r.user, "Work"), r.CreateMailbox(r.user, "Dead")
	r.Append(dead, jamestest.Mail{})
	r.Unlink(dead)
	_, err := r.sweeper().Sweep(t.Context(), sweep.Request{}, nil)
	require.NoError(t, err)
	r.deleteMessage(r.Append(inbox, jamestest.Mail{}))
	r.Copy(r.Append(inbox, jamestest.Mail{}), work)
	r.deleteMailbox(work)
	r.deleteUser(r.user)

	e := r.erase()
	require.Len(t, e.Earlier, 4)
	assert.EqualValues(t, 3, removed(*e.Deletion.Receipt, "messages"))
	assert.Empty(t, kept(*e.Deletion.Receipt, "messages"))
	assert.Empty(t, r.mentions())
}

func TestErasureRemovesUnsharedBlobsThatNoDeliveryCanBeUsing(t *testing.T) {
	t.Parallel()
	config := withBlobs(t)
	config.MinAge, config.BlobNote = time.Hour, func(id string) string { return blobs.Waiting(id, blobs.DefaultGeneration) }
	r := newRig(t, jamestest.Open(t, "3.8"), config)
	inbox, other := r.CreateMailbox(r.user, "INBOX"), r.CreateMailbox(jamestest.NewUser(), "INBOX")
	r.deleteMessage(r.Append(inbox, jamestest.Mail{Text: "confidential", Attachments: 1, Age: longAgo}))
	for _, box := range []*jamestest.Mailbox{inbox, other} {
		r.Append(box, jamestest.Mail{Text: "a newsletter", Age: longAgo})
	}
	// A delivery to someone else has just stored the same content, and has yet to refer to it.
	arriving := r.Append(inbox, jamestest.Mail{Text: "arriving", Age: longAgo})
	for _, id := range []string{arriving.HeaderBlob, arriving.BodyBlob} {
		r.Exec("UPDATE blobparts SET data = ? WHERE id = ? AND chunknumber = 0", []byte("arriving"), id)
	}

	receipt := *r.erase().Deletion.Receipt
	dump := r.DumpAll()
	assert.Empty(t, jamestest.Grep(dump, "confidential"))
	assert.Len(t, jamestest.Grep(jamestest.Grep(dump, "blobparts "), "a newsletter"), 2)
	assert.Len(t, jamestest.Grep(dump, "arriving"), 2)
	assert.EqualValues(t, 3, removed(receipt, "blobs"))
	waiting := blobs.Waiting(arriving.BodyBlob, blobs.DefaultGeneration)
	assert.Equal(t, map[string]int64{"other mail has the same content": 2, waiting: 2}, kept(receipt, "blobs"))
}

func TestErasureReportsMailThatItCannotAttribute(t *testing.T) {
	t.Parallel()
	r := newRig(t, jamestest.Open(t, "3.5"), withBlobs(t))
	r.CreateMailbox(r.user, "INBOX")
	work := r.CreateMailbox(r.user, "Work")
	r.Append(work, jamestest.Mail{Text: "whose is it"})
	r.Unlink(work)
	r.Unlink(r.CreateMailbox(r.user, "Empty"))
	_, err := r.sweeper().Sweep(t.Context(), sweep.Request{}, nil)
	require.NoError(t, err)

	e := r.erase()
	assert.Equal(t, []ledger.ID{r.search("whose is it")[0].ID}, e.Unattributed)
	assert.Len(t, kept(*e.Deletion.Receipt, "deletions"), 1)
}
