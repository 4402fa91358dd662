package conformance_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

func (r *rig) holdNamespace(namespace string) ledger.HoldChange {
	r.t.Helper()
	body := servertest.JSON(api.HoldRequest{Namespace: namespace, Reason: "case 114"})
	return servertest.Decode[ledger.HoldChange](r.t, r.Expect(http.StatusOK, http.MethodPost, "/api/v1/holds", body).Body)
}

func (r *rig) unholdNamespace(namespace string) {
	r.t.Helper()
	r.Expect(http.StatusOK, http.MethodPost, "/api/v1/holds/end", servertest.JSON(api.HoldRequest{Namespace: namespace}))
}

// dropNew creates a table and drops it with purge.
func (r *rig) dropNew(namespace, name string) string {
	r.t.Helper()
	r.CreateTable(namespace, name)
	return r.Drop(servertest.TableRoute(namespace, name) + "?purgeRequested=true")
}

func (r *rig) expectState(state ledger.State, ids ...string) {
	r.t.Helper()
	for _, id := range ids {
		d := r.Deletion(id)
		assert.Equal(r.t, state, d.State, d.Dotted())
	}
}

func TestHoldOnANamespacesDeletionCoversWhatIsInside(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		r.CreateNamespace("case", "inner")
		inside := []string{r.dropNew("case", "evidence"), r.dropNew("case\x1finner", "deep"), r.Drop("/v1/namespaces/case%1Finner")}
		outside, namespace := r.dropNew("db", "other"), r.Drop("/v1/namespaces/case")
		r.act(http.StatusOK, namespace, "hold", `{"reason": "litigation"}`)

		r.replica().pass(2 * retention)
		r.expectState(ledger.Purged, outside)
		r.expectState(ledger.Deleted, inside...)
		for _, id := range inside {
			assert.Contains(t, r.act(http.StatusConflict, id, "purge", "").Body, namespace)
			assert.EqualValues(t, namespace, r.Deletion(id).HeldBy.DeletionID)
		}
		assert.Contains(t, r.act(http.StatusConflict, inside[0], "restore", `{"namespace": ["db"]}`).Body, "litigation")
		status, err := r.ledger.Status(t.Context())
		require.NoError(t, err)
		assert.Zero(t, status.Backlog, "what is held is not late")

		r.act(http.StatusOK, namespace, "unhold", "")
		r.pass(0)
		r.expectState(ledger.Purged, append(inside, namespace)...)
	})
}

func TestRestoreThatEndsAHoldRecordsItAndPassesItOn(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		table, namespace := r.dropNew("db", "evidence"), r.Drop("/v1/namespaces/db")
		r.act(http.StatusOK, namespace, "hold", `{"reason": "litigation"}`)
		r.pass(2 * retention)

		r.act(http.StatusOK, namespace, "restore", "")
		assert.Equal(t, []ledger.EventType{ledger.EventDeleted, ledger.EventHeld, ledger.EventUnheld, ledger.EventRestored}, r.history(namespace))
		assert.Equal(t, "litigation", r.Deletion(namespace).Restoration.EndedHold)
		r.pass(time.Minute)
		assert.EqualValues(t, "litigation", r.Deletion(table).HoldReason, "it is overdue, and would be purged before it could be restored")
		r.act(http.StatusOK, table, "restore", "")
	})
}

