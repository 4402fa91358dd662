package conformance_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// replicas starts two server processes on one database and warehouse. The
// namespaces whose names start with "yield" have that policy.
func replicas(t *testing.T, url string) [2]*servertest.Server {
	o := servertest.Options{Data: t.TempDir(), DB: url}
	both := [2]*servertest.Server{servertest.Start(t, o), servertest.Start(t, o)}
	both[0].CLI("policy", "set", "--namespace", "yield*", "--names", "yield")
	return both
}

// scopeOf gives every other number each policy for names.
func scopeOf(n int) (scope string, yield bool) {
	return fmt.Sprint([]string{"yield", "reserve"}[n%2], n), n%2 == 0
}

func TestConcurrentChangesAreLinearizable(t *testing.T) {
	rounds := 4
	if testserver.Full() {
		rounds = 60
	}
	eachEngine(t, func(t *testing.T, url string) {
		servers := replicas(t, url)
		for round := range rounds {
			scope, yield := scopeOf(round)
			h := &history{t: t, began: time.Now()}
			h.record(servers[0], operation{verb: "create", name: scope + "_0", serial: "first"})
			var clients sync.WaitGroup
			for client := range 6 {
				clients.Go(func() {
					random := rand.New(rand.NewPCG(uint64(round), uint64(client)))
					for i := range 50 {
						h.record(servers[random.IntN(2)], draw(random.IntN, scope, fmt.Sprint(client, ".", i), h.deletions()))
					}
				})
			}
			clients.Wait()
			final := newModel(yield)
			for _, d := range h.known {
				final.deletions[d.id] = deletion{}
			}
			for _, read := range final.survey(scope) {
				h.record(servers[1], read)
			}
			require.NotEmpty(t, h.known)
			if porcupine.CheckOperationsTimeout(sequential(yield), h.operations, 5*time.Minute) != porcupine.Ok {
				require.FailNow(t, "no order of these operations gives their answers", "round %d:\n%s", round, h)
			}
		}
	})
}

func sequential(yield bool) porcupine.Model {
	return porcupine.Model{
		Init:  func() any { return newModel(yield) },
		Equal: func(a, b any) bool { return a.(model).equal(b.(model)) },
		Step: func(state, op, got any) (bool, any) {
			next := state.(model).clone()
			return next.apply(op.(operation), got.(outcome).id) == got, next
		},
	}
}

// A history is what concurrent clients asked and were told, and when.
type history struct {
	t          *testing.T
	began      time.Time
	mu         sync.Mutex
	operations []porcupine.Operation
	known      []dropped
}

func (h *history) record(s *servertest.Server, op operation) {
	call := time.Since(h.began)
	got, err := op.send(s)
	assert.NoError(h.t, err)
	h.add(op, got, call)
	if got.status != http.StatusAccepted {
		return
	}
	// The purge frees the name at some moment before it is seen to have ended.
	assert.Eventually(h.t, func() bool {
		shown, err := operation{verb: "show", id: op.id}.send(s)
		return err == nil && shown.state == ledger.Purged
	}, 2*time.Minute, 5*time.Millisecond)
	h.add(operation{verb: "finish", id: op.id}, outcome{status: http.StatusOK}, call)
}

func (h *history) add(op operation, got outcome, call time.Duration) {
	end := time.Since(h.began)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.operations = append(h.operations, porcupine.Operation{Input: op, Output: got, Call: int64(call), Return: int64(end)})
	if got.id != "" {
		h.known = append(h.known, dropped{got.id, op.name})
	}
}

func (h *history) deletions() []dropped {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clip(h.known)
}

func (h *history) String() (text string) {
	for _, op := range h.operations {
		text += fmt.Sprintf("%d to %d µs: %v gave %v\n", op.Call/1000, op.Return/1000, op.Input, op.Output)
	}
	return text
}
