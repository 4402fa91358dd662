package purge_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

func (r *replica) orderVacuum(options string) catalog.Vacuumed {
	r.Helper()
	return servertest.Decode[api.Vacuums](r, r.post("/api/v1/vacuum", `{"namespace": ["db"], "name": "t"`+options+`}`)).Tables[0]
}

// vacuum vacuums the table t, and checks that the plan foretold the receipt.
func (r *replica) vacuum(options string) ledger.Receipt {
	r.Helper()
	r.caughtUp()
	before := r.stored()
	plan := *r.orderVacuum(options + `, "dry_run": true`).Plan
	require.Equal(r, before, r.stored())
	id := string(r.orderVacuum(options).Deletion.ID)
	r.work()
	receipt := r.receipt(id)
	assert.Equal(r, removed(plan), removed(receipt))
	assert.Equal(r, kept(plan, ""), kept(receipt, ""))
	return receipt
}

func (r *replica) present(files []location) int {
	r.Helper()
	return len(slices.DeleteFunc(slices.Clone(files), func(l location) bool { return !r.exists(l) }))
}

func TestVacuum(t *testing.T) {
	protected(t, map[string]func(*replica){
		"it waits for the window":                        vacuumAfterWindow,
		"an admin ends the window":                       vacuumNow,
		"it leaves what is not the table's alone":        vacuumLeavesOthers,
		"a rewind or a commit comes at each step":        vacuumRaces,
		"all of it comes at each step of a commit":       vacuumOvertakesCommit,
		"the storage fails at each step":                 func(r *replica) { vacuumIsUpset(r, r.failure) },
		"the server dies at each step":                   func(r *replica) { vacuumIsUpset(r, r.death) },
		"a rule expires snapshots, and vacuums later":    expiryByRule,
		"a borrower's expiry frees what was kept for it": expiryFreesKept,
	})
}

func vacuumAfterWindow(r *replica) {
	at := r.create("t").at()
	r.grow("t")
	first := r.overwrite("t")
	uncommitted := r.files.Put(r, at.Join("data", "being-written"), "rows")
	assert.Zero(r, removed(r.vacuum("")))

	r.pass(40 * time.Minute)
	between := r.ledger.Now()
	second := r.overwrite("t")
	r.pass(30 * time.Minute)
	assert.EqualValues(r, len(first), removed(r.vacuum("")).files)
	assert.Zero(r, r.present(first)+r.recoverable(first))
	assert.Equal(r, len(second), r.present(second))
	assert.True(r, r.exists(uncommitted))
	_, err := r.rewindTo(between)
	require.NoError(r, err)
	r.whole("t")
}

func vacuumNow(r *replica) {
	r.create("t")
	r.grow("t")
	before := r.ledger.Now()
	expired := r.overwrite("t")
	r.post("/api/v1/pause", "")
	r.expect(http.StatusConflict, http.MethodPost, "/api/v1/vacuum", `{"namespace": ["db"], "now": true}`)
	r.post("/api/v1/resume", "")

	r.vacuum(`, "now": true`)
	assert.Zero(r, r.present(expired)+r.recoverable(expired))
	r.whole("t")
	_, err := r.rewindTo(before)
	require.Error(r, err)

	id := get[api.Deletions](r.lake, "/api/v1/deletions?entity_type=vacuum").Deletions[0].ID
	var listed []location
	for _, f := range get[api.RemovedFiles](r.lake, "/api/v1/deletions/"+string(id)+"/files").Files {
		listed = append(listed, f.Location)
	}
	assert.Equal(r, expired, slices.Compact(slices.Sorted(slices.Values(listed))))
}

func vacuumLeavesOthers(r *replica) {
	at := r.files.Root().Join("chosen")
	strangers := []location{r.files.Put(r, at.Join("older"), "theirs"), r.files.Put(r, r.files.Root().Join("outside"), "theirs")}
	r.createAt("t", at)
	lent := r.grow("t", strangers...)
	own := r.grow("t")
	r.create("borrower")
	r.grow("borrower", lent)
	r.overwrite("t")
	receipt := r.vacuum(`, "now": true`)
	assert.EqualValues(r, 1, kept(receipt, "db.borrower").files)
	assert.Equal(r, 2, r.present(strangers))
	assert.False(r, r.exists(own))
	r.whole("borrower")

	r.order(r.drop("borrower"))
	r.vacuum("")
	assert.False(r, r.exists(lent))

	r.register("imported", r.load("t").MetadataFile)
	r.commit("t", setProperty("gc.enabled", "false"))
	all := servertest.Decode[api.Vacuums](r, r.post("/api/v1/vacuum", `{"namespace": ["db"], "now": true}`)).Tables
	require.Len(r, all, 2)
	assert.Contains(r, all[0].Skipped, "gc.enabled=false")
	assert.Contains(r, all[1].Skipped, "reprieve adopt")
}

func vacuumRaces(r *replica) {
	other, outcomes := r.another(), map[int]bool{}
	r.create("t")
	r.grow("t")
	for n := int64(1); ; n += 3 {
		file, before := r.grow("t"), r.ledger.Now()
		r.overwrite("t")
		_, again := r.prepare(nextSnapshot(r.load("t"), file))
		id := string(r.orderVacuum(`, "now": true`).Deletion.ID)
		reached, err := r.workUpset(n, func(do func() error) error {
			_, err := other.rewindTo(before)
			assert.Error(r, err)
			outcomes[other.tryCommit("t", again).Status] = true
			return do()
		})
		require.NoError(r, err)
		r.receipt(id)
		r.whole("t")
		if !reached {
			break
		}
	}
	assert.Equal(r, map[int]bool{http.StatusOK: true, http.StatusConflict: true}, outcomes)
}

