package clients

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// TestSpark shares one JVM, which is slow to start. Its catalog "lake" is the
// manual's, and each other server is a catalog of another name.
func TestSpark(t *testing.T) {
	t.Parallel()
	jars := testserver.SparkJar(t) + ":" + testserver.SparkAWSJar(t)
	lake := start(t, "--names", "yield")
	spark := drive(t, append([]string{"SPARK_LOCAL_IP=127.0.0.1"}, withoutKeys...), append([]string{
		"spark", "spark.driver.extraClassPath=" + jars,
		"spark.master=local[1]", "spark.driver.host=127.0.0.1", "spark.driver.bindAddress=127.0.0.1", "spark.ui.enabled=false",
		"spark.sql.shuffle.partitions=1", "spark.sql.codegen.wholeStage=false", "spark.sql.adaptive.enabled=false",
		"spark.driver.extraJavaOptions=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
	}, strings.Fields(snippet(t, "Spark", lake.URL))...)...)

	t.Run("DropAndRestore", func(t *testing.T) { sparkDropAndRestore(session{t, spark}, lake.in(t)) })
	t.Run("OddNames", func(t *testing.T) { sparkOddNames(session{t, spark}, lake.in(t)) })
	t.Run("PurgeByTheCatalog", func(t *testing.T) { sparkPurgeByTheCatalog(session{t, spark}, lake.in(t)) })
	t.Run("DeletesLocalFiles", func(t *testing.T) { sparkDeletesLocalFiles(session{t, spark}) })
	t.Run("DeletesInAVersionedBucket", func(t *testing.T) { sparkDeletesInAVersionedBucket(session{t, spark}) })
	t.Run("VendedKeys", func(t *testing.T) { sparkWithVendedKeys(session{t, spark}) })
	t.Run("Signing", func(t *testing.T) { sparkWithSigning(session{t, spark}) })
	t.Run("ClientGCDeny", func(t *testing.T) { sparkClientGCDeny(session{t, spark}) })
	t.Run("FortyTables", func(t *testing.T) { sparkDropsFortyTables(session{t, spark}) })
	t.Run("Rewind", func(t *testing.T) { sparkAccidentsAreRewound(session{t, spark}) })
	t.Run("Dbt", func(t *testing.T) { dbtCycle(session{t, spark}, lake.in(t), "dbt.") })
}

// attach adds a catalog to Spark. Each setting is KEY=VALUE.
func attach(s session, name string, server *server, settings ...string) {
	s.t.Helper()
	s.run("SET spark.sql.catalog." + name + "=org.apache.iceberg.spark.SparkCatalog")
	for _, setting := range append(settings, "type=rest", "uri="+server.URL) {
		s.run("SET `spark.sql.catalog." + name + "." + strings.Replace(setting, "=", "`=", 1))
	}
}

func expire(catalog, table string, keep int) string {
	return fmt.Sprintf("CALL %s.system.expire_snapshots(table => '%s', older_than => TIMESTAMP '2999-01-01', retain_last => %d)", catalog, table, keep)
}

func sparkDropAndRestore(s session, server *server) {
	s.run(
		"CREATE NAMESPACE lake.sales",
		`CREATE TABLE lake.sales.orders (id INT, item STRING) PARTITIONED BY (bucket(2, id))
			TBLPROPERTIES ('format-version' = '3', 'write.merge.mode' = 'merge-on-read')`,
		"INSERT INTO lake.sales.orders VALUES (1, 'tea')",
		"INSERT INTO lake.sales.orders VALUES (2, 'jam'), (3, 'rye')",
	)
	before := s.run("SELECT snapshot_id FROM lake.sales.orders.refs WHERE name = 'main'")
	s.run(
		`MERGE INTO lake.sales.orders o USING (SELECT * FROM VALUES (2, 'honey'), (4, 'oats') AS v(id, item)) n ON o.id = n.id
			WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *`,
		"ALTER TABLE lake.sales.orders ADD COLUMN price INT",
		"ALTER TABLE lake.sales.orders RENAME COLUMN item TO product",
		"INSERT INTO lake.sales.orders VALUES (5, 'salt', 9)",
		"CREATE TABLE lake.sales.copy AS SELECT * FROM lake.sales.orders",
		"CREATE VIEW lake.sales.priced AS SELECT product FROM lake.sales.orders WHERE price > 0",
		expire("lake", "sales.orders", 3),
	)
	const rows = "1 tea None; 2 honey None; 3 rye None; 4 oats None; 5 salt 9"
	read := func() {
		s.gives("SELECT * FROM lake.sales.orders ORDER BY id", rows)
		s.gives("SELECT * FROM lake.sales.copy ORDER BY id", rows)
		s.gives("SELECT * FROM lake.sales.priced", "salt")
		s.gives("SELECT count(*) FROM lake.sales.orders.snapshots", "3")
		s.gives("SELECT * FROM lake.sales.orders VERSION AS OF "+before+" ORDER BY id", "1 tea; 2 jam; 3 rye")
	}
	read()
	s.run("DROP VIEW lake.sales.priced", "DROP TABLE lake.sales.orders", "DROP TABLE lake.sales.copy", "DROP NAMESPACE lake.sales")
	s.fails("SELECT * FROM lake.sales.orders", "TABLE_OR_VIEW_NOT_FOUND")
	server.restore("sales", "orders", "copy", "priced")
	read()
	s.run("DELETE FROM lake.sales.orders WHERE id < 5")
	s.gives("SELECT id FROM lake.sales.orders", "5")
}

