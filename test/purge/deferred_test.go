package purge_test

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/history/rewind"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// protected runs each scenario on local files, on every engine, and in a versioned bucket. The retention is an hour.
func protected(t *testing.T, all map[string]func(*replica)) {
	t.Parallel()
	for name, test := range all {
		for _, engine := range testserver.Engines {
			t.Run(name+"/"+engine, func(t *testing.T) {
				t.Parallel()
				files := testtable.Local(t)
				if engine == "postgres" {
					files = testtable.InBucket(t, testserver.Bucket(t))
					files.Bucket.TurnVersioningOn(t)
				}
				r := newReplica(t, files, engine)
				r.catalog.PurgeVersions = true
				require.NoError(t, r.catalog.History().Begin(t.Context()))
				r.retain("*")
				test(r)
			})
		}
	}
}

// stored returns the content of all that is on the disk, or in the bucket's versions, as found without Reprieve's code.
func (l *lake) stored() (all []string) {
	l.Helper()
	if b := l.files.Bucket; b.Bucket != "" {
		out, err := b.Client().ListObjectVersions(l.Context(), &s3.ListObjectVersionsInput{Bucket: &b.Bucket})
		require.NoError(l, err)
		for _, v := range out.Versions {
			all = append(all, *v.Key)
		}
		for _, m := range out.DeleteMarkers {
			all = append(all, *m.Key)
		}
	} else {
		require.NoError(l, filepath.WalkDir(testtable.Path(l.files.Root()), func(path string, d fs.DirEntry, err error) error {
			if err == nil && !d.IsDir() {
				all = append(all, path)
			}
			return nil
		}))
	}
	return slices.DeleteFunc(all, func(name string) bool { return strings.Contains(name, ".reprieve-mark") })
}

// clientDeletes removes every file under a location, as Spark's PURGE does.
func (l *lake) clientDeletes(at location) {
	l.Helper()
	files := slices.Collect(maps.Keys(l.files.Sizes(l, at)))
	l.files.Lose(l, files...)
	if at.IsLocal() {
		require.NoError(l, os.RemoveAll(testtable.Path(at)))
	}
}

// overwrite replaces a table's rows, and expires every earlier snapshot. It returns the files that only those named.
func (r *replica) overwrite(name string) (expired []location) {
	r.Helper()
	before := r.load(name)
	s := nextSnapshot(before)
	s.ParentList = ""
	_, updates := r.prepare(s)
	r.commit(name, updates)
	var ids []int64
	for _, old := range before.Metadata.Snapshots {
		ids = append(ids, old.ID)
	}
	expired = slices.Compact(slices.Sorted(slices.Values(r.needs(before)[1:])))
	r.commit(name, `{"action": "remove-snapshots", "snapshot-ids": `+servertest.JSON(ids)+`}`)
	return expired
}

func (r *replica) restore(id string) ledger.Record {
	r.Helper()
	return servertest.Decode[ledger.Record](r, r.post("/api/v1/deletions/"+id+"/restore", ""))
}

func (r *replica) rewindTo(at time.Time) (rewind.Plan, error) {
	return rewind.New(r.ledger, r.catalog).Run(r.asAdmin(), rewind.Request{Namespace: []string{"db"}, Name: "t", To: at.Format(time.RFC3339Nano)})
}

func (r *replica) asAdmin() context.Context {
	return ledger.WithCaller(r.Context(), ledger.Caller{Actor: "ops", Rights: access.All})
}

func (r *replica) repair(name string, dryRun bool) catalog.RepairReport {
	r.Helper()
	return servertest.Decode[catalog.RepairReport](r, r.post("/api/v1/repair", fmt.Sprintf(`{"namespace": ["db"], "name": %q, "dry_run": %t}`, name, dryRun)))
}

// recoverable counts the files that are gone and could come back.
func (r *replica) recoverable(files []location) int {
	r.Helper()
	lost, err := r.files.Recovering(r.catalog.Recovery(r.idOf("t"), true)).Recover(r.Context(), slices.Clone(files))
	require.NoError(r, err)
	return len(files) - len(lost)
}

