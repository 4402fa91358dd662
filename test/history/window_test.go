package history_test

import (
	"context"
	"database/sql"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

func earliest(t *testing.T, refusal string) string {
	t.Helper()
	_, at, found := strings.Cut(refusal, "the earliest time that works is ")
	require.True(t, found, refusal)
	return at
}

func TestATimeOutsideTheWindowIsRefusedWithOneThatWorks(t *testing.T) {
	eachEngine(t, func(t *testing.T, r *rig) {
		empty := r.now()
		r.create("db.t", "", 1)
		assert.Contains(t, r.refusal(http.StatusGone, tableAt("db.t", empty)), "it had not been created")
		first := r.now()
		r.write("db.t", "append", 2)
		r.pass(10 * day)
		r.write("db.t", "overwrite", 0)
		// A later change of policy moves no window.
		r.Expect(http.StatusOK, http.MethodPut, "/api/v1/policy/rules", `{"retention": "0"}`)
		r.pass(5 * day)

		refusal := r.refusal(http.StatusGone, tableAt("db.t", first))
		assert.Contains(t, refusal, "has ended")
		tooOld := r.refusal(http.StatusGone, namespace("db", "100d"))
		assert.Contains(t, tooOld, "the history had not begun")
		assert.Equal(t, earliest(t, refusal), earliest(t, tooOld))
		r.rewind(tableAt("db.t", earliest(t, refusal)))
		assert.Equal(t, "2", r.load("db.t").rows())

		r.rewind(r.undo(tableAt("db.t", "")))
		assert.Equal(t, "0", r.load("db.t").rows(), "a rewind can be undone whatever the retention")
	})
}

func TestACommitUnderAShorterRetentionEndsNoEarlierWindow(t *testing.T) {
	eachEngine(t, func(t *testing.T, r *rig) {
		r.create("db.t", "", 1)
		first := r.now()
		r.write("db.t", "overwrite", 0)
		r.Expect(http.StatusOK, http.MethodPut, "/api/v1/policy/rules", `{"retention": "1h"}`)
		r.write("db.t", "append", 2)
		r.commit("db.t", r.load("db.t").expire())
		r.pass(13 * day)
		require.NoError(t, r.catalog.History().Trim(t.Context(), day))
		reach, err := r.catalog.History().Reach(r.db.Read(t.Context()), r.changes("page_size=1")[0].EntityID)
		require.NoError(t, err)
		assert.Len(t, reach.Open, 1, "the expiry")
		assert.WithinDuration(t, r.ledger.Now().Add(day), reach.ShrinksAt, time.Hour)
		dry := tableAt("db.t", first)
		dry.DryRun = true
		r.rewind(dry)

		r.pass(2 * day)
		second := r.now()
		r.write("db.t", "append", 3)
		r.pass(2 * time.Hour)
		r.refusal(http.StatusGone, tableAt("db.t", second))
	})
}

func TestAHoldKeepsTheWindowOpen(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sqlite", nil)
	r.CreateNamespace("dropped")
	r.create("db.t", "", 1)
	r.create("dropped.t", "", 1)
	at := r.now()
	for _, name := range []string{"db.t", "dropped.t"} {
		r.write(name, "overwrite", 0)
	}
	r.Expect(http.StatusOK, http.MethodPost, "/api/v1/deletions/"+r.Drop(route("dropped.t"))+"/hold", `{"reason": "case 17"}`)
	r.pass(100 * day)
	r.refusal(http.StatusGone, tableAt("db.t", at))

	r.Expect(http.StatusOK, http.MethodPost, "/api/v1/holds", `{"namespace": "db", "reason": "case 17"}`)
	assert.ErrorIs(t, r.closeWindow(r.changes("namespace=db&name=t")[0]), ledger.ErrHeld)
	r.rewind(tableAt("db.t", at))
	assert.Contains(t, r.rewind(tableAt("dropped.t", at)).Steps[0].Notes[0], "ends the deletion's hold")
	assert.Equal(t, []string{"1", "1"}, []string{r.load("db.t").rows(), r.load("dropped.t").rows()})
}

func (r *rig) closeWindow(upTo history.Change) error {
	return r.db.Update(context.Background(), func(tx *sqldb.Tx) error { return r.catalog.History().CloseWindow(tx, upTo.EntityID, upTo.Version) })
}

func TestReachSaysWhatARewindCanStillBringBack(t *testing.T) {
	eachEngine(t, func(t *testing.T, r *rig) {
		r.create("db.t", "", 1)
		var expired []snapshot
		var expiries []history.Change
		for range 2 {
			expired = append(expired, r.load("db.t").head())
			r.write("db.t", "overwrite", 0)
			r.commit("db.t", r.load("db.t").expire())
			expiries = append(expiries, r.changes("page_size=1")[0])
			r.pass(5 * day)
		}
		reach := func() history.Reach {
			reach, err := r.catalog.History().Reach(r.db.Read(t.Context()), expiries[0].EntityID)
			require.NoError(t, err)
			return reach
		}
		require.Len(t, reach().Open, 2)
		assert.Equal(t, expiries[0].ExpiresAt, reach().ShrinksAt)

		r.pass(5 * day)
		now := reach()
		require.Equal(t, []int{1, 1}, []int{len(now.Ended), len(now.Open)})
		assert.Equal(t, []string{expired[0].List, expired[1].List}, []string{now.Ended[0].Removed.Snapshots[0].ManifestList, now.Open[0].Removed.Snapshots[0].ManifestList})
		assert.Equal(t, expiries[0].Version, now.Closable)
		assert.Equal(t, expiries[1].ExpiresAt, now.ShrinksAt)
		assert.FileExists(t, local(now.Open[0].MetadataFile))

		require.NoError(t, r.closeWindow(expiries[0]))
		r.Expect(http.StatusOK, http.MethodPost, "/api/v1/holds", `{"namespace": "db", "reason": "case 17"}`)
		r.pass(50 * day)
		now = reach()
		assert.Equal(t, []int{1, 1}, []int{len(now.Ended), len(now.Open)}, "a hold does not open what was closed")
		assert.Equal(t, time.Time{}, now.ShrinksAt)
	})
}

// An intruder does something between a rewind's plan and its transaction.
type intruder struct {
	sqldb.Wire
	act atomic.Pointer[func()]
}

func (w *intruder) Send(ctx context.Context, conn *sql.Conn, batch []sqldb.Statement, proceed func(int, int64) bool) ([]int64, error) {
	if act := w.act.Swap(nil); act != nil {
		(*act)()
	}
	return w.Wire.Send(ctx, conn, batch, proceed)
}

// SQLite is left out: it has one writer, so nothing can come between.
func TestWhatComesBetweenThePlanAndTheTransactionIsSeen(t *testing.T) {
	t.Parallel()
	for _, engine := range testserver.Engines[1:] {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			wire := &intruder{}
			r := newRig(t, engine, func(w sqldb.Wire) sqldb.Wire { wire.Wire = w; return wire })
			r.create("db.a", "", 1)
			r.create("db.t", "", 1)
			req := namespace("db", r.now())
			r.Drop(route("db.a"))
			r.write("db.t", "overwrite", 0)

			req.DryRun = true
			req.Token, req.DryRun = r.rewind(req).Token, false
			wire.act.Store(new(func() { r.write("db.t", "append", 7) }))
			r.refusal(http.StatusPreconditionFailed, req)

			last := r.changes("page_size=1")[0]
			wire.act.Store(new(func() { assert.NoError(t, r.closeWindow(last)) }))
			req.Token = ""
			assert.Contains(t, r.refusal(http.StatusGone, req), "has ended", "the closing of a window and a rewind never both win")
			assert.Equal(t, "7", r.load("db.t").rows())
			r.Expect(http.StatusNotFound, http.MethodGet, route("db.a"), "")
		})
	}
}

