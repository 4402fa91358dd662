package bench_test

import (
	"fmt"
	"net/http"
	"path"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// BenchmarkLoadDuringPurge compares the p99 of loads while 200,000 files are purged with that of an idle server.
func BenchmarkLoadDuringPurge(b *testing.B) {
	const tables, batch = 100, 400
	files, manifests := smallSnapshot(b)
	s := servertest.Start(b, servertest.Options{DB: testserver.Database(b, "postgres"), Args: []string{"--warehouse", string(files.Root())}})
	n := anyone.newNamespace(b, s.URL+"/v1", manifests)
	inParallel(b, tables, n.create)
	inParallel(b, tables, n.commit)
	p99 := func(goOn func(loads int) bool) float64 {
		var mu sync.Mutex
		var times []float64
		for len(times) == 0 || goOn(len(times)) {
			inParallel(b, batch, func(i int) error {
				start := time.Now()
				err := n.load(i % tables)
				took := time.Since(start)
				mu.Lock()
				defer mu.Unlock()
				times = append(times, took.Seconds()*1000)
				return err
			})
		}
		return quantile(times, 0.99)
	}

	var busy, idle, seconds []float64
	for range 5 {
		large := files.Table(b, testtable.Spec{Location: files.Root().Join("large"), Columns: columns, Commits: 100, FilesPerCommit: 2000})
		_, err := anyone.send(http.MethodPost, n.url+"/register", fmt.Sprintf(`{"name": "t%d", "metadata-location": %q}`, tables, large.MetadataFile), http.StatusOK, "")
		require.NoError(b, err)
		s.CLI("adopt", fmt.Sprintf("%s.t%d", path.Base(n.url), tables))
		id, err := n.drop(tables)
		require.NoError(b, err)
		syscall.Sync()

		idle = append(idle, p99(func(loads int) bool { return loads < 30_000 }))
		s.CLI("purge", id, "--files")
		start := time.Now()
		busy = append(busy, p99(func(int) bool { return s.Deletion(id).State != ledger.Purged }))
		seconds = append(seconds, time.Since(start).Seconds())
		require.Empty(b, files.Sizes(b, files.Root().Join("large")))
	}
	compare(b, "p99", "ms", busy, idle)
	b.Logf("a purge took %.1f s", median(seconds))
}
