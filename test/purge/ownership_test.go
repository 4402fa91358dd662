package purge_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// scenarios runs each on local files and on S3, and locally on the other two engines.
func scenarios(t *testing.T, all map[string]func(*replica)) {
	t.Parallel()
	for name, test := range all {
		t.Run(name, func(t *testing.T) {
			inProcess(t, test)
			for _, engine := range []string{"mysql", "h2"} {
				t.Run(engine, func(t *testing.T) {
					t.Parallel()
					test(newReplica(t, testtable.Local(t), engine))
				})
			}
		})
	}
}

// G8: a purge removes a file only if its table owns it, and nothing live or restorable names it.
func TestNoTableLosesAFile(t *testing.T) {
	scenarios(t, map[string]func(*replica){
		"a former data path in another table's folder": formerDataPath,
		"a file that was there first":                  strangersFile,
		"a held table's former location":               heldFormerLocation,
		"a staged create that copies a table's UUID":   forgedStagedCreate,
		"a registration races a trim":                  registrationRacesTrim,
		"a staged create's first snapshot was purged":  stagedFirstSnapshotPurged,
		"files shared by add_files":                    sharedByAddFiles,
		"a commit comes at each step of a purge":       commitDuringPurge,
		"a write that is not yet committed":            uncommittedWrite,
		"a damaged table":                              damagedNeighbour,
	})
}

func formerDataPath(r *replica) {
	host := r.create("host").at()
	r.grow("host")
	r.create("b")
	r.commit("b", dataPath(host.Join("b-data")))
	r.grow("b")
	r.register("live", r.commit("b", noDataPath).MetadataFile)
	r.purged("b")
	_, receipt := r.purged("host")
	r.whole("live")
	assert.Equal(r, totalOf(r.under(host)), kept(receipt, "db.live"))

	r.order(r.drop("live"))
	assert.Empty(r, r.everything(), "what was kept for it goes by itself")
}

func statistics(snapshot int64, file location) string {
	return fmt.Sprintf(`{"action": "set-statistics", "snapshot-id": %d, "statistics": {"snapshot-id": %[1]d, "statistics-path": %s,
		"file-size-in-bytes": 1, "file-footer-size-in-bytes": 1, "blob-metadata": []}}`, snapshot, servertest.JSON(file))
}

func strangersFile(r *replica) {
	at := r.files.Root().Join("office")
	contract := r.files.Put(r, at.Join("contract.pdf"), "signed")
	foreign := r.files.Table(r, testtable.Spec{Location: at.Join("theirs"), Commits: 1, FilesPerCommit: 2})
	before := r.under(at)

	r.createAt("t", at)
	own := r.grow("t", foreign.Of("data files")...)
	r.commit("t", statistics(1, contract))
	id, receipt := r.purged("t")
	assert.Subset(r, r.under(at), before)
	assert.False(r, r.exists(own))
	assert.EqualValues(r, 3, kept(receipt, "before the table took").files)

	r.order(id)
	assert.False(r, r.exists(contract), "an admin may say that it is the table's")
}

func heldFormerLocation(r *replica) {
	former := r.files.Root().Join("former")
	r.createAt("thief", former)
	r.createAt("old", former)
	file := r.grow("old")
	moved := r.commit("old", moveTo(r.files.Root().Join("present")))
	r.retain("imported")
	r.adopt("imported", moved.MetadataFile)
	r.purged("old")
	held := r.drop("imported")
	r.post("/api/v1/deletions/"+held+"/hold", `{"reason": "a lawsuit"}`)

	r.grow("thief", file)
	_, receipt := r.purged("thief")
	assert.EqualValues(r, 1, kept(receipt, "db.imported").files)
	r.post("/api/v1/deletions/"+held+"/restore", "")
	r.whole("imported")
}

// commitCreate is the commit that ends a staged create.
func (l *lake) commitCreate(name string, staged table, updates ...string) servertest.Response {
	l.Helper()
	return l.send(http.MethodPost, tables+"/"+name, `{"requirements": [{"type": "assert-create"}], "updates": [`+strings.Join(append([]string{
		`{"action": "assign-uuid", "uuid": "` + staged.Metadata.UUID + `"}`,
		`{"action": "add-schema", "schema": {"type": "struct", "schema-id": 0, "fields": [{"id": 1, "name": "id", "type": "long", "required": true}]}}`,
		`{"action": "set-current-schema", "schema-id": -1}`,
		`{"action": "add-spec", "spec": {"spec-id": 0, "fields": []}}, {"action": "set-default-spec", "spec-id": -1}`,
		`{"action": "add-sort-order", "sort-order": {"order-id": 0, "fields": []}}, {"action": "set-default-sort-order", "sort-order-id": -1}`,
		moveTo(staged.at()),
	}, updates...), ",")+`]}`)
}