func TestHoldOnANamespaceCoversPresentAndFutureDeletions(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		r.CreateNamespace("case", "inner")
		r.CreateNamespace("case2")
		r.CreateTable("case", "kept")
		kept := r.Drop(servertest.TableRoute("case", "kept"))
		r.act(http.StatusAccepted, kept, "purge", "")
		r.pass(0)
		before := r.dropNew("case", "before")
		r.Expect(http.StatusNotFound, http.MethodPost, "/api/v1/holds", `{"namespace": "caes", "reason": "a slip"}`)
		r.Expect(http.StatusBadRequest, http.MethodPost, "/api/v1/holds", `{"namespace": "", "reason": "an unset variable"}`)
		r.Expect(http.StatusBadRequest, http.MethodPost, "/api/v1/holds", `{"namespace": "case"}`)

		hold := r.replica().holdNamespace(" case ").Holds[0]
		assert.Equal(t, hold.ID, r.holdNamespace(`"case"`).Holds[0].ID, "repeating it changes nothing")
		inside := []string{before, r.dropNew("case\x1finner", "after"), r.Drop("/v1/namespaces/case%1Finner")}
		outside := r.dropNew("case2", "other")
		r.pass(2 * retention)
		r.expectState(ledger.Deleted, inside...)
		r.expectState(ledger.Purged, outside)
		r.act(http.StatusConflict, before, "purge", "")
		r.act(http.StatusConflict, kept, "purge", `{"files": true}`)
		assert.Equal(t, []ledger.Hold{hold}, servertest.Decode[api.Holds](t, r.Expect(http.StatusOK, http.MethodGet, "/api/v1/holds", "").Body).Holds)

		r.Expect(http.StatusNotFound, http.MethodPost, "/api/v1/holds/end", `{"namespace": "case.inner"}`)
		r.unholdNamespace("case")
		r.pass(0)
		r.expectState(ledger.Purged, inside...)
		assert.Equal(t, []ledger.EventType{ledger.EventNamespaceHeld, ledger.EventNamespaceUnheld}, r.history(string(hold.ID)))
		assert.Empty(t, r.raw.lines("SELECT * FROM namespace_hold"))
	})
}

func TestNothingEscapesAHoldByBeingMoved(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		r.CreateNamespace("case", "inner")
		r.CreateNamespace("case", "empty")
		r.CreateTable("case", "live")
		dropped, empty := r.dropNew("case", "dropped"), r.Drop("/v1/namespaces/case%1Fempty")
		r.holdNamespace("case")

		assert.Contains(t, r.Expect(http.StatusConflict, http.MethodPost, "/v1/tables/rename", renaming("case", "live", "db", "live")).Body, "case 114")
		r.act(http.StatusConflict, dropped, "restore", `{"namespace": ["db"]}`)
		r.act(http.StatusConflict, empty, "restore", `{"namespace": []}`)
		r.Expect(http.StatusNoContent, http.MethodPost, "/v1/tables/rename", renaming("case", "live", "case", "renamed"))
		r.act(http.StatusOK, dropped, "restore", `{"namespace": ["case", "inner"]}`)

		// A deletion goes with its namespace, though its record keeps the old name.
		r.CreateNamespace("old")
		moved := r.dropNew("old", "moved")
		r.act(http.StatusOK, r.Drop("/v1/namespaces/old"), "restore", `{"name": "new"}`)
		r.holdNamespace("new")
		r.pass(2 * retention)
		r.expectState(ledger.Deleted, moved)
	})
}

func TestHoldWinsOrNamesWhatWasAlreadyBeingPurged(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		other := r.replica()
		for round := range 6 {
			namespace := fmt.Sprint("case", round)
			r.CreateNamespace(namespace)
			var ids []string
			for i := range 6 {
				ids = append(ids, r.dropNew(namespace, fmt.Sprint("t", i)))
			}
			r.act(http.StatusAccepted, ids[0], "purge", "")
			target, body := "/api/v1/holds", servertest.JSON(api.HoldRequest{Namespace: namespace, Reason: "case 114"})
			if round%2 == 1 {
				target, body = "/api/v1/deletions/"+r.Drop("/v1/namespaces/"+namespace)+"/hold", `{"reason": "case 114"}`
			}
			var purges sync.WaitGroup
			for _, id := range ids[1:] {
				purges.Go(func() { _, _ = other.ledger.Purge(t.Context(), ledger.Ref{ID: ledger.ID(id)}, ledger.PurgeRequest{}) })
			}
			late := servertest.Decode[ledger.HoldChange](t, r.Expect(http.StatusOK, http.MethodPost, target, body).Body).AlreadyPurging
			purges.Wait()
			for _, id := range ids {
				assert.Equal(t, r.Deletion(id).State == ledger.Purging, slices.Contains(late, ledger.ID(id)))
			}
		}
	})
}

