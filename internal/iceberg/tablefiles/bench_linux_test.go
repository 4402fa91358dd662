package tablefiles_test

import (
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// BenchmarkPurge reports a purge's rate as a share of the rate at which the same
// files are deleted in parallel when their keys are already known.
func BenchmarkPurge(b *testing.B) {
	b.Run("local", func(b *testing.B) { againstBareDelete(b, testtable.Local(b), 100) })
	b.Run("s3", func(b *testing.B) { againstBareDelete(b, testtable.InBucket(b, testserver.Bucket(b)), 10) })
}

func againstBareDelete(b *testing.B, s backend, commits int) {
	var bare, purged []float64
	for range 5 {
		keys := slices.Sorted(maps.Keys(settledTable(b, s, commits, 1000).Files))
		start := time.Now()
		var g errgroup.Group
		g.SetLimit(8)
		for batch := range slices.Chunk(keys, storage.BatchSize) {
			g.Go(func() error {
				_, err := s.Remove(b.Context(), batch)
				return err
			})
		}
		require.NoError(b, g.Wait())
		bare = append(bare, time.Since(start).Seconds())

		purged = append(purged, timePurge(b, s, settledTable(b, s, commits, 1000).MetadataFile, true).Seconds())
	}
	slices.Sort(bare)
	slices.Sort(purged)
	b.Logf("seconds: bare %.2f, purge %.2f", bare, purged)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(bare[2]/purged[2], "of-bare")
}

// BenchmarkMillionFiles reports the time to purge 1,000,000 local files against
// the time for 100,000, and the peak resident memory of the larger purge.
func BenchmarkMillionFiles(b *testing.B) {
	s := testtable.Local(b)
	var small, large time.Duration
	var peak float64
	for b.Loop() {
		small += timePurge(b, s, settledTable(b, s, 100, 1000).MetadataFile, true)

		metadataFile := settledTable(b, s, 100, 10_000).MetadataFile
		forgetPeakMemory(b)
		large += timePurge(b, s, metadataFile, true)
		peak = max(peak, testserver.Megabytes(os.Getpid(), "VmHWM"))
	}
	b.ReportMetric(float64(large.Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(large.Seconds()/small.Seconds(), "times-100k")
	b.ReportMetric(peak, "peak-MB")
}

// BenchmarkManySnapshots reports the time to purge a table of 5,000 snapshots against one of 500, each with all
// its metadata files. In a folder that a client chose, a purge must read those too.
func BenchmarkManySnapshots(b *testing.B) {
	s := testtable.Local(b)
	at := s.Root().Join("t")
	for name, allocated := range map[string]bool{"own-folder": true, "chosen-folder": false} {
		b.Run(name, func(b *testing.B) {
			var seconds, megabytes []float64
			for _, snapshots := range []int{500, 5000} {
				table := s.Table(b, spec{Location: at, Commits: snapshots, FilesPerCommit: 1, Columns: 20, Manifests: 100})
				var size int64
				for _, f := range table.Files {
					size += f.Size
				}
				table.Files = nil // or the collector would spend its time on them
				syscall.Sync()
				seconds, megabytes = append(seconds, timePurge(b, s, table.MetadataFile, allocated).Seconds()), append(megabytes, float64(size)/1e6)
			}
			b.Logf("%.2f seconds for %.0f MB", seconds, megabytes)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(seconds[1]/seconds[0], "times-500")
		})
	}
}

// settledTable writes a table through to the disk, as one that has waited out
// its retention is. Otherwise the writing would go on during the timed part.
func settledTable(b *testing.B, s backend, commits, filesPerCommit int) testtable.Table {
	table := s.Table(b, spec{Location: s.Root().Join("t"), Commits: commits, FilesPerCommit: filesPerCommit, Columns: 20})
	syscall.Sync()
	return table
}

func timePurge(b *testing.B, s backend, metadataFile location, allocated bool) time.Duration {
	at := s.Root().Join("t")
	start := time.Now()
	_, err := tablefiles.Purge(b.Context(), s.Warehouse, scope(testtable.Table{MetadataFile: metadataFile}, at, allocated), ledger.Receipt{}, nil)
	took := time.Since(start)
	require.NoError(b, err)
	require.Empty(b, s.Sizes(b, at))
	return took
}

// forgetPeakMemory leaves out what writing the table took. See proc_pid_clear_refs(5).
func forgetPeakMemory(b *testing.B) {
	debug.FreeOSMemory()
	require.NoError(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
}