func (l *lake) stage(name string, at location) table {
	l.Helper()
	return servertest.Decode[table](l, l.post(tables, `{"stage-create": true,`+creation(name, at)[1:]))
}

func forgedStagedCreate(r *replica) {
	var victim table
	victim.Metadata.UUID = "0b6e1c3a-7d55-4a0e-9f2b-3c8d1e4f5a60"
	victim.Metadata.Location = r.files.Root().Join("db.db", "t-"+victim.Metadata.UUID)
	r.files.Table(r, testtable.Spec{Location: victim.at(), Commits: 1, FilesPerCommit: 2})
	before := r.under(victim.at())
	require.Equal(r, http.StatusOK, r.commitCreate("t", victim).Status)
	r.purged("t")
	assert.Equal(r, before, r.under(victim.at()))

	// A table that really was staged owns what its client wrote before the commit.
	for _, at := range []location{"", r.files.Root().Join("chosen")} {
		staged := r.stage("t", at)
		_, updates := r.prepare(nextSnapshot(staged))
		require.Equal(r, http.StatusOK, r.commitCreate("t", staged, updates).Status)
		r.purged("t")
		assert.Empty(r, r.under(staged.at()))
	}
}

func registrationRacesTrim(r *replica) {
	other, outcomes := r.another(), map[int]bool{}
	for _, during := range []string{"read", "remove files from"} {
		name := "t" + during[:3]
		r.create(name)
		old := r.commit(name, setProperty("write.metadata.delete-after-commit.enabled", "true")+","+setProperty("write.metadata.previous-versions-max", "1"))
		r.commit(name, setProperty("n", "1"))
		var answer servertest.Response
		register := func() { answer = other.tryRegister(name+"-twin", old.MetadataFile) }
		trim := func() { r.commit(name, setProperty("n", "2")) }
		var once sync.Once
		if during == "read" {
			other.intercept(func(op string, l location, do func() error) error {
				err := do()
				if op == during && l == old.MetadataFile {
					once.Do(trim)
				}
				return err
			})
			register()
		} else {
			r.intercept(func(op string, _ location, do func() error) error {
				if op == during {
					once.Do(register)
				}
				return do()
			})
			trim()
		}
		assert.Equal(r, answer.Status == http.StatusOK, r.exists(old.MetadataFile), "%s: %s", during, answer.Body)
		outcomes[answer.Status] = true
	}
	assert.Equal(r, map[int]bool{http.StatusBadRequest: true, http.StatusConflict: true}, outcomes)
}

func stagedFirstSnapshotPurged(r *replica) {
	host := r.create("host").at()
	staged := r.stage("t", "")
	first := nextSnapshot(staged)
	first.DataAt = host.Join("lent")
	_, append1 := r.prepare(first)
	second := nextSnapshot(staged)
	second.ID, second.Parent = 2, 1
	_, overwrite := r.prepare(second)
	r.purged("host")

	answer := r.commitCreate("t", staged, append1, overwrite)
	assert.Equal(r, http.StatusConflict, answer.Status, answer.Body)
	assert.Contains(r, answer.Body, string(host))
}

func sharedByAddFiles(r *replica) {
	source := r.create("source").at()
	lent := r.grow("source")
	r.grow("source")
	r.create("borrower")
	r.grow("borrower", lent)

	id, receipt := r.purged("source")
	r.whole("borrower")
	require.Len(r, r.under(source), 1)
	assert.Equal(r, totalOf(r.under(source)), kept(receipt, "db.borrower"))
	assert.Equal(r, kept(receipt, ""), kept(receipt, "db.borrower"))

	// A plain drop keeps the borrower's files, and so what they name.
	plain := r.dropOnly("borrower")
	r.work()
	require.True(r, r.exists(lent))
	r.order(plain)
	assert.Empty(r, r.everything())
	assert.EqualValues(r, 1, removed(r.receipt(string(r.record(id).FollowedBy))).files)
}

