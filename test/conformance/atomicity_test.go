package conformance_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// failEach makes a request with each of its statements failing in turn, and
// expects no trace of it. The last loses the commit's reply, so the change is made.
func (r *rig) failEach(method, path, body string) {
	r.t.Helper()
	before := r.raw.everything()
	for n := 1; ; n++ {
		for _, f := range []fault{lostStatement, crash, lostReply} {
			var answer servertest.Response
			var err error
			struck := r.wire.fail(n, f, func() { answer, err = r.Send(method, path, body) })
			require.NoError(r.t, err)
			require.NotEmpty(r.t, struck, "the request ended without a commit: %s", answer.Body)
			at := fmt.Sprintf("%s at %s: %s", f.name, struck, answer.Body)
			if struck != "COMMIT" {
				require.Equal(r.t, http.StatusServiceUnavailable, answer.Status, at)
			} else {
				require.Equal(r.t, http.StatusGatewayTimeout, answer.Status, at)
				require.Contains(r.t, answer.Body, "may or may not")
				if f.sent {
					require.Greater(r.t, n, 5)
					r.check()
					return
				}
			}
			require.Equal(r.t, before, r.raw.everything(), at)
		}
	}
}

func (r *rig) newest() ledger.Record {
	r.t.Helper()
	records, _, err := r.ledger.List(r.t.Context(), ledger.Filter{})
	require.NoError(r.t, err)
	return records[0]
}

func TestDropAndRestoreAreAtomic(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		table := r.furnish("orders")
		r.act(http.StatusOK, r.Drop(route("orders")), "restore", "") // which has brought its safety copies up to date
		live := r.raw.rowsOf(table.EntityID)

		r.failEach(http.MethodDelete, route("orders"), "")
		id := string(r.newest().ID)
		assert.Len(t, r.raw.dump(entityTables, "deletion_id = '"+id+"'"), len(live), "every row is stamped")
		r.Expect(http.StatusNotFound, http.MethodDelete, route("orders"), "")
		assert.Len(t, r.raw.lines("SELECT deletion_id FROM entity_deletion"), 2, "a repeated drop makes no record")

		r.failEach(http.MethodDelete, "/v1/namespaces/db", "")
		r.failEach(http.MethodPost, "/api/v1/deletions/"+string(r.newest().ID)+"/restore", "")

		r.failEach(http.MethodPost, "/api/v1/deletions/"+id+"/restore", "")
		r.act(http.StatusOK, id, "restore", "")
		assert.Equal(t, live, r.raw.rowsOf(table.EntityID))
		assert.Equal(t, []ledger.EventType{ledger.EventDeleted, ledger.EventRestored}, r.history(id))
	})
}

// A client that is told of the drop may delete the files.
func TestADropThatCannotReadWhatToCopyFails(t *testing.T) {
	t.Parallel()
	r := newRig(t, testserver.Database(t, "sqlite"))
	r.furnish("orders")
	for n := 1; ; n++ {
		var answer servertest.Response
		struck := r.wire.fail(n, lostStatement, func() { answer, _ = r.Send(http.MethodDelete, route("orders"), "") })
		require.NotEmpty(t, struck)
		if strings.HasPrefix(struck, "SELECT task_id") {
			assert.Equal(t, http.StatusServiceUnavailable, answer.Status)
			return
		}
		if answer.Status == http.StatusNoContent {
			r.act(http.StatusOK, string(r.newest().ID), "restore", "")
			r.Expect(http.StatusOK, http.MethodPost, route("orders"), setProperty(fmt.Sprint(n)))
		}
	}
}

func TestRestoreThatReplacesIsAtomic(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		old := r.furnish("orders")
		id := r.Drop(route("orders"))
		r.act(http.StatusOK, id, "release", "")
		usurper := r.furnish("orders")

		r.failEach(http.MethodPost, "/api/v1/deletions/"+id+"/restore", `{"replace": true}`)
		assert.Equal(t, old, r.label("orders", "{}"))
		displaced := r.Deletion(string(r.Deletion(id).Restoration.Replaced))
		assert.Equal(t, usurper.EntityID, displaced.EntityID)
		assert.Equal(t, ledger.Deleted, displaced.State)
	})
}

func TestPurgeIsNeverHalfDone(t *testing.T) {
	faults := []fault{lostReply, crash}
	if testserver.Full() {
		faults = append(faults, lostStatement)
	}
	eachRig(t, func(t *testing.T, r *rig) {
		seen := map[ledger.State]bool{}
		for _, f := range faults {
			for n, struck := 1, "nothing yet"; struck != ""; n++ {
				table := r.furnish("orders")
				id := r.Drop(route("orders") + "?purgeRequested=true")
				stamped := r.raw.rowsOf(table.EntityID)
				r.pass(0)

				r.ahead.Add(int64(retention))
				struck = r.wire.fail(n, f, func() { _ = r.ledger.Step(t.Context()) }) // the rows tell how it went
				at := fmt.Sprintf("%s at statement %d, %s", f.name, n, struck)
				state := r.Deletion(id).State
				seen[state] = true
				switch state {
				case ledger.Deleted:
					require.Len(t, metadataFiles(t, folder(table)), 2, at)
					fallthrough
				case ledger.Purging:
					require.Equal(t, stamped, r.raw.rowsOf(table.EntityID), at)
					r.pass(time.Minute) // past the lease and the first delay
				}
				require.Equal(t, []ledger.EventType{ledger.EventDeleted, ledger.EventPurgeStarted, ledger.EventPurged}, r.history(id), at)
				require.Empty(t, r.raw.rowsOf(table.EntityID), at)
				require.NoDirExists(t, folder(table), at)
			}
		}
		assert.Len(t, seen, 3, "faults struck before, during and after the purge")
	})
}

func metadataFiles(t *testing.T, table string) []string {
	files, err := filepath.Glob(filepath.Join(table, "metadata", "*.json"))
	require.NoError(t, err)
	return files
}

func TestCommitOfUnknownOutcomeKeepsItsFile(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		table := r.furnish("orders")
		commit := func(key, statement string, sent bool, status int) {
			r.wire.during(func(s sqldb.Statement, send func() error) error {
				if !strings.HasPrefix(s.SQL, statement) {
					return send()
				}
				if sent {
					assert.NoError(t, send())
				}
				return errInjected
			}, func() { r.Expect(status, http.MethodPost, route("orders"), setProperty(key)) })
		}

		commit("failed", "UPDATE table_meta", true, http.StatusServiceUnavailable)
		assert.Len(t, metadataFiles(t, folder(table)), 2, "a commit that certainly failed leaves no file")
		commit("unsent", "COMMIT", false, http.StatusGatewayTimeout)
		assert.Len(t, metadataFiles(t, folder(table)), 3)
		commit("landed", "COMMIT", true, http.StatusGatewayTimeout)
		assert.Len(t, metadataFiles(t, folder(table)), 4)

		loaded := servertest.Decode[loadedTable](t, r.Expect(http.StatusOK, http.MethodGet, route("orders"), "").Body)
		assert.Contains(t, loaded.Metadata.Properties, "landed")
		assert.NotContains(t, loaded.Metadata.Properties, "unsent")
		assert.NotContains(t, loaded.Metadata.Properties, "failed")
		assert.FileExists(t, strings.TrimPrefix(loaded.File, "file://"))
	})
}
