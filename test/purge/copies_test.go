package purge_test

import (
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/history/rewind"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

func TestWhatIsKeptFollowsTheTable(t *testing.T) {
	protected(t, map[string]func(*replica){
		"a vacuum comes before the index":              vacuumBeforeIndex,
		"the client goes on after a rewind to a copy":  deletesAfterFork,
		"the history is trimmed before the release":    trimmedBeforeRelease,
		"a receipt lists what a client had deleted":    receiptListsDeleted,
		"a purge leaves an expired file that was lent": purgeLeavesExpiredCopy,
	})
}

// onDisk is [protected] for what happens only to local files, and on any engine alike.
func onDisk(t *testing.T, all map[string]func(*replica)) {
	t.Parallel()
	for name, test := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newReplica(t, testtable.Local(t), "sqlite")
			require.NoError(t, r.catalog.History().Begin(t.Context()))
			r.retain("*")
			test(r)
		})
	}
}

func TestCopiesFollowTheFiles(t *testing.T) {
	onDisk(t, map[string]func(*replica){
		"a new file takes an old one's path":  pathIsReused,
		"the folder goes just after a commit": folderGoesAfterCommit,
		"another catalog expires snapshots":   expiryElsewhere,
		"an expired manifest is damaged":      expiredManifestIsDamaged,
		"the server may not list the copies":  copiesAreOutOfReach,
	})
}

// overwriteUnread is [replica.overwrite], but the index cannot read the table before the expiry.
func (r *replica) overwriteUnread(name string) {
	r.Helper()
	before := r.load(name)
	s := nextSnapshot(before)
	s.ParentList = ""
	_, updates := r.prepare(s)
	r.commit(name, updates)
	r.intercept(func(op string, l location, do func() error) error {
		if op == "read" && strings.HasSuffix(string(l), ".avro") {
			return errInjected
		}
		return do()
	})
	defer r.through.Store(nil)
	var ids []int64
	for _, old := range before.Metadata.Snapshots {
		ids = append(ids, old.ID)
	}
	r.commit(name, `{"action": "remove-snapshots", "snapshot-ids": `+servertest.JSON(ids)+`}`)
}

// The commit that added a file is indexed only after its expiry, which must not pass for a new use of it.
func vacuumBeforeIndex(r *replica) {
	other := r.another()
	r.create("t")
	r.commit("t", dataPath(r.files.Root().Join("elsewhere")))
	for n := int64(1); ; n += r.stride() + 2 {
		file := r.grow("t")
		r.overwriteUnread("t")
		r.work()
		_, again := r.prepare(nextSnapshot(r.load("t"), file))
		id := string(r.orderVacuum(`, "now": true`).Deletion.ID)
		reached, err := r.workUpset(n, func(do func() error) error {
			other.tryCommit("t", again)
			return do()
		})
		require.NoError(r, err)
		r.receipt(id)
		r.whole("t")
		if !slices.Contains(r.needs(r.load("t")), file) {
			assert.Zero(r, r.present([]location{file})+r.recoverable([]location{file}))
		}
		if !reached {
			return
		}
	}
}

func deletesAfterFork(r *replica) {
	r.create("t")
	r.grow("t")
	before := r.ledger.Now()
	expired := r.overwrite("t")
	_, err := rewind.New(r.ledger, r.catalog).Run(r.asAdmin(),
		rewind.Request{Namespace: []string{"db"}, Name: "t", To: before.Format(time.RFC3339Nano), As: &ledger.Path{Name: "old"}})
	require.NoError(r, err)
	r.files.Lose(r, expired...)
	r.pass(time.Minute)
	r.work()
	require.Equal(r, len(expired), r.present(expired))
	r.whole("old")
}

// As when a server starts after a long time, or a long hold ends.
func trimmedBeforeRelease(r *replica) {
	r.create("t")
	r.grow("t")
	expired := r.overwrite("t")
	r.files.Lose(r, expired...)
	r.grow("t")
	r.pass(3 * time.Hour)
	require.NoError(r, r.catalog.History().Trim(r.Context(), time.Hour))
	r.work()
	assert.Zero(r, r.recoverable(expired))
	r.whole("t")
}

func purgeLeavesExpiredCopy(r *replica) {
	r.expect(http.StatusOK, http.MethodPut, "/api/v1/policy/rules", `{"name": "borrower", "safety_copies": "off"}`)
	r.grow("borrower", r.lend())
	r.files.Lose(r, r.overwrite("source")...)
	r.order(r.drop("source"))
	assert.True(r, r.repair("borrower", false).Whole())
	r.whole("borrower")
}