func commitDuringPurge(r *replica) {
	other, shared, outcomes := r.another(), r.files.Root().Join("shared"), map[int]bool{}
	for _, name := range []string{"borrower", "sharer"} {
		r.create(name)
	}
	r.commit("sharer", dataPath(shared))
	for n := int64(1); ; n++ {
		r.create("source")
		lent := []location{r.grow("source")}
		r.commit("source", dataPath(shared))
		lent = append(lent, r.grow("source"))
		_, updates := r.prepare(nextSnapshot(r.load("borrower"), lent[n%2]))
		id := r.drop("source")
		reached, err := r.workUpset(n, func(do func() error) error {
			answer := other.tryCommit("borrower", updates)
			assert.Contains(r, []int{http.StatusOK, http.StatusConflict}, answer.Status, answer.Body)
			outcomes[answer.Status] = true
			other.grow("sharer") // whose own files are nothing to this purge
			return do()
		})
		require.NoError(r, err)
		r.receipt(id)
		r.whole("borrower")
		if !reached {
			break
		}
	}
	r.whole("sharer")
	assert.Len(r, outcomes, 2)
}

func uncommittedWrite(r *replica) {
	outer := r.create("outer").at()
	r.grow("outer")
	inner := r.createAt("inner", outer.Join("inner"))
	_, updates := r.prepare(nextSnapshot(inner))
	failed := r.files.Put(r, outer.Join("inner", "data", "failed-write"), "rows")
	_, receipt := r.purged("outer")
	assert.EqualValues(r, 4, kept(receipt, "db.inner").files)
	r.commit("inner", updates)
	r.whole("inner")

	r.purged("inner")
	assert.False(r, r.exists(failed))
	assert.Empty(r, r.everything())
}

func damagedNeighbour(r *replica) {
	host := r.create("host").at()
	r.create("unrelated")
	r.grow("unrelated")
	r.create("damaged")
	r.commit("damaged", dataPath(host.Join("lent"))+","+setProperty("gc.enabled", "false"))
	written, updates := r.prepare(nextSnapshot(r.load("damaged")))
	manifest := written.Of("manifests")[0]
	content := r.under(manifest.Dir())[manifest]
	r.files.Put(r, manifest, "rubbish")
	r.commit("damaged", updates)
	stray := r.files.Put(r, host.Join("lent", "stray"), "rows")
	r.grow("host", stray)

	_, receipt := r.purged("unrelated")
	assert.Empty(r, receipt.Kept)
	_, receipt = r.purged("host")
	assert.Positive(r, kept(receipt, "db.damaged").files)
	assert.True(r, r.exists(stray))
	assert.Contains(r, r.expect(http.StatusOK, http.MethodGet, "/api/v1/check", "").Body, "db.damaged")

	r.files.Put(r, manifest, content)
	r.pass(25 * time.Hour)
	r.work()
	r.whole("damaged")
	assert.False(r, r.exists(stray))
	assert.NotContains(r, r.expect(http.StatusOK, http.MethodGet, "/api/v1/check", "").Body, "db.damaged")
}

func TestASymlinkedWarehouseHasOneSpelling(t *testing.T) {
	t.Parallel()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	link, target := filepath.Join(dir, "link"), filepath.Join(dir, "disk", "warehouse")
	require.NoError(t, os.MkdirAll(target, 0o777))
	require.NoError(t, os.Symlink(target, link))
	w, err := storage.Open(t.Context(), storage.Config{Root: link, Allowed: []string{filepath.Dir(target)}})
	require.NoError(t, err)
	r := newReplica(t, backend{Warehouse: w}, "sqlite")
	realPath := func(l location) location { return location(strings.Replace(string(l), link, target, 1)) }

	outer := r.create("outer").at()
	lent := r.grow("outer")
	r.createAt("inner", realPath(outer).Join("inner"))
	r.grow("inner")
	r.create("borrower")
	r.grow("borrower", realPath(lent))
	r.purged("outer")
	r.whole("inner")
	r.whole("borrower")
	r.expect(http.StatusBadRequest, http.MethodPost, tables, creation("around", location(filepath.Dir(target))))

	r.purged("inner")
	r.purged("borrower")
	assert.Empty(t, r.everything())
}

// G8: what nothing else names is not kept for another table's sake.
func TestNoStrangerKeepsAFile(t *testing.T) {
	scenarios(t, map[string]func(*replica){
		"a shared data path":                          sharedDataPath,
		"an empty table at the namespace's folder":    emptyTableAround,
		"a table's own older metadata":                ownOlderMetadata,
		"a slow writer":                               slowWriter,
		"a manifest whose length is overstated":       overstatedManifest,
		"a copy with the same UUID and its own files": copyWithSameUUID,
	})
}

