package conformance_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/sqldb/connect"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// schemaQueries describe each engine's columns, indexes and triggers.
var schemaQueries = map[string][]string{
	"sqlite": {"SELECT type, name, sql FROM sqlite_master"},
	"postgres": {
		"SELECT table_name, column_name, ordinal_position, data_type, character_maximum_length, collation_name, is_nullable FROM information_schema.columns WHERE table_schema = 'public'",
		"SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'",
		"SELECT pg_get_triggerdef(oid) FROM pg_trigger",
	},
	"mysql": {
		"SELECT table_name, column_name, ordinal_position, column_type, collation_name, is_nullable FROM information_schema.columns WHERE table_schema = DATABASE()",
		"SELECT table_name, index_name, seq_in_index, column_name, non_unique FROM information_schema.statistics WHERE table_schema = DATABASE()",
		"SELECT trigger_name, action_statement FROM information_schema.triggers WHERE trigger_schema = DATABASE()",
	},
	"h2": {
		"SELECT table_name, column_name, ordinal_position, data_type, character_maximum_length, is_nullable FROM information_schema.columns WHERE table_schema = CURRENT_SCHEMA AND LOWER(table_name) <> 'migration_lock'",
		"SELECT table_name, column_name, ordinal_position, CASE WHEN is_unique THEN 1 ELSE 0 END FROM information_schema.index_columns WHERE table_schema = CURRENT_SCHEMA AND LOWER(table_name) <> 'migration_lock'",
		"SELECT trigger_name, event_manipulation FROM information_schema.triggers",
	},
}

func (d database) schema() (all []string) {
	d.t.Helper()
	for _, query := range schemaQueries[d.engine] {
		lines := d.lines(query)
		require.NotEmpty(d.t, lines, query)
		all = append(all, lines...)
	}
	return all
}

// cli runs a command on the database, which must succeed.
func (d database) cli(args ...string) string {
	d.t.Helper()
	result := servertest.Run(d.t, nil, append(args, "--db", d.url)...)
	require.Zero(d.t, result.Status, "%s: %s", args, result)
	return result.Stdout
}

// another returns an empty database on the same engine.
func (d database) another(t *testing.T) database {
	return openDatabase(t, testserver.Database(t, d.engine))
}

// plainCatalog gives an empty database the catalog's first migration alone, and from's rows.
func (d database) plainCatalog(from database) {
	const first = "migrations/001_catalog.sql"
	text, err := fs.ReadFile(catalog.Schema.Files, first)
	require.NoError(d.t, err)
	db, err := connect.Open(d.t.Context(), d.url)
	require.NoError(d.t, err)
	defer db.Close()
	require.NoError(d.t, db.Migrate(d.t.Context(), sqldb.Schema{Name: catalog.Schema.Name, Files: fstest.MapFS{first: {Data: text}}}))

	for _, table := range catalogTables {
		columns, _ := d.table("SELECT * FROM " + table)
		require.NotContains(d.t, columns, "deletion_id")
		_, rows := from.table("SELECT " + strings.Join(columns, ", ") + " FROM " + table)
		require.NotEmpty(d.t, rows, table)
		for _, row := range rows {
			var values []string
			for _, cell := range row {
				values = append(values, map[bool]string{true: "'" + cell.String + "'", false: "NULL"}[cell.Valid])
			}
			d.run("INSERT INTO " + table + " VALUES (" + strings.Join(values, ", ") + ")")
		}
	}
}

func TestUpgradeFromAPlainCatalog(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		table := r.furnish("orders")
		r.furnish("Orders")
		r.CreateNamespace("db", "nested")
		r.raw.run("UPDATE table_column SET next_columns = NULL", // Before, each column had a row.
			"INSERT INTO table_column (table_id, ordinal, field_id, name, column_type, required) SELECT table_id, 2, 2, 'note', 'string', 0 FROM table_meta")
		old := r.raw.another(t)
		old.plainCatalog(r.raw)
		assert.Regexp(t, `ledger +0 +\d+\ncatalog +1 +\d+`, old.cli("migrate", "status"))
		unmigrated := servertest.Run(t, nil, "check", "--db", old.url)
		assert.Equal(t, 2, unmigrated.Status)
		assert.Contains(t, unmigrated.Stderr, "reprieve migrate")

		killHalfway(old)
		s := servertest.Start(t, servertest.Options{DB: old.url, Args: []string{"--allow-location", r.root}})
		assert.Equal(t, r.raw.schema(), old.schema())
		r.raw.run("UPDATE table_meta SET row_count = NULL, byte_count = NULL, measured = NULL") // An upgraded table is measured when it is dropped.
		kept := append([]string{"entity_name"}, catalogTables...)
		assert.Equal(t, r.raw.dump(kept, "1 = 1"), old.dump(kept, "1 = 1"))

		s.Expect(http.StatusConflict, http.MethodPost, "/v1/namespaces/db/tables", servertest.NewTable("orders"))
		s.CLI("restore", s.Drop(route("orders")))
		assert.Equal(t, table, servertest.Decode[catalog.Entry](t, s.CLI("table", "show", "db.orders", "--json")))
	})
}