func receiptListsDeleted(r *replica) {
	listed := func(id string) (files []location) {
		r.work()
		r.receipt(id)
		for _, f := range get[api.RemovedFiles](r.lake, "/api/v1/deletions/"+id+"/files").Files {
			files = append(files, f.Location)
		}
		return files
	}
	at := r.create("t").at()
	r.grow("t")
	expired := r.overwrite("t")
	r.files.Lose(r, expired...)
	assert.Subset(r, listed(string(r.orderVacuum(`, "now": true`).Deletion.ID)), expired)

	needed, id := r.needs(r.load("t")), r.dropOnly("t")
	r.clientDeletes(at)
	r.pass(2 * time.Hour)
	assert.Subset(r, listed(id), needed)
}

// A job writes the same name each night, and add_files takes it.
func pathIsReused(r *replica) {
	r.create("t")
	file := r.files.Put(r, r.files.Root().Join("landing", "part-0.parquet"), "Monday")
	r.grow("t", file)
	r.overwrite("t")
	r.files.Lose(r, file)
	r.grow("t", r.files.Put(r, file, "Tuesday"))
	r.caughtUp()

	r.files.Lose(r, file)
	assert.True(r, r.repair("t", false).Whole())
	assert.Equal(r, contents{file: "Tuesday"}, r.under(file.Dir()))
}

// The last commit is lost, and must not take the earlier ones with it.
func folderGoesAfterCommit(r *replica) {
	at := r.create("t").at()
	r.grow("t")
	r.caughtUp()
	covered := r.load("t")
	needed := r.needs(covered)
	r.grow("t")
	r.clientDeletes(at)
	r.caughtUp()

	report := r.repair("t", false)
	assert.False(r, report.Whole())
	assert.Contains(r, report.Tables[0].Error, string(covered.MetadataFile))
	require.Equal(r, len(needed), r.present(needed))
	r.post("/v1/namespaces/db/register", `{"name": "t", "overwrite": true, "metadata-location": `+servertest.JSON(covered.MetadataFile)+`}`)
	r.whole("t")
}

func expiryElsewhere(r *replica) {
	theirs := newReplica(r.T, r.files, "sqlite")
	theirs.expect(http.StatusOK, http.MethodPut, "/api/v1/policy/rules", `{"name": "*", "safety_copies": "off"}`)
	theirs.create("t")
	theirs.grow("t")
	first := theirs.load("t").MetadataFile
	r.register("t", first)
	r.caughtUp()

	expired := theirs.overwrite("t")
	r.send(http.MethodPost, "/api"+tables+"/t/refresh", `{"metadata_location": `+servertest.JSON(theirs.load("t").MetadataFile)+`}`)
	require.Equal(r, theirs.load("t").MetadataFile, r.load("t").MetadataFile)
	r.files.Lose(r, expired...)
	r.caughtUp()
	r.work()
	require.Equal(r, len(expired), r.recoverable(expired))
	assert.Zero(r, r.recoverable([]location{first}))
	r.pass(2 * time.Hour)
	r.work()
	assert.Zero(r, r.recoverable(expired))
}

// G7: unreadable never counts as empty.
func expiredManifestIsDamaged(r *replica) {
	r.create("t")
	written, updates := r.prepare(nextSnapshot(r.load("t")))
	r.commit("t", updates)
	expired, manifest := r.overwrite("t"), testtable.Path(written.Of("manifests")[0])
	content, err := os.ReadFile(manifest)
	require.NoError(r, err)
	require.NoError(r, os.WriteFile(manifest, []byte("damaged"), 0o600))

	id := string(r.orderVacuum(`, "now": true`).Deletion.ID)
	_ = r.ledger.Step(r.Context())
	require.Equal(r, ledger.CleanupFailed, r.record(id).CleanupStatus)
	assert.Contains(r, r.record(id).LastError, manifest)

	require.NoError(r, os.WriteFile(manifest, content, 0o600))
	r.send(http.MethodPost, "/api/v1/deletions/"+id+"/retry", "")
	r.work()
	r.receipt(id)
	assert.Zero(r, r.present(expired)+r.recoverable(expired))
}

// As after the server has been given another user.
func copiesAreOutOfReach(r *replica) {
	r.create("t")
	r.grow("t")
	id := r.drop("t")
	r.intercept(func(op string, _ location, do func() error) error {
		if op == "list copies in" {
			return fs.ErrPermission
		}
		return do()
	})
	assert.Contains(r, strings.Join(r.order(id).Notes, "\n"), ".reprieve-copies")
}

func TestAReconciledTableKeepsNoSecondSetOfCopies(t *testing.T) {
	t.Parallel()
	files := testtable.Local(t)
	lost := newReplica(t, files, "sqlite")
	lost.create("t")
	lost.grow("t")
	lost.caughtUp()

	r := newReplica(t, files, "sqlite")
	r.post("/api/v1/reconcile", `{}`)
	r.post("/api"+tables+"/t/adopt", "")
	r.purged("t")
	assert.Empty(t, r.stored())
}
