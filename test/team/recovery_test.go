package team_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

func TestBulkRestoreShowsAsksAndRestoresParentsFirst(t *testing.T) {
	t.Parallel()
	admin := servertest.StartWithTokens(t, servertest.Options{})
	etl := admin.As(admin.NewToken("etl", "writer"))
	ids := map[string]string{}
	for _, namespace := range []string{"sales", "salesforce"} {
		admin.CreateNamespace(namespace)
		for name, by := range map[string]*servertest.Server{"orders": etl, "items": etl, "junk": admin} {
			admin.CreateTable(namespace, name)
			ids[namespace+"."+name] = by.Drop(servertest.TableRoute(namespace, name))
		}
		ids[namespace] = etl.Drop("/v1/namespaces/" + namespace)
	}
	restored := func() (names []string) {
		for name, id := range ids {
			if admin.Deletion(id).State == ledger.Restored {
				names = append(names, name)
			}
		}
		return names
	}
	restore := strings.Fields("restore --by etl --since 15m --namespace sales")
	answer := func(typed string) (string, error) {
		cmd := servertest.Command(t, []string{"REPRIEVE_SERVER=" + etl.URL, "REPRIEVE_TOKEN=" + etl.Token}, restore...)
		cmd.Stdin = strings.NewReader(typed)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}

	assert.Regexp(t, `(?s)namespace +sales .*table +sales\..*3 would be tried`, etl.CLI(append(restore, "--dry-run")...))
	for _, typed := range []string{"", "\n", "no\n"} {
		out, err := answer(typed)
		require.Error(t, err)
		assert.Contains(t, out, ids["sales.orders"])
	}
	assert.Empty(t, restored())

	out, err := answer(" Y\r\n")
	require.NoError(t, err, out)
	assert.ElementsMatch(t, []string{"sales", "sales.orders", "sales.items"}, restored())
	assert.Contains(t, etl.CLI(restore...), "Restored 0.")

	var trail []string
	for line := range strings.Lines(admin.CLI("audit", "--json", "--by", "etl", "--event", "Restored", "--since", "1h")) {
		trail = append(trail, servertest.Decode[ledger.Event](t, line).EntityType)
	}
	assert.Equal(t, []string{"namespace", "table", "table"}, trail)
}

func TestBulkRestoreDoesNotGuessBetweenGenerations(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{Args: []string{"--names", "yield"}})
	s.CreateNamespace("sales")
	route := servertest.TableRoute("sales", "orders")
	load := func() string { return s.Expect(http.StatusOK, http.MethodGet, route, "").Body }
	s.CreateTable("sales", "orders")
	original := load()
	s.Drop(route)
	s.CreateTable("sales", "orders")
	s.Drop(route)
	s.CreateTable("sales", "orders")
	usurper := load()

	restore := strings.Fields("restore --since 15m --yes")
	assert.Contains(t, s.Try(restore...).Stderr, "several generations")
	restore = append(restore, "--pick", "oldest")
	assert.Equal(t, 1, s.Try(restore...).Status, "the name is taken")
	require.Equal(t, usurper, load())

	s.CLI(append(restore, "--replace")...)
	assert.Equal(t, original, load())
	s.CLI("restore", strings.TrimSpace(s.CLI("list", "--limit", "1", "--quiet")), "--replace")
	assert.Equal(t, usurper, load())
}
