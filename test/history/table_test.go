package history_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/history/rewind"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

func TestRewindShowsItsPlanAndIsAForwardCommit(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sqlite", nil)
	r.create("db.t", `"format-version": "3"`, 3)
	at, good := r.now(), r.load("db.t")
	r.write("db.t", "overwrite", 0)
	r.commit("db.t", r.load("db.t").dropColumn())
	r.rename("db.t", "db.u")
	bad := r.load("db.u")

	req := tableAt("db.u", at)
	req.DryRun = true
	plan := r.rewind(req)
	require.Len(t, plan.Steps, 1)
	s := plan.Steps[0]
	assert.Equal(t, "0 → 3 rows; brought back column note", s.Summary)
	assert.Equal(t, [][]string{{"id long"}, {"id long", "note string"}, {ledger.Anonymous}}, [][]string{s.ColumnsNow, s.ColumnsAfter, s.Authors})
	assert.Equal(t, []int64{0, 3, 3}, []int64{*s.RowsNow, *s.RowsAfter, int64(len(s.Undone))})
	assert.Equal(t, bad, r.load("db.u"), "a dry run changes nothing")

	req.DryRun, req.Token = false, plan.Token
	started := time.Now().UnixMilli()
	assert.True(t, r.rewind(req).Applied)
	now := r.load("db.u") // it keeps its name
	assert.Equal(t, []string{good.UUID, "3"}, []string{now.UUID, now.rows()})
	assert.Equal(t, []int64{bad.Sequence, bad.NextRow}, []int64{now.Sequence, now.NextRow})
	assert.Equal(t, bad.Snapshots, now.Snapshots)
	require.Len(t, now.Log, 3)
	assert.Equal(t, good.head().ID, now.Log[2].ID)
	assert.GreaterOrEqual(t, now.Log[2].At, started)
	assert.Regexp(t, `^rewind to .* UTC: 0 → 3 rows; brought back column note$`, r.story("operation=rewind")[0])

	stale, _ := r.snapshot(bad, "main", "append", 1)
	r.Expect(http.StatusConflict, http.MethodPost, route("db.u"),
		fmt.Sprintf(`{"requirements": [{"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": %d}], "updates": [%s]}`, bad.head().ID, stale))

	r.rewind(r.undo(tableAt("db.u", "")))
	assert.Equal(t, bad.Refs, r.load("db.u").Refs, "the undo can be undone")
	r.rewind(rewind.Request{Namespace: []string{"db"}, Name: "u", Before: " " + strings.ToUpper(r.changes("operation=rename")[0].ID)})
	assert.Equal(t, good.UUID, r.load("db.t").UUID, "a rename that is named is reversed")
}

func TestAChangeAfterThePlanStopsTheRewind(t *testing.T) {
	eachEngine(t, func(t *testing.T, r *rig) {
		r.create("db.t", "", 3)
		r.create("db.other", "", 3)
		req := namespace("db", r.now())
		r.write("db.t", "overwrite", 0)
		for _, meanwhile := range []func(){
			func() { r.write("db.t", "append", 0) }, func() { r.write("db.other", "append", 4) }, func() { r.label("db.t", `{"owner": "ann"}`) },
		} {
			req.DryRun, req.Token = true, ""
			req.Token, req.DryRun = r.rewind(req).Token, false
			meanwhile()
			assert.Contains(t, r.refusal(http.StatusPreconditionFailed, req), "look at the new plan")
			assert.Equal(t, "0", r.load("db.t").rows())
		}
	})
}

func TestRewindLooksForTheFilesFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sqlite", nil)
	r.Expect(http.StatusOK, http.MethodPut, "/api/v1/policy/rules", `{"safety_copies": "off"}`)
	r.create("db.fine", "", 1)
	r.create("db.t", "")
	first, _ := r.write("db.t", "append", 1), r.write("db.t", "append", 2)
	unlisted := r.load("db.t").head()
	r.write("db.t", "append", 3)
	kept := r.load("db.t").head()
	r.commit("db.t", fmt.Sprintf(`{"action": "set-statistics", "statistics": {"snapshot-id": %d, "statistics-path": %q,
		"file-size-in-bytes": 1, "file-footer-size-in-bytes": 1, "blob-metadata": []}}`, kept.ID, kept.List))
	needed, at := r.write("db.t", "append", 4), r.now()
	r.write("db.fine", "overwrite", 0)
	r.write("db.t", "overwrite", 0)
	r.commit("db.t", r.load("db.t").expire())
	require.NoError(t, os.Remove(first))
	require.NoError(t, os.Remove(local(unlisted.List)))

	require.NoError(t, os.Rename(needed, needed+".aside"))
	assert.Regexp(t, `nothing was rewound(?s:.*)db\.t: 1 missing.*`+filepath.Base(needed), r.refusal(http.StatusConflict, namespace("db", at)))
	assert.Equal(t, "0", r.load("db.fine").rows())

	require.NoError(t, os.Rename(needed+".aside", needed))
	assert.Equal(t, []string{"older snapshots that cannot come back, because their files are gone: 2"}, r.rewind(tableAt("db.t", at)).Steps[0].Notes)
	now := r.load("db.t")
	assert.Equal(t, "4", now.rows())
	assert.Len(t, now.Snapshots, 3)
	assert.Contains(t, now.Snapshots, kept)
	assert.Equal(t, []snapshot{{ID: kept.ID}}, now.Statistics)
}