func (r *replica) idOf(name string) string {
	return get[catalog.Entry](r.lake, "/api"+tables+"/"+name).EntityID
}

// G13: a client's delete takes effect at the deadline.
func TestAClientsDeleteWaitsForTheDeadline(t *testing.T) {
	protected(t, map[string]func(*replica){
		"a drop, and then the client's own purge":   clientPurge,
		"an overwrite and an expiry":                expiryIsRewound,
		"an orphan cleanup of the wrong folder":     orphanCleanup,
		"the client is still deleting":              stillDeleting,
		"the client begins after the restore":       deletesAfterRestore,
		"an expired file goes after the window":     expiredFilesGo,
		"a hold keeps what has expired":             holdKeepsExpired,
		"a purge leaves what another table names":   purgeLeavesSharedCopy,
		"the storage fails during a restore":        restoreSurvivesFaults,
		"the storage fails during the final purge":  func(r *replica) { purgeOfCopies(r, r.failure) },
		"the server dies during the final purge":    func(r *replica) { purgeOfCopies(r, r.death) },
		"the server dies before it has made copies": diesBeforeCopies,
	})
}

func clientPurge(r *replica) {
	for _, at := range []location{"", r.files.Root().Join("chosen")} {
		at = r.createAt("t", at).at()
		r.grow("t")
		r.commit("t", statistics(1, r.files.Put(r, at.Join("metadata", "stats"), "stats")))
		r.grow("t")
		needed := int64(len(slices.Compact(slices.Sorted(slices.Values(r.needs(r.load("t"))))))) + 1
		id := r.dropOnly("t") // which is when the copies must be there
		r.clientDeletes(at)
		assert.True(r, get[ledger.Recoverability](r.lake, "/api/v1/deletions/"+id+"/recoverability").Recoverable)
		require.Empty(r, r.under(at), "to ask changes nothing")
		assert.Equal(r, needed, r.restore(id).Restoration.Recovered)
		r.whole("t")

		id = r.dropOnly("t")
		r.clientDeletes(at)
		r.pass(2 * time.Hour)
		r.work()
		r.receipt(id)
		assert.Empty(r, r.stored())
	}
}

func expiryIsRewound(r *replica) {
	r.create("t")
	file := r.grow("t")
	r.grow("t")
	before := r.ledger.Now()
	expired := r.overwrite("t")
	r.files.Lose(r, expired...)
	r.work()

	plan, err := r.rewindTo(before)
	require.NoError(r, err)
	assert.EqualValues(r, len(expired), plan.Steps[0].Recovered)
	r.whole("t")
	assert.Contains(r, r.needs(r.load("t")), file)

	// What the rewind has brought back is needed again, and outlasts the expiry's window.
	r.pass(2 * time.Hour)
	r.work()
	r.files.Lose(r, file)
	assert.True(r, r.repair("t", false).Whole())
	r.whole("t")
}

func orphanCleanup(r *replica) {
	at := r.create("t").at()
	r.create("other")
	r.grow("t")
	r.caughtUp()
	r.clientDeletes(at)
	assert.EqualValues(r, 4, r.repair("t", true).Tables[0].Recovered)
	require.Empty(r, r.under(at))

	report := r.repair("", false)
	assert.Equal(r, 2, report.Checked)
	require.Len(r, report.Tables, 1)
	assert.EqualValues(r, 4, report.Tables[0].Recovered)
	r.whole("t")

	never := at.Join("data", "never-written")
	r.grow("t", never)
	report = r.repair("t", false)
	assert.False(r, report.Whole())
	assert.Equal(r, []string{string(never)}, report.Tables[0].Missing)
}

