// Package recovery_test finds, measures and restores deletions with the command, as a person in a hurry does.
package recovery_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

func onEachEngine(t *testing.T, test func(*testing.T, *servertest.Server)) {
	t.Parallel()
	for _, engine := range []string{"sqlite", "postgres", "mysql", "h2"} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			test(t, servertest.StartWithTokens(t, servertest.Options{DB: testserver.Database(t, engine)}))
		})
	}
}

func drop(s *servertest.Server, namespace, name string) string {
	return s.Drop(servertest.TableRoute(namespace, name))
}

func dropNew(s *servertest.Server, namespace, name string) string {
	s.CreateTable(namespace, name)
	return drop(s, namespace, name)
}

func TestSearch(t *testing.T) {
	onEachEngine(t, func(t *testing.T, s *servertest.Server) {
		s.CreateNamespace("marts")
		s.CreateNamespace("finance")
		customers, custody, orders := dropNew(s, "marts", "customers"), dropNew(s, "marts", "custody"), dropNew(s, "finance", "Orders_2025")
		renamed := dropNew(s, "finance", "draft")
		s.CLI("restore", renamed, "--as", "final")
		day := s.Deletion(orders).DeletedAt.Local().Format(time.DateOnly)
		finds := func(line string, want ...string) {
			t.Helper()
			assert.ElementsMatch(t, want, strings.Fields(s.CLI(strings.Split("list|-q|"+line, "|")...)), line)
		}
		finds("--name|marts.customers", customers)
		finds("--name|cust*", customers, custody)
		finds("--name|cust*|--limit|1", custody)
		finds("--name|cust")
		finds("--name|CUST*")
		finds("--name|final", renamed)
		finds("--search|FINAL", renamed)
		finds("--search|2025  orders", orders)
		finds(`--search|"2025 orders"`)
		finds("--search|%")
		finds("--search|"+strings.ToUpper(orders[:10]), orders)
		finds("--search|cust*|--exclude|*ODY", customers)
		finds("--exclude|marts.*|--exclude|draft", orders)
		finds("--by|ops|--namespace|marts", customers, custody)
		finds("--namespace|Finance")
		finds("--search|orders|--since|"+day+"|--until|"+day, orders)
		finds("--search|orders|--until|" + day)
		finds("--search|orders|--since|yesterday|--until|now", orders)
		for line, hint := range map[string]string{
			"list --namespace Finance": "--namespace finance?", "list --name orders_2025": "--name Orders_2025?", "list --by OPS": "--by ops?",
			"restore --yes --name marts.customers": "--namespace marts --name customers", "restore --yes --name cust*": "one exact name",
			"restore --yes --namespace Marts": "--namespace marts?", "restore " + orders[:10]: orders,
		} {
			assert.Contains(t, s.Try(strings.Fields(line)...).Stderr, hint, line)
		}
		finds("--state|deleted", customers, custody, orders)
		assert.Contains(t, s.Try("list", "--search", strings.Repeat("a ", 33)).Stderr, "at most 32 words")

		// A name that exists is never a pattern, even where the other filters leave it out.
		literal := dropNew(s, "marts", "cust*")
		finds("--name|cust*", literal)
		s.CLI("restore", literal)
		finds("--name|cust*|--state|deleted")
	})
}

func TestScratchTablesAreFolded(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{})
	s.CreateNamespace("marts")
	revenue := dropNew(s, "marts", "revenue")
	for i := range 101 {
		dropNew(s, "marts", fmt.Sprintf("%c%d__dbt_%s", 'a'+i%26, i, []string{"backup", "tmp"}[i%2]))
	}
	assert.NotContains(t, s.CLI("list"), revenue, "a program gets a line for each")
	assert.Regexp(t, `\(101 deletions\) +like \*__dbt\*.*\n`+revenue, s.CLI("list", "--fold"))
	assert.Len(t, strings.Fields(s.CLI("list", "--fold", "-q")), 100)
}

func TestAClientIsToldOfTheDrop(t *testing.T) {
	onEachEngine(t, func(t *testing.T, s *servertest.Server) {
		s.CreateNamespace("sales")
		s.CreateNamespace("sales", "eu")
		id := dropNew(s, "sales", "orders")
		dropNew(s, "sales\x1feu", "items")
		assert.Regexp(t, `Table does not exist: sales.orders. It was dropped by ops at \S+ \S+ UTC. To get it back: reprieve restore `+id,
			s.Expect(http.StatusNotFound, http.MethodGet, servertest.TableRoute("sales", "orders"), "").Body)
		assert.NotContains(t, s.Expect(http.StatusNotFound, http.MethodGet, servertest.TableRoute("sales", "items"), "").Body, "dropped")

		before, etl := s.Deletion(id), s.As(s.NewToken("etl", "writer"))
		for range 2 {
			etl.Expect(http.StatusConflict, http.MethodPost, "/v1/namespaces/sales/tables", servertest.NewTable("orders"))
		}
		assert.Contains(t, s.CLI("show", id), "2 attempts to take its name, the last by etl")
		assert.Equal(t, before.Revision, s.Deletion(id).Revision)
	})
}
