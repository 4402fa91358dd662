package rest_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// untouched starts a server with a table t and a view v, and checks at the end that nothing has changed.
func untouched(t *testing.T) *server {
	t.Parallel()
	s := start(t, "sqlite")
	s.create("t")
	s.post(views, viewBody("v")).is(200)
	state := func() (all []string) {
		for _, path := range []string{"/namespaces", "/namespaces/db", tables, views, tables + "/t", views + "/v"} {
			all = append(all, s.get(path).is(200).Body.String())
		}
		return append(all, s.files()...)
	}
	before := state()
	t.Cleanup(func() { assert.Equal(t, before, state()) })
	return s
}

func (s *server) endpoints() []string {
	return as[struct{ Endpoints []string }](s.get("/config?warehouse=any").is(200)).Endpoints
}

func TestEveryAdvertisedEndpointIsServed(t *testing.T) {
	s := untouched(t)
	fill := strings.NewReplacer("/v1/{prefix}", "", "{namespace}", "no", "{table}", "no", "{view}", "no")
	for _, endpoint := range s.endpoints() {
		method, path, _ := strings.Cut(fill.Replace(endpoint), " ")
		r := s.do(method, path, "")
		assert.NotEqual(t, http.StatusMethodNotAllowed, r.Code, endpoint)
		assert.NotContains(t, r.Body.String(), "there is no route", endpoint)
	}
	s.post(tables+"/t/plan", "{}").fails(404, "NotFound", "there is no route")
	assert.Contains(t, s.get("/config").Body.String(), `"idempotency-key-lifetime":"PT60M"`)
}

func TestMalformedBodiesAreRefusedEverywhere(t *testing.T) {
	s := untouched(t)
	fill := strings.NewReplacer("POST /v1/{prefix}", "", "{namespace}", "db", "{table}", "t", "{view}", "v")
	for _, endpoint := range s.endpoints() {
		if !strings.HasPrefix(endpoint, "POST") || strings.HasSuffix(endpoint, "/unregister") { // which takes no body
			continue
		}
		t.Run(fill.Replace(endpoint), func(t *testing.T) {
			for body, cause := range map[string]string{
				"":                 "unexpected end",
				`{"name":`:         "unexpected end",
				`{} {}`:            "after top-level value",
				"null":             "object",
				"[]":               "object",
				"{\"x\":\"\xff\"}": "UTF-8",
				`{"x":"\ud83d"}`:   "surrogate",
				`{"x":` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + `}`: "nested more than 200",
			} {
				s.in(t).post(fill.Replace(endpoint), body).fails(400, "BadRequest", cause)
			}
			s.in(t).post(fill.Replace(endpoint), "{}", "Content-Encoding", "gzip").fails(400, "BadRequest", "gzip")
		})
	}
}