func stillDeleting(r *replica) {
	r.create("t")
	files := []location{r.grow("t"), r.grow("t"), r.grow("t")}
	id := r.dropOnly("t")
	r.files.Lose(r, files[0])
	var next atomic.Int64
	r.intercept(func(op string, _ location, do func() error) error {
		err := do()
		if op == "bring back files in" {
			if i := next.Add(1); i < 3 {
				r.files.Lose(r, files[i])
			}
		}
		return err
	})
	assert.EqualValues(r, 3, r.restore(id).Restoration.Recovered)
	r.whole("t")
}

func deletesAfterRestore(r *replica) {
	at := r.create("t").at()
	r.grow("t")
	r.restore(r.dropOnly("t"))
	for range 2 {
		r.clientDeletes(at)
		r.pass(time.Minute)
		r.work()
		r.whole("t")
	}
}

func TestARestoreSaysWhenAClientKeepsDeleting(t *testing.T) {
	t.Parallel()
	r := newReplica(t, testtable.Local(t), "sqlite")
	r.retain("t")
	r.create("t")
	file := r.grow("t")
	id := r.dropOnly("t")
	r.files.Lose(r, file)
	r.intercept(func(_ string, _ location, do func() error) error {
		defer r.files.Lose(r, file)
		return do()
	})
	assert.Contains(r, r.expect(http.StatusConflict, http.MethodPost, "/api/v1/deletions/"+id+"/restore", "").Body, "still deleting")
	r.through.Store(nil)
	r.restore(id)
	r.whole("t")
}

func expiredFilesGo(r *replica) {
	r.create("t")
	r.grow("t")
	before := r.ledger.Now()
	expired := r.overwrite("t")
	r.files.Lose(r, expired...)
	r.pass(50 * time.Minute)
	r.work()
	require.Equal(r, len(expired), r.recoverable(expired))

	r.pass(20 * time.Minute)
	require.NoError(r, r.ledger.Pause(r.asAdmin(), ""))
	r.work()
	require.Equal(r, len(expired), r.recoverable(expired), "under a pause")
	r.post("/api/v1/resume", "")
	r.work()
	assert.Zero(r, r.recoverable(expired))
	_, err := r.rewindTo(before)
	require.Error(r, err)

	r.caughtUp()
	r.clientDeletes(r.load("t").at())
	assert.True(r, r.repair("t", false).Whole())
	r.whole("t")
}

func holdKeepsExpired(r *replica) {
	r.create("t")
	r.grow("t")
	expired := r.overwrite("t")
	r.files.Lose(r, expired...)
	r.post("/api/v1/holds", `{"namespace": "db", "reason": "a lawsuit"}`)
	r.pass(3 * time.Hour)
	r.work()
	require.Equal(r, len(expired), r.recoverable(expired))
	r.expect(http.StatusConflict, http.MethodPost, "/api/v1/vacuum", `{"namespace": ["db"], "name": "t", "now": true}`)

	r.post("/api/v1/holds/end", `{"namespace": "db"}`)
	r.pass(time.Minute)
	r.work()
	assert.Zero(r, r.recoverable(expired))
}

// The borrower has no copies of its own.
func purgeLeavesSharedCopy(r *replica) {
	r.expect(http.StatusOK, http.MethodPut, "/api/v1/policy/rules", `{"name": "borrower", "safety_copies": "off"}`)
	lent := r.lend()
	r.grow("borrower", lent)
	at := r.load("source").at()
	id := r.dropOnly("source")
	r.clientDeletes(at)
	r.pass(2 * time.Hour)
	r.work()
	r.receipt(id)
	assert.EqualValues(r, 1, r.repair("borrower", false).Tables[0].Recovered)
	r.whole("borrower")
}

