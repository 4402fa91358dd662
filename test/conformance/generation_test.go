package conformance_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

func TestRestoreIsExact(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		r.furnish("orders")
		r.furnish("neighbour")
		r.label("orders", `{"remove_tags": ["pii"], "add_tags": ["Gold", "göld", "🥇"]}`)
		for i := range 12 {
			r.Expect(http.StatusOK, http.MethodPost, route("orders"), setProperty(fmt.Sprint(i)))
		}
		r.Expect(http.StatusOK, http.MethodPost, route("orders"), `{"requirements": [], "updates": [{"action": "add-schema", "schema":
			{"type": "struct", "fields": [{"id": 1, "name": "key", "type": "long", "required": true}]}}, {"action": "set-current-schema", "schema-id": -1}]}`)
		entry, loaded := r.label("orders", "{}"), r.Expect(http.StatusOK, http.MethodGet, route("orders"), "").Body
		require.Equal(t, []string{"Gold", "gold", "göld", "🥇"}, entry.Tags)
		require.Len(t, entry.Versions, 10, "versions are bounded")
		require.Len(t, entry.Columns, 1)
		before := r.raw.dump(append([]string{"entity_name"}, catalogTables...), "1 = 1")

		id, neighbour, namespace := r.Drop(route("orders")), r.Drop(route("neighbour")), r.Drop("/v1/namespaces/db")
		held := servertest.Decode[api.Deletion](t, r.Expect(http.StatusOK, http.MethodGet, "/api/v1/deletions/"+id, "").Body)
		assert.Equal(t, entry.Contents, *held.Contents)
		assert.Contains(t, r.act(http.StatusConflict, id, "restore", "").Body, "restore deletion "+namespace+" first")
		for _, each := range []string{namespace, id, neighbour} {
			r.act(http.StatusOK, each, "restore", "")
		}

		assert.Equal(t, before, r.raw.dump(append([]string{"entity_name"}, catalogTables...), "1 = 1"))
		assert.Equal(t, loaded, r.Expect(http.StatusOK, http.MethodGet, route("orders"), "").Body)
	})
}

func TestOldDeletionNeverActsOnANewerOne(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		table := r.furnish("orders")
		first := r.Drop(route("orders") + "?purgeRequested=true")
		r.act(http.StatusOK, first, "restore", "")
		r.pass(retention / 2)
		r.Expect(http.StatusOK, http.MethodPost, route("orders"), setProperty("second"))
		changed := r.label("orders", `{"remove_tags": ["pii"], "owner": "finance"}`)
		second := r.Drop(route("orders") + "?purgeRequested=true")
		require.NotEqual(t, first, second)

		before := r.raw.everything()
		r.act(http.StatusOK, first, "restore", "")
		r.act(http.StatusOK, first, "restore", `{"name": "elsewhere"}`)
		for action, body := range map[string]string{"purge": `{"files": true}`, "release": "", "hold": `{"reason": "audit"}`, "extend": `{"by": "1d"}`} {
			r.act(http.StatusConflict, first, action, body)
		}
		r.pass(retention/2 + time.Hour) // the first deadline
		assert.Equal(t, before, r.raw.everything())

		r.act(http.StatusOK, second, "restore", "")
		assert.Equal(t, changed, r.label("orders", "{}"))
		assert.Len(t, metadataFiles(t, folder(table)), 3)
	})
}

func TestGenerationsOfANameAreApart(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		r.names(policy.Yield)
		var tables []catalog.Entry
		var ids []string
		for i := range 4 {
			r.furnish("orders")
			tables = append(tables, r.label("orders", fmt.Sprintf(`{"owner": "team %d"}`, i)))
			if i < 3 {
				ids = append(ids, r.Drop(route("orders")+"?purgeRequested=true"))
			}
		}
		refusal := r.act(http.StatusBadRequest, "db.orders", "restore", "").Body
		for _, id := range ids {
			assert.Contains(t, refusal, id, "a name is refused, with the ids that it could mean")
		}
		others := func(but int) (rows []string) {
			for i, table := range tables {
				if i != but {
					rows = append(append(rows, r.raw.rowsOf(table.EntityID)...), metadataFiles(t, folder(table))...)
				}
			}
			return rows
		}

		before := others(1)
		r.act(http.StatusAccepted, ids[1], "purge", "")
		r.pass(0)
		assert.NoDirExists(t, folder(tables[1]))
		assert.Equal(t, before, others(1))

		before = others(0)
		r.act(http.StatusConflict, ids[0], "restore", "")
		r.act(http.StatusOK, ids[0], "restore", `{"name": "oldest"}`)
		tables[0].Name = "oldest"
		assert.Equal(t, tables[0], r.label("oldest", "{}"))
		assert.Equal(t, before, others(0))

		r.pass(retention)
		assert.Equal(t, ledger.Purged, r.Deletion(ids[2]).State)
		assert.Equal(t, tables[3], r.label("orders", "{}"))
		assert.Len(t, metadataFiles(t, folder(tables[3])), 2)
	})
}
