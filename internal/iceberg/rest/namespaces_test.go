package rest_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
)

type listing struct {
	Namespaces  [][]string
	Identifiers []ledger.Path
	Next        string `json:"next-page-token"`
}

func (s *server) list(path string) listing {
	s.t.Helper()
	return as[listing](s.get(path).is(200))
}

func TestNestedNamespaces(t *testing.T) {
	eachEngine(t, func(t *testing.T, s *server) {
		s.post("/namespaces", `{"namespace":["a","b","c"],"properties":{"k":"v"}}`).is(200)
		s.post("/namespaces", `{"namespace":["a.b"]}`).is(200)
		s.post("/namespaces", `{"namespace":["a","b"]}`).fails(409, "AlreadyExists", "Namespace already exists: a.b")

		assert.Equal(t, [][]string{{"db"}, {"a"}, {"a.b"}}, s.list("/namespaces").Namespaces)
		assert.Equal(t, s.list("/namespaces"), s.list("/namespaces?parent="))
		assert.Equal(t, [][]string{{"a", "b", "c"}}, s.list("/namespaces?parent=a%1Fb").Namespaces)
		assert.JSONEq(t, `{"namespaces":[],"next-page-token":null}`, s.get("/namespaces?parent=a.b").Body.String())
		assert.JSONEq(t, `{"namespace":["a","b"],"properties":{}}`, s.get("/namespaces/a%1Fb").Body.String())
		assert.JSONEq(t, `{"namespace":["a","b","c"],"properties":{"k":"v"}}`, s.get("/namespaces/a%1Fb%1Fc").Body.String())
		s.get("/namespaces?parent=b").fails(404, "NoSuchNamespace", "Namespace does not exist: b")

		s.post("/namespaces/a%1Fb%1Fc/tables", tableBody("t")).is(200)
		assert.Empty(t, s.list("/namespaces/a%1Fb/tables").Identifiers)
		s.do(http.MethodDelete, "/namespaces/a%1Fb", "").fails(409, "NamespaceNotEmpty", "a.b is not empty")
		s.do(http.MethodDelete, "/namespaces/a%1Fb%1Fc", "").fails(409, "NamespaceNotEmpty", "it holds a table")

		table, namespace := s.drop("/namespaces/a%1Fb%1Fc/tables/t"), s.drop("/namespaces/a%1Fb%1Fc")
		s.do(http.MethodHead, "/namespaces/a%1Fb%1Fc", "").is(404)
		s.post("/namespaces", `{"namespace":["a","b","c","d"]}`).fails(409, "AlreadyExists", string(namespace))
		s.restore(namespace, ledger.RestoreRequest{})
		s.restore(table, ledger.RestoreRequest{})
		s.do(http.MethodHead, "/namespaces/a%1Fb%1Fc/tables/t", "").is(204)
	})
}

func TestNamespaceProperties(t *testing.T) {
	eachEngine(t, func(t *testing.T, s *server) {
		s.post("/namespaces/db/properties", `{"updates":{"old":"1","kept":"nul \u0000 🙂"}}`).is(200)
		assert.JSONEq(t, `{"updated":["new"],"removed":["old"],"missing":["never"]}`,
			s.post("/namespaces/db/properties", `{"updates":{"new":"2"},"removals":["old","never"]}`).Body.String())
		s.post("/namespaces/db/properties", `{"updates":{"new":"3"},"removals":["new"]}`).fails(422, "UnprocessableEntity", `"new"`)
		assert.JSONEq(t, `{"namespace":["db"],"properties":{"kept":"nul \u0000 🙂","new":"2"}}`, s.get("/namespaces/db").Body.String())
	})
}

func TestAnyNameWorksAndStaysInTheWarehouse(t *testing.T) {
	names := []string{
		"../x", "../../../../x", "a/b", "/", `a\b`, "a.b", "...", `'; DROP TABLE table_meta; --`, `"`, "🙂", "a b", "a+b", "a%20b", "%", "a?b#c", "$1",
		"T", "t", "t ", " t", "é", "e\u0301", "tables", "rename", strings.Repeat("🙂", ledger.MaxName),
	}
	eachEngine(t, func(t *testing.T, s *server) {
		for _, name := range names {
			s.post("/namespaces", `{"namespace":`+quote([]string{"db", name})+`}`).is(200)
			in := "/namespaces/" + escape("db", name) + "/tables"
			created := s.post(in, tableBody(name)).table()
			assert.Equal(t, []ledger.Path{{Namespace: []string{"db", name}, Name: name}}, s.list(in).Identifiers)
			s.restore(s.drop(in+"/"+escape(name)), ledger.RestoreRequest{})
			assert.Equal(t, created, s.get(in+"/"+escape(name)).table())
			s.list("/namespaces?parent=" + url.QueryEscape("db\x1f"+name))
		}
		files := s.files()
		require.Len(t, files, len(names))
		for _, file := range files {
			assert.Regexp(t, `^/\w+\.db/\w+-[-0-9a-f]{36}/metadata/[^/]+$`, strings.TrimPrefix(file, s.root))
		}
	})
}

func TestEachClientsSpellingOfAName(t *testing.T) {
	t.Parallel()
	s := start(t, "sqlite")
	space, plus := s.create("a b"), s.create("a+b")
	java := []string{"X-Client-Version", "Apache Iceberg 1.11.0 (commit 0)"}
	assert.Equal(t, space, s.get(tables+"/a+b", java...).table())
	assert.Equal(t, space, s.get(tables+"/a%20b", java...).table())
	assert.Equal(t, plus, s.get(tables+"/a%2Bb", java...).table())
	assert.Equal(t, plus, s.get(tables+"/a+b").table())

	s.post("/namespaces", `{"namespace":["x y","z"]}`).is(200)
	s.get("/namespaces/x+y%1Fz", java...).is(200)
	assert.Equal(t, [][]string{{"x y", "z"}}, s.list("/namespaces?parent=x%2520y").Namespaces, "as PyIceberg asks")
}

func TestPagination(t *testing.T) {
	eachEngine(t, func(t *testing.T, s *server) {
		for i := range 5 {
			s.post("/namespaces", fmt.Sprintf(`{"namespace":["db","n%d"]}`, i)).is(200)
			s.create(fmt.Sprint("t", i))
			s.post(views, viewBody(fmt.Sprint("v", i))).is(200)
		}
		for _, path := range []string{"/namespaces?parent=db&", tables + "?", views + "?"} {
			var joined listing
			pages := 0
			for token := ""; pages == 0 || token != ""; pages++ {
				page := s.list(path + "pageSize=2&pageToken=" + token)
				joined.Namespaces, joined.Identifiers = append(joined.Namespaces, page.Namespaces...), append(joined.Identifiers, page.Identifiers...)
				token = page.Next
			}
			assert.Equal(t, 3, pages, path)
			assert.Equal(t, s.list(path), joined, path)
			assert.Equal(t, joined, s.list(path+"pageSize=2"), "without a token, a list is whole")
			assert.Empty(t, s.list(path+"pageSize=5&pageToken=").Next, "a full last page")
		}

		first := s.list(tables + "?pageSize=2&pageToken=")
		s.drop(tables + "/" + first.Identifiers[1].Name)
		assert.Len(t, s.list(tables+"?pageToken="+first.Next).Identifiers, 3, "a drop between pages skips nothing")
	})
}
