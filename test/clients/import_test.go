package clients

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/importer"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// imports runs an import that must exit with a status, and returns its report.
func (s *server) imports(status int, args ...string) importer.Report {
	s.t.Helper()
	r := s.Try(append([]string{"import", "--json"}, args...)...)
	require.Equal(s.t, status, r.Status, "%.4000s", r)
	return servertest.Decode[importer.Report](s.t, r.Stdout)
}

func (s *server) get(path string) string {
	s.t.Helper()
	return s.Expect(http.StatusOK, http.MethodGet, path, "").Body
}

func (s *server) commit(namespace, name, value string) {
	s.t.Helper()
	s.Expect(http.StatusOK, http.MethodPost, servertest.TableRoute(namespace, name), `{"updates":[{"action":"set-properties","updates":{"k":"`+value+`"}}]}`)
}

// reasons returns each failure's reason, by the dotted name.
func reasons(r importer.Report) map[string]string {
	all := map[string]string{}
	for _, f := range r.Failures {
		all[f.Dotted()] = f.Reason
	}
	return all
}

func TestImportFromTheReferenceCatalog(t *testing.T) {
	t.Parallel()
	tables := 30
	if testserver.Full() {
		tables = 3000
	}
	script, dir, port := testserver.ReferenceCatalog(t), t.TempDir(), freePort(t)
	source, files := &servertest.Server{URL: "http://127.0.0.1:" + port}, filepath.Join(dir, "warehouse")
	launch(t, func() bool {
		_, err := source.Send(http.MethodGet, "/v1/config", "")
		return err == nil
	}, script, port, files, "jdbc:sqlite:"+filepath.Join(dir, "catalog.db")+"?synchronous=off", "io-impl=LoopbackCatalog$PlainFiles")
	send := func(method, path, body string) string {
		r, err := source.Send(method, path, body)
		require.NoError(t, err)
		require.Equal(t, http.StatusOK, r.Status, r.Body)
		return r.Body
	}
	send(http.MethodPost, "/v1/namespaces", `{"namespace":["sales"],"properties":{"team":"books"}}`)
	send(http.MethodPost, "/v1/namespaces", `{"namespace":["sales","eu west"]}`)
	send(http.MethodPost, "/v1/namespaces", `{"namespace":["empty"]}`)
	const sales, nested = "/v1/namespaces/sales", "/v1/namespaces/sales%2Eeu%20west" // its config asks for a dot between levels
	paths := []string{nested + "/tables/a%20b%2Bc", sales + "/views/v"}
	send(http.MethodPost, nested+"/tables", servertest.NewTable("a b+c"))
	send(http.MethodPost, sales+"/views", strings.TrimSuffix(servertest.NewTable("v"), "}")+`, "view-version": {"version-id": 1, "timestamp-ms": 1,
		"schema-id": 0, "summary": {}, "default-namespace": [], "representations": [{"type": "sql", "dialect": "spark", "sql": "SELECT 1"}]}}`)
	for i := 1; i < tables; i++ {
		send(http.MethodPost, sales+"/tables", servertest.NewTable(fmt.Sprint("t", i)))
		paths = append(paths, fmt.Sprint(sales, "/tables/t", i))
	}
	lake, before := start(t, "--allow-location", files, "--purge-files", "always"), filesUnder(t, files)

	planned := lake.imports(0, source.URL, "--dry-run")
	assert.JSONEq(t, `{"namespaces":[],"next-page-token":null}`, lake.get("/v1/namespaces"))
	began := time.Now()
	report := lake.imports(0, source.URL)
	t.Logf("imported %d tables in %v", tables, time.Since(began))
	assert.Equal(t, []importer.Counts{{Added: 3}, {Added: tables}, {Added: 1}}, []importer.Counts{report.Namespaces, report.Tables, report.Views})
	report.DryRun = true
	assert.Equal(t, planned, report)

	type loaded struct {
		File string `json:"metadata-location"`
	}
	for _, path := range paths {
		require.Equal(t, servertest.Decode[loaded](t, send(http.MethodGet, path, "")), servertest.Decode[loaded](t, lake.get(strings.ReplaceAll(path, "%2E", "%1F"))))
	}
	assert.Contains(t, lake.get(sales), `"team":"books"`)
	assert.Equal(t, importer.Counts{Unchanged: tables}, lake.imports(0, source.URL).Tables)

	lake.Drop(sales + "/tables/t1?purgeRequested=true")
	lake.Drop(sales + "/views/v")
	lake.purge("t1")
	lake.purge("v")
	assert.Equal(t, before, filesUnder(t, filepath.Join(files, "[^.]*")), "the source's files")
	lake.commit("sales", "t2", "here")
}