func TestRewindNeedsNoOldMetadataFile(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sqlite", nil)
	r.create("db.t", `"write.metadata.delete-after-commit.enabled": "true", "write.metadata.previous-versions-max": "1"`)
	// So much that what undoes its removal is stored compressed.
	r.commit("db.t", setProperty("large", strings.Repeat("<é>", 20_000)))
	r.write("db.t", "append", 1)
	at, good := r.now(), r.load("db.t")
	r.commit("db.t", good.dropColumn(), `{"action": "remove-properties", "removals": ["large"]}`)
	for i := range 20 {
		r.write("db.t", "append", 2+i)
	}
	r.commit("db.t", r.load("db.t").expire())
	files, err := filepath.Glob(local(good.Location) + "/metadata/*.metadata.json")
	require.NoError(t, err)
	assert.Len(t, files, 2, "nothing piles up")

	r.rewind(tableAt("db.t", at))
	now := r.load("db.t")
	assert.Equal(t, []any{good.head(), good.fields(), good.Properties}, []any{now.head(), now.fields(), now.Properties})
	assert.Len(t, now.Snapshots, 2, "what was written and expired since stays expired")
}

// A replica of an earlier release commits, and records nothing.
func TestRewindCrossesACommitThatTheHistoryLacks(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sqlite", nil)
	r.create("db.t", "", 1, 2)
	at, good := r.now(), r.load("db.t")
	r.write("db.t", "overwrite", 0)
	r.commit("db.t", r.load("db.t").expire(), good.dropColumn())
	unrecorded := r.changes("page_size=1")[0].ID
	require.NoError(t, r.db.Update(t.Context(), func(tx *sqldb.Tx) error {
		tx.Exec("DELETE FROM catalog_change WHERE change_id = ?", unrecorded)
		return nil
	}))
	r.write("db.t", "append", 5)
	r.rewind(tableAt("db.t", at))
	now := r.load("db.t")
	assert.Equal(t, []any{good.head(), good.fields()}, []any{now.head(), now.fields()})
}

func TestAReusedSchemaIDIsNotTakenForTheOldSchema(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sqlite", nil)
	r.create("db.t", "")
	r.commit("db.t", r.load("db.t").addColumn())
	r.write("db.t", "append", 1)
	at, good := r.now(), r.load("db.t")
	r.commit("db.t", `{"action": "set-current-schema", "schema-id": 0}`)
	r.write("db.t", "overwrite", 0)
	r.commit("db.t", r.load("db.t").expire(), `{"action": "remove-schemas", "schema-ids": [1]}`)
	r.commit("db.t", r.load("db.t").dropColumn())
	require.Equal(t, good.Schema, r.load("db.t").Schema)

	r.rewind(tableAt("db.t", at))
	assert.Equal(t, good.fields(), r.load("db.t").fields())
	assert.Regexp(t, fmt.Sprintf(`"schema-id":2,"sequence-number":1,"snapshot-id":%d`, good.head().ID), r.Expect(http.StatusOK, http.MethodGet, route("db.t"), "").Body)
}

