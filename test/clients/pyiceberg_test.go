package clients

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

func pyIceberg(t *testing.T, server *server, env ...string) session {
	t.Helper()
	s := session{t, drive(t, env, "pyiceberg")}
	s.run("import pyarrow as pa", `rows = pa.table({"id": [1, 2, 3]})`, snippet(t, "PyIceberg", server.URL))
	return s
}

func TestPyIceberg(t *testing.T) {
	t.Parallel()
	server := start(t)
	s := pyIceberg(t, server)
	pyIcebergDropAndRestore(s, server)

	s.run(`odd = ("a b", "c+d/é", "../'🙂'")`, "catalog.create_namespace(odd[:2])", `catalog.create_table(odd, rows.schema, properties={"format-version": "1"}).append(rows)`)
	s.gives("catalog.list_namespaces(odd[:1]) == [odd[:2]] and catalog.list_tables(odd[:2]) == [odd]", "True")
	s.run("catalog.drop_table(odd)")
	server.restore("../'🙂'")
	s.gives("catalog.load_table(odd).scan().to_arrow() == rows", "True")

	s.run(`with catalog.create_table_transaction("sales.staged", rows.schema) as staged: staged.append(rows)`)
	s.gives(`catalog.load_table("sales.staged").scan().count()`, "3")
}

func TestPyIcebergOnS3(t *testing.T) {
	t.Parallel()
	bucket := testserver.Bucket(t)
	server := startOnS3(t, bucket)
	s := pyIceberg(t, server, bucket.Env()...)
	s.gives(`catalog.properties["s3.endpoint"] + " " + catalog.properties["s3.region"]`, bucket.Endpoint+" "+bucket.Region)
	pyIcebergDropAndRestore(s, server)
}

func TestPyIcebergSignsIn(t *testing.T) {
	t.Parallel()
	admin := &server{servertest.StartWithTokens(t, servertest.Options{}), t}
	s := session{t, drive(t, nil, "pyiceberg")}
	load := func(access string) string { return fmt.Sprintf(`load_catalog("lake", uri=%q, %s)`, admin.URL, access) }
	s.run("import pyarrow as pa", `rows = pa.table({"id": [1, 2, 3]})`, "from pyiceberg.catalog import load_catalog")
	s.fails(load(""), "needs a bearer token")
	s.run("catalog = " + load(`credential="etl:`+admin.NewToken("etl", "writer")+`"`))
	pyIcebergDropAndRestore(s, admin)
	assert.Regexp(t, `(?s)DELETED .* etl .*RESTORED .* ops `, admin.CLI("audit"))

	s.run("reader = " + load(`token="`+admin.NewToken("analyst", "reader")+`"`))
	s.gives(`reader.load_table("sales.orders").scan().count()`, "2")
	s.fails(`reader.drop_table("sales.orders")`, "ForbiddenError")
	admin.CLI("token", "revoke", "etl")
	s.fails(`catalog.list_namespaces()`, "revoked")
}

func pyIcebergDropAndRestore(s session, server *server) {
	s.run(
		`catalog.create_namespace("sales")`,
		`table = catalog.create_table("sales.orders", rows.schema)`,
		"table.append(rows)",
		`table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "first").commit()`,
		`table.delete("id = 2")`,
		`table.update_schema().rename_column("id", "number").commit()`,
		`catalog.purge_table("sales.orders")`,
	)
	s.fails(`catalog.load_table("sales.orders")`, "NoSuchTableError")
	s.fails(`catalog.create_table("sales.orders", rows.schema)`, string(server.deletion("orders").ID))
	server.restore("orders")
	s.run(`restored = catalog.load_table("sales.orders")`)
	s.gives("restored.metadata == table.metadata", "True")
	s.gives("restored.scan().to_arrow().to_pydict()", "{'number': [1, 3]}")
	s.gives(`restored.scan(snapshot_id=restored.refs()["first"].snapshot_id).to_arrow() == rows`, "True")
}
