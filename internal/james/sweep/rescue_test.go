package sweep_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/sweep"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
)

func (r *rig) rescue(ctx context.Context, id ledger.ID, user, name string) (ledger.Record, error) {
	return r.ledger.Restore(ctx, ledger.Ref{ID: id}, ledger.RestoreRequest{Namespace: []string{user}, Name: name})
}

func TestRescueCopiesWhatSurvives(t *testing.T) {
	for _, layout := range []string{"3.5", "3.9"} {
		t.Run(layout, func(t *testing.T) {
			r := newRig(t, layout)
			ctx, heir := t.Context(), jamestest.NewUser()
			own := r.Append(r.mailbox(heir, "INBOX"), jamestest.Mail{Age: old})
			dead := r.mailbox(jamestest.NewUser(), "Dead")
			whole := r.Append(dead, jamestest.Mail{Age: old, Attachments: 1, Seen: true, Keywords: []string{"work"}})
			r.drop("messageid = ?", r.Append(dead, jamestest.Mail{Age: old}).ID, "messagev2", "messagev3")
			r.drop("id = ?", r.Append(dead, jamestest.Mail{Age: old}).BodyBlob, "blobs")
			unlisted := r.Append(dead, jamestest.Mail{Age: old})
			r.Exec("DELETE FROM messageidtable WHERE mailboxid = ? AND uid = ?", dead.ID, unlisted.UID)
			r.Unlink(dead)
			r.sweep()
			id, before := r.deletionOf(dead).ID, r.rows()

			_, err := r.ledger.Restore(ctx, ledger.Ref{ID: id}, ledger.RestoreRequest{})
			assert.ErrorContains(t, err, "needs a user and a name")
			_, err = r.rescue(ctx, id, "nobody@example.org", "Saved")
			assert.ErrorIs(t, err, problem.NotFound)
			_, err = r.rescue(ctx, id, heir, "inbox")
			assert.ErrorIs(t, err, problem.Conflict)
			_, err = r.rescue(ctx, id, heir, "50%")
			assert.ErrorIs(t, err, problem.Invalid)
			require.Equal(t, before, r.rows())

			// A sweep that runs while the new mailbox has no row must not take it.
			r.before(1, "INSERT INTO messagecounter", func() {
				during, err := r.sweeper.Sweep(ctx, sweep.Request{MinAge: anyAge}, nil)
				assert.NoError(t, err)
				assert.Zero(t, during.Deletions)
			})
			record, err := r.rescue(ctx, id, " "+strings.ToUpper(heir), "Saved")
			require.NoError(t, err)
			assert.Equal(t, ledger.Path{Namespace: []string{heir}, Name: "Saved"}, record.Restoration.Path)
			assert.Contains(t, record.Restoration.Note, ": 2. Left out for lack of content: 2.")

			r.purge(r.sweep().DeletionIDs...)
			saved := r.FindMailbox(heir, "Saved")
			assert.NotEqual(t, dead.ID, saved.ID)
			assert.Empty(t, jamestest.Grep(r.Dump(), dead.ID.String()))
			rows := r.Query("SELECT messageid, flagseen, userflags FROM messageidtable WHERE mailboxid = ?", saved.ID)
			require.Len(t, rows, 2)
			assert.Equal(t, []keyspace.ID{whole.ID, unlisted.ID}, []keyspace.ID{rows[0].ID("messageid"), rows[1].ID("messageid")})
			assert.Contains(t, rows[0].Text("userflags"), "work")
			messages, unseen := r.Counters(saved)
			charged, bytes := r.Quota(heir)
			assert.Equal(t, []int64{2, 1, 3, own.Size + whole.Size + unlisted.Size}, []int64{messages, unseen, charged, bytes})
			assert.Greater(t, r.Append(saved, jamestest.Mail{}).UID, unlisted.UID)
			report := r.check()
			assert.True(t, report.Clean(), "%+v", report)
		})
	}
}

func TestEmptyDeadMailboxIsNotCalledRecoverable(t *testing.T) {
	r := newRig(t, "3.9")
	dead := r.mailbox(jamestest.NewUser(), "Dead")
	r.drop("messageid = ?", r.Append(dead, jamestest.Mail{Age: old}).ID, "messagev3")
	r.Unlink(dead)
	r.sweep()
	verdict, err := r.ledger.Verify(t.Context(), r.deletionOf(dead).ID)
	require.NoError(t, err)
	assert.False(t, verdict.Recoverable)
	assert.Contains(t, verdict.Reason, "no message survives")
}

func TestFailedRescueIsUndone(t *testing.T) {
	r := newRig(t, "3.9")
	user := jamestest.NewUser()
	own := r.Append(r.mailbox(user, "INBOX"), jamestest.Mail{Age: old})
	dead := r.mailbox(jamestest.NewUser(), "Dead")
	r.Append(dead, jamestest.Mail{Age: old, Keywords: []string{"work"}})
	r.Unlink(dead)
	r.sweep()
	id, before := r.deletionOf(dead).ID, r.rows()

	for n := int64(1); ; n += stride(2) {
		var seen atomic.Int64
		r.cluster.Intercept(func(st keyspace.Statement, send func() error) error {
			err := send() // the write lands, and its answer is lost
			if writes(st) && !strings.Contains(st.Text, keyspace.MarkTable) && seen.Add(1) == n {
				return errFault
			}
			return err
		})
		record, err := r.rescue(t.Context(), id, user, "Saved")
		if err == nil {
			require.Greater(t, n, int64(10))
			break
		}
		require.ErrorIs(t, err, errFault)
		require.Equal(t, ledger.Deleted, record.State)
		require.Equal(t, before, r.rows(), "after write %d failed", n)
		_, bytes := r.Quota(user)
		require.Equal(t, own.Size, bytes)
	}
	messages, _ := r.Counters(r.FindMailbox(user, "Saved"))
	assert.EqualValues(t, 1, messages)
}
