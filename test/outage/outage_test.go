// Package outage_test has the server meet backends that hang, throttle, fill up or are pooled.
package outage_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

func until(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "still waiting until %s", what)
	}
}

// trouble returns what the status says is wrong with a part, if anything.
func trouble(t *testing.T, s *servertest.Server, part string) string {
	t.Helper()
	all := servertest.Decode[ledger.Status](t, s.Expect(http.StatusOK, http.MethodGet, "/api/v1/status", "").Body).Problems
	if i := slices.IndexFunc(all, func(n problem.Notice) bool { return n.Part == part }); i >= 0 {
		return all[i].Message
	}
	return ""
}

// reported waits until the status, its command, the console and the metrics all tell of a problem.
func reported(t *testing.T, s *servertest.Server, part, saying string) {
	t.Helper()
	until(t, "the status has a problem", func() bool { return trouble(t, s, part) != "" })
	require.Contains(t, trouble(t, s, part), saying)
	require.Contains(t, s.CLI("status"), saying)
	require.Contains(t, s.Expect(http.StatusOK, http.MethodGet, "/", "").Body, saying)
	require.Contains(t, s.Expect(http.StatusOK, http.MethodGet, "/metrics", "").Body, `reprieve_problems{part="`+part+`"} 1`)
}

func recovered(t *testing.T, s *servertest.Server, part string) {
	t.Helper()
	until(t, "the problem has gone", func() bool { return trouble(t, s, part) == "" })
	require.Contains(t, s.Expect(http.StatusOK, http.MethodGet, "/metrics", "").Body, `reprieve_problems{part="`+part+`"} 0`)
}
