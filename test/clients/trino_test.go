package clients

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

func TestTrino(t *testing.T) {
	if !testserver.Full() {
		t.Skip("Trino runs in make test-full")
	}
	t.Parallel()
	script, dir, port := testserver.Trino(t), t.TempDir(), freePort(t)
	server := start(t, "--names", "yield")
	settings := filepath.Join(dir, "lake.properties")
	require.NoError(t, os.WriteFile(settings, []byte(snippet(t, "Trino", server.URL)), 0o600))
	s := session{t, trino("http://127.0.0.1:" + port)}
	launch(t, func() bool { return s.engine("SELECT count(*) FROM system.runtime.nodes").Result == "1" }, script, dir, port, settings)

	schema := func(name string) string {
		return "CREATE SCHEMA lake." + name + " WITH (location = 'file://" + server.Warehouse() + "/" + name + ".db')"
	}
	s.run(
		schema("sales"),
		schema("dbt"),
		"CREATE TABLE lake.sales.orders (id INTEGER, item VARCHAR)",
		"INSERT INTO lake.sales.orders VALUES (1, 'tea'), (2, 'jam'), (3, 'rye')",
		"DELETE FROM lake.sales.orders WHERE id = 2",
		`CREATE TABLE lake.sales."a copy" AS SELECT * FROM lake.sales.orders`,
		"DROP TABLE lake.sales.orders",
	)
	s.fails("SELECT * FROM lake.sales.orders", "does not exist")
	assert.True(t, server.deletion("orders").PurgeRequested)
	server.restore("orders")
	s.gives("SELECT * FROM lake.sales.orders ORDER BY id", "1 tea; 3 rye")

	s.run("DROP TABLE lake.sales.orders")
	server.purge("orders")
	assert.Empty(t, server.files("sales.db/orders-*"))

	s.gives(`SELECT count(*) FROM lake.sales."a copy"`, "2")
	files := server.files("sales.db")
	s.run("CALL lake.system.unregister_table('sales', 'a copy')")
	server.purge("a copy")
	assert.Equal(t, files, server.files("sales.db"))

	dbtCycle(s, server, "")
}

// trino speaks Trino's client protocol: post a statement, and follow the links.
func trino(url string) engine {
	return func(statement string) answer {
		var rows []string
		for method, next, body := http.MethodPost, url+"/v1/statement", io.Reader(strings.NewReader(statement)); next != ""; method, body = http.MethodGet, nil {
			page, err := trinoPage(method, next, body)
			if err != nil {
				return answer{Error: err.Error()}
			}
			if page.Error != nil {
				return answer{Error: page.Error.Message}
			}
			for _, row := range page.Data {
				rows = append(rows, strings.NewReplacer("[", "", "]", "", `"`, "", ",", " ").Replace(string(row)))
			}
			next = page.NextURI
		}
		return answer{Result: strings.Join(rows, "; ")}
	}
}

type trinoResults struct {
	NextURI string
	Data    []json.RawMessage
	Error   *struct{ Message string }
}

func trinoPage(method, url string, body io.Reader) (page trinoResults, err error) {
	req, err := http.NewRequest(method, url, body)
	if err != nil {
		return page, err
	}
	req.Header.Set("X-Trino-User", "test")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return page, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(&page); err != nil {
		return page, fmt.Errorf("%s: %w", resp.Status, err)
	}
	return page, nil
}
