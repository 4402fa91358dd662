package team_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// deadLetters returns the flags of a server whose every webhook fails for good.
func deadLetters(t *testing.T) []string {
	hook := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(hook.Close)
	return []string{"--retry-attempts", "1", "--webhook", hook.URL}
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{Args: append(deadLetters(t), "--retention", "0")})
	scrape := func() string { return s.Expect(http.StatusOK, http.MethodGet, "/metrics", "").Body }
	assert.Regexp(t, `(?s)\nreprieve_dead_letters 0\n.*\nreprieve_oldest_overdue_purge_seconds 0\n.*\nreprieve_paused 0\n`, scrape())

	s.CLI("pause", "--reason", "drill")
	s.CreateNamespace("secret")
	s.Drop("/v1/namespaces/secret")
	require.Eventually(t, func() bool { return strings.Contains(scrape(), "\nreprieve_dead_letters 1\n") }, time.Minute, 50*time.Millisecond)
	metrics := scrape()
	for _, line := range []string{
		`reprieve_deletions{state="DELETED"} 1`, `reprieve_deletions{state="PURGED"} 0`, `reprieve_paused 1`, `reprieve_purge_backlog 1`,
		`reprieve_http_requests_total{code="204",method="DELETE",route="/v1/namespaces/{namespace}"} 1`,
	} {
		assert.Contains(t, metrics, "\n"+line+"\n")
	}
	assert.NotContains(t, metrics, "\nreprieve_oldest_overdue_purge_seconds 0\n")
	assert.NotContains(t, metrics, "secret")
	for line := range strings.Lines(metrics) {
		assert.Regexp(t, `^(# |reprieve_)`, line)
	}

	alerts, err := os.ReadFile("../../deploy/alerts.yml")
	require.NoError(t, err)
	names := regexp.MustCompile(`reprieve_\w+`).FindAllString(string(alerts), -1)
	require.NotEmpty(t, names)
	for _, name := range names {
		assert.Contains(t, metrics, "# TYPE "+name+" ", "an alert names it")
	}
}

func TestLogCarriesRequestIDs(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{Args: []string{"--log-format", "JSON"}})
	s.CreateNamespace("sales")
	id := s.Expect(http.StatusNoContent, http.MethodDelete, "/v1/namespaces/sales", "",
		"X-Request-Id", "run-17", "Traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01").Header.Get("Reprieve-Deletion-Id")
	r := s.Deletion(id)
	assert.Equal(t, "run-17", r.RequestID)
	assert.EqualValues(t, "0af7651916cd43dd8448eb211c80319c", r.CorrelationID)
	s.Stop()
	assert.Regexp(t, `"method":"DELETE".*"status":204.*"request_id":"run-17"`, s.Log())
}

func TestCompletionAndVersion(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{})
	s.CreateNamespace("sales")
	id := s.Drop("/v1/namespaces/sales")
	assert.Contains(t, s.CLI("__complete", "restore", id[:3]), id+"\tnamespace sales")
	assert.Contains(t, s.CLI("__complete", "serve", "--names", ""), "reserve\nyield\n")
	assert.Contains(t, s.CLI("completion", "bash"), "__start_reprieve")
	assert.Regexp(t, `^reprieve \S+ go1\.`, s.CLI("version"))
}
