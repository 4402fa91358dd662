package conformance_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

var soakFor = flag.Duration("soak", 0, "how long TestSoak runs on each engine")

// TestSoak has 32 clients work through two replicas that are killed again and
// again. Each repeats a request until it has an answer, which must be the
// model's: so nothing acknowledged is lost, nothing is done twice, nothing held is
// purged, and each deletion keeps the retention that the rules gave it at its drop.
func TestSoak(t *testing.T) {
	length, engines := *soakFor, testserver.Engines
	if length == 0 && testserver.Full() {
		length = 10 * time.Minute
	} else if length == 0 {
		length, engines = 5*time.Second, []string{"postgres"}
	}
	eachEngine(t, func(t *testing.T, url string) {
		servers := replicas(t, url)
		s := &soak{t: t, doors: [2]*servertest.Server{servertest.At(t, servers[0].URL), servertest.At(t, servers[1].URL)}}
		ctx, cancel := context.WithTimeout(t.Context(), length)
		defer cancel()
		var clients sync.WaitGroup
		defer clients.Wait()
		for client := range 32 {
			clients.Go(func() { s.client(ctx, client) })
		}
		kills := 0
		for random := rand.New(rand.NewPCG(1, 1)); ctx.Err() == nil && !t.Failed(); kills++ {
			time.Sleep(time.Duration(300+random.IntN(2000)) * time.Millisecond)
			servers[random.IntN(2)].Restart()
		}
		clients.Wait()
		t.Logf("%d operations, %d of them changes; %d kills; %d requests repeated", s.answered.Load(), s.changes.Load(), kills, s.repeated.Load())
		require.Positive(t, s.changes.Load())
		require.Positive(t, s.repeated.Load(), "the kills interrupted something")
	}, engines...)
}

type soak struct {
	t                           *testing.T
	doors                       [2]*servertest.Server
	answered, changes, repeated atomic.Int64
}

// client works in namespaces of its own, and at the end reads everything back.
func (s *soak) client(ctx context.Context, n int) {
	random := rand.New(rand.NewPCG(2, uint64(n)))
	scope, yield := scopeOf(n)
	m := newModel(yield)
	var known []dropped
	do := func(op operation) bool {
		got, repeated := s.insist(random, op)
		if got.id != "" {
			known = append(known, dropped{got.id, op.name})
		}
		want := m.apply(op, got.id)
		purged := m.work()
		// An unanswered try has done it: ended the hold, or begun a purge that bars the next.
		if repeated && want.status < http.StatusMultipleChoices && (got.status == http.StatusGone && slices.Contains(purged, op.id) ||
			got.status == http.StatusNotFound && op.verb == "unhold-namespace") {
			got = want
		}
		if !assert.Equal(s.t, want, got, "%+v", op) {
			return false
		}
		// What is due must go by itself, also after waiting for a hold. What is held is seen to stay by later operations.
		for _, id := range purged {
			if !assert.Eventually(s.t, func() bool {
				shown, _ := s.insist(random, operation{verb: "show", id: id})
				return shown.state == ledger.Purged
			}, 5*time.Minute, 100*time.Millisecond, "the purge of %s, after %+v", id, op) {
				return false
			}
		}
		return true
	}
	for i := 0; ctx.Err() == nil; i++ {
		if i%50 == 0 {
			known = slices.DeleteFunc(known, func(d dropped) bool { return !m.deletions[d.id].state.Active() })
		}
		if !do(drawAlone(random.IntN, scope, fmt.Sprint(scope, ".", i), known)) {
			return
		}
	}
	for _, read := range m.survey(scope) {
		do(read)
	}
}

// insist repeats a request until it has a definite answer, or for five minutes.
func (s *soak) insist(random *rand.Rand, op operation) (_ outcome, repeated bool) {
	for start := time.Now(); ; repeated = true {
		got, err := op.send(s.doors[random.IntN(2)], "Idempotency-Key", op.serial)
		if err == nil && got.status <= http.StatusInternalServerError || time.Since(start) > 5*time.Minute {
			s.answered.Add(1)
			if got.status < http.StatusMultipleChoices && op.verb != "load" && op.verb != "show" {
				s.changes.Add(1)
			}
			return got, repeated
		}
		s.repeated.Add(1)
		time.Sleep(20 * time.Millisecond)
	}
}
