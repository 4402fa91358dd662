package james_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
)

func TestUserIsDeletedWithTheRightsThatTheyHold(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		team := r.CreateMailbox(jamestest.NewUser(), "Team")
		r.Share(team, "colleague@example.org", "lr")
		before := r.state()
		r.Share(team, r.user, "lrw")
		r.plant(r.neighbour())
		live := r.state()

		id := r.deleteUser(r.user)
		assert.Empty(t, r.names(r.user))
		assert.Empty(t, jamestest.Grep(jamestest.Grep(r.state(), team.ID.String()), r.user))
		r.restore(id, "")
		same(t, live, r.state())

		r.purge(r.deleteUser(r.user))
		same(t, before, r.state())
	})
}

func TestUserIsRestoredBesideANewInbox(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		owner := jamestest.NewUser()
		regranted, gone, hidden := r.CreateMailbox(owner, "Regranted"), r.CreateMailbox(owner, "Gone"), r.CreateMailbox(owner, "Hidden")
		for _, box := range []*jamestest.Mailbox{regranted, gone, hidden} {
			r.Share(box, r.user, "lrw")
		}
		r.plant(r.neighbour())
		id := r.deleteUser(r.user)
		r.Append(r.CreateMailbox(r.user, "INBOX"), jamestest.Mail{}) // an empty one would give way
		r.Exec("INSERT INTO usermailboxacl (username, mailboxid, rights) VALUES (?, ?, 'l')", r.user, regranted.ID)
		r.purge(r.deleteMailbox(gone))
		r.deleteMailbox(hidden)

		_, err := r.tryRestore(id, "")
		require.ErrorIs(t, err, problem.Conflict)
		r.restore(id, "Before")
		assert.Equal(t, []string{"Before", "Before.Work", "Before.Work.2026", "INBOX"}, r.names(r.user))
		rights := map[string]string{}
		for _, row := range r.Query("SELECT mailboxid, rights FROM usermailboxacl WHERE username = ?", r.user) {
			rights[row.ID("mailboxid").String()] = row.Text("rights")
		}
		assert.Equal(t, map[string]string{regranted.ID.String(): "l", hidden.ID.String(): "lrw"}, rights)
	})
}

// mentions returns the rows of the keyspace and the records of the ledger that name the user.
func (r *rig) mentions() []string {
	lines := r.DumpAll()
	for _, record := range r.records() {
		events, err := r.ledger.Events(r.t.Context(), record.ID)
		require.NoError(r.t, err)
		text, err := json.Marshal([]any{record, record.Details, events})
		require.NoError(r.t, err)
		lines = append(lines, string(text))
	}
	// The keys of quota counters stay, as the receipt says.
	return jamestest.Grep(slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, "#private&") }), r.user)
}

func TestErasureLeavesNoName(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		r.Share(r.CreateMailbox(jamestest.NewUser(), "Team"), r.user, "lrw")
		// Only the history names a user whose rights have ended.
		former := r.CreateMailbox(jamestest.NewUser(), "Former team")
		r.Share(former, r.user, "lr")
		require.NoError(t, store.New(r.Session).Revoke(t.Context(), r.user, former.ID, time.Now()))
		neighbour := r.neighbour()
		tr := r.plant(neighbour)
		r.restore(r.deleteMailbox(tr.child), "")
		r.purge(r.deleteMessage(tr.own[1]))
		r.deleteMessage(tr.own[0])
		r.deleteMailbox(tr.root)
		// No counter gives this stray away, so only the erasure's scan finds it.
		stray := r.Append(neighbour.Mailbox, jamestest.Mail{})
		r.Exec("DELETE FROM messageidtable WHERE mailboxid = ? AND uid = ?", stray.Mailbox.ID, stray.UID)
		r.Exec("UPDATE mailboxcounters SET count = count - 1 WHERE mailboxid = ?", stray.Mailbox.ID)

		erasure, err := r.mail.Erase(t.Context(), r.user)
		require.NoError(t, err)
		assert.Len(t, erasure.Earlier, 4)
		r.work()
		assert.Empty(t, r.mentions())
		assert.Empty(t, jamestest.Grep(r.Dump(), "messageid="))
		messages, bytes := r.Quota(r.user)
		assert.Equal(t, []int64{0, 0}, []int64{messages, bytes})
		notes := strings.Join(r.get(erasure.Deletion.ID).Receipt.Notes, " ")
		for _, place := range []string{"search index", "Vault", "Blobs"} {
			assert.Contains(t, notes, place)
		}
		_, err = r.mail.Erase(t.Context(), r.user)
		assert.ErrorIs(t, err, problem.NotFound)
	})
}

func TestErasureReportsHoldsAndNeedsNoLiveUser(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		r.Share(r.CreateMailbox(jamestest.NewUser(), "Team"), r.user, "lrw")
		evidence := r.neighbour()
		held := r.deleteMailbox(evidence.Mailbox)
		_, err := r.ledger.Hold(t.Context(), ledger.Ref{ID: held}, "case 17")
		require.NoError(t, err)
		r.Copy(evidence, r.CreateMailbox(r.user, "Work"))
		earlier := r.deleteUser(r.user)
		r.Exec("DELETE FROM subscription WHERE user = ?", r.user)

		erasure, err := r.mail.Erase(t.Context(), r.user)
		require.NoError(t, err)
		r.work()
		assert.Equal(t, []ledger.ID{earlier}, erasure.Earlier)
		require.Len(t, erasure.Held, 1)
		assert.Equal(t, held, erasure.Held[0].ID)
		assert.Len(t, kept(*r.get(erasure.Deletion.ID).Receipt, "deletions"), 1)
		assert.Equal(t, "INBOX", r.get(held).Name)
		r.whole(evidence)

		_, err = r.ledger.Unhold(t.Context(), ledger.Ref{ID: held}, "")
		require.NoError(t, err)
		_, err = r.mail.Erase(t.Context(), r.user)
		require.NoError(t, err)
		r.work()
		assert.Empty(t, r.mentions())
	})
}