// pair returns a catalog with tables in the namespace db, and an empty one that may use their files.
func pair(t *testing.T, tables ...string) (source, lake *server) {
	t.Parallel()
	source = start(t, "--names", "yield")
	source.CreateNamespace("db")
	for _, name := range tables {
		source.CreateTable("db", name)
	}
	return source, start(t, "--names", "yield", "--allow-location", source.Warehouse())
}

func TestImportAgainLosesNoChange(t *testing.T) {
	source, lake := pair(t, "same", "there", "here", "both", "replaced", "dropped")
	assert.Equal(t, importer.Counts{Added: 6}, lake.imports(0, source.URL).Tables)
	lake.CLI("table", "tag", "db.there", "gold")
	source.commit("db", "there", "source")
	source.commit("db", "both", "source")
	source.Drop(servertest.TableRoute("db", "replaced"))
	source.CreateTable("db", "replaced")
	source.CreateTable("db", "new")
	lake.commit("db", "both", "lake")
	for i := range 12 { // more than the versions that the catalog keeps as rows
		lake.commit("db", "here", fmt.Sprint("lake", i))
	}
	dropped := lake.Drop(servertest.TableRoute("db", "dropped"))

	planned, report := lake.imports(1, source.URL, "--dry-run"), lake.imports(1, source.URL)
	assert.Equal(t, importer.Counts{Added: 1, Updated: 1, Unchanged: 2}, report.Tables)
	assert.Len(t, report.Failures, 3)
	assert.Contains(t, reasons(report)["db.both"], "changed or adopted here")
	assert.Contains(t, reasons(report)["db.replaced"], "another table has that name")
	assert.Contains(t, reasons(report)["db.dropped"], dropped)
	report.DryRun = true
	assert.Equal(t, planned, report)
	for name, value := range map[string]string{"there": "source", "here": "lake11", "both": "lake"} {
		assert.Contains(t, lake.get(servertest.TableRoute("db", name)), `"k":"`+value+`"`)
	}
	assert.Contains(t, lake.CLI("table", "show", "db.there"), "gold")
}

func TestImportListsItsFailuresAndGoesOn(t *testing.T) {
	source, lake := pair(t, "whole", "broken")
	require.NoError(t, os.Remove(source.files("db.db/broken-*")[0]))
	r := lake.Try("import", " "+source.URL+"/ ")
	assert.Equal(t, 1, r.Status)
	assert.Regexp(t, `(?s)Tables +1 +0 +0\n.*table db.broken +the metadata file \S+ does not exist`, r.Stdout)

	r = start(t).Try("import", source.URL)
	assert.Regexp(t, `(?s)must cover:\n +file://`+source.Warehouse()+`.*table db.whole .*--allow-location`, r.Stdout)
}

func TestImportOfOneNamespace(t *testing.T) {
	source, lake := pair(t, "t")
	for _, levels := range [][]string{{"db", "a", "inner"}, {"db", "ab"}, {"db.a"}} {
		source.CreateNamespace(levels...)
		source.CreateTable(strings.Join(levels, "\x1f"), "t")
	}
	assert.Contains(t, lake.refusal("import", source.URL, "--namespace", "db.none"), "does not exist: db.none")
	assert.JSONEq(t, `{"namespaces":[],"next-page-token":null}`, lake.get("/v1/namespaces"))
	report := lake.imports(0, source.URL, "--namespace", "db.a")
	assert.Equal(t, []importer.Counts{{Added: 3}, {Added: 1}}, []importer.Counts{report.Namespaces, report.Tables})
	lake.get(servertest.TableRoute("db\x1fa\x1finner", "t"))
}

