package james_test

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/sqldb/connect"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// A rig is a ledger and its mail on one keyspace. A job that fails is a dead
// letter at once, so that a test can look before it is retried.
type rig struct {
	*jamestest.Keyspace
	t       testing.TB
	cluster *keyspace.Cluster
	db      *sqldb.DB
	ledger  *ledger.Ledger
	mail    *james.Mail
	user    string
}

func newRig(t testing.TB, k *jamestest.Keyspace, config james.Config) *rig {
	t.Helper()
	return newRigOn(t, testserver.Database(t, "sqlite"), k, config)
}

func newRigOn(t testing.TB, database string, k *jamestest.Keyspace, config james.Config) *rig {
	t.Helper()
	db, err := connect.Open(t.Context(), database)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	require.NoError(t, db.Migrate(t.Context(), ledger.Schema))
	r := &rig{Keyspace: k, t: t, cluster: k.Cluster(), db: db, user: jamestest.NewUser()}
	r.ledger = ledger.New(db, ledger.Config{Embedded: true, Retries: queue.Retries{Attempts: 1, Delay: time.Millisecond}, Log: slog.New(slog.DiscardHandler), Now: time.Now})
	r.mail = james.New(r.ledger, db, r.cluster, config)
	require.NoError(t, r.ledger.Mark(t.Context()))
	return r
}

// eachLayout runs a test on an empty keyspace of each layout, and ends with the ledger's own check.
func eachLayout(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	onLayouts(t, jamestest.Layouts, test)
}

// onMixed is for what does not depend on the layout. The mixed one has every table.
func onMixed(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	onLayouts(t, []string{jamestest.Mixed}, test)
}

func onLayouts(t *testing.T, layouts []string, test func(*testing.T, *rig)) {
	t.Helper()
	for _, layout := range layouts {
		t.Run(layout, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, jamestest.Open(t, layout), james.Config{})
			test(t, r)
			report, err := r.ledger.Check(t.Context())
			require.NoError(t, err)
			assert.Empty(t, report.Findings)
		})
	}
}

func (r *rig) deleteMailbox(m *jamestest.Mailbox) ledger.ID {
	r.t.Helper()
	record, err := r.mail.DeleteMailbox(r.t.Context(), m.User, m.Name)
	require.NoError(r.t, err)
	return record.ID
}

func (r *rig) deleteMessage(m *jamestest.Message) ledger.ID {
	r.t.Helper()
	records, err := r.mail.DeleteMessages(r.t.Context(), m.Mailbox.User, m.Mailbox.Name, []int64{m.UID})
	require.NoError(r.t, err)
	return records[0].ID
}

func (r *rig) deleteUser(user string) ledger.ID {
	r.t.Helper()
	record, err := r.mail.DeleteUser(r.t.Context(), user)
	require.NoError(r.t, err)
	return record.ID
}

func (r *rig) tryRestore(id ledger.ID, as string) (ledger.Record, error) {
	return r.ledger.Restore(r.t.Context(), ledger.Ref{ID: id}, ledger.RestoreRequest{Name: as})
}

func (r *rig) restore(id ledger.ID, as string) ledger.Record {
	r.t.Helper()
	record, err := r.tryRestore(id, as)
	require.NoError(r.t, err)
	require.Equal(r.t, ledger.Restored, record.State)
	return record
}

func (r *rig) orderPurge(id ledger.ID) {
	r.t.Helper()
	_, err := r.ledger.Purge(r.t.Context(), ledger.Ref{ID: id}, ledger.PurgeRequest{})
	require.NoError(r.t, err)
}

func (r *rig) purge(id ledger.ID) ledger.Receipt {
	r.t.Helper()
	r.orderPurge(id)
	r.work()
	record := r.get(id)
	require.Equal(r.t, ledger.Purged, record.State)
	return *record.Receipt
}

// work does all that is due, dead letters included.
func (r *rig) work() {
	r.t.Helper()
	_, err := r.ledger.RetryAll(r.t.Context())
	require.NoError(r.t, err)
	require.NoError(r.t, r.ledger.Step(r.t.Context()))
}

func (r *rig) get(id ledger.ID) ledger.Record {
	r.t.Helper()
	record, err := r.ledger.Get(r.t.Context(), id)
	require.NoError(r.t, err)
	return record
}