func restoreSurvivesFaults(r *replica) {
	at := r.create("t").at()
	r.grow("t")
	for n := int64(1); ; n += r.stride() {
		id := r.dropOnly("t")
		r.clientDeletes(at)
		var calls atomic.Int64
		r.intercept(func(_ string, _ location, do func() error) error {
			if err := do(); calls.Add(1) != n {
				return err
			}
			return errInjected
		})
		answer := r.send(http.MethodPost, "/api/v1/deletions/"+id+"/restore", "")
		r.through.Store(nil)
		if answer.Status != http.StatusOK {
			require.Equal(r, http.StatusServiceUnavailable, answer.Status, answer.Body)
			r.restore(id)
		}
		r.whole("t")
		if calls.Load() < n {
			require.Greater(r, n, int64(8))
			return
		}
	}
}

// stride is 1 if every call to the storage is to be upset, and more if only some are.
func (r *replica) stride() int64 {
	if testserver.Full() || r.db.Dialect().Name == "sqlite" {
		return 1
	}
	return 5
}

// failure is an upset in which the call fails.
func (*replica) failure() error { return errInjected }

// death is an upset after which the replica does nothing, until another has taken its work over and finished.
func (r *replica) death() error {
	r.pass(time.Minute)
	assert.NoError(r, r.another().ledger.Step(r.Context()))
	return errInjected
}

// upsetEachCall sets up work again and again, and has an upset come once at each call to the storage, before or after its effect.
func (r *replica) upsetEachCall(upset func() error, arrange func() (id string), check func()) {
	r.Helper()
	for n := int64(1); ; n += r.stride() {
		id := arrange()
		reached, _ := r.workUpset(n, func(do func() error) error {
			if n%2 == 0 {
				_ = do()
			}
			return upset()
		})
		r.send(http.MethodPost, "/api/v1/deletions/"+id+"/retry", "")
		r.work()
		r.receipt(id)
		check()
		if !reached {
			require.Greater(r, n, int64(fewestCalls))
			return
		}
	}
}

func diesBeforeCopies(r *replica) {
	at := r.create("t").at()
	r.grow("t")
	other := r.another()
	id := other.dropOnly("t")
	r.clientDeletes(at)
	other.restore(id)
	other.whole("t")
}

func purgeOfCopies(r *replica, upset func() error) {
	r.upsetEachCall(upset, func() string {
		r.create("t")
		r.files.Lose(r, r.grow("t"))
		id := r.drop("t")
		r.expect(http.StatusAccepted, http.MethodPost, "/api/v1/deletions/"+id+"/purge", "")
		return id
	}, func() { require.Empty(r, r.stored()) })
}

func TestOldVersionsAreCountedUnlessTheyMayGo(t *testing.T) {
	t.Parallel()
	files := testtable.InBucket(t, testserver.Bucket(t))
	files.Bucket.TurnVersioningOn(t)
	r := newReplica(t, files, "sqlite")
	r.create("t")
	r.grow("t")
	id, receipt := r.purged("t")
	versions, _ := receipt.TotalKept(tablefiles.VersionUnit)
	assert.Equal(t, removed(receipt).files, versions)
	assert.Len(t, r.stored(), 2*int(versions), "each has its marker")

	r.catalog.PurgeVersions = true
	receipt = r.order(id)
	gone, _ := receipt.TotalRemoved(tablefiles.VersionUnit)
	assert.Equal(t, versions, gone)
	assert.Empty(t, r.stored())
}

