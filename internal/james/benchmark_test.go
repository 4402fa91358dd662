package james_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
)

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

// BenchmarkCleanupAgainstJames deletes equal mailboxes in one keyspace: with an
// IMAP DELETE, which James 3.8 answers once its listener has cleaned up, and with
// a deletion and its purge. Like James, the purge has no rate and no wait to keep to.
func BenchmarkCleanupAgainstJames(b *testing.B) {
	const messages, warmUp = 20_000, 4_000
	j := jamestest.Start(b, "3.8")
	r := newRig(b, j.Keyspace, james.Config{})
	imap := j.Login(r.user)

	run := func(n int, remove func(*jamestest.Mailbox)) time.Duration {
		imap.Create("Large")
		box := r.FindMailbox(r.user, "Large")
		seeded := slices.Concat(r.Fill(box, n/4, jamestest.Mail{Attachments: 1}), r.Fill(box, n-n/4, jamestest.Mail{Seen: true}))
		took := timed(func() { remove(box) })
		ids := make([]keyspace.ID, len(seeded))
		for i, m := range seeded {
			ids[i] = m.ID
		}
		left, err := r.Session.Gather(b.Context(), keyspace.In("SELECT messageid FROM messagev3 WHERE messageid IN ?", ids))
		require.NoError(b, err)
		require.Empty(b, len(left), "messages that are left")
		return took
	}
	byJames := func(box *jamestest.Mailbox) { imap.Delete(box.Name) }
	byReprieve := func(box *jamestest.Mailbox) { r.purge(r.deleteMailbox(box)) }
	run(warmUp, byJames)
	run(warmUp, byReprieve)

	var theirs, ours []time.Duration
	for range 3 {
		theirs, ours = append(theirs, run(messages, byJames)), append(ours, run(messages, byReprieve))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(messages/median(theirs).Seconds(), "james-messages/s")
	b.ReportMetric(messages/median(ours).Seconds(), "messages/s")
	b.ReportMetric(float64(median(theirs))/float64(median(ours)), "ratio")
}

// BenchmarkHideLargeAgainstSmall times the deletion of a mailbox of 100,000 messages, and of one of 10.
func BenchmarkHideLargeAgainstSmall(b *testing.B) {
	const rounds = 21
	r := newRig(b, jamestest.Open(b, "3.8"), james.Config{})
	small, large := r.CreateMailbox(jamestest.NewUser(), "Large"), r.CreateMailbox(jamestest.NewUser(), "Archive")
	r.Bulk(small, 10)
	r.Bulk(large, 100_000)

	times := map[*jamestest.Mailbox][]time.Duration{}
	order := []*jamestest.Mailbox{small, large}
	for b.Loop() {
		for range rounds {
			var ids []ledger.ID
			for _, box := range order {
				times[box] = append(times[box], timed(func() { ids = append(ids, r.deleteMailbox(box)) }))
				require.Empty(b, r.names(box.User))
			}
			for _, id := range ids {
				_, err := r.ledger.Restore(b.Context(), ledger.Ref{ID: id}, ledger.RestoreRequest{Force: true})
				require.NoError(b, err)
			}
			slices.Reverse(order) // so that each follows the large restore as often
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times[small]).Seconds()*1000, "small-ms")
	b.ReportMetric(median(times[large]).Seconds()*1000, "large-ms")
	b.ReportMetric(float64(median(times[large]))/float64(median(times[small])), "ratio")
}