func sharedDataPath(r *replica) {
	shared, files := r.files.Root().Join("shared"), map[string]location{}
	for _, name := range []string{"a", "b"} {
		r.create(name)
		r.commit(name, dataPath(shared))
	}
	for _, name := range []string{"a", "b"} {
		files[name] = r.grow(name)
	}
	_, receipt := r.purged("a")
	assert.Equal(r, []location{files["b"]}, matching(r.under(shared), ""))
	assert.Empty(r, receipt.Kept)
	r.whole("b")
}

func emptyTableAround(r *replica) {
	around := r.files.Root().Join("db.db")
	r.createAt("empty", around)
	left := r.createAt("left", around)
	r.post(tables+"/left/unregister", "")
	r.pass(25 * time.Hour)
	r.work()
	for range 2 {
		at := r.create("t").at()
		r.grow("t")
		_, receipt := r.purged("t")
		assert.Empty(r, receipt.Kept)
		assert.Empty(r, r.under(at))
		r.files.Lose(r, left.MetadataFile) // as when somebody tidies up
	}
	r.create("t")
	_, receipt := r.purged("empty")
	assert.Empty(r, receipt.Kept, "the files of the tables inside were never its own")
}

func ownOlderMetadata(r *replica) {
	for _, oldFirst := range []bool{true, false} {
		for _, at := range []location{"", r.files.Root().Join("chosen")} {
			r.createAt("t", at)
			r.grow("t")
			older := r.load("t").MetadataFile
			r.grow("t")
			r.post("/v1/namespaces/db/register", `{"name": "t", "overwrite": true, "metadata-location": `+servertest.JSON(older)+`}`)
			if oldFirst {
				r.pass(25 * time.Hour)
				r.work()
				r.whole("t")
			}
			r.purged("t")
			r.pass(25 * time.Hour)
			r.work()
			require.Empty(r, r.everything())
		}
	}
}

func slowWriter(r *replica) {
	at := r.create("t").at()
	id, _ := r.purged("t")
	r.files.Put(r, at.Join("data", "late.parquet"), "rows")
	assert.Equal(r, total{1, 4}, removed(r.order(id)))
	assert.Empty(r, r.under(at))
	r.expect(http.StatusGone, http.MethodPost, "/api/v1/deletions/"+id+"/purge", `{"files": true}`)
}

func overstatedManifest(r *replica) {
	s := nextSnapshot(r.createAt("t", r.files.Root().Join("t")))
	s.Overstate = 30
	_, updates := r.prepare(s)
	r.commit("t", updates)
	r.retain("t")
	r.post("/api/v1/deletions/"+r.drop("t")+"/restore", "")
	r.order(r.drop("t"))
	assert.Empty(r, r.everything())
}

// Spark's rewrite_table_path makes such a copy.
func copyWithSameUUID(r *replica) {
	original := r.create("t")
	r.grow("t")
	copied := original
	copied.Metadata.Location = r.files.Root().Join("copy")
	s := nextSnapshot(copied)
	s.Overstate = 30
	_, updates := r.prepare(s)
	require.Equal(r, http.StatusOK, r.commitCreate("copy", copied, updates).Status)
	r.purged("t")
	assert.Empty(r, r.under(original.at()))
	r.whole("copy")
}

func TestAPurgeWaitsForALocationThatIsNoLongerAllowed(t *testing.T) {
	t.Parallel()
	elsewhere := testtable.Local(t)
	s := serve(t, testtable.Local(t), testserver.Database(t, "sqlite"), "--retention", "0", "--allow-location", string(elsewhere.Root()))
	s.program.CLI("pause")
	s.createAt("t", elsewhere.Root().Join("t"))
	id, allowed := s.drop("t"), s.program.Args
	s.program.Args = allowed[:len(allowed)-2]
	s.program.Restart()
	s.program.CLI("resume")
	s.until("the status says why", func() bool {
		require.Equal(s, ledger.Deleted, s.record(id).State)
		return strings.Contains(s.program.Try("status").Stdout, "--allow-location")
	})
	s.refuses("--allow-location", "purge", id)

	s.program.Args = allowed
	s.program.Restart()
	s.receipt(id)
	assert.Empty(s, elsewhere.Sizes(s, elsewhere.Root()))
	assert.Empty(s, s.status().Problems)
}
