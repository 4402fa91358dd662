package clients

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// An accident is what Spark does to the table $T, which has three rows in two commits, a branch and a tag.
type accident struct {
	name       string
	format     int // 2 by default
	statements []string
	// told is part of what the history says of it.
	told string
}

var accidents = []accident{
	{name: "overwrite", told: "overwrite: 3 → 1 rows", statements: []string{"INSERT OVERWRITE $T VALUES (9, 'x')"}},
	{name: "delete", format: 1, told: "3 → 1 rows", statements: []string{"DELETE FROM $T WHERE id > 1"}},
	{name: "update", told: "overwrite: 3 rows", statements: []string{"UPDATE $T SET item = 'x'"}},
	{name: "merge", format: 3, told: "3 → 2 rows", statements: []string{
		"ALTER TABLE $T SET TBLPROPERTIES ('write.merge.mode' = 'merge-on-read')",
		"MERGE INTO $T t USING (SELECT 2 AS id) n ON t.id = n.id WHEN MATCHED THEN DELETE",
	}},
	{name: "truncate", told: "delete: 3 → 0 rows", statements: []string{"TRUNCATE TABLE $T"}},
	{name: "replace", told: "replace: 3 → 1 rows; dropped columns id, item; added column other", statements: []string{
		"CREATE OR REPLACE TABLE $T PARTITIONED BY (other) AS SELECT 'x' AS other",
	}},
	{name: "schema", told: "dropped column item", statements: []string{
		"ALTER TABLE $T DROP COLUMN item", "ALTER TABLE $T ALTER COLUMN id TYPE BIGINT", "ALTER TABLE $T ADD COLUMN item INT", "INSERT INTO $T VALUES (9, 9)",
	}},
	{name: "partition", told: "changed the partitioning", statements: []string{
		"ALTER TABLE $T ADD PARTITION FIELD bucket(2, id)", "ALTER TABLE $T WRITE ORDERED BY item", "INSERT INTO $T VALUES (9, 'x')",
	}},
	{name: "namesake", told: "dropped column item", statements: []string{
		"ALTER TABLE $T DROP COLUMN item", "ALTER TABLE $T ADD PARTITION FIELD bucket(2, id) AS item", "INSERT INTO $T VALUES (9)",
	}},
	{name: "refs", told: "removed tag first", statements: []string{
		"ALTER TABLE $T DROP TAG first", "INSERT OVERWRITE $T.branch_side VALUES (9, 'x')", "CALL undo.system.fast_forward('oops.refs', 'main', 'side')",
	}},
	// Spark deletes the files of the snapshot that it expires, which no branch or tag needs.
	{name: "expiry", told: "expired 1 snapshot", statements: []string{"INSERT INTO $T VALUES (9, 'x')", "INSERT INTO $T VALUES (9, 'y')", expire("undo", "oops.expiry", 1)}},
	{name: "remade", told: "dropped", statements: []string{"DROP TABLE $T", "CREATE TABLE $T AS SELECT 'x' AS other"}},
}

const oldRows = "1 tea; 2 jam; 3 rye"

// readers are three engines on one catalog.
type readers struct{ spark, pyIceberg, duckDB session }

func (r readers) in(t *testing.T) readers {
	r.spark.t, r.pyIceberg.t, r.duckDB.t = t, t, t
	return r
}

func (r readers) see(name, rows string) {
	r.spark.t.Helper()
	r.spark.gives("SELECT * FROM undo.oops.`"+name+"` ORDER BY id", rows)
	r.duckDB.gives(`FROM lake.oops."`+name+`" ORDER BY id`, rows)
	r.pyIceberg.gives(fmt.Sprintf(`"; ".join(" ".join(map(str, r.values())) for r in catalog.load_table("oops.%s").scan().to_arrow().sort_by("id").to_pylist())`, name), rows)
}

// writeAgain has each engine add a row. DuckDB does not write format 1, nor PyIceberg format 3.
func (r readers) writeAgain(name string, format int) {
	r.spark.t.Helper()
	rows := oldRows + "; 4 oats"
	r.spark.run("INSERT INTO undo.oops.`" + name + "` VALUES (4, 'oats')")
	if format != 3 {
		r.pyIceberg.run(fmt.Sprintf(`t = catalog.load_table("oops.%s")`, name), `t.append(pa.Table.from_pylist([{"id": 5, "item": "salt"}], t.schema().as_arrow()))`)
		rows += "; 5 salt"
	}
	if format != 1 {
		r.duckDB.run(`INSERT INTO lake.oops."` + name + `" VALUES (6, 'figs')`)
		rows += "; 6 figs"
	}
	r.see(name, rows)
}

func (r readers) furnish(name string, format int) (at string) {
	r.spark.t.Helper()
	table := "undo.oops.`" + name + "`"
	r.spark.run(
		fmt.Sprintf("CREATE TABLE %s TBLPROPERTIES ('format-version' = '%d') AS SELECT 1 AS id, 'tea' AS item", table, format),
		"ALTER TABLE "+table+" CREATE TAG first", "INSERT INTO "+table+" VALUES (2, 'jam'), (3, 'rye')", "ALTER TABLE "+table+" CREATE BRANCH side",
	)
	return time.Now().Format(time.RFC3339Nano)
}

