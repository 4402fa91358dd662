package rest_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// race sends n requests at once, spread over three replicas, and counts their statuses.
func (s *server) race(n int, request func(s *server, i int) response) map[int]int {
	replicas, statuses := []*server{s, s.replica(nil), s.replica(nil)}, make([]int, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { statuses[i] = request(replicas[i%len(replicas)], i).Code })
	}
	all.Wait()
	counts := map[int]int{}
	for _, status := range statuses {
		counts[status]++
	}
	return counts
}

// overtaken returns a replica whose first write of a file is followed at once by rival.
func (s *server) overtaken(rival func()) *server {
	var once sync.Once
	return s.replica(func(op string, _ storage.Location, do func() error) error {
		err := do()
		if op == "create" {
			once.Do(rival)
		}
		return err
	})
}

func TestRacingCommits(t *testing.T) {
	eachEngine(t, func(t *testing.T, s *server) {
		s.create("t")
		assert.Equal(t, map[int]int{200: 30}, s.race(30, func(s *server, i int) response { return s.post(tables+"/t", setting(fmt.Sprint("k", i), "v")) }))
		for i := range 30 {
			assert.Contains(t, s.get(tables+"/t").table().Metadata.Properties, fmt.Sprint("k", i))
		}
		assert.Equal(t, map[int]int{200: 1, 409: 29}, s.race(30, func(s *server, _ int) response { return s.post(tables+"/t", appending(1)) }))
		assert.Len(t, s.files(), 1+30+1, "a loser leaves no file")
	})
}

func TestAnOvertakenCommit(t *testing.T) {
	eachEngine(t, func(t *testing.T, s *server) {
		s.create("t")
		retried := s.overtaken(func() { s.post(tables+"/t", setting("k", "v")).is(200) }).post(tables+"/t", appending(1)).table()
		assert.Equal(t, "v", retried.Metadata.Properties["k"])
		assert.Len(t, retried.Metadata.Snapshots, 1)

		s.overtaken(func() { s.post(tables+"/t", appending(2)).is(200) }).post(tables+"/t", appending(2)).fails(409, "CommitFailed", "main")

		var id ledger.ID
		s.overtaken(func() { id = s.drop(tables + "/t") }).post(tables+"/t", appending(3)).fails(404, "NoSuchTable", "db.t")
		s.restore(id, ledger.RestoreRequest{Force: true})
		assert.Len(t, s.get(tables+"/t").table().Metadata.Snapshots, 2)
		assert.Len(t, s.files(), 4)
	})
}

func TestAStagedCreateExistsFromItsCommit(t *testing.T) {
	eachEngine(t, func(t *testing.T, s *server) {
		stage := func() (loaded, string) {
			staged := s.create("t", `"stage-create":true`)
			return staged, `{"requirements":[{"type":"assert-create"}],"updates":[{"action":"assign-uuid","uuid":` + quote(staged.Metadata.UUID) + `},
				{"action":"add-schema","schema":` + schema + `},{"action":"set-current-schema","schema-id":-1},
				{"action":"set-location","location":` + quote(staged.Metadata.Location) + `}]}`
		}
		staged, winner := stage()
		_, loser := stage()
		assert.Empty(t, staged.File)
		assert.DirExists(t, local(staged.Metadata.Location)+"/metadata", "DuckDB needs it")
		s.get(tables + "/t").is(404)

		s.overtaken(func() { s.post("/transactions/commit", transaction(of("t", winner))).is(204) }).post(tables+"/t", loser).
			fails(409, "CommitFailed", "table already exists")
		s.post(tables+"/t", loser).fails(409, "CommitFailed", "table already exists")
		assert.Equal(t, staged.Metadata.UUID, s.get(tables+"/t").table().Metadata.UUID)
		assert.Len(t, s.files(), 1)
	})
}

func TestATransactionIsAllOrNothing(t *testing.T) {
	eachEngine(t, func(t *testing.T, s *server) {
		const commit = "/transactions/commit"
		a := s.create("a")
		s.create("b")
		s.post(commit, transaction(of("a", appending(1)), of("b", appending(2)))).fails(409, "CommitFailed", "main")
		s.post(commit, transaction(of("a", appending(1)), of("c", appending(1)))).fails(404, "NoSuchTable", "db.c")
		rival := func(n int) func() { return func() { s.post(tables+"/b", appending(n)).is(200) } }
		onlyRequires := `{"requirements":[{"type":"assert-ref-snapshot-id","ref":"main","snapshot-id":null}],"updates":[]}`
		s.overtaken(rival(1)).post(commit, transaction(of("b", onlyRequires), of("a", appending(1)))).is(409)
		s.overtaken(rival(2)).post(commit, transaction(of("b", appending(2)), of("a", appending(1)))).is(409)
		assert.Equal(t, a, s.get(tables+"/a").table())
		assert.Len(t, s.files(), 4)

		assert.Equal(t, map[int]int{204: 12}, s.race(12, func(s *server, i int) response {
			both := []string{of("a", setting("last", fmt.Sprint(i))), of("b", setting("last", fmt.Sprint(i)))}
			return s.post(commit, transaction(both[i%2], both[1-i%2]))
		}))
		assert.Equal(t, s.get(tables + "/a").table().Metadata.Properties["last"], s.get(tables + "/b").table().Metadata.Properties["last"])
		assert.Len(t, s.files(), 4+2*12)
	})
}

