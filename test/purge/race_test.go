package purge_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
)

func TestACommitRacesADrop(t *testing.T) {
	onEachStorage(t, nil, func(s *server) {
		s.write("t", shape{commits: 1})
		var acknowledged sync.Map
		for round := range 5 {
			var commits atomic.Int64
			var writers sync.WaitGroup
			for writer := range 3 {
				writers.Go(func() {
					for n := 0; ; n++ {
						key := fmt.Sprint(round, "-", writer, "-", n)
						r := s.send(http.MethodPost, tables+"/t", `{"requirements": [], "updates": [{"action": "set-properties", "updates": {"`+key+`": "x"}}]}`)
						if r.Status != http.StatusOK {
							assert.Equal(s, http.StatusNotFound, r.Status, r.Body)
							return
						}
						acknowledged.Store(key, true)
						commits.Add(1)
					}
				})
			}
			s.until("commits are under way", func() bool { return commits.Load() > 0 })
			id := s.drop("t")
			writers.Wait()
			s.post("/api/v1/deletions/"+id+"/restore", "")
		}
		var want []string
		for key := range acknowledged.Range {
			want = append(want, key.(string))
		}
		properties := s.load("t").Metadata.Properties
		maps.DeleteFunc(properties, func(_, value string) bool { return value != "x" })
		assert.ElementsMatch(s, want, slices.Collect(maps.Keys(properties)))
		s.readsWhole("t", 1)
	})
}

func TestCreatesOfOneNameMixedWithDrops(t *testing.T) {
	onEachStorage(t, atOnce, func(s *server) {
		race := func(drops int) (created, dropped int64) {
			var callers sync.WaitGroup
			call := func(method, path, body string, won, lost int, wins *int64) {
				callers.Go(func() {
					if r := s.send(method, path, body); r.Status == won {
						atomic.AddInt64(wins, 1)
					} else {
						assert.Equal(s, lost, r.Status, r.Body)
					}
				})
			}
			for i := range 100 {
				call(http.MethodPost, tables, creation("t", ""), http.StatusOK, http.StatusConflict, &created)
				if i%3 == 0 && i/3 < drops {
					call(http.MethodDelete, tables+"/t?purgeRequested=true", "", http.StatusNoContent, http.StatusNotFound, &dropped)
				}
			}
			callers.Wait()
			return created, dropped
		}
		created, _ := race(0)
		require.EqualValues(s, 1, created)

		created, dropped := race(30)
		require.Positive(s, dropped)
		if s.send(http.MethodDelete, tables+"/t?purgeRequested=true", "").Status == http.StatusNoContent {
			dropped++
		}
		require.Equal(s, 1+created, dropped, "each winner was dropped once")
		s.until("all are purged", func() bool { return s.status().Deletions[ledger.Purged] == dropped })
		assert.Empty(s, s.under(s.files.Root().Join("db.db")), "the losers leave no file")
	})
}

func TestANamespaceOutlastsItsDroppedTables(t *testing.T) {
	onEachStorage(t, nil, func(s *server) {
		s.program.CLI("policy", "set", "--type", "namespace", "--retention", "0")
		s.write("t", shape{commits: 1})
		s.program.CreateNamespace("db", "child")
		id := s.drop("t")
		s.expect(http.StatusConflict, http.MethodDelete, "/v1/namespaces/db", "")

		child := s.delete("/v1/namespaces/db%1Fchild")
		namespace := s.delete("/v1/namespaces/db")
		s.receipt(child)
		s.refuses("must outlast", "purge", namespace)
		s.program.CLI("restore", namespace)
		s.program.CLI("restore", id)
		s.readsWhole("t", 1)

		id, namespace = s.drop("t"), s.delete("/v1/namespaces/db")
		s.purge(id)
		s.receipt(namespace)
	})
}
