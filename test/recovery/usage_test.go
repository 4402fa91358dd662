package recovery_test

import (
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb/connect"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

func TestSizesAndUsage(t *testing.T) {
	onEachEngine(t, func(t *testing.T, s *servertest.Server) {
		const purging = "?purgeRequested=true"
		filled := func(namespace, name string, rows int, query string) string {
			s.CreateFilled(namespace, name, rows)
			return s.Drop(servertest.TableRoute(namespace, name) + query)
		}
		for _, namespace := range []string{"sales", "case"} {
			s.CreateNamespace(namespace)
		}
		first := filled("sales", "orders", 2000, purging)
		s.CLI("release", first)
		second := filled("sales", "orders", 1, purging)
		s.CLI("extend", second, "--by", "3d")
		filled("sales", "plain", 30, "")
		filled("case", "evidence", 400, purging)
		s.CLI("hold", "--namespace", "case", "--reason", "audit")
		gone := filled("sales", "kept", 5, "")
		s.Expect(http.StatusAccepted, http.MethodPost, "/api/v1/deletions/"+gone+"/purge", "")
		_, kept := s.Await(gone, ledger.Purged).Receipt.TotalKept(ledger.FileUnit)
		require.Positive(t, kept)

		assert.Regexp(t, first+`.* \d\d:\d\d:\d\d .*2,000 +2.0 MiB`, s.CLI("list"))
		assert.Regexp(t, `(?s)Size +1 row, 1.0 KiB.*Same name +`+first+`.*2,000 rows`, s.CLI("show", second))

		require.NoError(t, os.Rename(s.Warehouse(), s.Warehouse()+".away"))
		u := servertest.Decode[catalog.Usage](t, s.CLI("usage", "--json"))
		require.NoError(t, os.Rename(s.Warehouse()+".away", s.Warehouse()))
		dropped := func(n, rows int64) catalog.Amounts {
			return catalog.Amounts{Deletions: n, DeletionBytes: rows * servertest.BytesPerRow}
		}
		day := func(id string) string { return s.Deletion(id).RetentionExpiresAt.Format(time.DateOnly) }
		assert.Equal(t, []catalog.DayUsage{{Day: day(first), Amounts: dropped(1, 2000)}, {Day: day(second), Amounts: dropped(1, 1)}}, u.Days)
		assert.Equal(t, dropped(1, 400), u.Held)
		assert.Equal(t, 30*servertest.BytesPerRow+kept, u.Indefinite.Bytes())
		require.Len(t, u.Namespaces, 2)
		assert.Equal(t, 2031*servertest.BytesPerRow+kept, u.Namespaces[0].Bytes())
		assert.Regexp(t, `(?s)^NAMESPACE[^\n]*\ncase +1 +400 KiB.*after a hold ends`, s.CLI("usage", "--namespace", "case"))
		metrics := s.Expect(http.StatusOK, http.MethodGet, "/metrics", "").Body
		assert.Contains(t, metrics, `reprieve_usage_bytes{holder="deletions",namespace="case"} 409600`)
		assert.Contains(t, metrics, `reprieve_usage_freed_bytes{day="`+day(second)+`",holder="deletions"} 1024`)
	})
}

func TestATableFromAnEarlierReleaseIsMeasuredAtItsDrop(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{DB: testserver.Database(t, "sqlite")})
	s.CreateNamespace("sales")
	s.CreateFilled("sales", "orders", 7)
	s.Stop()
	db, _, err := connect.Pool(s.DB)
	require.NoError(t, err)
	_, err = db.ExecContext(t.Context(), "UPDATE table_meta SET row_count = NULL, byte_count = NULL, measured = NULL")
	require.NoError(t, err)
	require.NoError(t, db.Close())
	s.Restart()
	assert.Equal(t, "7 rows, 7.0 KiB", s.Deletion(drop(s, "sales", "orders")).SizeText())
}

// deleteBehindItsBack removes a file as a client does, and returns its size.
func deleteBehindItsBack(t *testing.T, file storage.Location) int64 {
	info, err := os.Stat(testtable.Path(file))
	require.NoError(t, err)
	require.NoError(t, os.Remove(testtable.Path(file)))
	return info.Size()
}

func awaitCopies(t *testing.T, s *servertest.Server, bytes int64) (u catalog.Usage) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		if u = servertest.Decode[catalog.Usage](t, s.Expect(http.StatusOK, http.MethodGet, "/api/v1/usage", "").Body); u.Total.SafetyCopyBytes == bytes {
			return u
		}
		require.True(t, time.Now().Before(deadline), "waiting for safety copies of %d bytes: %+v", bytes, u)
	}
}

func TestSafetyCopiesHoldWhatClientsHaveDeleted(t *testing.T) {
	onEachEngine(t, func(t *testing.T, s *servertest.Server) {
		s.CLI("policy", "set", "--namespace", "bare", "--safety-copies", "off")
		s.CLI("policy", "set", "--namespace", "expired", "--retention", "20d")
		files := map[string][]storage.Location{}
		for _, namespace := range []string{"bare", "expired", "dropped"} {
			s.CreateNamespace(namespace)
			table := s.CreateFilled(namespace, "orders", 10)
			files[namespace] = table.Of("data files")
			if namespace == "dropped" {
				continue
			}
			s.Expect(http.StatusOK, http.MethodPost, servertest.TableRoute(namespace, "orders"), fmt.Sprintf(`{"requirements": [], "updates": [
				{"action": "add-snapshot", "snapshot": {"snapshot-id": 2, "parent-snapshot-id": 1, "sequence-number": 2, "timestamp-ms": %d, "manifest-list": %q, "summary": {"operation": "delete"}}},
				{"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": 2},
				{"action": "remove-snapshots", "snapshot-ids": [1]}]}`, time.Now().UnixMilli(), table.Of("manifest lists")[0]))
		}
		id := drop(s, "dropped", "orders") // Spark's PURGE: a plain drop, and then its own deletes
		awaitCopies(t, s, 0)

		deleteBehindItsBack(t, files["bare"][0])
		expired, dropped := deleteBehindItsBack(t, files["expired"][0]), deleteBehindItsBack(t, files["dropped"][0])+deleteBehindItsBack(t, files["dropped"][1])
		u := awaitCopies(t, s, expired+dropped)
		require.Len(t, u.Days, 2)
		assert.Equal(t, catalog.DayUsage{Day: s.Deletion(id).RetentionExpiresAt.Format(time.DateOnly), Amounts: catalog.Amounts{SafetyCopyBytes: dropped}}, u.Days[0])
		assert.Equal(t, catalog.Amounts{SafetyCopyBytes: expired}, u.Days[1].Amounts)
		assert.EqualValues(t, 10*servertest.BytesPerRow-dropped, u.Indefinite.DeletionBytes, "no byte counts twice")
		assert.Regexp(t, fmt.Sprintf(`\nexpired +0 +0 B +0 B +%d B`, expired), s.CLI("usage", "--namespace", "expired"))
		assert.Contains(t, s.Expect(http.StatusOK, http.MethodGet, "/metrics", "").Body, fmt.Sprintf(`reprieve_usage_bytes{holder="safety_copies",namespace="dropped"} %d`, dropped))

		assert.Contains(t, s.CLI("restore", id), "Brought back 2 files")
		s.CLI("hold", "--namespace", "expired", "--reason", "audit")
		assert.Equal(t, catalog.Amounts{SafetyCopyBytes: expired}, awaitCopies(t, s, expired).Held)
	})
}
