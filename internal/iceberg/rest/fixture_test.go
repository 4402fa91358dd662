package rest_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/rest"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/sqldb/connect"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// A server is the protocol over a real database and a local warehouse. It starts
// with the namespace "db". Its background work runs only when a test steps it.
type server struct {
	t       testing.TB
	db      *sqldb.DB
	root    string
	terms   policy.Terms
	ledger  *ledger.Ledger
	handler http.Handler
}

func yield(terms *policy.Terms) { terms.Names = policy.Yield }
func denyGC(terms *policy.Terms) {
	terms.Settings = terms.Settings.With(policy.Settings{catalog.ClientGC: catalog.Deny})
}
func purgeAlways(terms *policy.Terms) {
	terms.Settings = terms.Settings.With(policy.Settings{catalog.PurgeFiles: catalog.Always})
}

func start(t testing.TB, engine string, options ...func(*policy.Terms)) *server {
	t.Helper()
	db, err := connect.Open(t.Context(), testserver.Database(t, engine))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	require.NoError(t, db.Migrate(t.Context(), ledger.Schema, catalog.Schema, history.Schema))
	require.NoError(t, db.SyncClock(t.Context()))
	s := &server{t: t, db: db, root: filepath.Join(t.TempDir(), "warehouse"), terms: policy.Default}
	require.NoError(t, os.Mkdir(s.root, 0o755))
	for _, option := range options {
		option(&s.terms)
	}
	s = s.replica(nil)
	require.NoError(t, s.ledger.Mark(t.Context()))
	t.Cleanup(s.check)
	s.post("/namespaces", `{"namespace":["db"]}`).is(200)
	return s
}

func eachEngine(t *testing.T, test func(*testing.T, *server), options ...func(*policy.Terms)) {
	t.Parallel()
	for _, engine := range testserver.Engines {
		t.Run(engine, func(t *testing.T) { test(t, start(t, engine, options...)) })
	}
}