func TestForbiddenNamesAreRefusedEverywhere(t *testing.T) {
	s := untouched(t)
	file := quote(s.get(tables + "/t").table().File)
	for name, cause := range map[string]string{
		"": "empty", ".": `"."`, "..": `".."`, "a\x00b": "control", "a\nb": "control", "a\u0085": "control",
		strings.Repeat("x", ledger.MaxName+1): "limit of 255",
	} {
		for path, body := range map[string]string{
			"/namespaces":             `{"namespace":` + quote([]string{"new", name}) + `}`,
			tables:                    tableBody(name),
			views:                     viewBody(name),
			"/namespaces/db/register": `{"name":` + quote(name) + `,"metadata-location":` + file + `}`,
			"/tables/rename":          `{"source":{"namespace":["db"],"name":"t"},"destination":{"namespace":["db"],"name":` + quote(name) + `}}`,
			"/transactions/commit":    transaction(of(name, setting("k", "v"))),
		} {
			s.post(path, body).fails(400, "BadRequest", cause)
		}
		if name != "" {
			s.do(http.MethodDelete, tables+"/"+escape(name), "").fails(400, "BadRequest", cause)
			s.get("/namespaces/"+escape(name)).fails(400, "BadRequest", cause)
		}
	}
	s.get(tables+"/%FF").fails(400, "BadRequest", "UTF-8")
	s.do(http.MethodDelete, tables+"/%2E%2E", "").fails(400, "BadRequest", `".."`)
	s.post("/namespaces", `{"namespace":["a\u001fb"]}`).fails(400, "BadRequest", "control")
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	s := untouched(t)
	outside, view := filepath.Join(filepath.Dir(s.root), "outside"), s.get(views+"/v").table().File
	require.NoError(t, os.Symlink(t.TempDir(), filepath.Join(s.root, "link")))
	defer func() { require.NoError(t, os.Remove(filepath.Join(s.root, "link"))) }()
	register := func(file string) string { return `{"name":"n","metadata-location":` + quote(file) + `}` }
	for _, c := range [][4]string{
		{"POST", "/namespaces", `{}`, "needs a name"},
		{"POST", "/namespaces", `{"namespace":"a"}`, `"namespace" cannot be a JSON string`},
		{"POST", "/namespaces", `{"namespace":["a"],"properties":{"k":null}}`, "null"},
		{"POST", "/namespaces", `{"namespace":["a"],"properties":{"k":1}}`, "number"},
		{"POST", tables, `{"name":"n"}`, "schema"},
		{"POST", tables, strings.Replace(tableBody("n"), "long", "huge", 1), "huge"},
		{"POST", tables, tableBody("n", `"properties":{"format-version":"4"}`), "v4"},
		{"POST", tables, tableBody("n", `"location":`+quote(outside)), outside},
		{"POST", tables, tableBody("n", `"stage-create":true`, `"location":`+quote(outside)), outside},
		{"POST", tables, tableBody("n", `"location":`+quote(s.root+"/../outside")), ".."},
		{"POST", tables, tableBody("n", `"location":`+quote(s.root)), s.root},
		{"POST", tables, tableBody("n", `"location":`+quote(s.root+"/link/n")), "symlink"},
		{"POST", tables, tableBody("n", `"location":`+quote(s.root+"/"+strings.Repeat("x", 300))), "long"},
		{"POST", tables, tableBody("n", `"location":`+quote(view)), "folder"},
		{"POST", tables, tableBody("n", `"location":"relative"`), "relative"},
		{"POST", tables, tableBody("n", `"properties":{"write.metadata.path":`+quote(outside)+`}`), outside},
		{"POST", tables + "/t", setting("write.data.path", outside), outside},
		{"POST", tables + "/t", `{"updates":[{"action":"set-location","location":` + quote(outside) + `}]}`, outside},
		{"POST", tables + "/t", `{"updates":[{"action":"set-properties","updates":{"k":"v"}},{"action":"explode"}]}`, "explode"},
		{"POST", tables + "/t", `{"requirements":[{"type":"assert-luck"}],"updates":[]}`, "assert-luck"},
		{"POST", tables + "/t", of("other", setting("k", "v")), "db.other"},
		{"POST", views + "/v", `{"updates":[{"action":"add-view-version"}]}`, "view-version"},
		{"POST", "/namespaces/db/register", `{"name":"n"}`, "metadata-location"},
		{"POST", "/namespaces/db/register", register(outside), outside},
		{"POST", "/namespaces/db/register", register(s.root + "/none.json"), "does not exist"},
		{"POST", "/namespaces/db/register", register(filepath.Dir(local(view))), "not a file"},
		{"POST", "/namespaces/db/register", register(view), "not valid Iceberg table metadata"},
		{"POST", "/tables/rename", `{"source":{"namespace":["db"],"name":"t"}}`, "destination"},
		{"POST", "/transactions/commit", `{}`, "table-changes"},
		{"POST", "/transactions/commit", transaction(setting("k", "v")), "identifier"},
		{"POST", "/transactions/commit", transaction("null"), ""},
		{"POST", "/transactions/commit", transaction(of("t", setting("a", "1")), of("t", setting("b", "2"))), "twice"},
		{"POST", tables + "/t/metrics", `{}`, "report-type"},
		{"DELETE", tables + "/t?purgeRequested=yes", "", "purgeRequested"},
		{"DELETE", tables + "/t?purgeRequested=%zz", "", "malformed query"},
		{"GET", tables + "/t?snapshots=some", "", "snapshots"},
		{"GET", tables + "?pageSize=0", "", "pageSize"},
		{"GET", tables + "?pageSize=9223372036854775807", "", "pageSize"},
		{"GET", "/namespaces?pageToken=x", "", "page token"},
	} {
		t.Run(filepath.Base(c[3]), func(t *testing.T) { s.in(t).do(c[0], c[1], c[2]).fails(400, "BadRequest", c[3]) })
	}
	s.post("/tables/rename", `{"source":{"namespace":["db"],"name":"t"},"destination":{"namespace":[],"name":"t"}}`).fails(404, "NoSuchNamespace", "")
}

func TestLimits(t *testing.T) {
	t.Parallel()
	s := start(t, "sqlite")
	s.create("t")
	levels := slices.Repeat([]string{"n"}, catalog.MaxDepth+1)
	s.post("/namespaces", `{"namespace":`+quote(levels)+`}`).fails(400, "BadRequest", "limit of 32")
	s.post("/namespaces", `{"namespace":`+quote(levels[1:])+`}`).is(200)

	s.post(tables+"/t", setting("k", strings.Repeat("v", web.MaxBody))).fails(413, "BadRequest", "32 MiB")
	s.post(tables+"/t", `{"updates":[`+strings.Repeat(`{"action":"remove-properties","removals":[]},`, 10_000)+`{"action":"x"}]}`).fails(413, "BadRequest", "10000")
	s.post("/transactions/commit", transaction(slices.Repeat([]string{of("t", setting("k", "v"))}, catalog.MaxTransaction+1)...)).fails(400, "BadRequest", "limit of 1000")
	s.post(tables+"/t", setting("k", "v"), "Idempotency-Key", strings.Repeat("k", 257)).fails(400, "BadRequest", "limit of 256")

	half := strings.Repeat("v", 600<<10)
	s.post("/namespaces/db/properties", `{"updates":{"a":"`+half+`"}}`).is(200)
	s.post("/namespaces/db/properties", `{"updates":{"b":"`+half+`"}}`).fails(400, "BadRequest", "limit of 1 MiB")

	wide := func(columns int) string {
		fields := make([]string, columns)
		for i := range fields {
			fields[i] = fmt.Sprintf(`{"id":%d,"name":"c%[1]d","type":"long","required":false}`, i+2)
		}
		return `{"name":"wide","schema":{"type":"struct","fields":[` + strings.Join(fields, ",") + `]}}`
	}
	s.post(tables, wide(100_001)).fails(400, "BadRequest", "limit of 100000")
	s.post(tables, wide(5_000)).is(200)
	s.post(tables, `{"name":"\ud83d\ude42 \\ud83d","schema":`+schema+`}`).is(200)
}
