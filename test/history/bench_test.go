package history_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func median(all []time.Duration) float64 {
	return slices.Sorted(slices.Values(all))[len(all)/2].Seconds()
}

func target(b *testing.B, ratio, most float64) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ratio, "ratio")
	b.ReportMetric(most, "target")
}

// A sieve keeps the history's row from the database, while it is on.
type sieve struct {
	sqldb.Wire
	on atomic.Bool
}

func (w *sieve) Send(ctx context.Context, conn *sql.Conn, batch []sqldb.Statement, proceed func(int, int64) bool) ([]int64, error) {
	at := slices.IndexFunc(batch, func(s sqldb.Statement) bool { return strings.HasPrefix(s.SQL, "INSERT INTO catalog_change") })
	if at < 0 || !w.on.Load() {
		return w.Wire.Send(ctx, conn, batch, proceed)
	}
	counts, err := w.Wire.Send(ctx, conn, slices.Delete(slices.Clone(batch), at, at+1), func(i int, rows int64) bool {
		if i >= at {
			i++
		}
		return proceed(i, rows)
	})
	if len(counts) >= at {
		counts = slices.Insert(counts, at, 1)
	}
	return counts, err
}

// BenchmarkCommitWithHistory times an append against one whose history is not
// written. That still works out what it would write, so the time for it is taken off.
func BenchmarkCommitWithHistory(b *testing.B) {
	const tables = 20
	for _, engine := range testserver.Engines {
		b.Run(engine, func(b *testing.B) {
			wire := &sieve{}
			r := newRig(b, engine, func(w sqldb.Wire) sqldb.Wire { wire.Wire = w; return wire })
			r.createMany("db", tables)
			var with, without, describing []time.Duration
			for i := range 30 * tables {
				name := fmt.Sprint("db.t", i%tables)
				all, _ := r.snapshot(r.load(name), "main", "append", i)
				before, err := r.catalog.Load(b.Context(), metadata.Table, pathOf(name))
				require.NoError(b, err)
				wire.on.Store((i+i/tables)%2 == 0)
				if took := timed(func() { r.commit(name, all) }); wire.on.Load() {
					without = append(without, took)
				} else {
					with = append(with, took)
				}
				after, err := r.catalog.Load(b.Context(), metadata.Table, pathOf(name))
				require.NoError(b, err)
				describing = append(describing, timed(func() { history.Committed(before.Document, before.MetadataFile, after.Document, after.MetadataFile) }))
			}
			target(b, median(with)/(median(without)-median(describing)), 1.1)
			b.ReportMetric(1e3*median(with), "ms/commit")
			b.ReportMetric(1e3*median(describing), "ms/describe")
		})
	}
}

// BenchmarkMillionChanges times the first page of a table's history among a
// million changes against a thousand. The table has half of them.
func BenchmarkMillionChanges(b *testing.B) {
	for _, engine := range testserver.Engines {
		b.Run(engine, func(b *testing.B) {
			rigs := []*rig{newRig(b, engine, nil), newRig(b, engine, nil)}
			for i, thousands := range []int{1000, 1} {
				rigs[i].create("db.t", "", 1)
				rigs[i].addChanges(thousands)
			}
			var took [2][]time.Duration
			for range 100 {
				for i, r := range rigs {
					took[i] = append(took[i], timed(func() { r.Expect(http.StatusOK, http.MethodGet, "/api/v1/changes?namespace=db&name=t", "") }))
				}
			}
			require.Len(b, rigs[0].changes("namespace=db&name=t"), 100)
			target(b, median(took[0])/median(took[1]), 1.3)
			b.ReportMetric(1e3*median(took[0]), "ms/page")
		})
	}
}

// addChanges writes old changes in bulk, as copies of the latest.
func (r *rig) addChanges(thousands int) {
	run := func(statement string) {
		require.NoError(r.t, r.db.Update(r.t.Context(), func(tx *sqldb.Tx) error { tx.Exec(statement); return nil }))
	}
	latest := r.changes("page_size=1")[0]
	var seeds []string
	for i := range 1000 {
		seeds = append(seeds, fmt.Sprintf("('%03d', '%s')", i, map[bool]string{true: latest.EntityID, false: fmt.Sprint("another", i)}[i%2 == 0]))
	}
	run("CREATE TABLE seed (n VARCHAR(3) PRIMARY KEY, entity_id VARCHAR(26))")
	run("INSERT INTO seed (n, entity_id) VALUES " + strings.Join(seeds, ", "))
	const copied = `entity_type, entity_version, changed_at, expires_at, actor, request_id, operation, summary, destructive, removes,
		rows_before, rows_after, namespace, name, metadata_location, root_hash, lineage, prior_state, prior_metadata`
	for done := 0; done < thousands; done += 20 {
		run(fmt.Sprintf(`INSERT INTO catalog_change (change_id, entity_id, %[1]s) SELECT CONCAT('00000000000000000000', a.n, b.n), b.entity_id, %[1]s
			FROM (SELECT * FROM catalog_change WHERE change_id = '%s') c, seed a, seed b WHERE a.n BETWEEN '%03d' AND '%03d'`, copied, latest.ID, done, min(done+20, thousands)-1))
	}
	if r.db.Dialect() == sqldb.Postgres {
		run("ANALYZE catalog_change") // as the server soon would
	}
}

// BenchmarkRewindThousandTables times the rewind of 1,000 overwritten tables against that of 100.
func BenchmarkRewindThousandTables(b *testing.B) {
	for _, engine := range testserver.Engines {
		b.Run(engine, func(b *testing.B) {
			r, sizes := newRig(b, engine, nil), []int{1000, 100}
			var good, bad string
			for _, step := range []string{"create", "append", "overwrite"} {
				good = r.now()
				for _, n := range sizes {
					if step == "create" {
						r.CreateNamespace(fmt.Sprint("of", n))
						r.createMany(fmt.Sprint("of", n), n)
						continue
					}
					for i := range n {
						r.write(fmt.Sprintf("of%d.t%d", n, i), step, len(step))
					}
				}
				bad = r.now()
			}
			var took [2][]time.Duration
			for _, to := range []string{good, bad, good} {
				for i, n := range sizes {
					took[i] = append(took[i], timed(func() { require.Equal(b, n, r.rewind(namespace(fmt.Sprint("of", n), to)).Changes()) }))
				}
			}
			target(b, median(took[0])/median(took[1]), 12)
			b.ReportMetric(median(took[0]), "s/1000")
		})
	}
}
