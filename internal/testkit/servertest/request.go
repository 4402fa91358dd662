package servertest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
)

// A Response is a server's whole answer.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// client keeps a connection for each of a test's concurrent callers.
var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: 2 * time.Minute}

// At returns a Server for requests alone, to one that the test runs by other means.
func At(t testing.TB, url string) *Server { return &Server{URL: url, t: t} }

// Send makes a request. The headers are names and values in turn. Any goroutine may call it.
func (s *Server) Send(method, path, body string, headers ...string) (Response, error) {
	req, err := http.NewRequest(method, s.URL+path, strings.NewReader(body))
	if err != nil {
		return Response{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	if s.Token != "" {
		req.Header.Set("Authorization", "Bearer "+s.Token)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	if host := req.Header.Get("Host"); host != "" {
		req.Host = host
	}
	resp, err := client.Do(req)
	if err != nil {
		return Response{}, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	return Response{resp.StatusCode, resp.Header, string(answer)}, err
}

// Expect makes a request that must be answered with a status.
func (s *Server) Expect(status int, method, path, body string, headers ...string) Response {
	s.t.Helper()
	r, err := s.Send(method, path, body, headers...)
	require.NoError(s.t, err)
	require.Equal(s.t, status, r.Status, "%s %s: %s", method, path, r.Body)
	return r
}

// Decode reads JSON.
func Decode[T any](t testing.TB, text string) (v T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &v), text)
	return v
}

// JSON returns v as JSON.
func JSON[T any](v T) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// TableRoute returns the path of a table in a namespace of one level.
func TableRoute(namespace, name string) string {
	return "/v1/namespaces/" + url.PathEscape(namespace) + "/tables/" + url.PathEscape(name)
}

// NewTable returns the body of a request to create a table of two columns.
func NewTable(name string) string {
	return fmt.Sprintf(`{"name": %s, "schema": {"type": "struct", "fields": [
		{"id": 1, "name": "id", "type": "long", "required": true}, {"id": 2, "name": "note", "type": "string", "required": false}]}}`, JSON(name))
}

// CreateNamespace creates a namespace.
func (s *Server) CreateNamespace(levels ...string) {
	s.t.Helper()
	s.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces", `{"namespace": `+JSON(levels)+`}`)
}

// CreateTable creates an empty table.
func (s *Server) CreateTable(namespace, name string) Response {
	s.t.Helper()
	return s.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces/"+url.PathEscape(namespace)+"/tables", NewTable(name))
}

// Drop sends a DELETE to a path of the catalog, and returns the deletion's id.
func (s *Server) Drop(path string) string {
	s.t.Helper()
	id := s.Expect(http.StatusNoContent, http.MethodDelete, path, "").Header.Get("Reprieve-Deletion-Id")
	require.NotEmpty(s.t, id)
	return id
}

// Deletion returns a record.
func (s *Server) Deletion(id string) ledger.Record {
	s.t.Helper()
	return Decode[ledger.Record](s.t, s.Expect(http.StatusOK, http.MethodGet, "/api/v1/deletions/"+id, "").Body)
}

// Await returns a record once it is in a state.
func (s *Server) Await(id string, state ledger.State) ledger.Record {
	s.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		r := s.Deletion(id)
		if r.State == state {
			return r
		}
		require.True(s.t, r.State.Active() && time.Now().Before(deadline), "deletion %s is %s, not %s: %s", id, r.State, state, r.LastError)
	}
}

// For returns the same server for a subtest's requests and commands. It cannot restart the server.
func (s *Server) For(t testing.TB) *Server {
	sub := *s
	sub.t, sub.process = t, nil
	return &sub
}
