package james_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// A failure is a way in which a statement goes wrong.
type failure string

const (
	refused    failure = "refused"               // and so is every later one
	unanswered failure = "applied, not answered" // and the next ones work
	crash      failure = "applied, then a crash"
)

var (
	failures    = []failure{refused, unanswered, crash}
	errInjected = errors.New("injected failure")
)

// A fault makes one statement fail.
type fault struct {
	*rig
	n   int64
	how failure
	hit bool
}

func (f *fault) String() string { return fmt.Sprintf("statement %d %s", f.n, f.how) }

// during runs work with the fault in place.
func (f *fault) during(work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(f.t.Context())
	defer cancel()
	var sent atomic.Int64
	f.cluster.Intercept(func(st keyspace.Statement, send func() error) error {
		// Whether the layout has seen the mark's table yet depends on the clock.
		if strings.Contains(st.Text, "system_schema") {
			return send()
		}
		switch n := sent.Add(1); {
		case n < f.n, n > f.n && f.how != refused:
			return send()
		case f.how == refused:
			return errInjected
		}
		_ = send()
		if f.how == crash {
			cancel()
		}
		return errInjected
	})
	defer f.cluster.Intercept(nil)
	err := work(ctx)
	if f.hit = sent.Load() >= f.n; !f.hit {
		require.NoError(f.t, err)
	}
	return err
}

// everyStatement calls try with a fault at the first statement, then the second, until the work has
// no more. The ways of failing take turns, out of step between layouts; a full run tries each everywhere.
func everyStatement(r *rig, try func(*fault)) {
	for n := int64(1); ; n++ {
		ways := failures
		if !testserver.Full() {
			turn := (int(n) + slices.Index(jamestest.Layouts, r.Release)) % len(failures)
			ways = failures[turn : turn+1]
		}
		for _, how := range ways {
			f := &fault{rig: r, n: n, how: how}
			if try(f); !f.hit {
				require.Greater(r.t, n, int64(5), "the work has too few statements to be the real thing")
				r.t.Logf("%d statements", n-1)
				return
			}
		}
	}
}

// faultLayouts leaves the mixed layout, which has the most statements, to a full run.
func faultLayouts() []string {
	if testserver.Full() {
		return jamestest.Layouts
	}
	return []string{"3.5", "3.8", "3.9"}
}

// outcome lets the background finish, and returns the active deletion if there is one.
func (f *fault) outcome() (ledger.Record, bool) {
	f.work()
	active, _, err := f.ledger.List(f.t.Context(), ledger.Filter{States: []ledger.State{ledger.Deleted, ledger.Purging}})
	require.NoError(f.t, err)
	if len(active) == 0 {
		return ledger.Record{}, false
	}
	require.Len(f.t, active, 1, f)
	require.Empty(f.t, active[0].Pending, f)
	return active[0], true
}

func (f *fault) failRestore(id ledger.ID) (stillDeleted bool) {
	err := f.during(func(ctx context.Context) error {
		_, err := f.ledger.Restore(ctx, ledger.Ref{ID: id}, ledger.RestoreRequest{})
		return err
	})
	_, stillDeleted = f.outcome()
	require.False(f.t, err == nil && stillDeleted, "%s: success was reported for a restore that did not happen", f)
	return stillDeleted
}

// withoutHistory leaves out the log of ACL changes, to which each revocation and grant adds.
func withoutHistory(dump []string) []string {
	return slices.DeleteFunc(dump, func(line string) bool { return strings.HasPrefix(line, "eventstore ") })
}

// state is a dump without the version of an ACL, which each change raises.
func (r *rig) state() []string {
	dump := withoutHistory(r.Dump())
	for i, line := range dump {
		dump[i], _, _ = strings.Cut(line, " version=")
	}
	return dump
}

// A user's deletion is a mailbox's with rights added, so these two tests cover both.
func (r *rig) seedUser() (live, hidden []string) {
	r.plant(r.neighbour())
	r.Share(r.CreateMailbox(jamestest.NewUser(), "Team"), r.user, "lrw")
	live = r.state()
	id := r.deleteUser(r.user)
	hidden = r.state()
	r.restore(id, "")
	return live, hidden
}

func TestFailedDeletionOfMailboxesIsWholeOrUndone(t *testing.T) {
	onLayouts(t, faultLayouts(), func(t *testing.T, r *rig) {
		live, hidden := r.seedUser()
		everyStatement(r, func(f *fault) {
			err := f.during(func(ctx context.Context) error {
				_, err := r.mail.DeleteUser(ctx, r.user)
				return err
			})
			record, deleted := f.outcome()
			require.True(t, deleted || err != nil, "%s: success was reported for a deletion that did not happen", f)
			if deleted {
				same(t, hidden, r.state(), f)
				r.restore(record.ID, "")
			}
			same(t, live, r.state(), f)
		})
	})
}

