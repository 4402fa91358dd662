package conformance_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A request reads without locks. In these tests others overtake it between two of its statements, and
// it must not act on, or answer with, a mix of what was so before and after.

// overtakeDrop drops db.t, and returns its deletion's id. A rival acts once the drop has read the table.
func (r *rig) overtakeDrop(meanwhile func(rival *rig)) string {
	r.t.Helper()
	rival := r.replica()
	r.CreateTable("db", "t")
	r.raw.run("DELETE FROM index_task") // With no copies to make, a drop is one transaction.
	require.Equal(r.t, http.StatusNoContent, r.stall(begins, http.MethodDelete, route("t"), "", func() { meanwhile(rival) }))
	return r.raw.lines("SELECT deletion_id FROM entity_deletion WHERE entity_type = 'table' AND state = 'DELETED'")[0]
}

func TestADropGetsARuleThatOvertakesIt(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		d := r.Deletion(r.overtakeDrop(func(rival *rig) {
			rival.Expect(http.StatusOK, http.MethodPut, "/api/v1/policy/rules", `{"namespace": "db", "retention": "90d"}`)
		}))
		assert.Equal(t, 90*day, d.RetentionExpiresAt.Sub(d.DeletedAt))
	})
}

// The table comes back with the same name and version, in a new namespace of the same name.
func TestADropRecordsTheNamespaceThatItsTableIsInByThen(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		id := r.overtakeDrop(func(rival *rig) {
			table := rival.Drop(route("t"))
			rival.act(http.StatusOK, rival.Drop("/v1/namespaces/db"), "release", "")
			rival.CreateNamespace("db")
			rival.act(http.StatusOK, table, "restore", `{"namespace": ["db"]}`)
		})
		assert.Equal(t, r.raw.lines("SELECT namespace_id FROM table_meta"), []string{string(r.Deletion(id).ParentID)})
		r.act(http.StatusOK, id, "restore", "")
	})
}

func TestARenameIsNotRefusedByAHoldThatCameAfterItsTableWent(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		rival := r.replica()
		r.CreateNamespace("other")
		r.CreateTable("db", "t")
		assert.Equal(t, http.StatusNotFound, r.stall(begins, http.MethodPost, "/v1/tables/rename", renaming("db", "t", "other", "t"), func() {
			rival.Drop(route("t"))
			rival.holdNamespace("db")
		}))
	})
}

func TestAPurgeIsNotRefusedByAHoldThatCameTooLate(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		rival := r.replica()
		r.CreateTable("db", "t")
		id := r.Drop(route("t"))
		assert.Equal(t, http.StatusAccepted, r.stall(begins, http.MethodPost, "/api/v1/deletions/"+id+"/purge", "", func() {
			rival.act(http.StatusAccepted, id, "purge", "")
			rival.holdNamespace("db")
		}))
	})
}

func TestADeletionThatPassesFromOneHoldToAnotherIsShownAsHeld(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		rival := r.replica()
		r.CreateTable("db", "t")
		id := r.Drop(route("t"))
		toOwn := func() { rival.act(http.StatusOK, id, "hold", `{"reason": "a test"}`); rival.unholdNamespace("db") }
		toNamespace := func() { rival.holdNamespace("db"); rival.act(http.StatusOK, id, "unhold", "") }
		overtaken := func(route, before string, pass func()) (body string) {
			var passed atomic.Bool
			r.wire.during(func(s sqldb.Statement, send func() error) error {
				if strings.Contains(s.SQL, before) && passed.CompareAndSwap(false, true) {
					pass()
				}
				return send()
			}, func() { body = r.Expect(http.StatusOK, http.MethodGet, route, "").Body })
			require.True(t, passed.Load())
			return body
		}
		rival.holdNamespace("db")
		for _, route := range []string{"/api/v1/deletions/" + id, "/api/v1/deletions"} {
			assert.Contains(t, overtaken(route, "FROM namespace_hold", toOwn), `"a test"`, route)
			assert.Contains(t, overtaken(route, "FROM entity_deletion", toNamespace), `"case 114"`, route)
			toOwn() // so that the next request finds the holds changed, and reads them
			toNamespace()
		}
	})
}
