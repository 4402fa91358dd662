package purge_test

import (
	"maps"
	"net/http"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// These write tables in this process, many times faster than PyIceberg, and as no client would.

func setProperty(key string, value location) string {
	return `{"action": "set-properties", "updates": {"` + key + `": ` + servertest.JSON(value) + `}}`
}

func dataPath(at location) string { return setProperty("write.data.path", at) }

const noDataPath = `{"action": "remove-properties", "removals": ["write.data.path"]}`

func moveTo(at location) string {
	return `{"action": "set-location", "location": ` + servertest.JSON(at) + `}`
}

func (l *lake) tryCommit(name, updates string) servertest.Response {
	l.Helper()
	return l.send(http.MethodPost, tables+"/"+name, `{"requirements": [], "updates": [`+updates+`]}`)
}

func (l *lake) commit(name, updates string) table {
	l.Helper()
	r := l.tryCommit(name, updates)
	require.Equal(l, http.StatusOK, r.Status, r.Body)
	return servertest.Decode[table](l, r.Body)
}

func (l *lake) createAt(name string, at location) table {
	l.Helper()
	return servertest.Decode[table](l, l.post(tables, creation(name, at)))
}

// nextSnapshot describes an append to t of one new file, and of files that exist already.
func nextSnapshot(t table, borrowed ...location) testtable.Snapshot {
	s := testtable.Snapshot{ID: t.Metadata.Sequence + 1, Spec: testtable.Spec{
		Location: t.at(), DataAt: location(t.Metadata.Properties["write.data.path"]), FilesPerCommit: 1, Borrowed: borrowed,
	}}
	for _, old := range t.Metadata.Snapshots {
		if old.ID == t.Metadata.Current {
			s.Parent, s.ParentList = old.ID, old.List
		}
	}
	return s
}

// prepare writes a snapshot's files, and returns the updates that commit them.
func (l *lake) prepare(s testtable.Snapshot) (testtable.Table, string) {
	l.Helper()
	written, updates, err := testtable.WriteSnapshot(l.Context(), l.files.Warehouse, s)
	require.NoError(l, err)
	return written, updates
}

// grow appends to a table, and returns the new data file.
func (l *lake) grow(name string, borrowed ...location) location {
	l.Helper()
	written, updates := l.prepare(nextSnapshot(l.load(name), borrowed...))
	l.commit(name, updates)
	return written.Of("data files")[0]
}

// needs returns the files that a table's snapshots name, and its metadata file.
func (l *lake) needs(t table) []location {
	l.Helper()
	files := []location{t.MetadataFile}
	for _, s := range t.Metadata.Snapshots {
		named, err := testtable.Named(l.Context(), l.files.Warehouse, s.List)
		require.NoError(l, err)
		files = append(append(files, s.List), named...)
	}
	return files
}

func (l *lake) exists(file location) bool {
	l.Helper()
	there, err := l.files.Exists(l.Context(), file)
	require.NoError(l, err)
	return there
}

// whole checks that every file of every snapshot is there.
func (l *lake) whole(name string) {
	l.Helper()
	for _, file := range l.needs(l.load(name)) {
		require.True(l, l.exists(file), "%s has lost %s", name, file)
	}
}

// everything returns the files in the warehouse's tables.
func (l *lake) everything() []location {
	files := slices.Sorted(maps.Keys(l.files.Sizes(l, l.files.Root())))
	return slices.DeleteFunc(files, location.IsMark)
}

// purged drops a table with its files, and does all that follows.
func (r *replica) purged(name string) (id string, receipt ledger.Receipt) {
	r.Helper()
	id = r.drop(name)
	r.work()
	return id, r.receipt(id)
}

// order is purge --files. It returns the receipt of the deletion that does the work.
func (r *replica) order(id string) ledger.Receipt {
	r.Helper()
	answer := r.expect(http.StatusAccepted, http.MethodPost, "/api/v1/deletions/"+id+"/purge", `{"files": true}`)
	r.work()
	return r.receipt(string(servertest.Decode[ledger.Record](r, answer.Body).ID))
}

// retain gives later deletions of a name an hour.
func (l *lake) retain(name string) {
	l.Helper()
	l.expect(http.StatusOK, http.MethodPut, "/api/v1/policy/rules", `{"name": "`+name+`", "retention": "1h"}`)
}