func vacuumOvertakesCommit(r *replica) {
	other := r.another()
	r.create("t")
	r.grow("t")
	r.overwrite("t")
	r.vacuum(`, "now": true`) // From now on, commits have their files looked at.
	for n := int64(1); ; n++ {
		file := r.grow("t")
		r.overwrite("t")
		_, again := r.prepare(nextSnapshot(r.load("t"), file))
		r.caughtUp()
		var calls atomic.Int64
		other.intercept(func(_ string, _ location, do func() error) error {
			err := do()
			if calls.Add(1) == n {
				r.orderVacuum(`, "now": true`)
				r.work()
			}
			return err
		})
		other.tryCommit("t", again)
		r.whole("t")
		if calls.Load() < n {
			require.Greater(r, n, int64(4))
			return
		}
	}
}

func vacuumIsUpset(r *replica, upset func() error) {
	var (
		expired []location
		name    int
	)
	r.create("t")
	r.upsetEachCall(upset, func() string {
		name++
		r.expect(http.StatusNoContent, http.MethodPost, "/v1/tables/rename",
			fmt.Sprintf(`{"source": {"namespace": ["db"], "name": "t"}, "destination": {"namespace": ["db"], "name": "done%d"}}`, name))
		r.create("t")
		r.grow("t")
		expired = r.overwrite("t")
		return string(r.orderVacuum(`, "now": true`).Deletion.ID)
	}, func() {
		require.Zero(r, r.present(expired)+r.recoverable(expired))
		r.whole("t")
	})
}

func expiryByRule(r *replica) {
	r.expect(http.StatusOK, http.MethodPut, "/api/v1/policy/rules", `{"name": "t", "expire_snapshots": " 2H "}`)
	r.create("t")
	var files []location
	for range 4 {
		s := nextSnapshot(r.load("t"))
		s.ParentList = ""
		written, updates := r.prepare(s)
		r.commit("t", updates)
		files = append(files, written.Of("data files")[0])
	}
	r.commit("t", `{"action": "set-snapshot-ref", "ref-name": "audit", "type": "tag", "snapshot-id": 1},`+setProperty("history.expire.min-snapshots-to-keep", "2"))
	snapshots := func() int {
		require.NoError(r, r.catalog.ApplyRules(r.Context()))
		r.work()
		return len(r.load("t").Metadata.Snapshots)
	}
	r.pass(time.Hour)
	require.Equal(r, 4, snapshots())
	r.pass(2 * time.Hour)
	require.Equal(r, 3, snapshots())
	require.Equal(r, 4, r.present(files), "inside the expiry's window")

	r.pass(2 * time.Hour)
	r.work()
	assert.False(r, r.exists(files[1]))
	r.whole("t")
}

func expiryFreesKept(r *replica) {
	lent := r.lend()
	r.grow("borrower", lent)
	r.order(r.drop("source"))
	r.overwrite("borrower")
	r.pass(30 * time.Minute)
	r.work()
	require.True(r, r.exists(lent), "a rewind would need it")
	r.pass(time.Hour)
	r.work()
	assert.False(r, r.exists(lent))
}

// PyIceberg expires snapshots, and never deletes their files.
func TestVacuumRepairAndReceiptByCommand(t *testing.T) {
	t.Parallel()
	s := serve(t, testtable.Local(t), "")
	at := s.write("t", shape{commits: 2}).at()
	old := matching(s.under(at), ".parquet")
	s.tell("t", "overwrite_and_expire")
	s.program.CLI("vacuum", "db.t")
	assert.Subset(s, matching(s.under(at), ".parquet"), old, "inside the window")
	s.refuses("either a table", "vacuum")
	s.refuses("not a name", "vacuum", "--namespace", "")
	assert.Contains(s, s.program.CLI("vacuum", "--namespace", "db", "--now", "--dry-run"), "would remove")

	done := cli[api.Vacuums](s, "vacuum", "db.t", "--now").Tables[0].Deletion
	assert.EqualValues(s, 2, sorts(*done.Receipt)["data files"])
	s.readsWhole("t", 1)
	exported := cli[struct{ Files []tablefiles.Removed }](s, "receipt", string(done.ID))
	assert.Len(s, exported.Files, int(removed(*done.Receipt).files))
	assert.Contains(s, s.program.CLI("receipt", string(done.ID)), string(old[0]))

	s.clientDeletes(at)
	s.program.Restart()
	assert.Contains(s, s.expect(http.StatusNotFound, http.MethodGet, tables+"/t", "").Body, "reprieve repair db.t")
	assert.Contains(s, s.program.CLI("repair", "db.t"), "brought back")
	s.readsWhole("t", 1)

	s.grow("t", s.files.Root().Join("never-written"))
	result := s.program.Try("repair", "--namespace", "db")
	assert.Equal(s, 1, result.Status)
	assert.Contains(s, result.Stdout, "never-written")
}
