package bench_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// BenchmarkPurgeBesideManyTables times a purge beside 10,000 tables that have
// gc.enabled=false and name files outside their folders, against one beside none.
func BenchmarkPurgeBesideManyTables(b *testing.B) {
	const rounds, neighbours = 41, 10_000
	var purges [2]func(round int) float64
	for i, count := range []int{neighbours, 0} {
		files, manifests := smallSnapshot(b)
		s := servertest.Start(b, servertest.Options{DB: testserver.Database(b, "postgres"), Args: []string{"--warehouse", string(files.Root())}})
		n := anyone.newNamespace(b, s.URL+"/v1", manifests)
		inParallel(b, count, func(i int) error {
			_, err := anyone.send(http.MethodPost, n.url+"/tables", fmt.Sprintf(`{"name":"t%d","properties":{"gc.enabled":"false"},"schema":%s}`, i, schema), http.StatusOK, "")
			return err
		})
		inParallel(b, count, n.commit)
		purges[i] = func(round int) float64 {
			name := fmt.Sprint("t", neighbours+round)
			table := files.Table(b, testtable.Spec{Location: files.Root().Join(name), Commits: 2, FilesPerCommit: 10})
			_, err := anyone.send(http.MethodPost, n.url+"/register", fmt.Sprintf(`{"name": %q, "metadata-location": %q}`, name, table.MetadataFile), http.StatusOK, "")
			require.NoError(b, err)
			id, err := n.drop(neighbours + round)
			require.NoError(b, err)
			s.Expect(http.StatusAccepted, http.MethodPost, "/api/v1/deletions/"+id+"/purge", `{"files": true}`)
			r := s.Await(id, ledger.Purged)
			require.Empty(b, files.Sizes(b, files.Root().Join(name)))
			return float64(r.EndedAt.Sub(r.PurgeStartedAt)) / float64(time.Millisecond)
		}
		purges[i](rounds) // It waits for the index to catch up.
	}
	var times [2][]float64
	for round := range rounds {
		for i, purge := range purges {
			times[i] = append(times[i], purge(round))
		}
	}
	compare(b, "purge", "ms", times[0], times[1])
}