// front puts a handler before a server. It passes a request on by calling next.
func front(t *testing.T, s *server, handle func(w http.ResponseWriter, r *http.Request, next http.Handler)) string {
	behind, err := url.Parse(s.URL)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(behind)
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, proxy) }))
	t.Cleanup(gateway.Close)
	return gateway.URL
}

// Hosted catalogs want a sign-in and a warehouse, and answer with a prefix, short pages and throttling.
func TestImportThroughAGateway(t *testing.T) {
	source, lake := pair(t, "a", "b", "c", "d", "e")
	var throttled, revoked atomic.Bool
	uri := front(t, source, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		query := r.URL.Query()
		w.Header().Set("Content-Type", "application/json")
		switch rest, prefixed := strings.CutPrefix(r.URL.Path, "/v1/tenant/"); {
		case r.URL.Path == "/v1/oauth/tokens" && r.FormValue("client_id")+r.FormValue("client_secret")+r.FormValue("scope") == "mes3cretcatalog":
			fmt.Fprint(w, `{"access_token":"t0ken","token_type":"bearer"}`)
		case r.Header.Get("Authorization") != "Bearer t0ken" || revoked.Load() && strings.HasSuffix(rest, "/tables/c"):
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/v1/config" && query.Get("warehouse") == "my lake":
			fmt.Fprint(w, `{"overrides":{"prefix":"tenant"}}`)
		case !prefixed || !assert.Equal(t, http.MethodGet, r.Method):
			w.WriteHeader(http.StatusBadRequest)
		case !throttled.Swap(true):
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			query.Set("pageSize", "2")
			r.URL.Path, r.URL.RawQuery = "/v1/"+rest, query.Encode()
			next.ServeHTTP(w, r)
		}
	})
	assert.Contains(t, lake.refusal("import", uri), "401")
	refusal := lake.refusal("import", uri, "--source-credential", "me:wr0ng")
	assert.Contains(t, refusal, "cannot sign in")
	assert.NotContains(t, refusal, "wr0ng")

	revoked.Store(true)
	assert.Contains(t, lake.refusal("import", uri, "--source-warehouse", "my lake", "--source-token", "t0ken"), "the import stopped")
	revoked.Store(false)
	report := lake.imports(0, uri, "--source-warehouse", "my lake", "--source-credential", "me:s3cret")
	assert.Equal(t, 5, report.Tables.Added+report.Tables.Unchanged)
	lake.get(servertest.TableRoute("db", "c"))
}

func TestImportOutlivesALostAnswer(t *testing.T) {
	source, lake := pair(t, "t")
	var lost atomic.Bool
	flaky := front(t, lake, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/register") && !lost.Swap(true) {
			w.WriteHeader(http.StatusBadGateway)
			w = httptest.NewRecorder()
		}
		next.ServeHTTP(w, r)
	})
	assert.Equal(t, importer.Counts{Added: 1}, lake.imports(0, source.URL, "--server", flaky).Tables)
	assert.True(t, lost.Load())
}

func TestImportRefusesWhatIsNoCatalog(t *testing.T) {
	source, lake := pair(t)
	page := front(t, source, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { fmt.Fprint(w, "<html>") })
	moved := front(t, source, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, source.URL+r.URL.Path, http.StatusFound)
	})
	for uri, cause := range map[string]string{
		strings.TrimPrefix(source.URL, "http://"):         "must be a catalog URI",
		strings.Replace(source.URL, "//", "//me:pw0@", 1): "no password",
		source.URL + "/v1":                                "there is no route",
		page:                                              "not an Iceberg REST catalog",
		moved:                                             "302",
	} {
		refusal := lake.refusal("import", uri)
		assert.Contains(t, refusal, cause)
		assert.NotContains(t, refusal, "pw0")
	}
}