// Each rival starts when the hold has looked at what is being purged, and has yet to commit.
func TestWhatRacesWithAHoldWaitsForIt(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		other := r.replica()
		post := func(path, body string) {
			answer, err := other.Send(http.MethodPost, path, body)
			assert.NoError(t, err)
			assert.Equal(t, http.StatusConflict, answer.Status, path)
		}
		for namespace, rival := range map[string]func(id string){
			"purge":   func(id string) { post("/api/v1/deletions/"+id+"/purge", "") },
			"restore": func(id string) { post("/api/v1/deletions/"+id+"/restore", `{"namespace": ["db"]}`) },
			"rename":  func(string) { post("/v1/tables/rename", renaming("rename", "live", "db", "live")) },
			"deadline": func(string) {
				other.ahead.Add(int64(2 * retention))
				assert.NoError(t, other.ledger.Step(t.Context()))
			},
		} {
			r.CreateNamespace(namespace)
			r.CreateTable(namespace, "live")
			id, ended := r.dropNew(namespace, "dropped"), make(chan struct{})
			r.pass(0)
			assert.Equal(t, http.StatusOK, r.stall(commits, http.MethodPost, "/api/v1/holds", servertest.JSON(api.HoldRequest{Namespace: namespace, Reason: "case 114"}), func() {
				go func() { defer close(ended); rival(id) }()
				select { // Nothing shows that it waits. A slow machine can only make this pass.
				case <-ended:
				case <-time.After(500 * time.Millisecond):
				}
			}))
			<-ended
			r.expectState(ledger.Deleted, id)
		}
	}, serverEngines...)
}

func TestNoTableComesIntoAHeldFolder(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		r.CreateNamespace("other")
		r.CreateTable("other", "mover")
		const tables = "/v1/namespaces/other/tables"
		update := func(change string) string { return `{"requirements": [], "updates": [` + change + `]}` }
		creation := func(more string) string { return "{" + more + ", " + servertest.NewTable("new")[1:] }
		refused := func(e catalog.Entry, id string) {
			at := servertest.JSON("file://" + folder(e))
			move := [2]string{tables + "/mover", update(`{"action": "set-location", "location": ` + at + `}`)}
			for _, request := range [][2]string{
				{tables, creation(`"location": ` + at)},
				{tables, creation(`"stage-create": true, "location": ` + at)},
				{tables, creation(`"location": ` + servertest.JSON("file://"+folder(e)+"/data"))},
				{tables, creation(`"location": ` + servertest.JSON("file://"+filepath.Dir(folder(e))))},
				{"/v1/namespaces/other/register", fmt.Sprintf(`{"name": "twin", "metadata-location": %q}`, e.MetadataFile)},
				move,
			} {
				assert.Contains(t, r.Expect(http.StatusConflict, http.MethodPost, request[0], request[1]).Body, id)
			}
			// No cleanup looks in a data path, but having had one there is no way in.
			r.Expect(http.StatusOK, http.MethodPost, move[0], update(`{"action": "set-properties", "updates": {"write.data.path": `+at+`}}`))
			r.Expect(http.StatusConflict, http.MethodPost, move[0], move[1])
		}

		dropped, id := r.furnish("dropped"), r.Drop(route("dropped"))
		r.act(http.StatusOK, id, "hold", `{"reason": "litigation"}`)
		refused(dropped, id)

		r.act(http.StatusOK, id, "restore", "")
		kept, id := r.furnish("kept"), r.Drop(route("kept"))
		r.pass(2 * retention)
		r.expectState(ledger.Purged, id)
		r.holdNamespace("db")
		refused(kept, id)

		r.unholdNamespace("db")
		r.Expect(http.StatusOK, http.MethodPost, tables, creation(`"location": `+servertest.JSON("file://"+folder(kept))))
	})
}

func TestNamespaceThatWaitsForAHeldTableDoesNotPoll(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		r.CreateNamespace("other")
		purged, restored := r.dropNew("db", "purged"), r.dropNew("db", "restored")
		r.act(http.StatusOK, purged, "hold", `{"reason": "litigation"}`)
		r.act(http.StatusOK, restored, "hold", `{"reason": "litigation"}`)
		namespace := r.Drop("/v1/namespaces/db")
		r.pass(2 * retention)
		waiting := r.raw.everything()
		for range 3 {
			r.pass(retention)
		}
		assert.Equal(t, waiting, r.raw.everything(), "nothing is written while it waits")

		r.act(http.StatusOK, purged, "unhold", "")
		r.pass(0)
		r.expectState(ledger.Deleted, namespace)
		r.act(http.StatusOK, restored, "restore", `{"namespace": ["other"]}`)
		r.pass(0)
		r.expectState(ledger.Purged, namespace)
	})
}
