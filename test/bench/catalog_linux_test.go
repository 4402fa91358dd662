package bench_test

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

const (
	loadsPerTable = 5
	starts        = 5
	// Rounds go on until each ratio is known to within maxSpread either way, or until maxRounds.
	minRounds, maxRounds = 8, 14
	maxSpread            = 0.1
)

// steps has each step of a table's life, and the rival's step that it is compared with.
var steps = [][2]string{{"create", "create"}, {"commit", "commit"}, {"load", "load"}, {"drop", "drop"}, {"restore", "drop"}}

// BenchmarkCatalog gives Reprieve and a rival the same load, in turns.
func BenchmarkCatalog(b *testing.B) {
	b.Run("local", func(b *testing.B) {
		race{
			rival: rival(b, testtable.Local(b)), tables: 1000, warmUp: 6,
			ours: map[string]*side{"admin": reprieve(b, testtable.Local(b), ""), "writer": reprieve(b, testtable.Local(b), "writer")},
		}.run(b)
	})
	b.Run("s3", func(b *testing.B) {
		bucket := func() testtable.Storage { return testtable.InBucket(b, testserver.Bucket(b)) }
		race{rival: rival(b, bucket()), tables: 500, warmUp: 8, ours: map[string]*side{"admin": reprieve(b, bucket(), "")}}.run(b)
	})
}

func rival(b *testing.B, files testtable.Storage) *side {
	routes := strings.TrimRight(os.Getenv("REPRIEVE_TEST_CATALOG"), "/")
	if routes == "" {
		return reference(b, files)
	}
	if !strings.Contains(routes+"/", "/v1/") {
		routes += "/v1"
	}
	return &side{routes: routes, manifests: seedSnapshot(b, files)}
}

type race struct {
	rival *side
	ours  map[string]*side
	// tables is how many each side makes in a round, and warmUp how many rounds the JVM needs to reach its speed.
	tables, warmUp int
}

func (r race) run(b *testing.B) {
	sides, pids := []*side{r.rival}, map[*side]int{}
	for _, s := range r.ours {
		sides = append(sides, s)
	}
	for _, s := range sides {
		if s.start != nil {
			pids[s] = s.launch(b)
		}
	}
	for i := -r.warmUp; i < minRounds || i < maxRounds && !r.settled(); i++ {
		for _, s := range sides {
			if i == 0 {
				clear(s.figures)
			}
		}
		r.round(b, sides)
		slices.Reverse(sides)
	}
	for s, pid := range pids {
		s.note("memory", testserver.Megabytes(pid, "VmHWM"))
		s.stop()
	}
	for s := range pids {
		for range starts {
			s.launch(b)
			s.stop()
		}
	}
	r.report(b)
}

// round takes new tables through their lives. The sides take each step one straight after another.
func (r race) round(b *testing.B, sides []*side) {
	in, ids := map[*side]namespace{}, map[*side][]string{}
	for _, s := range sides {
		in[s], ids[s] = s.caller.newNamespace(b, s.routes, s.manifests), make([]string, r.tables)
	}
	measure := func(s *side, what string, calls int, call func(namespace, int) error) {
		syscall.Sync() // so that no step pays for another's writes
		s.note(what, inParallel(b, calls, func(i int) error { return call(in[s], i%r.tables) }))
		if s.db != "" { // nor for its background work
			s.note(what+" lag", awaitNoRows(b, s.db, "index_task")+awaitNoRows(b, s.db, "metadata_journal"))
		}
	}
	for _, s := range sides {
		measure(s, "create", r.tables, namespace.create)
	}
	for _, s := range sides {
		measure(s, "commit", r.tables, namespace.commit)
	}
	for _, s := range sides {
		measure(s, "load", loadsPerTable*r.tables, namespace.load)
	}
	for _, s := range sides {
		measure(s, "drop", r.tables, func(n namespace, i int) (err error) { ids[s][i], err = n.drop(i); return err })
		inParallel(b, r.tables, in[s].missing)
	}
	for _, s := range r.ours {
		measure(s, "restore", r.tables, func(n namespace, i int) error { return n.restore(ids[s][i]) })
		// A restored table is looked at seven more times within an hour. Another drop ends that after the first.
		inParallel(b, r.tables, func(i int) error { _, err := in[s].drop(i); return err })
		awaitNoRows(b, s.db, "event_delivery WHERE listener = 'repair'")
	}
}

// ratio returns the median of the rounds' ratios, and a range that holds the true median at least 19 times in 20.
func ratio(ours, theirs []float64) (mid, low, high float64) {
	ratios := make([]float64, len(ours))
	for i := range ours {
		ratios[i] = ours[i] / theirs[i]
	}
	slices.Sort(ratios)
	n := float64(len(ratios))
	outside := max(0, int((n-1.96*math.Sqrt(n)-1)/2)) // by the sign test
	return median(ratios), ratios[outside], ratios[len(ratios)-1-outside]
}

func (r race) settled() bool {
	for _, s := range r.ours {
		for _, step := range steps {
			if mid, low, high := ratio(s.figures[step[0]], r.rival.figures[step[1]]); high-low > 2*maxSpread*mid {
				return false
			}
		}
	}
	return true
}

func (r race) report(b *testing.B) {
	b.Logf("%d rounds", len(r.rival.figures["load"]))
	for name, s := range r.ours {
		for _, step := range steps {
			ours, theirs := s.figures[step[0]], r.rival.figures[step[1]]
			mid, low, high := ratio(ours, theirs)
			b.Logf("%-16s %.2f× (%.2f to %.2f)   %s against %s a second", step[0]+"/"+name, mid, low, high, spell(ours), spell(theirs))
			b.ReportMetric(mid, step[0]+"/"+name)
		}
		b.Logf("caught up %s ms after the last commit", spell(s.figures["commit lag"]))
		if r.rival.start != nil {
			compare(b, "memory/"+name, "MB at the peak", s.figures["memory"], r.rival.figures["memory"])
			compare(b, "start/"+name, "ms", s.figures["start"], r.rival.figures["start"])
		}
	}
}

// BenchmarkCatalogCeiling gives the most loads a second that the load generator can show:
// against a server that only sends a table's answer from memory.
func BenchmarkCatalogCeiling(b *testing.B) {
	answer := fmt.Appendf(nil, `{"current-snapshot-id": %s, "schemas": [%s], "rest": %q}`, snapshotID(0), schema, strings.Repeat("x", 1200))
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(answer) }))
	defer s.Close()
	var rates []float64
	for range minRounds {
		rates = append(rates, inParallel(b, 20_000, func(int) error { return namespace{url: s.URL}.load(0) }))
	}
	b.Logf("%s loads a second", spell(rates))
	b.ReportMetric(median(rates), "loads/s")
	b.ReportMetric(0, "ns/op")
}
