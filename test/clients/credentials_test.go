package clients

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// withoutKeys takes away the contributor's own AWS settings. Should a client miss the catalog's endpoint, it reaches nothing.
var withoutKeys = append(testserver.S3{Endpoint: "http://127.0.0.1:1", Region: "us-east-1"}.Env(), "AWS_SHARED_CREDENTIALS_FILE=none", "AWS_CONFIG_FILE=none")

// startWithAccess returns a server with --s3-access, and the token of a writer of the namespace sales.
func startWithAccess(t *testing.T, b testserver.S3, access string) (admin *server, token string) {
	t.Helper()
	admin = &server{servertest.StartWithTokens(t, servertest.Options{Env: b.Env(), Args: []string{
		"--warehouse", "s3://" + b.Bucket + "/warehouse", "--s3-endpoint", b.Endpoint, "--s3-path-style", "--s3-access", access,
	}}), t}
	token = admin.NewToken("etl", "none")
	admin.CLI("grant", "etl", "writer", "--namespace", "sales")
	return admin, token
}

func TestPyIcebergAndDuckDBWithVendedKeys(t *testing.T) {
	t.Parallel()
	admin, token := startWithAccess(t, testserver.BucketWithSTS(t), "vend")
	python := session{t, drive(t, withoutKeys, "pyiceberg")}
	python.run(
		"import pyarrow as pa; from pyiceberg.catalog import load_catalog",
		fmt.Sprintf("catalog = load_catalog('lake', uri=%q, token=%q)", admin.URL, token),
		"catalog.create_namespace('sales'); rows = pa.table({'id': [1, 2]})",
		"catalog.create_table('sales.orders', rows.schema).append(rows)",
		"with catalog.create_table_transaction('sales.staged', rows.schema) as staged: staged.append(rows)",
		"catalog.load_table('sales.orders').delete('id = 1')",
	)
	duck := session{t, drive(t, withoutKeys, "duckdb")}
	duck.run(
		fmt.Sprintf("ATTACH '' AS lake (TYPE iceberg, ENDPOINT '%s', TOKEN '%s')", admin.URL, token),
		"INSERT INTO lake.sales.orders VALUES (3)",
		"CREATE TABLE lake.sales.copy AS FROM lake.sales.orders UNION ALL FROM lake.sales.staged",
	)
	duck.gives("FROM lake.sales.copy ORDER BY id", "1; 2; 2; 3")
	python.gives("sorted(catalog.load_table('sales.copy').scan().to_arrow()['id'].to_pylist())", "[1, 2, 2, 3]")
}

func sparkWithVendedKeys(s session) {
	b := testserver.BucketWithSTS(s.t)
	admin, token := startWithAccess(s.t, b, "vend")
	attach(s, "vended", admin, "token="+token, "cache-enabled=false")
	s.run(
		"CREATE NAMESPACE vended.sales", "CREATE TABLE vended.sales.orders AS SELECT 1 AS n", "INSERT OVERWRITE vended.sales.orders VALUES (2)",
		expire("vended", "sales.orders", 1), "DROP TABLE vended.sales.orders PURGE",
	)
	admin.restore("orders")
	s.gives("SELECT n FROM vended.sales.orders", "2")

	// This client is told that its keys have expired, and so renews them before it reads.
	var renewals atomic.Int64
	attach(s, "renewing", &server{servertest.At(s.t, expireKeys(s.t, admin.URL, &renewals)), s.t}, "token="+token)
	s.gives("SELECT n FROM renewing.sales.orders", "2")
	assert.Positive(s.t, renewals.Load())
}

func sparkWithSigning(s session) {
	b := testserver.Bucket(s.t)
	admin, token := startWithAccess(s.t, b, "sign")
	bucket := testtable.InBucket(s.t, b)
	attach(s, "signed", admin, "token="+token, "cache-enabled=false")
	s.run("CREATE NAMESPACE signed.sales", "CREATE TABLE signed.sales.orders PARTITIONED BY (item) AS SELECT 1 AS n, 'tea & jam/é' AS item")
	before := time.Now()
	s.run("INSERT OVERWRITE signed.sales.orders VALUES (2, 'rye')")
	files := bucket.Sizes(s.t, bucket.Root())
	s.run(expire("signed", "sales.orders", 1))
	s.gives("SELECT count(*) FROM signed.sales.orders.snapshots", "1")
	admin.CLI("rewind", "sales.orders", "--to", before.Format(time.RFC3339Nano), "--yes")
	s.gives("SELECT * FROM signed.sales.orders", "1 tea & jam/é")

	s.run("DROP TABLE signed.sales.orders PURGE")
	admin.restore("orders")
	s.gives("SELECT * FROM signed.sales.orders", "1 tea & jam/é")
	assert.Subset(s.t, bucket.Sizes(s.t, bucket.Root()), files)

	s.run("DROP TABLE signed.sales.orders PURGE")
	admin.purge("orders")
	assert.Empty(s.t, bucket.Sizes(s.t, bucket.Root().Join("sales.db")))
}

// expireKeys returns the URL of a proxy that dates the keys in a table's load to the past, and counts the requests for new ones.
func expireKeys(t *testing.T, catalog string, renewals *atomic.Int64) string {
	target, err := url.Parse(catalog)
	require.NoError(t, err)
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Del("Accept-Encoding")
	}}
	proxy.ModifyResponse = func(r *http.Response) error {
		if strings.HasSuffix(r.Request.URL.Path, "/credentials") {
			renewals.Add(1)
			return nil
		}
		defer r.Body.Close()
		body, err := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte(`-at-ms":"1`), []byte(`-at-ms":"0`))))
		return err
	}
	site := httptest.NewServer(proxy)
	t.Cleanup(site.Close)
	return site.URL
}
