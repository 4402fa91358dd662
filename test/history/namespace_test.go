package history_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// wreck does to the namespace db what a bad job might, and returns a time before that.
func (r *rig) wreck() string {
	r.CreateNamespace("elsewhere")
	r.CreateNamespace("db", "inner")
	for i, name := range []string{"db.emptied", "db.remade", "db.left", "db.right", "db.moved", "db.inner.t", "db.untouched"} {
		r.create(name, "", i+1)
	}
	at := r.now()
	r.write("db.emptied", "overwrite", 0)
	r.Drop(route("db.remade"))
	r.create("db.remade", "", 99)
	r.rename("db.left", "db.spare")
	r.rename("db.right", "db.left")
	r.rename("db.spare", "db.right")
	r.rename("db.moved", "elsewhere.moved")
	r.create("db.moved", "")
	r.Drop(route("db.moved")) // which reserves the name
	r.Drop(route("db.inner.t"))
	r.Drop(namespaceRoute("db", "inner"))
	r.CreateNamespace("db", "new")
	r.create("db.new.t", "", 1)
	return at
}

func TestANamespaceGoesBackWhole(t *testing.T) {
	eachEngine(t, func(t *testing.T, r *rig) {
		at := r.wreck()
		r.Expect(http.StatusOK, http.MethodPut, "/api/v1/policy/rules", `{"names": "reserve"}`)
		assert.ElementsMatch(t, []string{
			"rewind db.emptied", "restore db.remade", "drop db.remade", "rewind db.left", "rewind db.right", "rewind elsewhere.moved",
			"restore db.inner", "restore db.inner.t", "drop db.new", "drop db.new.t",
		}, actions(r.rewind(namespace("db", at))))
		for i, name := range []string{"db.emptied", "db.remade", "db.left", "db.right", "db.moved", "db.inner.t", "db.untouched"} {
			assert.Equal(t, fmt.Sprint(i+1), r.load(name).rows(), name)
		}
		r.Expect(http.StatusNotFound, http.MethodGet, namespaceRoute("db", "new"), "")

		r.rewind(r.undo(namespace("db", "")))
		assert.Equal(t, []string{"99", "1", "5"}, []string{r.load("db.remade").rows(), r.load("db.new.t").rows(), r.load("elsewhere.moved").rows()})
	})
}

// A breaker fails the statement whose turn it is.
type breaker struct {
	sqldb.Wire
	left atomic.Int64
}

func (w *breaker) Send(ctx context.Context, conn *sql.Conn, batch []sqldb.Statement, proceed func(int, int64) bool) ([]int64, error) {
	if batch[0].SQL != "ROLLBACK" && batch[0].SQL != "COMMIT" && w.left.Add(-1) == 0 {
		return nil, errors.New("the connection broke")
	}
	return w.Wire.Send(ctx, conn, batch, proceed)
}

func TestARewindIsAllOrNothing(t *testing.T) {
	t.Parallel()
	wire := &breaker{}
	r := newRig(t, "sqlite", func(w sqldb.Wire) sqldb.Wire { wire.Wire = w; return wire })
	req := servertest.JSON(namespace("db", r.wreck()))
	state := func() []string {
		files, err := filepath.Glob(local(r.load("db.emptied").Location) + "/metadata/*")
		require.NoError(t, err)
		return slices.Concat(files, r.column("SELECT change_id FROM catalog_change"), r.column("SELECT event_id FROM entity_deletion_audit"),
			r.column("SELECT name || metadata_location || COALESCE(deletion_id, '') FROM table_meta"), r.column("SELECT name_key || entity_id FROM entity_name"))
	}
	before := state()
	for turn := int64(1); ; turn++ {
		wire.left.Store(turn)
		answer, err := r.Send(http.MethodPost, "/api/v1/rewind", req)
		require.NoError(t, err)
		if answer.Status == http.StatusOK {
			assert.Greater(t, turn, int64(10))
			break
		}
		require.Equal(t, http.StatusServiceUnavailable, answer.Status, answer.Body)
		require.Equal(t, before, state(), "after a failure of batch %d", turn)
	}
	wire.left.Store(0)
	assert.Equal(t, "1", r.load("db.emptied").rows())
}

