package james_test

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/sweep"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// withBlobs returns the settings of a server that can read James's blobs.
func withBlobs(t testing.TB) james.Config {
	store, err := blobs.Open(t.Context(), blobs.InCassandra, storage.S3Config{})
	require.NoError(t, err)
	return james.Config{Blobs: store}
}

func (r *rig) sweeper() *sweep.Sweeper {
	return sweep.New(r.ledger, r.cluster, r.mail, sweep.Config{Blobs: withBlobs(r.t).Blobs, Generation: blobs.DefaultGeneration, Log: slog.New(slog.DiscardHandler)})
}

func (r *rig) search(text string) []ledger.Record {
	r.t.Helper()
	records, _, err := r.ledger.List(r.t.Context(), ledger.Filter{Search: text})
	require.NoError(r.t, err)
	return records
}

func TestSubjectIsKeptOnlyWhileItsDeletionIsActive(t *testing.T) {
	t.Parallel()
	for _, engine := range testserver.Engines {
		t.Run(engine, func(t *testing.T) {
			r := newRigOn(t, testserver.Database(t, engine), jamestest.OpenWithExtension(t), withBlobs(t))
			inbox, work := r.CreateMailbox(r.user, "INBOX"), r.CreateMailbox(r.user, "Work")
			restored := r.deleteMessage(r.Append(inbox, jamestest.Mail{Text: "Geheime Größe 1"}))
			purged := r.deleteMessage(r.Append(inbox, jamestest.Mail{Text: "Geheime Größe 2"}))
			r.deleteThroughJames(work, append(r.Fill(work, 1, jamestest.Mail{Text: "Geheime Größe 3"}), r.Fill(work, 3, jamestest.Mail{})...)...)
			folder := r.adopt()[0].ID
			assert.Len(t, r.search("GEHEIME GRÖß"), 3)
			assert.Len(t, r.search("sender@"), 3)
			assert.Nil(t, r.get(purged).Summary, "a webhook would send it")

			r.restore(restored, "")
			r.purge(purged)
			r.purge(folder)
			assert.Empty(t, r.search("geheime"))
			assert.Len(t, r.search("inbox/"), 2)
			for _, record := range r.records() {
				assert.NotContains(t, string(record.Details), "subject")
			}
		})
	}
}

func TestSweptMailIsFoundBySubject(t *testing.T) {
	t.Parallel()
	r := newRig(t, jamestest.Open(t, "3.5"), withBlobs(t))
	work := r.CreateMailbox(r.user, "Work")
	r.Append(work, jamestest.Mail{Text: "in a dead mailbox"})
	r.Unlink(work)
	r.Expunge(r.Append(r.CreateMailbox(r.user, "INBOX"), jamestest.Mail{Text: "expunged"}))
	_, err := r.sweeper().Sweep(t.Context(), sweep.Request{}, nil)
	require.NoError(t, err)

	dead, loose := r.search("a dead mailbox"), r.search("expunged")
	require.Len(t, dead, 1)
	require.Len(t, loose, 1)
	assert.Contains(t, r.ledger.Describe(dead[0]), ledger.Fact{Label: "Some subjects", Value: "in a dead mailbox"})
	r.purge(dead[0].ID)
	assert.Empty(t, r.search("a dead mailbox"))
}