// killHalfway upgrades a plain catalog, and sends SIGKILL while the catalog's
// migration is under way. It cannot end first, because its record is barred.
func killHalfway(d database) {
	t := d.t
	bar, err := d.Begin()
	require.NoError(t, err)
	lift := func() { require.NoError(t, bar.Rollback()) }
	if d.engine == "sqlite" { // whose one write lock would bar the start too
		lift()
		d.run(`CREATE VIEW endless AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT COUNT(*) FROM n`,
			"CREATE TRIGGER bar BEFORE INSERT ON catalog_schema_version BEGIN SELECT * FROM endless; END")
		lift = func() { d.run("DROP TRIGGER bar", "DROP VIEW endless") }
	} else {
		_, err = bar.Exec("INSERT INTO catalog_schema_version VALUES (2)")
		require.NoError(t, err)
	}
	// Where DDL does not roll back, all of it can be seen to have run.
	progress := map[string]string{
		"mysql": "SELECT 1 FROM entity_name WHERE NOT EXISTS (SELECT 1 FROM information_schema.statistics WHERE table_schema = DATABASE() AND index_name = 'table_meta_name')",
		"h2":    "SELECT 1 FROM information_schema.tables WHERE LOWER(table_name) = 'entity_name' AND EXISTS (SELECT 1 FROM information_schema.sessions WHERE executing_statement LIKE 'INSERT INTO catalog_schema_version%')",
	}[d.engine]
	if progress == "" {
		progress = "SELECT 1 FROM ledger_schema_version"
	}
	migration := servertest.Command(t, nil, "migrate", "--db", d.url)
	require.NoError(t, migration.Start())
	assert.Eventually(t, func() bool { return d.QueryRow(progress).Scan(new(int)) == nil }, 2*time.Minute, 20*time.Millisecond)
	require.NoError(t, migration.Process.Kill())
	require.ErrorContains(t, migration.Wait(), "killed")
	lift()
}

func TestScriptForADBA(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		d := r.raw.another(t)
		statements := strings.Split(strings.TrimSuffix(d.cli("migrate", "sql"), ";\n\n"), ";\n")
		assert.NotRegexp(t, `(?m)^\w+ +[1-9]`, d.cli("migrate", "status"), "printing applies nothing")
		d.run(statements...)
		assert.Equal(t, r.raw.schema(), d.schema())
		assert.Empty(t, d.cli("migrate", "sql"))
		d.cli("check")

		if d.engine == "sqlite" || d.engine == "postgres" {
			return // DDL rolls back, so a killed migration leaves no part of itself
		}
		for cut := range statements {
			if !testserver.Full() && cut != slices.IndexFunc(statements, func(s string) bool { return strings.Contains(s, "INSERT INTO ledger_schema_version") }) {
				continue
			}
			t.Run(fmt.Sprint("cut at ", cut), func(t *testing.T) {
				d := d.another(t)
				d.run(statements[:cut]...)
				d.cli("migrate")
				assert.Equal(t, r.raw.schema(), d.schema())
			})
		}
	})
}

func TestSixReplicasMigrateOnce(t *testing.T) {
	eachEngine(t, func(t *testing.T, url string) {
		o := servertest.Options{Data: t.TempDir(), DB: url}
		servers := make([]*servertest.Server, 6)
		var starting sync.WaitGroup
		for i := range servers {
			starting.Go(func() { servers[i] = servertest.Start(t, o) })
		}
		starting.Wait()
		require.NotContains(t, servers, (*servertest.Server)(nil))
		for i, s := range servers {
			s.CreateNamespace(fmt.Sprint("from_", i))
			assert.NotContains(t, s.Log(), "level=ERROR")
		}
		d := openDatabase(t, url)
		assert.Equal(t, []string{"NULL"}, d.lines("SELECT pause_reason FROM ledger_state"), "they agree on one mark")

		d.run("INSERT INTO catalog_schema_version VALUES (99)")
		defer d.run("DELETE FROM catalog_schema_version WHERE version_id = 99")
		for _, command := range [][]string{{"serve", "--listen", "127.0.0.1:0"}, {"migrate"}} {
			refused := servertest.Run(t, nil, append(command, "--data", o.Data, "--db", url)...)
			assert.Equal(t, 1, refused.Status)
			assert.Regexp(t, `catalog schema is at version 99, newer than .*: run a newer release`, refused.Stderr)
		}
	})
}
