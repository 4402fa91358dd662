package james_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/james/sweep"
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

func TestHoldOnAMailboxGoesByWhatHappenedInJames(t *testing.T) {
	t.Parallel()
	r, _ := withExtension(t)
	work, child := r.CreateMailbox(r.user, "Work"), r.CreateMailbox(r.user, "Work.Old")
	r.expunge(r.Append(work, jamestest.Mail{}))
	message := r.adopt()[0].ID
	for _, name := range []string{"Job", "Work"} { // each time it gets a new id
		r.deleteThroughJames(work)
		r.restore(r.adopt()[0].ID, name)
		work = r.FindMailbox(r.user, name)
	}

	// A client deletes the child first, but Reprieve adopts them in any order.
	m := r.Append(child, jamestest.Mail{})
	r.deleteThroughJames(work)
	parent := r.adopt()[0].ID
	r.Pin(time.Minute, m)
	r.Unlink(child)
	inside := r.adopt()[0]
	require.Equal(t, child.Name, inside.Name)

	r.hold(parent)
	r.refusesToPurge(message, inside.ID)
}

func TestHoldOnAUserCoversSweptMailThatMayBeTheirs(t *testing.T) {
	t.Parallel()
	r := newRig(t, jamestest.Open(t, "3.5"), withBlobs(t))
	inbox, work, empty := r.CreateMailbox(r.user, "INBOX"), r.CreateMailbox(r.user, "Work"), r.CreateMailbox(r.user, "Empty")
	r.Expunge(r.Append(inbox, jamestest.Mail{Text: "expunged"}))
	r.Append(work, jamestest.Mail{Text: "in a dead mailbox"})
	r.Share(empty, "colleague@example.org", "lr")
	r.Unlink(work)
	r.Unlink(empty)
	_, err := r.ledger.HoldNamespace(t.Context(), r.user, "case 17")
	require.NoError(t, err)
	_, err = r.sweeper().Sweep(t.Context(), sweep.Request{}, nil)
	require.NoError(t, err)

	loose, dead := r.search("expunged")[0], r.search("dead mailbox")[0]
	require.Equal(t, []string{james.LooseRowsType, james.DeadMailboxType}, []string{loose.EntityType, dead.EntityType})
	r.refusesToPurge(loose.ID, dead.ID)
	r.purge(r.search(empty.ID.String())[0].ID)

	user := r.deleteUser(r.user)
	r.hold(user)
	_, err = r.ledger.UnholdNamespace(t.Context(), r.user, "")
	require.NoError(t, err)
	r.refusesToPurge(loose.ID, dead.ID)
	other := r.CreateMailbox(jamestest.NewUser(), "INBOX").User
	_, err = r.ledger.Restore(t.Context(), ledger.Ref{ID: dead.ID}, ledger.RestoreRequest{Namespace: []string{other}, Name: "Found"})
	require.NoError(t, err, "a rescue only copies")

	_, err = r.ledger.Unhold(t.Context(), ledger.Ref{ID: user}, "")
	require.NoError(t, err)
	r.purge(loose.ID)
}
