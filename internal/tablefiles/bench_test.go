package tablefiles_test

import (
	"flag"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/tablefiles"
	"github.com/reprieve-project/reprieve/internal/testserver"
	"github.com/reprieve-project/reprieve/internal/testtable"
	"github.com/reprieve-project/reprieve/internal/warehouse"
)

var benchCommits = flag.Int("commits", 10, "how many commits of 1,000 files the benchmark's table has")

// BenchmarkPurge reports a purge's rate as a share of a bare parallel delete's.
func BenchmarkPurge(b *testing.B) {
	b.Run("local", func(b *testing.B) { benchmarkPurge(b, testtable.Local(b)) })
	b.Run("s3", func(b *testing.B) { benchmarkPurge(b, testtable.InBucket(b, testserver.Bucket(b))) })
}

func benchmarkPurge(b *testing.B, s storage) {
	shape := spec{Location: s.Root().Join("t"), Commits: *benchCommits, FilesPerCommit: 1000, Columns: 20}
	var bare, purged time.Duration
	for b.Loop() {
		keys := slices.Sorted(maps.Keys(s.Table(b, shape).Files))
		start := time.Now()
		var g errgroup.Group
		g.SetLimit(8)
		for batch := range slices.Chunk(keys, warehouse.BatchSize) {
			g.Go(func() error {
				_, err := s.Remove(b.Context(), batch)
				return err
			})
		}
		require.NoError(b, g.Wait())
		bare += time.Since(start)

		sc := scope(s.Table(b, shape), shape.Location, true)
		start = time.Now()
		_, err := tablefiles.Purge(b.Context(), s.Warehouse, sc, ledger.Receipt{}, nil)
		require.NoError(b, err)
		purged += time.Since(start)
	}
	b.ReportMetric(float64(purged.Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(bare.Seconds()/purged.Seconds(), "of-bare")
}

// BenchmarkLook times the look at an empty table, which every restore of one pays for.
func BenchmarkLook(b *testing.B) {
	s := testtable.Local(b)
	table := s.Table(b, spec{Location: s.Root().Join("t"), Columns: 20})
	for b.Loop() {
		_, err := tablefiles.Look(b.Context(), s.Warehouse, table.MetadataFile)
		require.NoError(b, err)
	}
}
