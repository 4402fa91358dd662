package clients

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

func duckDB(t *testing.T, server *server) session {
	t.Helper()
	s := session{t, drive(t, nil, "duckdb")}
	s.run(snippet(t, "DuckDB", server.URL))
	return s
}

func TestDuckDB(t *testing.T) {
	t.Parallel()
	server := start(t)
	duckDBDropAndRestore(duckDB(t, server), server)
}

func TestDuckDBOnS3(t *testing.T) {
	t.Parallel()
	bucket := testserver.Bucket(t)
	server := startOnS3(t, bucket)
	s := duckDB(t, server)
	s.run(fmt.Sprintf("CREATE SECRET (TYPE s3, KEY_ID '%s', SECRET '%s', REGION '%s', ENDPOINT '%s', URL_STYLE 'path', USE_SSL false)",
		bucket.AccessKey, bucket.SecretKey, bucket.Region, strings.TrimPrefix(bucket.Endpoint, "http://")))
	duckDBDropAndRestore(s, server)
}

func duckDBDropAndRestore(s session, server *server) {
	s.run(
		"CREATE SCHEMA lake.sales",
		"CREATE TABLE lake.sales.orders (id INTEGER, item VARCHAR)",
		"INSERT INTO lake.sales.orders VALUES (1, 'tea'), (2, 'jam'), (3, 'rye')",
		`CREATE TABLE lake.sales."a copy+1" AS FROM lake.sales.orders`,
		`BEGIN; DELETE FROM lake.sales.orders WHERE id = 2; INSERT INTO lake.sales."a copy+1" VALUES (4, 'oats'); COMMIT`,
		"DROP TABLE lake.sales.orders",
		`DROP TABLE lake.sales."a copy+1"`,
	)
	s.fails("FROM lake.sales.orders", "does not exist")
	s.fails("CREATE TABLE lake.sales.orders (id INTEGER)", string(server.deletion("orders").ID))
	server.restore("orders", "a copy+1")
	s.gives("FROM lake.sales.orders ORDER BY id", "1 tea; 3 rye")
	s.gives(`SELECT count(*) FROM lake.sales."a copy+1"`, "4")
}

func TestDbtCycleInDuckDB(t *testing.T) {
	t.Parallel()
	server := start(t, "--names", "yield")
	dbtCycle(duckDB(t, server), server, "")
}
