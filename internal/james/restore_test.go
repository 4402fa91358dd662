package james_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
)

func TestMailboxesThatALoginMadeGiveWayToARestoredUser(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		inbox := r.neighbour().Mailbox
		r.CreateMailbox(r.user, "Sent")
		was := r.messages(inbox)

		id := r.deleteUser(r.user)
		r.CreateMailbox(r.user, "Trash")
		r.CreateMailbox(r.user, "Sent")
		placeholder := r.CreateMailbox(r.user, "INBOX")
		r.before("DELETE FROM mailbox ", func() { r.Append(placeholder, jamestest.Mail{}) })
		late := "INBOX-" + string(id)
		assert.Contains(t, r.restore(id, "").Restoration.Note, late)
		assert.Equal(t, []string{"INBOX", late, "Sent", "Trash"}, r.names(r.user))
		assert.Equal(t, was, r.messages(inbox))
		r.counted(inbox, r.FindMailbox(r.user, late))

		id = r.deleteUser(r.user)
		r.Append(r.CreateMailbox(r.user, "INBOX"), jamestest.Mail{})
		_, err := r.tryRestore(id, "")
		require.ErrorIs(t, err, store.ErrNameTaken, "one that has mail stays")
	})
}

func TestRestoreSaysWhenItTakesAUserOverQuota(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		inbox := r.neighbour().Mailbox
		restore := func() string {
			return r.restore(r.deleteMessage(r.Append(inbox, jamestest.Mail{})), "").Restoration.Note
		}
		assert.NotContains(t, restore(), "quota")

		r.Exec("INSERT INTO domainmaxquota (domain, maxmessagecount) VALUES ('example.org', 3)")
		assert.NotContains(t, restore(), "quota", "it is full, and not over")
		assert.Contains(t, restore(), "over quota, with 4 messages of 3")

		own := "INSERT INTO maxquota (quotaroot, maxmessagecount, maxstorage) VALUES (?, -1, 10)"
		r.Exec(own, "#private&"+r.user)
		assert.Regexp(t, `over quota, with \d+ B of 10 B:`, r.restore(r.deleteMailbox(inbox), "").Restoration.Note)
	})
}