func sparkAccidentsAreRewound(s session) {
	t, server := s.t, start(s.t, "--names", "yield")
	attach(s, "undo", server, "cache-enabled=false")
	s.run("CREATE NAMESPACE undo.oops")
	all := readers{s, pyIceberg(t, server), duckDB(t, server)}
	for _, a := range accidents {
		t.Run(a.name, func(t *testing.T) {
			r, server, table := all.in(t), server.in(t), "undo.oops.`"+a.name+"`"
			at := r.furnish(a.name, cmp.Or(a.format, 2))
			state := func() string {
				return r.spark.run("SELECT name, snapshot_id FROM "+table+".refs ORDER BY name") + r.spark.run("SHOW CREATE TABLE "+table)
			}
			before := state()
			for _, statement := range a.statements {
				r.spark.run(strings.ReplaceAll(statement, "$T", table))
			}
			assert.Contains(t, server.CLI("history", "oops."+a.name, "--since", at), a.told)
			server.CLI("rewind", "oops."+a.name, "--to", at, "--yes")
			r.see(a.name, oldRows)
			assert.Equal(t, before, state())
			r.writeAgain(a.name, a.format)
		})
	}
	t.Run("AfterExpiry", func(t *testing.T) { rewindAfterExpiry(all.in(t), server.in(t)) })
	t.Run("AsANewTable", func(t *testing.T) { rewindAsANewTable(all.in(t), server.in(t)) })
	t.Run("View", func(t *testing.T) {
		spark := all.in(t).spark
		spark.run("CREATE VIEW undo.oops.v AS SELECT item FROM undo.oops.truncate WHERE id = 1")
		at := time.Now().Format(time.RFC3339Nano)
		spark.run("CREATE OR REPLACE VIEW undo.oops.v AS SELECT 0 AS other")
		server.in(t).CLI("rewind", "oops.v", "--to", at, "--yes")
		spark.gives("SELECT item FROM undo.oops.v", "tea")
		spark.run("CREATE OR REPLACE VIEW undo.oops.v AS SELECT 7 AS again")
		spark.gives("SELECT again FROM undo.oops.v", "7")
	})
}

// PyIceberg's expiry leaves the files, and Spark's deletes them.
func rewindAfterExpiry(r readers, server *server) {
	at := r.furnish("expired", 2)
	wreck := func() {
		r.spark.run("INSERT OVERWRITE undo.oops.expired VALUES (9, 'x')", "ALTER TABLE undo.oops.expired DROP TAG first", "ALTER TABLE undo.oops.expired DROP BRANCH side")
	}
	wreck()
	r.pyIceberg.run("import datetime", `catalog.load_table("oops.expired").maintenance.expire_snapshots().older_than(datetime.datetime(2999, 1, 1)).commit()`)
	r.spark.gives("SELECT count(*) FROM undo.oops.expired.snapshots", "1")
	server.CLI("rewind", "oops.expired", "--to", at, "--yes")
	r.spark.gives("SELECT * FROM undo.oops.expired VERSION AS OF 'first'", "1 tea")
	r.writeAgain("expired", 2)

	r.spark.run("CALL undo.system.rewrite_data_files(table => 'oops.expired', options => map('rewrite-all', 'true'))")
	assert.Contains(r.spark.t, server.CLI("history", "oops.expired", "--limit", "1"), "compaction: 6 rows")
	assert.NotContains(r.spark.t, server.CLI("history", "oops.expired", "--destructive"), "compaction")
}

func rewindAsANewTable(r readers, server *server) {
	at := r.furnish("mixed", 2)
	r.spark.run("DELETE FROM undo.oops.mixed WHERE id < 3", "INSERT INTO undo.oops.mixed VALUES (7, 'good')")
	server.CLI("rewind", "oops.mixed", "--to", at, "--as", "earlier", "--yes")
	r.see("earlier", oldRows)
	r.spark.run("MERGE INTO undo.oops.mixed t USING undo.oops.earlier e ON t.id = e.id WHEN NOT MATCHED THEN INSERT *")
	r.see("mixed", oldRows+"; 7 good")
	r.writeAgain("earlier", 2)
}

// PyIceberg deletes old metadata files itself, if a table asks for that.
func TestPyIcebergIsRewoundOnS3(t *testing.T) {
	t.Parallel()
	bucket := testserver.Bucket(t)
	server := startOnS3(t, bucket)
	s := pyIceberg(t, server, bucket.Env()...)
	s.run(`catalog.create_namespace("sales")`, `table = catalog.create_table("sales.orders", rows.schema,
		properties={"write.metadata.delete-after-commit.enabled": "true", "write.metadata.previous-versions-max": "1"})`, "table.append(rows)", "first = table.metadata_location")
	at := time.Now().Format(time.RFC3339Nano)
	s.run("table.overwrite(rows.slice(2))", `table.update_schema().rename_column("id", "number").commit()`, "table.delete()")
	s.gives("table.io.new_input(first).exists()", "False")
	assert.Contains(t, server.CLI("history", "sales.orders", "--destructive"), "overwrite: 3 → 1 rows")

	server.CLI("rewind", "sales.orders", "--to", at, "--yes")
	s.run(`table = catalog.load_table("sales.orders")`)
	s.gives("table.scan().to_arrow() == rows", "True")
	s.run("table.append(rows)")
	s.gives("table.scan().count()", "6")
}
