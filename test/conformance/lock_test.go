package conformance_test

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// stall makes a request, and runs meanwhile when it has reached a statement.
// It returns the request's status.
func (r *rig) stall(at func(sqldb.Statement) bool, method, path, body string, meanwhile func()) (status int) {
	r.t.Helper()
	var first atomic.Bool
	reached, resume, ended := make(chan struct{}), make(chan struct{}), make(chan struct{})
	r.wire.during(func(s sqldb.Statement, send func() error) error {
		if at(s) && first.CompareAndSwap(false, true) {
			close(reached)
			<-resume
		}
		return send()
	}, func() {
		go func() {
			defer close(ended)
			answer, err := r.Send(method, path, body)
			assert.NoError(r.t, err)
			status = answer.Status
		}()
		defer func() { close(resume); <-ended }()
		select {
		case <-reached:
			meanwhile()
		case <-ended:
			require.FailNow(r.t, "the request never reached the statement")
		}
	})
	return status
}

func begins(s sqldb.Statement) bool {
	return strings.HasPrefix(s.SQL, "BEGIN") || s.SQL == "START TRANSACTION"
}

func commits(s sqldb.Statement) bool { return s.SQL == "COMMIT" }

func TestLocksAreOneTablesOwn(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		wholeLife := func() {
			r.furnish("other")
			r.Expect(http.StatusNoContent, http.MethodPost, "/v1/tables/rename", renaming("db", "other", "db", "renamed"))
			r.act(http.StatusOK, r.Drop(route("renamed")), "restore", "")
			id := r.Drop(route("renamed") + "?purgeRequested=true")
			r.act(http.StatusAccepted, id, "purge", "")
			r.pass(0)
			require.Equal(t, ledger.Purged, r.Deletion(id).State)
		}
		r.furnish("locked")
		r.raw.run("DELETE FROM index_task") // With no copies to make, a drop is one transaction.
		assert.Equal(t, http.StatusNoContent, r.stall(commits, http.MethodDelete, route("locked"), "", wholeLife))
		id := r.raw.lines("SELECT deletion_id FROM entity_deletion WHERE state = 'DELETED'")[0]
		assert.Equal(t, http.StatusOK, r.stall(commits, http.MethodPost, "/api/v1/deletions/"+id+"/restore", "", wholeLife))
	}, serverEngines...)
}

// Each rival has read the record as DELETED, and is held back until the other has won.
func TestRestoreAndPurgeNeverBothWin(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		rival := r.replica()
		table := r.furnish("orders")
		id := r.Drop(route("orders") + "?purgeRequested=true")
		assert.Equal(t, http.StatusConflict, r.stall(begins, http.MethodPost, "/api/v1/deletions/"+id+"/purge", "", func() { rival.act(http.StatusOK, id, "restore", "") }))
		r.pass(retention)
		assert.Equal(t, table, r.label("orders", "{}"))
		assert.Len(t, metadataFiles(t, folder(table)), 2)

		id = r.Drop(route("orders") + "?purgeRequested=true")
		assert.Equal(t, http.StatusGone, r.stall(begins, http.MethodPost, "/api/v1/deletions/"+id+"/restore", "", func() { rival.act(http.StatusAccepted, id, "purge", "") }))
		r.Expect(http.StatusNotFound, http.MethodGet, route("orders"), "")
	})
}

func TestDeadlockIsRetried(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		r.raw.run("CREATE TABLE counter (id INTEGER PRIMARY KEY, n INTEGER NOT NULL)", "INSERT INTO counter VALUES (0, 0), (1, 0)")
		var runs atomic.Int32
		var holding, both sync.WaitGroup
		holding.Add(2)
		for first := range 2 {
			both.Go(func() {
				var meet sync.Once
				assert.NoError(t, r.db.Update(t.Context(), func(tx *sqldb.Tx) error {
					runs.Add(1)
					tx.Exec("UPDATE counter SET n = n + 1 WHERE id = ?", first)
					err := tx.Flush()
					meet.Do(func() {
						holding.Done()
						holding.Wait()
					})
					tx.Exec("UPDATE counter SET n = n + 1 WHERE id = ?", 1-first)
					return err
				}))
			})
		}
		both.Wait()
		assert.Greater(t, runs.Load(), int32(2))
		assert.Equal(t, []string{"2", "2"}, r.raw.lines("SELECT n FROM counter"))
	}, serverEngines...)
}
