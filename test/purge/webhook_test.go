package purge_test

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

var secret = base64.StdEncoding.EncodeToString([]byte("a key that only this test knows."))

// A receiver notes the type and the subject of each signed event that is posted to /private.
type receiver struct {
	*httptest.Server
	mu     sync.Mutex
	events []string
}

func receive(t *testing.T) *receiver {
	t.Helper()
	verifier, err := standard.NewWebhook(secret)
	require.NoError(t, err)
	h := &receiver{}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /private", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.NoError(t, verifier.Verify(body, r.Header))
		var event struct {
			Type, Subject string
			Data          struct{ Deletion ledger.Record }
		}
		assert.NoError(t, json.Unmarshal(body, &event))
		assert.Equal(t, "db.t", event.Data.Deletion.Dotted())
		h.mu.Lock()
		defer h.mu.Unlock()
		h.events = append(h.events, event.Type+" "+event.Subject)
	})
	h.Server = httptest.NewServer(routes)
	t.Cleanup(h.Close)
	return h
}

func (h *receiver) hears(s *server, want []string) {
	s.Helper()
	var heard []string
	s.until("the webhook has heard all", func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		heard = slices.Clone(h.events)
		return len(heard) >= len(want)
	})
	assert.ElementsMatch(s, want, heard)
}

func TestWebhooks(t *testing.T) {
	t.Parallel()
	right, mistyped := receive(t), receive(t)
	flags := []string{"--webhook-secret", "whsec_" + secret, "--retry-attempts", "2", "--retry-delay", "100ms", "--log-level", "debug",
		"--webhook", right.URL + "/private", "--webhook", mistyped.URL + "/private,x"}
	s := serve(t, testtable.Local(t), "", flags...)
	s.create("t")
	first := s.drop("t")
	s.program.CLI("restore", first)
	second := s.drop("t")
	s.program.CLI("hold", second, "--reason", "no event of this is sent")
	s.program.CLI("unhold", second)
	s.purge(second)
	want := []string{
		"reprieve.table.deleted " + first, "reprieve.table.restored " + first,
		"reprieve.table.deleted " + second, "reprieve.table.purged " + second,
	}
	right.hears(s, want)

	s.until("the other webhook is given up", func() bool { return s.status().DeadLetters == 4 })
	assert.Equal(s, ledger.CleanupSucceeded, s.record(second).CleanupStatus)
	shown := s.program.CLI("status")
	assert.Contains(s, shown, "404 Not Found")
	for _, private := range []string{secret, "/private"} {
		assert.NotContains(s, shown+s.program.Log(), private)
	}

	s.program.Args[len(s.program.Args)-1] = mistyped.URL + "/private"
	s.program.Restart()
	s.program.CLI("retry", "--all")
	mistyped.hears(s, want)
	right.hears(s, want)
}
