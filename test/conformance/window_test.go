package conformance_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

func TestNothingIsDestroyedInsideTheWindow(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		purged, kept, held := r.furnish("purged"), r.furnish("kept"), r.furnish("held")
		purgedID, keptID, heldID := r.Drop(route("purged")+"?purgeRequested=true"), r.Drop(route("kept")), r.Drop(route("held")+"?purgeRequested=true")
		r.act(http.StatusOK, heldID, "hold", `{"reason": "litigation"}`)
		_, err := r.ledger.SetRule(t.Context(), policy.Rule{Retention: new(timeparse.Duration(0)), Settings: policy.Settings{catalog.PurgeFiles: catalog.Always}})
		require.NoError(t, err)
		namespace := r.Drop("/v1/namespaces/db") // due at once, under the new rule

		r.pass(retention - time.Hour)
		for _, id := range []string{purgedID, keptID, heldID, namespace} {
			assert.Equal(t, ledger.Deleted, r.Deletion(id).State, "a later policy moves no deadline")
		}
		assert.Len(t, metadataFiles(t, folder(purged)), 2)

		r.pass(time.Hour)
		assert.NoDirExists(t, folder(purged))
		assert.Equal(t, ledger.Purged, r.Deletion(keptID).State)
		assert.Len(t, metadataFiles(t, folder(kept)), 2, "nor the fate of the files")

		r.pass(10 * retention)
		r.act(http.StatusConflict, heldID, "purge", "")
		assert.Len(t, metadataFiles(t, folder(held)), 2)
		assert.Contains(t, r.act(http.StatusConflict, namespace, "purge", "").Body, heldID, "a namespace outlasts what is in it")

		r.act(http.StatusOK, heldID, "unhold", "")
		r.pass(0)
		r.pass(time.Minute)
		assert.NoDirExists(t, folder(held))
		assert.Equal(t, ledger.Purged, r.Deletion(namespace).State)
		assert.Empty(t, r.raw.dump(append([]string{"entity_name", "namespace_meta", "event_delivery"}, entityTables...), "1 = 1"))
	})
}

func TestHistoryOutlivesTheRows(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		table := r.furnish("orders")
		id := r.Expect(http.StatusNoContent, http.MethodDelete, route("orders")+"?purgeRequested=true", "", "X-Request-Id", "request-7",
			"Traceparent", "00-4BF92F3577B34DA6A3CE929D0E0E4736-00f067aa0ba902b7-01").Header.Get("Reprieve-Deletion-Id")
		r.pass(retention)
		require.Empty(t, r.raw.rowsOf(table.EntityID))

		record := r.Deletion(id)
		assert.Equal(t, table.Path, record.Path)
		assert.Equal(t, table.Version, record.EntityVersion)
		assert.Equal(t, "request-7", record.RequestID)
		assert.EqualValues(t, "4bf92f3577b34da6a3ce929d0e0e4736", record.CorrelationID)
		assert.Equal(t, ledger.CleanupSucceeded, record.CleanupStatus)
		assert.Equal(t, []string{"1 | NULL | DELETED | anonymous", "2 | DELETED | PURGING | reprieve", "3 | PURGING | PURGED | reprieve"},
			r.raw.lines("SELECT revision, prior_state, new_state, actor FROM entity_deletion_audit"))

		before := r.raw.everything()
		for action, body := range map[string]string{"restore": `{"force": true}`, "purge": "", "hold": `{"reason": "late"}`, "unhold": "", "extend": `{"by": "1d"}`} {
			r.act(http.StatusGone, id, action, body)
		}
		forbidden := []string{"UPDATE entity_deletion_audit SET actor = 'nobody'", "DELETE FROM entity_deletion_audit", "DELETE FROM entity_deletion_audit WHERE revision = 3"}
		switch r.raw.engine {
		case "postgres":
			forbidden = append(forbidden, "TRUNCATE entity_deletion_audit")
		case "sqlite", "mysql": // whose REPLACE deletes the row in its way
			forbidden = append(forbidden, `REPLACE INTO entity_deletion_audit (deletion_id, revision, event_id, event_type, entity_type, new_state, actor, occurred_at)
				VALUES ('`+id+`', 1, 'forged', 'DELETED', 'table', 'DELETED', 'nobody', 1)`)
		}
		for _, statement := range forbidden {
			_, err := r.raw.Exec(statement)
			assert.ErrorContains(t, err, "append-only", statement)
		}
		assert.Equal(t, before, r.raw.everything())
	})
}