func TestOldStateAsANewTable(t *testing.T) {
	for _, purged := range []string{"db.t", "db.old"} {
		t.Run("purge of "+purged, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, "sqlite", nil)
			r.create("db.t", "", 1)
			r.commit("db.t", setProperty("write.data.path", r.load("db.t").Location+"/data"))
			data := r.write("db.t", "append", 2)
			req := tableAt("db.t", r.now())
			r.write("db.t", "overwrite", 0)
			before := r.load("db.t")

			req.As = &ledger.Path{Name: "old"}
			assert.Equal(t, []string{"create db.t"}, actions(r.rewind(req)))
			assert.Contains(t, r.refusal(http.StatusConflict, req), "db.old exists already")
			old := r.load("db.old")
			assert.Equal(t, before, r.load("db.t"))
			assert.Equal(t, []string{"2", "false", ""}, []string{old.rows(), old.Properties["gc.enabled"], old.Properties["write.data.path"]})
			assert.NotEqual(t, before.UUID, old.UUID)
			assert.NotContains(t, old.Location, before.UUID)
			assert.NoDirExists(t, local(old.Location)+"/data")
			assert.Regexp(t, `^created from db\.t as of .* with 2 rows$`, r.story("name=old")[0])

			r.purge(r.Drop(route(purged)))
			assert.FileExists(t, data)
			survivor := map[string]string{"db.t": "db.old", "db.old": "db.t"}[purged]
			assert.JSONEq(t, `{"recoverable": true}`, r.Expect(http.StatusOK, http.MethodGet, "/api/v1/deletions/"+r.Drop(route(survivor))+"/recoverability", "").Body)
		})
	}
}

func TestBadRequestsAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sqlite", nil)
	r.create("db.t", "", 1)
	r.create("db.other", "")
	at, db := r.now(), []string{"db"}
	for cause, req := range map[string]rewind.Request{
		"say what to rewind":         {To: at},
		"either a time":              {Namespace: db, To: at, Before: "x"},
		"is not a time":              tableAt("db.t", "03/04/2026"),
		"in the future":              tableAt("db.t", "2126-01-01"),
		"not the id of a change":     {Namespace: db, Before: "orders"},
		"not a namespace":            {Namespace: db, To: at, As: &ledger.Path{Name: "x"}},
		"cannot be empty":            {Namespace: db, Name: "t", To: at, As: &ledger.Path{}},
		"was made to table db.other": r.undo(tableAt("db.t", "")),
	} {
		assert.Contains(t, r.refusal(http.StatusBadRequest, req), cause)
	}
	assert.Contains(t, r.refusal(http.StatusNotFound, tableAt("db.T", at)), "there is no table or view db.T")
	assert.Contains(t, r.refusal(http.StatusNotFound, namespace("DB", "30d")), "there is no namespace DB")
}

func TestATableFromBeforeTheHistoryGoesBackToItsBeginning(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sqlite", nil)
	r.create("db.t", "", 1)
	early := r.now()
	r.write("db.t", "append", 2)
	require.NoError(t, r.db.Update(t.Context(), func(tx *sqldb.Tx) error { // as an upgrade finds it
		tx.Exec("DELETE FROM catalog_change")
		tx.Exec("UPDATE history_state SET began_at = NULL")
		return nil
	}))
	require.NoError(t, r.catalog.History().Begin(t.Context()))
	r.now()
	r.write("db.t", "overwrite", 0)
	require.NoError(t, r.catalog.History().Begin(t.Context()), "a restart")

	assert.Equal(t, []string{"overwrite: 2 → 0 rows"}, r.story("namespace=db&name=t"))
	r.rewind(tableAt("db.t", earliest(t, r.refusal(http.StatusGone, tableAt("db.t", early)))))
	assert.Equal(t, "2", r.load("db.t").rows())
}

func TestARewindGetsPastWritersThatNeverPause(t *testing.T) {
	eachEngine(t, func(t *testing.T, r *rig) {
		r.create("db.t", "", 1)
		at := r.now()
		r.write("db.t", "overwrite", 0)
		var writers sync.WaitGroup
		var stop atomic.Bool
		var acknowledged atomic.Int64
		for w := range 3 {
			writers.Go(func() {
				for n := 0; !stop.Load(); n++ {
					answer, err := r.Send(http.MethodPost, route("db.t"), updates(setProperty(fmt.Sprint("w", w), fmt.Sprint(n))))
					if assert.NoError(t, err) && assert.Equal(t, http.StatusOK, answer.Status, answer.Body) {
						acknowledged.Add(1)
					}
				}
			})
		}
		answer, err := r.Send(http.MethodPost, "/api/v1/rewind", servertest.JSON(tableAt("db.t", at)))
		stop.Store(true)
		writers.Wait()
		require.NoError(t, err)
		require.Equal(t, http.StatusOK, answer.Status, answer.Body)
		assert.Equal(t, "1", r.load("db.t").rows())
		assert.Len(t, r.changes("operation=properties&page_size=1000"), int(acknowledged.Load()))
	})
}
