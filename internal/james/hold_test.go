package james_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
)

func (r *rig) hold(id ledger.ID) {
	r.t.Helper()
	_, err := r.ledger.Hold(r.t.Context(), ledger.Ref{ID: id}, "case 17")
	require.NoError(r.t, err)
}

func (r *rig) refusesToPurge(ids ...ledger.ID) {
	r.t.Helper()
	for _, id := range ids {
		_, err := r.ledger.Purge(r.t.Context(), ledger.Ref{ID: id}, ledger.PurgeRequest{})
		assert.ErrorIs(r.t, err, ledger.ErrHeld, r.get(id).Name)
	}
}

func TestErasureSparesWhatIsInsideAHeldUser(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		evidence := r.neighbour()
		message, user := r.deleteMessage(evidence), r.deleteUser(r.user)
		r.hold(user)
		before := r.state()

		erasure, err := r.mail.Erase(t.Context(), r.user)
		require.NoError(t, err)
		r.work()
		assert.Empty(t, erasure.Earlier)
		assert.Len(t, erasure.Held, 2)
		same(t, before, r.state())

		assert.Equal(t, 1, r.restore(user, "").Restoration.HoldsPassedOn)
		r.refusesToPurge(message)
		r.restore(message, "")
	})
}

func TestHoldOnAMailboxCoversWhatWasDeletedFromIt(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		r.CreateMailbox(r.user, "INBOX")
		work, child, sibling := r.CreateMailbox(r.user, "Work"), r.CreateMailbox(r.user, "Work.Old"), r.CreateMailbox(r.user, "Workshop")
		inside := []ledger.ID{r.deleteMessage(r.Append(work, jamestest.Mail{})), r.deleteMessage(r.Append(child, jamestest.Mail{})), r.deleteMailbox(child)}
		outside := []ledger.ID{r.deleteMessage(r.Append(sibling, jamestest.Mail{})), r.deleteMailbox(sibling)}
		r.hold(r.deleteMailbox(work))

		r.refusesToPurge(inside...)
		_, err := r.tryRestore(inside[0], "INBOX")
		assert.ErrorIs(t, err, ledger.ErrHeld)
		for _, id := range outside {
			r.purge(id)
		}
	})
}

func TestHoldOnALiveUserStopsAnErasureAndLeavesNoAddress(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		evidence := r.neighbour()
		_, err := r.ledger.HoldNamespace(t.Context(), jamestest.NewUser(), "case 17")
		require.ErrorIs(t, err, problem.NotFound)
		placed, err := r.ledger.HoldNamespace(t.Context(), " "+strings.ToUpper(r.user), "case 17")
		require.NoError(t, err)
		before := r.state()
		_, err = r.mail.Erase(t.Context(), r.user)
		require.ErrorIs(t, err, ledger.ErrHeld)
		same(t, before, r.state())

		later := r.deleteMailbox(evidence.Mailbox)
		r.refusesToPurge(later)
		_, err = r.ledger.Restore(t.Context(), ledger.Ref{ID: later}, ledger.RestoreRequest{Namespace: []string{jamestest.NewUser()}})
		require.ErrorIs(t, err, ledger.ErrHeld)

		_, err = r.ledger.UnholdNamespace(t.Context(), r.user, "")
		require.NoError(t, err)
		_, err = r.mail.Erase(t.Context(), r.user)
		require.NoError(t, err)
		r.work()
		assert.Empty(t, r.mentions())
		events, err := r.ledger.Events(t.Context(), placed.Holds[0].ID)
		require.NoError(t, err)
		require.Len(t, events, 2)
		assert.NotContains(t, strings.ToLower(fmt.Sprint(events)), r.user)
	})
}
