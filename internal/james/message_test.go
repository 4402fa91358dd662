package james_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
)

// rowsByTable counts the rows of a dump that mention some text.
func (r *rig) rowsByTable(text string) map[string]int {
	tables := map[string]int{}
	for _, line := range jamestest.Grep(r.Dump(), text) {
		table, _, _ := strings.Cut(line, " ")
		tables[table]++
	}
	return tables
}

func TestMessageIsHiddenRestoredAndPurged(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		inbox := r.neighbour().Mailbox
		m := r.Append(inbox, jamestest.Mail{Attachments: 2, Recent: true, Deleted: true, Keywords: []string{"$Urgent"}})
		r.Append(inbox, jamestest.Mail{Seen: true})
		was, rows := r.messages(inbox)[1], r.rowsByTable(inbox.ID.String())

		id := r.deleteMessage(m)
		assert.Len(t, r.messages(inbox), 2)
		assert.Empty(t, jamestest.Grep(jamestest.Grep(r.Dump(), inbox.ID.String()), m.ID.String()))
		r.counted(inbox)

		assert.Equal(t, "INBOX/4", r.restore(id, "").Restoration.Name)
		was.UID, m.UID, was.Flags = 4, 4, []string{"$Urgent"}
		delete(rows, "messagedeleted") // with \Deleted, the next CLOSE would destroy it
		assert.Equal(t, was, r.messages(inbox)[2])
		assert.Equal(t, rows, r.rowsByTable(inbox.ID.String()), "every view has it again")
		r.counted(inbox)

		assert.EqualValues(t, 1, removed(r.purge(r.deleteMessage(m)), "messages"))
		for _, trace := range []string{m.ID.String(), m.Attachments[0].ID, m.Attachments[1].ID} {
			assert.Empty(t, r.rowsByTable(trace))
		}
		r.counted(inbox)
	})
}

func TestDeletingOneUIDSparesTheSameMessageUnderAnother(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		first := r.neighbour()
		second := r.Copy(first, first.Mailbox)
		receipt := r.purge(r.deleteMessage(first))
		assert.Equal(t, map[string]int64{"it is also in a live mailbox": 1}, kept(receipt, "messages"))
		r.whole(second)
		rows := r.rowsByTable(first.ID.String())
		assert.Equal(t, []int{1, 1, 1}, []int{rows["imapuidtable"], rows["messageidtable"], rows["pop3metadata"]})
		r.counted(first.Mailbox)
	})
}

func TestMessageOutlivesItsMailbox(t *testing.T) {
	onMixed(t, func(t *testing.T, r *rig) {
		m, other := r.neighbour(), r.CreateMailbox(r.user, "Found")
		id := r.deleteMessage(m)
		r.purge(r.deleteMailbox(m.Mailbox))
		for _, as := range []string{"", "Nowhere"} {
			_, err := r.tryRestore(id, as)
			require.ErrorIs(t, err, problem.Conflict)
			require.NotErrorIs(t, err, problem.NotFound)
		}
		assert.Equal(t, "Found/1", r.restore(id, "Found").Restoration.Name)
		r.whole(m)
		r.counted(other)
	})
}

func TestRestoreNeverReusesAUID(t *testing.T) {
	k := jamestest.Open(t, jamestest.Mixed)
	for _, increment := range []int64{0, 5} {
		r := newRig(t, k, james.Config{UIDIncrement: increment})
		inbox := r.CreateMailbox(r.user, "INBOX")
		id := r.deleteMessage(r.Fill(inbox, 7, jamestest.Mail{})[0])
		// As James leaves it when uid.modseq.increment is 5.
		r.Exec("UPDATE messagecounter SET nextuid = 2 WHERE mailboxid = ?", inbox.ID)
		record, err := r.tryRestore(id, "")
		if increment == 0 {
			assert.ErrorContains(t, err, "--mail-uid-increment")
		} else if assert.NoError(t, err) {
			assert.Equal(t, "INBOX/8", record.Restoration.Name)
		}
	}
}
