package purge_test

import (
	"context"
	"io/fs"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// G8: the index of who names which file has no holes.
func TestTheFileIndexMissesNothing(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*replica){
		"commits alternate between replicas":            alternatingReplicas,
		"an earlier release registered a table":         registeredByEarlierRelease,
		"a manifest may not be read":                    deniedManifest,
		"a manifest was missing for a while":            manifestPutBack,
		"a name has a dot in its path":                  dottedName,
		"a table that encloses another moves inside it": encloserMovesInside,
		"an unregistered table has lost its metadata":   unregisteredAndLost,
		"a commit comes just after a purge":             commitAfterPurge,
	} {
		t.Run(name, func(t *testing.T) { inProcess(t, test) })
	}
}

// inBackground runs the catalog's own work until done.
func (r *replica) inBackground(what string, done func() bool) {
	r.Helper()
	ctx, stop := context.WithCancel(r.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { r.catalog.Run(ctx) })
	r.until(what, done)
}

func (r *replica) count(rows string) int {
	r.Helper()
	n, err := sqldb.Value[int](r.db.Read(r.Context()), "SELECT COUNT(*) FROM "+rows)
	require.NoError(r, err)
	return n
}

func (r *replica) caughtUp() {
	r.Helper()
	r.inBackground("the index has caught up", func() bool { return r.count("index_task") == 0 })
}

// lend makes the tables source and borrower, and returns a file of source.
func (r *replica) lend() location {
	r.create("source")
	r.create("borrower")
	return r.grow("source")
}

func alternatingReplicas(r *replica) {
	other := r.another()
	r.grow("borrower", r.lend())
	other.grow("borrower")
	r.grow("borrower")
	left := r.count("index_task") - 1
	r.pass(-time.Minute) // so that the first replica's tasks are not overdue
	other.inBackground("it has done its own task", func() bool { return r.count("index_task") == left })
	r.pass(time.Minute)
	r.purged("source")
	r.whole("borrower")
}

func registeredByEarlierRelease(r *replica) {
	r.grow("borrower", r.lend())
	require.NoError(r, r.db.Update(r.Context(), func(tx *sqldb.Tx) error {
		tx.Exec("DELETE FROM index_task")
		tx.Exec("DELETE FROM indexed_table")
		return nil
	}))
	r.inBackground("the tables are in the index", func() bool { return r.count("indexed_table") == 2 })
	r.purged("source")
	r.whole("borrower")
}

func deniedManifest(r *replica) {
	lent := r.lend()
	r.create("unrelated")
	written, updates := r.prepare(nextSnapshot(r.load("borrower"), lent))
	r.intercept(func(op string, l location, do func() error) error {
		if op == "read" && l == written.Of("manifests")[0] {
			return fs.ErrPermission
		}
		return do()
	})
	r.commit("borrower", updates)
	r.purged("unrelated")
	assert.Contains(r, r.expect(http.StatusOK, http.MethodGet, "/api/v1/check", "").Body, "db.borrower")

	r.through.Store(nil)
	r.purged("source")
	r.whole("borrower")
}

func manifestPutBack(r *replica) {
	lent := r.lend()
	written, updates := r.prepare(nextSnapshot(r.load("borrower"), lent))
	manifest := written.Of("manifests")[0]
	content := r.under(manifest.Dir())[manifest]
	r.files.Lose(r, manifest)
	r.commit("borrower", updates)
	r.caughtUp()
	r.files.Put(r, manifest, content)
	r.purged("source")
	r.whole("borrower")
}

func dottedName(r *replica) {
	lent := r.lend()
	r.grow("borrower", lent.Dir()+"/./x/../"+location(lent.Base()))
	r.purged("source")
	assert.True(r, r.exists(lent))
}

func encloserMovesInside(r *replica) {
	r.createAt("around", r.files.Root().Join("db.db"))
	host := r.create("host").at()
	_, updates := r.prepare(nextSnapshot(r.commit("around", dataPath(host.Join("around")))))
	r.purged("host")
	r.commit("around", updates)
	r.whole("around")
}

func unregisteredAndLost(r *replica) {
	left := r.createAt("left", r.files.Root().Join("db.db"))
	r.post(tables+"/left/unregister", "")
	r.files.Lose(r, left.MetadataFile)
	r.pass(25 * time.Hour)
	r.work()
	r.create("t")
	r.grow("t")
	r.purged("t")
	assert.Empty(r, r.everything())
}

func commitAfterPurge(r *replica) {
	lent := r.lend()
	_, updates := r.prepare(nextSnapshot(r.load("borrower"), lent))
	r.purged("source")
	assert.Equal(r, http.StatusConflict, r.tryCommit("borrower", updates).Status)
}