// replica returns another server on the same database and warehouse, which it reaches through fault, if given.
func (s server) replica(fault storage.Interceptor) *server {
	files, err := storage.Open(s.t.Context(), storage.Config{Root: s.root})
	require.NoError(s.t, err)
	if fault != nil {
		files = files.Intercepted(fault)
	}
	log := slog.New(slog.NewTextHandler(s.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	s.ledger = ledger.New(s.db, ledger.Config{Embedded: true, Defaults: s.terms, Log: log})
	s.handler = web.Handler(web.Config{Log: log}, rest.Routes(catalog.New(s.db, s.ledger, files, log)))
	return &s
}

// in returns s for a subtest.
func (s server) in(t testing.TB) *server {
	s.t = t
	return &s
}

func (s *server) check() {
	report, err := s.ledger.Check(context.WithoutCancel(s.t.Context()))
	require.NoError(s.t, err)
	assert.Empty(s.t, report.Findings)
}

type response struct {
	t testing.TB
	*httptest.ResponseRecorder
}

// do sends a request to a path under /v1. The headers are names and values in turn.
func (s *server) do(method, path, body string, headers ...string) response {
	r := httptest.NewRequest(method, "http://127.0.0.1/v1"+path, strings.NewReader(body))
	r.RemoteAddr = "127.0.0.1:1"
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	s.handler.ServeHTTP(w, r)
	return response{s.t, w}
}

func (s *server) get(path string, headers ...string) response {
	return s.do(http.MethodGet, path, "", headers...)
}

func (s *server) post(path, body string, headers ...string) response {
	return s.do(http.MethodPost, path, body, headers...)
}

func (s *server) drop(path string, headers ...string) ledger.ID {
	s.t.Helper()
	return s.do(http.MethodDelete, path, "", headers...).is(204).deletion()
}

func (r response) is(status int) response {
	r.t.Helper()
	require.Equal(r.t, status, r.Code, "%.2000s", r.Body)
	return r
}

// fails checks an error's shape, its type and a part of its message.
func (r response) fails(status int, exception, cause string) {
	r.t.Helper()
	failure := as[web.ErrorBody](r.is(status)).Error
	require.NotNil(r.t, failure)
	assert.Equal(r.t, status, failure.Code)
	assert.Equal(r.t, exception+"Exception", failure.Type)
	assert.Contains(r.t, failure.Message, cause)
}

func (r response) deletion() ledger.ID {
	r.t.Helper()
	id, ok := ledger.ParseID(r.Header().Get("Reprieve-Deletion-Id"))
	require.True(r.t, ok, "no deletion id")
	return id
}

func as[T any](r response) (v T) {
	r.t.Helper()
	require.NoError(r.t, json.Unmarshal(r.Body.Bytes(), &v), "%.2000s", r.Body)
	return v
}

type loaded struct {
	File     string `json:"metadata-location"`
	Metadata struct {
		UUID       string `json:"table-uuid"`
		Location   string
		Properties map[string]string
		Snapshots  []struct {
			ID int64 `json:"snapshot-id"`
		}
	}
}

func (r response) table() loaded {
	r.t.Helper()
	return as[loaded](r.is(200))
}

const (
	tables = "/namespaces/db/tables"
	views  = "/namespaces/db/views"
	schema = `{"type":"struct","fields":[{"id":1,"name":"id","type":"long","required":false}]}`
)

func quote[T any](v T) string {
	text, _ := json.Marshal(v) // tests pass only strings and lists of them
	return string(text)
}

func escape(levels ...string) string { return url.PathEscape(strings.Join(levels, "\x1f")) }

// tableBody returns a CreateTableRequest, with more members if given.
func tableBody(name string, more ...string) string {
	return `{` + strings.Join(append(more, `"name":`+quote(name), `"schema":`+schema), ",") + `}`
}

func viewBody(name string) string {
	return tableBody(name, `"view-version":{"version-id":1,"timestamp-ms":1,"schema-id":0,"summary":{},"default-namespace":[],
		"representations":[{"type":"sql","dialect":"spark","sql":"SELECT 1"}]}`)
}

func (s *server) create(name string, more ...string) loaded {
	s.t.Helper()
	return s.post(tables, tableBody(name, more...)).table()
}

func setting(key, value string) string {
	return fmt.Sprintf(`{"requirements":[],"updates":[{"action":"set-properties","updates":{%s:%s}}]}`, quote(key), quote(value))
}

// appending returns the commit of a snapshot whose id and sequence number are n, on top of n-1.
func appending(n int) string {
	parent := "null"
	if n > 1 {
		parent = fmt.Sprint(n - 1)
	}
	return fmt.Sprintf(`{"requirements":[{"type":"assert-ref-snapshot-id","ref":"main","snapshot-id":%[2]s}],"updates":[
		{"action":"add-snapshot","snapshot":{"snapshot-id":%[1]d,"parent-snapshot-id":%[2]s,"sequence-number":%[1]d,"timestamp-ms":%[3]d,
			"manifest-list":"file:///nowhere/snap-%[1]d.avro","summary":{"operation":"append"}}},
		{"action":"set-snapshot-ref","ref-name":"main","type":"branch","snapshot-id":%[1]d}]}`, n, parent, time.Now().UnixMilli())
}

// of makes a commit part of a transaction.
func of(name, commit string) string {
	return `{"identifier":{"namespace":["db"],"name":` + quote(name) + `},` + commit[1:]
}

func transaction(commits ...string) string {
	return `{"table-changes":[` + strings.Join(commits, ",") + `]}`
}

func (s *server) restore(id ledger.ID, req ledger.RestoreRequest) {
	s.t.Helper()
	_, err := s.ledger.Restore(s.t.Context(), ledger.Ref{ID: id}, req)
	require.NoError(s.t, err)
}

func (s *server) purge(id ledger.ID) {
	s.t.Helper()
	_, err := s.ledger.Purge(s.t.Context(), ledger.Ref{ID: id}, ledger.PurgeRequest{})
	require.NoError(s.t, err)
	require.NoError(s.t, s.ledger.Step(s.t.Context()))
	record, err := s.ledger.Get(s.t.Context(), id)
	require.NoError(s.t, err)
	require.Equal(s.t, ledger.Purged, record.State)
}

func (s *server) deletions() []ledger.Record {
	records, _, err := s.ledger.List(s.t.Context(), ledger.Filter{})
	require.NoError(s.t, err)
	return records
}

func local(location string) string { return strings.TrimPrefix(location, "file://") }

// files returns the files in and beside the warehouse, but for the ledger's mark and the safety copies.
func (s *server) files() (all []string) {
	require.NoError(s.t, filepath.WalkDir(filepath.Dir(s.root), func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && !storage.Location("file://"+path).IsMark() && !strings.Contains(path, "/.reprieve-copies/") {
			all = append(all, path)
		}
		return err
	}))
	return all
}