func TestAFailedWriteChangesNothing(t *testing.T) {
	t.Parallel()
	s := start(t, "sqlite")
	a := s.create("a")
	s.create("b")
	broken := s.replica(func(op string, l storage.Location, do func() error) error {
		if err := do(); op != "create" || strings.Contains(string(l), "/a-") {
			return err
		}
		return problem.Unavailable.Errorf("the disk is full")
	})
	broken.post("/transactions/commit", transaction(of("a", appending(1)), of("b", appending(1)))).fails(503, "ServiceUnavailable", "disk is full")
	broken.post(tables, tableBody("c"), "Idempotency-Key", "k").is(503)
	assert.Equal(t, a, s.get(tables+"/a").table())
	assert.Len(t, s.files(), 2)
	s.post(tables, tableBody("c"), "Idempotency-Key", "k").is(200) // a failure of the server is not final
}

func TestARetriedDropCannotHitANewerTable(t *testing.T) {
	eachEngine(t, func(t *testing.T, s *server) {
		early, key := []string{"Idempotency-Key", "early"}, "017F22E2-79B0-7CC3-98C4-DC0C0C07398F"
		s.do(http.MethodDelete, tables+"/t", "", early...).is(404)
		s.create("t")
		s.do(http.MethodDelete, tables+"/t", "", early...).fails(404, "NoSuchTable", "db.t")

		id := s.drop(tables+"/t", "Idempotency-Key", key)
		newer := s.create("t")
		assert.Equal(t, id, s.replica(nil).drop(tables+"/t", "Idempotency-Key", strings.ToLower(key)))
		assert.Equal(t, newer, s.get(tables+"/t").table())
		s.do(http.MethodDelete, "/namespaces/db", "", "Idempotency-Key", key).fails(400, "BadRequest", "another operation")
		assert.Len(t, s.deletions(), 1)
	}, yield)
}

func TestEveryChangeIsMadeOnceForItsKey(t *testing.T) {
	eachEngine(t, func(t *testing.T, s *server) {
		table, view := s.create("source"), s.post(views, viewBody("source_view")).table()
		rename := `{"source":{"namespace":["db"],"name":"%[1]s"},"destination":{"namespace":["db"],"name":"%[1]s2"}}`
		for i, step := range [][3]string{
			{"POST", "/namespaces", `{"namespace":["n"],"properties":{"k":"v"}}`},
			{"POST", "/namespaces/n/properties", `{"removals":["k"]}`},
			{"DELETE", "/namespaces/n"},
			{"POST", tables, tableBody("t")},
			{"POST", tables + "/t", appending(1)},
			{"POST", "/transactions/commit", transaction(of("t", appending(2)))},
			{"POST", "/tables/rename", fmt.Sprintf(rename, "t")},
			{"POST", tables + "/t2/unregister"},
			{"POST", "/namespaces/db/register", `{"name":"r","metadata-location":` + quote(table.File) + `}`},
			{"DELETE", tables + "/r"},
			{"POST", views, viewBody("v")},
			{"POST", "/views/rename", fmt.Sprintf(rename, "v")},
			{"POST", "/namespaces/db/register-view", `{"name":"rv","metadata-location":` + quote(view.File) + `}`},
			{"DELETE", views + "/rv"},
		} {
			var answers sync.Map
			send := func(s *server, _ int) response {
				r := s.do(step[0], step[1], step[2], "Idempotency-Key", fmt.Sprint(i))
				answers.Store(fmt.Sprint(r.Code, r.Body, r.Header().Get("Reprieve-Deletion-Id")), true)
				return r
			}
			s.race(4, send)
			require.Less(t, send(s, 0).Code, 300, step[1])
			var distinct []string
			for answer := range answers.Range {
				distinct = append(distinct, answer.(string))
			}
			assert.Len(t, distinct, 1, step[1])
		}
		assert.Len(t, s.deletions(), 4)
		assert.Len(t, s.files(), 6)
	})
}

func TestARepeatedCommitThatChangedNothingStillChangesNothing(t *testing.T) {
	eachEngine(t, func(t *testing.T, s *server) {
		s.create("t", `"properties":{"k":"old"}`)
		s.post(tables+"/t", setting("k", "old"), "Idempotency-Key", "k").is(200)
		latest := s.post(tables+"/t", setting("k", "new")).table()
		s.post(tables+"/t", setting("k", "old"), "Idempotency-Key", "k").is(200)
		assert.Equal(t, latest, s.get(tables+"/t").table())
	})
}

func TestARepeatedCommitIsNeverCalledAFailure(t *testing.T) {
	t.Parallel()
	s := start(t, "sqlite")
	s.create("t")
	first := s.post(tables+"/t", appending(1), "Idempotency-Key", "k").table()
	latest := s.post(tables+"/t", appending(2)).table()
	require.NoError(t, os.Remove(local(first.File)))
	assert.Equal(t, latest, s.post(tables+"/t", appending(1), "Idempotency-Key", "k").table())
	s.drop(tables + "/t")
	s.post(tables+"/t", appending(1), "Idempotency-Key", "k").fails(504, "CommitStateUnknown", "the change was made")
}