func (r *rig) records() []ledger.Record {
	r.t.Helper()
	records, _, err := r.ledger.List(r.t.Context(), ledger.Filter{})
	require.NoError(r.t, err)
	return records
}

func (r *rig) names(user string) (names []string) {
	r.t.Helper()
	mailboxes, _ := r.mail.Mailboxes(r.t.Context(), user)
	for _, m := range mailboxes {
		names = append(names, m.Name)
	}
	return names
}

func (r *rig) messages(m *jamestest.Mailbox) []james.Message {
	r.t.Helper()
	messages, _, err := r.mail.Messages(r.t.Context(), m.User, m.Name, ledger.Page{})
	require.NoError(r.t, err)
	return messages
}

// whole asserts that a message has its content and its attachments.
func (r *rig) whole(m *jamestest.Message) {
	r.t.Helper()
	var rows []keyspace.Row
	for _, table := range r.Session.Layout.Owned(keyspace.Message, keyspace.Content) {
		rows = append(rows, r.Query("SELECT messageid FROM "+table.Table+" WHERE messageid = ?", m.ID)...)
	}
	require.NotEmpty(r.t, rows, "the message's content")
	for _, a := range m.Attachments {
		require.Len(r.t, r.Query("SELECT id FROM attachmentv2 WHERE idasuuid = ?", keyspace.AttachmentKey(a.ID)), 1, "an attachment")
	}
}

// counted asserts that the counters and the quota are those of the messages in the user's mailboxes.
func (r *rig) counted(mailboxes ...*jamestest.Mailbox) {
	r.t.Helper()
	var total, bytes int64
	for _, m := range mailboxes {
		var count, unseen int64
		for _, message := range r.messages(m) {
			count, bytes = count+1, bytes+message.Size
			if !slices.Contains(message.Flags, `\Seen`) {
				unseen++
			}
		}
		total += count
		gotCount, gotUnseen := r.Counters(m)
		require.Equal(r.t, []int64{count, unseen}, []int64{gotCount, gotUnseen}, "the counters of %s", m.Name)
	}
	gotTotal, gotBytes := r.Quota(mailboxes[0].User)
	require.Equal(r.t, []int64{total, bytes}, []int64{gotTotal, gotBytes}, "the quota")
}

// same compares dumps, and shows only how they differ.
func same(t testing.TB, want, got []string, context ...any) {
	t.Helper()
	if slices.Equal(want, got) {
		return
	}
	without := func(a, b []string) []string {
		return slices.DeleteFunc(slices.Clone(a), func(line string) bool { return slices.Contains(b, line) })
	}
	require.Equal(t, without(want, got), without(got, want), context...)
}

func removed(receipt ledger.Receipt, what string) int64 {
	for _, tally := range receipt.Removed {
		if tally.What == what {
			return tally.Count
		}
	}
	return 0
}

func kept(receipt ledger.Receipt, what string) (reasons map[string]int64) {
	reasons = map[string]int64{}
	for _, k := range receipt.Kept {
		if k.What == what {
			reasons[k.Reason] += k.Count
		}
	}
	return reasons
}

// A tree is a mailbox with a child, and one of everything that can hang from them.
type tree struct {
	root, child *jamestest.Mailbox
	own         []*jamestest.Message
}

// neighbour seeds an INBOX with a message that a tree will share things with.
func (r *rig) neighbour() *jamestest.Message {
	return r.Append(r.CreateMailbox(r.user, "INBOX"), jamestest.Mail{Attachments: 1, Classic: true})
}

func (r *rig) plant(neighbour *jamestest.Message) tree {
	tr := tree{root: r.CreateMailbox(r.user, "Work"), child: r.CreateMailbox(r.user, "Work.2026")}
	r.Share(tr.root, "colleague@example.org", "lr")
	tr.own = []*jamestest.Message{
		r.Append(tr.root, jamestest.Mail{Attachments: 2, Recent: true, Keywords: []string{"$Urgent"}}),
		r.Append(tr.root, jamestest.Mail{Attachments: 1, Reuse: neighbour.Attachments, ReplyTo: neighbour, Seen: true, Deleted: true, Classic: true}),
	}
	r.Copy(neighbour, tr.root)
	r.Copy(tr.own[0], tr.child)
	return tr
}