func TestAPurgedTableAndItsSuccessorAreLeftOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sqlite", nil)
	r.create("db.lost", "", 1)
	r.create("db.t", "", 1)
	at := r.now()
	r.purge(r.Drop(route("db.lost")))
	r.create("db.lost", "", 2)
	r.write("db.t", "overwrite", 0)

	assert.Contains(t, r.refusal(http.StatusGone, tableAt("db.lost", at)), "has been purged")
	assert.Equal(t, []string{"leave_out db.lost", "leave_out db.lost", "rewind db.t"}, actions(r.rewind(namespace("db", at))))
	assert.Equal(t, []string{"2", "1"}, []string{r.load("db.lost").rows(), r.load("db.t").rows()})
}

func TestANamespaceThatWasDroppedOrMadeAgainGoesBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sqlite", nil)
	r.Expect(http.StatusOK, http.MethodPost, namespaceRoute("db")+"/properties", `{"updates": {"team": "a"}}`)
	r.create("db.t", "", 1)
	at := r.now()
	for _, again := range []bool{false, true} {
		r.Drop(route("db.t"))
		r.Drop(namespaceRoute("db"))
		assert.Contains(t, r.refusal(http.StatusConflict, tableAt("db.t", at)), "its namespace, db, is gone")
		if again {
			r.CreateNamespace("db")
			r.create("db.t", "", 2)
		}
		r.rewind(namespace("db", at))
		assert.Equal(t, "1", r.load("db.t").rows())
		assert.Contains(t, r.Expect(http.StatusOK, http.MethodGet, namespaceRoute("db"), "").Body, `"team":"a"`)
	}
}

func TestARewindMovesNothingOutOfAHold(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sqlite", nil)
	r.CreateNamespace("held")
	r.create("db.t", "", 1)
	at := r.now()
	r.rename("db.t", "held.t")
	r.Expect(http.StatusOK, http.MethodPost, "/api/v1/holds", `{"namespace": "held", "reason": "case 17"}`)
	assert.Contains(t, r.refusal(http.StatusConflict, namespace("db", at)), "case 17")
	r.load("held.t")
}

func TestMoreTablesThanTheLimitAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sqlite", nil)
	at := r.now()
	r.createMany("db", catalog.MaxTransaction+1)
	assert.Contains(t, r.refusal(http.StatusRequestEntityTooLarge, namespace("db", at)), "at most 1000")
	r.Drop(route("db.t0"))
	assert.Len(t, r.rewind(namespace("db", at)).Steps, catalog.MaxTransaction)
	n, err := r.ledger.Count(t.Context(), ledger.Filter{States: []ledger.State{ledger.Deleted}})
	require.NoError(t, err)
	assert.EqualValues(t, catalog.MaxTransaction+1, n)
}

func (l lake) createMany(namespace string, n int) {
	for i := range n {
		l.CreateTable(namespace, fmt.Sprint("t", i))
	}
}

// A timer notes the longest time that a statement was allowed.
type timer struct {
	sqldb.Wire
	longest atomic.Int64
}

func (w *timer) Send(ctx context.Context, conn *sql.Conn, batch []sqldb.Statement, proceed func(int, int64) bool) ([]int64, error) {
	deadline, _ := ctx.Deadline()
	w.longest.Store(max(w.longest.Load(), int64(time.Until(deadline))))
	return w.Wire.Send(ctx, conn, batch, proceed)
}

func TestOnlyARewindGetsALongTransaction(t *testing.T) {
	t.Parallel()
	wire := &timer{}
	r := newRig(t, "sqlite", func(w sqldb.Wire) sqldb.Wire { wire.Wire = w; return wire })
	at := r.wreck()
	assert.Less(t, time.Duration(wire.longest.Load()), time.Minute)
	r.rewind(namespace("db", at))
	assert.Greater(t, time.Duration(wire.longest.Load()), time.Minute)
}