func TestSafetyCopies(t *testing.T) {
	t.Parallel()
	r := newReplica(t, testtable.Local(t), "sqlite")
	r.retain("*")
	copies := func() int { return len(r.stored()) - len(r.everything()) }
	r.expect(http.StatusOK, http.MethodPut, "/api/v1/policy/rules", `{"name": "t", "safety_copies": "off"}`)
	at := r.create("t").at()
	file := r.grow("t")
	r.caughtUp()
	require.Zero(t, copies())

	// Turned on, they cover an idle table's past. Of its metadata files only the current one has a copy.
	r.expect(http.StatusOK, http.MethodDelete, "/api/v1/policy/rules?name=t", "")
	r.inBackground("the table has its copies", func() bool { return copies() == 4 && r.count("index_task") == 0 })
	r.grow("t")
	r.commit("t", setProperty("n", "1"))
	r.caughtUp()
	assert.Equal(t, 7, copies())
	assert.Len(t, slices.DeleteFunc(r.stored(), func(path string) bool { return !strings.HasPrefix(path, testtable.Path(at)) }), len(r.everything()))
	original, err := os.Stat(testtable.Path(file))
	require.NoError(t, err)
	assert.Len(t, slices.DeleteFunc(r.stored(), func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || !os.SameFile(original, info)
	}), 2, "a copy takes no space")
	r.expect(http.StatusBadRequest, http.MethodPost, tables, creation("in", r.files.Root().Join(".reprieve-copies", "x")))

	r.intercept(func(op string, l location, _ func() error) error {
		t.Errorf("with its copies up to date, a drop made a call to the storage: %s %s", op, l)
		return errInjected
	})
	r.dropOnly("t")
	r.through.Store(nil)
}

func TestFilesWithoutACopyAreCounted(t *testing.T) {
	t.Parallel()
	r := newReplica(t, testtable.Local(t), "sqlite")
	protection := func() catalog.Protection { return get[api.Status](r.lake, "/api/v1/status").Protection[0] }
	r.retain("*")
	r.create("t")
	r.caughtUp()
	require.True(t, protection().Protected)

	r.intercept(func(op string, _ location, do func() error) error {
		if op == "copy files in" {
			return &os.LinkError{Op: "link", Err: syscall.EPERM}
		}
		return do()
	})
	r.grow("t")
	r.grow("t")
	r.restore(r.dropOnly("t"))
	p := protection()
	assert.False(t, p.Protected)
	assert.EqualValues(t, 6, p.Uncopied)
	assert.Contains(t, p.Reason, "fs.protected_hardlinks")

	r.through.Store(nil)
	r.inBackground("a restart has tried them again", func() bool { return protection().Protected })
	assert.Zero(t, protection().Uncopied)

	written, updates := r.prepare(nextSnapshot(r.load("t")))
	require.NoError(t, os.WriteFile(testtable.Path(written.Of("manifests")[0]), []byte("encrypted, or damaged"), 0o600))
	r.commit("t", updates)
	r.caughtUp()
	assert.Contains(t, protection().Reason, "cannot read all of the table")
}

func TestStatusSaysWhetherABucketIsProtected(t *testing.T) {
	t.Parallel()
	files := testtable.InBucket(t, testserver.Bucket(t))
	s := serve(t, files, "")
	says := func(text string) {
		s.program.Restart()
		s.until("the status says "+text, func() bool { return strings.Contains(s.program.CLI("status"), text) })
	}
	gauge := func(value int) {
		assert.Contains(t, s.expect(http.StatusOK, http.MethodGet, "/metrics", "").Body, fmt.Sprintf("reprieve_root_protected{root=%q} %d", files.Root(), value))
	}
	says("put-bucket-versioning")
	gauge(0)
	assert.Contains(t, s.expect(http.StatusOK, http.MethodGet, "/", "").Body, "versioning is off")

	files.Bucket.TurnVersioningOn(t)
	says("can be undone")
	gauge(1)

	_, err := files.Bucket.Client().PutBucketLifecycleConfiguration(t.Context(), &s3.PutBucketLifecycleConfigurationInput{
		Bucket: &files.Bucket.Bucket, LifecycleConfiguration: &types.BucketLifecycleConfiguration{Rules: []types.LifecycleRule{{
			ID: new("short"), Status: types.ExpirationStatusEnabled, Filter: &types.LifecycleRuleFilter{Prefix: new("ware")},
			NoncurrentVersionExpiration: &types.NoncurrentVersionExpiration{NoncurrentDays: new(int32(7))},
		}}},
	})
	require.NoError(t, err)
	says("NoncurrentDays to 14")

	s.refuse.Store(new(func(r *http.Request) bool { return r.URL.Query().Has("versions") }))
	says("s3:ListBucketVersions")
}
