package james_test

import (
	"slices"
	"testing"
	"time"

	"github.com/emersion/go-imap/v2"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
)

// BenchmarkExtensionAgainstJamesAlone runs James 3.8 twice, with the extension and
// without, and has each delete the same. It then times the adoption of what was pinned.
func BenchmarkExtensionAgainstJamesAlone(b *testing.B) {
	const singles, warmUp, expunged, deleted = 100, 500, 2000, 10_000
	with, without := jamestest.StartWithExtension(b), jamestest.Start(b, "3.8")
	r := newRig(b, with.Keyspace, withBlobs(b))
	sessions := map[*jamestest.James]*jamestest.IMAP{with: with.Login(r.user), without: without.Login(r.user)}

	fill := func(j *jamestest.James, name string, n int, mail jamestest.Mail) {
		sessions[j].Create(name)
		j.Fill(j.FindMailbox(r.user, name), n, mail)
	}
	remove := func(j *jamestest.James, n int) time.Duration {
		fill(j, "Large", n, jamestest.Mail{Seen: true})
		return timed(func() { sessions[j].Delete("Large") })
	}
	expunge := func(j *jamestest.James, first, last imap.UID) time.Duration {
		return timed(func() {
			gone, err := sessions[j].Client.UIDExpunge(imap.UIDSet{{Start: first, Stop: last}}).Collect()
			require.NoError(b, err)
			require.Len(b, gone, int(last-first+1))
		})
	}
	adopt := func(deletions int) time.Duration {
		before := r.count()
		took := timed(func() { require.NoError(b, r.mail.Adopt(b.Context())) })
		require.EqualValues(b, deletions, r.count()-before)
		return took
	}

	remove(with, warmUp)
	remove(without, warmUp)
	adopt(1)
	plain, pinned := remove(without, deleted), remove(with, deleted)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(pinned)/float64(plain), "delete-ratio")
	b.ReportMetric(float64(adopt(1))/float64(pinned), "adopt-delete-ratio")

	order := []*jamestest.James{with, without}
	for _, j := range order {
		fill(j, "Old", 2*singles+expunged, jamestest.Mail{Seen: true, Deleted: true})
		_, err := sessions[j].Client.Select("Old", nil).Wait()
		require.NoError(b, err)
	}
	times := map[*jamestest.James][]time.Duration{}
	for uid := imap.UID(1); uid <= 2*singles; uid++ {
		for _, j := range order {
			times[j] = append(times[j], expunge(j, uid, uid))
		}
		slices.Reverse(order)
	}
	b.ReportMetric(float64(median(times[with][singles:]))/float64(median(times[without][singles:])), "expunge-ratio")
	var oneByOne time.Duration
	for _, took := range times[with] {
		oneByOne += took
	}
	b.ReportMetric(float64(adopt(2*singles))/float64(oneByOne), "adopt-expunge-ratio")
	atOnce := expunge(with, 2*singles+1, 2*singles+expunged)
	took := adopt(expunged)
	b.ReportMetric(float64(took)/float64(atOnce), "adopt-bulk-ratio")
	b.ReportMetric(expunged/took.Seconds(), "adopted/s")
}

func (r *rig) count() int64 {
	n, err := r.ledger.Count(r.t.Context(), ledger.Filter{})
	require.NoError(r.t, err)
	return n
}