func TestALaterHoldOpensNoWayPastTrimmedChanges(t *testing.T) {
	eachEngine(t, func(t *testing.T, r *rig) {
		r.create("db.t", "", 1)
		at := r.now()
		r.write("db.t", "append", 2)
		r.write("db.t", "append", 3)
		r.pass(100 * day)
		r.write("db.t", "overwrite", 0)
		require.NoError(t, r.catalog.History().Trim(t.Context(), history.DefaultRetention))
		r.Expect(http.StatusOK, http.MethodPost, "/api/v1/holds", `{"namespace": "db", "reason": "case 17"}`)

		r.rewind(tableAt("db.t", earliest(t, r.refusal(http.StatusGone, tableAt("db.t", at)))))
		assert.Equal(t, "3", r.load("db.t").rows())
	})
}

func TestAHoldThatComesDuringATrimKeepsTheHistory(t *testing.T) {
	t.Parallel()
	wire := &intruder{}
	r := newRig(t, "postgres", func(w sqldb.Wire) sqldb.Wire { wire.Wire = w; return wire })
	r.create("db.t", "", 1, 2)
	r.pass(100 * day)
	all := r.story("")
	wire.act.Store(new(func() {
		r.Expect(http.StatusOK, http.MethodPost, "/api/v1/holds", `{"namespace": "db", "reason": "case 17"}`)
	}))
	require.NoError(t, r.catalog.History().Trim(t.Context(), history.DefaultRetention))
	assert.Equal(t, all, r.story(""))
}

func TestWhatARewindDropsStaysForADay(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sqlite", nil)
	r.Expect(http.StatusOK, http.MethodPut, "/api/v1/policy/rules", `{"retention": "1h", "purge_files": "always"}`)
	at := r.now()
	r.CreateNamespace("db", "new")
	r.CreateNamespace("db", "empty")
	r.create("db.new.t", "", 1)
	r.rewind(namespace("db", at))
	r.pass(23 * time.Hour)

	assert.Equal(t, []string{"restore db.empty", "restore db.new", "restore db.new.t"}, actions(r.rewind(r.undo(namespace("db", "")))))
}

func TestAHoldKeepsOldMetadataFiles(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sqlite", nil)
	r.create("db.t", `"write.metadata.delete-after-commit.enabled": "true", "write.metadata.previous-versions-max": "1"`, 1, 2)
	files := func() []string {
		all, err := filepath.Glob(local(r.load("db.t").Location) + "/metadata/*.metadata.json")
		require.NoError(t, err)
		return all
	}
	held := files()
	require.Len(t, held, 2)
	r.Expect(http.StatusOK, http.MethodPost, "/api/v1/holds", `{"namespace": "db", "reason": "case 17"}`)
	r.write("db.t", "append", 3)
	assert.Subset(t, files(), held)
}
