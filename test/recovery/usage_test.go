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
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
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
	_, err = db.ExecContext(t.Context(), "UPDATE table_meta SET row_count = NULL, byte_count = NULL")
	require.NoError(t, err)
	require.NoError(t, db.Close())
	s.Restart()
	assert.Equal(t, "7 rows, 7.0 KiB", s.Deletion(drop(s, "sales", "orders")).SizeText())
}

func TestSafetyCopiesHoldWhatOnlyExpiredSnapshotsNamed(t *testing.T) {
	onEachEngine(t, func(t *testing.T, s *servertest.Server) {
		s.CLI("policy", "set", "--namespace", "bare", "--safety-copies", "off")
		copies := func() catalog.Usage { return servertest.Decode[catalog.Usage](t, s.CLI("usage", "--json")) }
		for _, namespace := range []string{"bare", "sales"} {
			s.CreateNamespace(namespace)
			list := s.CreateFilled(namespace, "orders", 10).Of("manifest lists")[0]
			commit := func(updates string) {
				s.Expect(http.StatusOK, http.MethodPost, servertest.TableRoute(namespace, "orders"), `{"requirements": [], "updates": [`+updates+`]}`)
			}
			commit(fmt.Sprintf(`{"action": "add-snapshot", "snapshot": {"snapshot-id": 2, "parent-snapshot-id": 1, "sequence-number": 2, "timestamp-ms": %d,
				"manifest-list": %q, "summary": {"operation": "delete", "removed-files-size": "4096"}}},
				{"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": 2}`, time.Now().UnixMilli(), list))
			assert.Zero(t, copies().Total, "a copy of a file that the table names takes no room")
			commit(`{"action": "remove-snapshots", "snapshot-ids": [1]}`)
		}
		want := catalog.Amounts{SafetyCopyBytes: 4096}
		u := copies()
		assert.Equal(t, []catalog.NamespaceUsage{{Namespace: []string{"sales"}, Amounts: want}}, u.Namespaces)
		assert.Len(t, u.Days, 1)
		s.CLI("hold", "--namespace", "sales", "--reason", "audit")
		assert.Equal(t, want, copies().Held)
	})
}