func TestFailedRestoreOfMailboxesIsWholeOrUndone(t *testing.T) {
	onLayouts(t, faultLayouts(), func(t *testing.T, r *rig) {
		live, hidden := r.seedUser()
		id := r.deleteUser(r.user)
		everyStatement(r, func(f *fault) {
			if f.failRestore(id) {
				same(t, hidden, r.state(), f)
				return
			}
			same(t, live, r.state(), f)
			id = r.deleteUser(r.user)
		})
		r.restore(id, "")
		same(t, live, r.state())
	})
}

// only asserts that the mailbox has the message once, or else not at all and a pin holds it.
func (r *rig) only(m *jamestest.Message, present bool, f *fault) {
	r.t.Helper()
	messages := r.messages(m.Mailbox)
	index := r.Query("SELECT mailboxid FROM imapuidtable WHERE messageid = ?", m.ID)
	unseen := r.Query("SELECT uid FROM firstunseen WHERE mailboxid = ?", m.Mailbox.ID)
	require.Len(r.t, index, 1, f)
	require.Equal(r.t, present, index[0].ID("mailboxid") == m.Mailbox.ID, f)
	require.Len(r.t, r.Query("SELECT uid FROM messageidtable"), 1, f)
	require.Len(r.t, unseen, len(messages), f)
	if present {
		require.Len(r.t, messages, 1, f)
		require.Equal(r.t, []string{"$Urgent"}, messages[0].Flags, f)
		m.UID = messages[0].UID
	} else {
		require.Empty(r.t, messages, f)
	}
	r.whole(m)
	r.counted(m.Mailbox)
}

func TestFailedDeletionOfAMessageIsWholeOrUndone(t *testing.T) {
	onLayouts(t, faultLayouts(), func(t *testing.T, r *rig) {
		m := r.Append(r.CreateMailbox(r.user, "INBOX"), jamestest.Mail{Attachments: 1, Keywords: []string{"$Urgent"}})
		everyStatement(r, func(f *fault) {
			before := r.Dump()
			err := f.during(func(ctx context.Context) error {
				_, err := r.mail.DeleteMessages(ctx, r.user, "INBOX", []int64{m.UID})
				return err
			})
			record, deleted := f.outcome()
			require.True(t, deleted || err != nil, "%s: success was reported for a deletion that did not happen", f)
			if !deleted {
				same(t, before, r.Dump(), f)
				return
			}
			r.only(m, false, f)
			r.restore(record.ID, "")
			r.only(m, true, f)
		})
	})
}

func TestFailedRestoreOfAMessageIsWholeOrUndone(t *testing.T) {
	onLayouts(t, faultLayouts(), func(t *testing.T, r *rig) {
		m := r.Append(r.CreateMailbox(r.user, "INBOX"), jamestest.Mail{Attachments: 1, Keywords: []string{"$Urgent"}})
		everyStatement(r, func(f *fault) {
			if id := r.deleteMessage(m); f.failRestore(id) {
				r.only(m, false, f)
				r.restore(id, "")
			}
			r.only(m, true, f)
		})
	})
}

// reachable asserts G6: whatever is left of a tree can be found from its mailboxes' ids.
func reachable(t *testing.T, dump []string, tr tree, f *fault) {
	t.Helper()
	in := func(text string, tables ...string) bool {
		return slices.ContainsFunc(jamestest.Grep(dump, text), func(line string) bool {
			table, _, _ := strings.Cut(line, " ")
			return len(tables) == 0 || slices.Contains(tables, table)
		})
	}
	implies := func(left, way bool, what string) { require.True(t, !left || way, "%s: nothing leads to %s", f, what) }
	for _, m := range tr.own {
		id := m.ID.String()
		implies(in(id, "imapuidtable", "messagev2", "messagev3", "message_fast_view_projection", "threadlookuptable", "thread_lookup_3"), in(id, "messageidtable"), "a message")
		implies(in("messageid="+id, "threadtable", "thread_2"), in("messageid="+id, "threadlookuptable", "thread_lookup_3"), "a thread row")
		implies(in(m.Attachments[0].ID, "attachmentv2", "attachmentmessageid"), in(m.Attachments[0].ID, "messagev2", "messagev3"), "an attachment")
	}
	implies(in(tr.root.ID.String(), "usermailboxacl"), in(tr.root.ID.String(), "acl", "aclv2"), "a user's rights")
}

func (f *fault) failPurge(id ledger.ID) (dump []string) {
	f.orderPurge(id)
	_ = f.during(f.ledger.Step)
	dump = f.Dump()
	f.work()
	require.Equal(f.t, ledger.Purged, f.get(id).State, f)
	return dump
}

func TestFailedCleanupLeavesTheRestReachableAndConverges(t *testing.T) {
	onLayouts(t, faultLayouts(), func(t *testing.T, r *rig) {
		neighbour := r.neighbour()
		before := r.Dump()
		everyStatement(r, func(f *fault) {
			tr := r.plant(neighbour)
			reachable(t, f.failPurge(r.deleteMailbox(tr.root)), tr, f)
			same(t, before, r.Dump(), f)
		})
	})
}