func sparkOddNames(s session, server *server) {
	const namespace = "lake.`a b`.`c+d/é`"
	s.run("CREATE NAMESPACE "+namespace, "CREATE TABLE "+namespace+".`x y` AS SELECT 1 AS n", "CREATE TABLE "+namespace+".`x+y` AS SELECT 2 AS n")
	s.run("DROP TABLE " + namespace + ".`x y`")
	s.gives("SELECT n FROM "+namespace+".`x+y`", "2")
	server.restore("x y")
	s.gives("SELECT n FROM "+namespace+".`x y`", "1")
	s.gives("SHOW NAMESPACES IN lake.`a b`", strings.TrimPrefix(namespace, "lake."))
}

func sparkPurgeByTheCatalog(s session, server *server) {
	s.run("CREATE NAMESPACE lake.asked", "CREATE TABLE lake.asked.purged AS SELECT 7 AS n")
	require.NotEmpty(s.t, server.files("asked.db"))
	s.run("DROP TABLE lake.asked.purged PURGE")
	assert.True(s.t, server.deletion("purged").PurgeRequested)
	server.restore("purged")
	s.gives("SELECT n FROM lake.asked.purged", "7")

	s.run("DROP TABLE lake.asked.purged PURGE")
	server.purge("purged")
	assert.Empty(s.t, server.files("asked.db"))
}

func sparkClientGCDeny(s session) {
	server := start(s.t, "--client-gc", "deny")
	attach(s, "guarded", server)
	s.run("CREATE NAMESPACE guarded.db", "CREATE TABLE guarded.db.t AS SELECT 1 AS n", "INSERT INTO guarded.db.t VALUES (2)")
	files := server.files("db.db")
	s.fails("DROP TABLE guarded.db.t PURGE", "GC is disabled")
	s.fails(expire("guarded", "db.t", 1), "GC is disabled")
	assert.Equal(s.t, files, server.files("db.db"))
	assert.Empty(s.t, server.deletions("t"))
	s.gives("SELECT sum(n) FROM guarded.db.t", "3")

	// A replacement starts from the properties that the client was shown.
	s.run("CREATE OR REPLACE TABLE guarded.db.t AS SELECT 4 AS n")
	attach(s, "maintenance", server, "header.Reprieve-Maintenance=true", "rest-catalog-purge=true")
	s.run(expire("maintenance", "db.t", 1))
	s.gives("SELECT count(*) FROM maintenance.db.t.snapshots", "1")

	s.run("DROP TABLE guarded.db.t")
	server.restore("t")
	s.gives("SELECT n FROM guarded.db.t", "4")
	s.run("DROP TABLE maintenance.db.t PURGE")
	server.purge("t")
	assert.Empty(s.t, server.files("db.db"))

	// A table made from another's definition has only copied the property.
	s.run("CREATE TABLE guarded.db.source (n INT)")
	_, properties, _ := strings.Cut(s.run("SHOW CREATE TABLE guarded.db.source"), "TBLPROPERTIES")
	require.Contains(s.t, properties, "gc.enabled")
	s.run("CREATE TABLE guarded.db.copy TBLPROPERTIES "+properties+" AS SELECT 1 AS n", "DROP TABLE maintenance.db.copy PURGE")
	assert.NotEmpty(s.t, server.files("db.db/copy-*"))
	server.purge("copy")
	assert.Empty(s.t, server.files("db.db/copy-*"))

	s.run("CREATE TABLE guarded.db.meant TBLPROPERTIES ('gc.enabled' = 'false') AS SELECT 1 AS n")
	s.gives("SHOW TBLPROPERTIES maintenance.db.meant ('gc.enabled')", "gc.enabled false")
}

// sparkDropsFortyTables signs in, and recovers with the README's command.
func sparkDropsFortyTables(s session) {
	admin := &server{servertest.StartWithTokens(s.t, servertest.Options{}), s.t}
	attach(s, "stranger", admin)
	s.fails("SHOW NAMESPACES IN stranger", "needs a bearer token")
	attach(s, "job", admin, "credential=etl:"+admin.NewToken("etl", "writer"), "cache-enabled=false")
	attach(s, "report", admin, "token="+admin.NewToken("analyst", "reader"), "cache-enabled=false")
	s.run("CREATE NAMESPACE job.sales")
	for i := range 40 {
		s.run(fmt.Sprintf("CREATE TABLE job.sales.t%d (n INT)", i))
	}
	s.run("INSERT INTO job.sales.t0 VALUES (1)", "INSERT INTO job.sales.t39 VALUES (2)")
	before := s.run("SHOW TABLES IN report.sales")
	require.Len(s.t, strings.Split(before, ";"), 40)
	s.fails("DROP TABLE report.sales.t0", "needs the role writer")
	for i := range 40 {
		s.run(fmt.Sprintf("DROP TABLE job.sales.t%d", i))
	}
	s.run("DROP NAMESPACE job.sales")

	readme, err := os.ReadFile("../../README.md")
	require.NoError(s.t, err)
	command := strings.Fields(regexp.MustCompile(`(?m)^reprieve restore --by [^#\n]*`).FindString(string(readme)))
	require.NotEmpty(s.t, command)
	assert.Contains(s.t, admin.CLI(append(command[1:], "--yes")...), "Restored 41.")
	s.gives("SHOW TABLES IN report.sales", before)
	s.gives("SELECT a.n, b.n FROM report.sales.t0 a, report.sales.t39 b", "1 2")
}
