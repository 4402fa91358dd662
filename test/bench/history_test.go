package bench_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/sqldb/connect"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// addHistory gives a ledger thousands of old records, with their events. One in ten is still
// retained, and has its name, its purge job and its table's row. They do not pass a check.
func addHistory(t testing.TB, url string, thousands int) {
	db, dialect, err := connect.Pool(url)
	require.NoError(t, err)
	defer db.Close()
	run := func(statement string) {
		_, err := db.ExecContext(t.Context(), statement)
		require.NoError(t, err, statement)
	}
	var seeds []string
	for i := range 1000 {
		seeds = append(seeds, fmt.Sprintf("('%03d', '%s')", i, map[bool]string{true: "DELETED", false: "PURGED"}[i%10 == 0]))
	}
	run("CREATE TABLE seed (n VARCHAR(3) PRIMARY KEY, state VARCHAR(16))")
	run("INSERT INTO seed (n, state) VALUES " + strings.Join(seeds, ", "))
	const (
		id = "CONCAT('0s000000000000000000', a.n, b.n)"
		// Like real hashes, these are spread over the whole index, in no order.
		hash     = "CONCAT(SUBSTR(b.n, 2, 1), a.n, b.n, '0000000000000000000000000')"
		retained = " AND b.state = 'DELETED'"
		future   = "9000000000000000"
	)
	for done := 0; done < thousands; done += 50 {
		from := fmt.Sprintf(" FROM seed a, seed b WHERE a.n BETWEEN '%03d' AND '%03d'", done, min(done+50, thousands)-1)
		run(`INSERT INTO entity_deletion (deletion_id, entity_type, entity_id, entity_version, parent_id, name, namespace, details, deleted_at, deleted_by,
			request_id, purge_requested, state, revision, active_name_key, pending_undo, retention_expires_at, purge_files, files_ordered, erased,
			name_hash, root_hash, lineage, search_text)
			SELECT ` + id + `, 'table', ` + id + `, 1, a.n, b.n, '["old"]', '{"metadata_location": "` + strings.Repeat("x", 180) + `"}', 1, 'etl', ` + id + `, 0, b.state, 1,
			CASE WHEN b.state = 'DELETED' THEN ` + hash + ` END, 0, ` + future + `, 0, 0, 0, ` + hash + `, a.n, a.n, b.n` + from)
		run(`INSERT INTO entity_deletion_audit (deletion_id, revision, event_id, event_type, entity_type, new_state, actor, occurred_at)
			SELECT ` + id + `, 1, ` + id + `, 'DELETED', 'table', 'DELETED', 'etl', 1` + from)
		run(`INSERT INTO entity_name (name_key, entity_type, entity_id, deletion_id) SELECT ` + hash + `, 'table', ` + id + `, ` + id + from + retained)
		run(`INSERT INTO event_delivery (delivery_id, listener, deletion_id, revision, attempt, failures, due_at)
			SELECT ` + id + `, 'cleanup:table', ` + id + `, 1, 0, 0, ` + future + from + retained)
		run(`INSERT INTO table_meta (table_id, kind, namespace_id, name_key, name, table_uuid, metadata_location, version, registered, created_at, deletion_id)
			SELECT ` + id + `, 'table', a.n, ` + hash + `, b.n, ` + hash + `, 'x', 1, 0, 1, ` + id + from + retained)
		const folder = "CONCAT('s3://lake/', " + hash + ")"
		run(`INSERT INTO location_claim (table_id, location, state, allocated, changed_at) SELECT ` + id + `, ` + folder + `, 'used', 1, 1` + from)
		run(`INSERT INTO indexed_table (table_id, home) SELECT ` + id + `, ` + folder + from)
		run(`INSERT INTO file_reference (location, table_id, kind) SELECT ` + folder + `, ` + id + `, 1` + from)
		run(`INSERT INTO kept_for (keeper_id, table_id, deletion_id) SELECT ` + id + `, ` + id + `, ` + id + from + retained)
	}
	// What each server would soon do by itself. SQLite never does.
	switch dialect.Name {
	case "postgres":
		run("VACUUM ANALYZE")
	case "mysql":
		run("ANALYZE TABLE entity_deletion, entity_deletion_audit, entity_name, event_delivery, table_meta, location_claim, indexed_table, file_reference, kept_for")
	case "h2":
		run("ANALYZE")
	}
}

// BenchmarkMillionRecords times requests to a ledger of 1,000,000 records against one of 1,000.
func BenchmarkMillionRecords(b *testing.B) {
	const tables = 100 // so that the small ledger stays small
	for _, engine := range testserver.Engines {
		b.Run(engine, func(b *testing.B) {
			var ledgers [2]namespace
			for i, thousands := range []int{1000, 1} {
				files, manifests := smallSnapshot(b)
				s := servertest.Start(b, servertest.Options{DB: testserver.Database(b, engine), Args: []string{"--warehouse", string(files.Root())}, Damaged: true})
				addHistory(b, s.DB, thousands)
				ledgers[i] = anyone.newNamespace(b, s.URL+"/v1", manifests)
				inParallel(b, tables, ledgers[i].create)
				inParallel(b, tables, ledgers[i].commit)
			}
			var drop, restore, list [2][]float64
			for range 15 {
				for i, n := range ledgers {
					ids := make([]string, tables)
					drop[i] = append(drop[i], 1000/inParallel(b, tables, func(t int) (err error) { ids[t], err = n.drop(t); return err }))
					list[i] = append(list[i], 1000/inParallel(b, tables, func(t int) error {
						_, err := anyone.send(http.MethodGet, n.server+"/api/v1/deletions", "", http.StatusOK, ids[t])
						return err
					}))
					restore[i] = append(restore[i], 1000/inParallel(b, tables, func(t int) error { return n.restore(ids[t]) }))
				}
			}
			compare(b, "drop", "ms", drop[0], drop[1])
			compare(b, "restore", "ms", restore[0], restore[1])
			compare(b, "list", "ms", list[0], list[1])
		})
	}
}

// BenchmarkManyCommits times the drop of a table with 10,000 commits against that of a table with one.
func BenchmarkManyCommits(b *testing.B) {
	files, manifests := smallSnapshot(b)
	s := servertest.Start(b, servertest.Options{DB: testserver.Database(b, "postgres"), Args: []string{"--warehouse", string(files.Root())}})
	n := anyone.newNamespace(b, s.URL+"/v1", manifests)
	inParallel(b, 2, n.create)
	inParallel(b, 2, n.commit)
	inParallel(b, 9999, func(i int) error {
		_, err := anyone.send(http.MethodPost, n.table(0), fmt.Sprintf(`{"requirements":[],"updates":[{"action":"set-properties","updates":{"run":"%d"}}]}`, i), http.StatusOK, "run")
		return err
	})
	measure := func(name string) {
		var times [2][]float64
		for range 151 {
			for table := range times {
				start := time.Now()
				id, err := n.drop(table)
				times[table] = append(times[table], time.Since(start).Seconds()*1000)
				require.NoError(b, err)
				require.NoError(b, n.restore(id))
			}
		}
		compare(b, name, "ms", times[0], times[1])
	}
	measure("drop-at-once")
	// The burst has left 10,000 dead versions of the table's rows, until the next autovacuum.
	db, _, err := connect.Pool(s.DB)
	require.NoError(b, err)
	defer db.Close()
	_, err = db.ExecContext(b.Context(), "VACUUM ANALYZE")
	require.NoError(b, err)
	measure("drop-after-vacuum")
}
