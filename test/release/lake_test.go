package release_test

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// A lake is a catalog with the namespace "sales", and a note of what was put into it.
type lake struct {
	*servertest.Server
	t      *testing.T
	files  testtable.Storage
	tables map[string]*table
}

// A table is one as it was before any drop.
type table struct {
	MetadataFile storage.Location `json:"metadata-location"`
	Metadata     struct{ Location storage.Location }

	loaded   string // the answer to a load
	contents map[storage.Location]string
	manifest storage.Location
	deletion string
}

func route(name string) string { return servertest.TableRoute("sales", name) }

// write creates a table where the catalog chooses, and commits two snapshots to it.
func (l *lake) write(name string) *table {
	l.t.Helper()
	at := servertest.Decode[table](l.t, l.CreateTable("sales", name).Body).Metadata.Location
	written := l.files.Table(l.t, testtable.Spec{Location: at, Commits: 2, FilesPerCommit: 2, Deletes: true})
	l.files.Lose(l.t, written.Of("metadata files")...) // The catalog writes its own.
	var loaded string
	for i, list := range written.Of("manifest lists") {
		loaded = l.Expect(http.StatusOK, http.MethodPost, route(name), fmt.Sprintf(`{"requirements": [], "updates": [
			{"action": "add-snapshot", "snapshot": {"snapshot-id": %d, "sequence-number": %[1]d, "timestamp-ms": %d,
				"manifest-list": %q, "summary": {"operation": "append"}}},
			{"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": %[1]d}]}`, i+1, time.Now().UnixMilli(), list)).Body
	}
	tb := servertest.Decode[*table](l.t, loaded)
	tb.loaded, tb.contents, tb.manifest = get(l.Server, route(name)), l.files.Contents(l.t, at), written.Of("manifests")[0]
	require.Contains(l.t, tb.contents, written.Of("data files")[0])
	l.tables[name] = tb
	return tb
}

// drop asks for a table's files to go at the deadline, and returns the deletion's id.
func (l *lake) drop(name string) string {
	l.t.Helper()
	l.tables[name].deletion = l.Drop(route(name) + "?purgeRequested=true")
	return l.tables[name].deletion
}

func (l *lake) createView(name string) string {
	l.t.Helper()
	l.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces/sales/views", strings.TrimSuffix(servertest.NewTable(name), "}")+`, "view-version": {
		"version-id": 1, "timestamp-ms": 1, "schema-id": 0, "summary": {}, "default-namespace": ["sales"],
		"representations": [{"type": "sql", "dialect": "spark", "sql": "SELECT 1"}]}}`)
	return "/v1/namespaces/sales/views/" + name
}

// failPurge starts a purge that cannot end until repair is called.
func (l *lake) failPurge(name string) {
	l.t.Helper()
	l.files.Put(l.t, l.write(name).manifest, "damaged")
	id := l.drop(name)
	l.CLI("purge", id)
	require.Eventually(l.t, func() bool { return l.Deletion(id).LastError != "" }, patience, poll)
}

func (l *lake) repair(name string) {
	tb := l.tables[name]
	l.files.Put(l.t, tb.manifest, tb.contents[tb.manifest])
}

// assertFilesWhole checks that every file that a table had is there, byte for byte.
func (l *lake) assertFilesWhole(name string) {
	l.t.Helper()
	tb := l.tables[name]
	now := l.files.Contents(l.t, tb.Metadata.Location)
	maps.DeleteFunc(now, func(file storage.Location, _ string) bool { return tb.contents[file] == "" })
	assert.Equal(l.t, tb.contents, now, "the files of %s", name)
}

// assertWhole checks that a table loads as it did, and has its files.
func (l *lake) assertWhole(name string) {
	l.t.Helper()
	assert.Subset(l.t, fields(l.t, get(l.Server, route(name))), fields(l.t, l.tables[name].loaded), name)
	l.assertFilesWhole(name)
}

// assertGone checks that a table's files are nowhere in the warehouse: not in its folder, and not as copies in a hidden one.
func (l *lake) assertGone(name string) {
	l.t.Helper()
	tb := l.tables[name]
	assert.Empty(l.t, l.files.Sizes(l.t, tb.Metadata.Location), "the files of %s", name)
	// The server may be removing other files meanwhile, so one that cannot be read counts as gone.
	_ = filepath.WalkDir(testtable.Path(l.files.Root()), func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path)
		assert.False(l.t, string(content) == tb.contents[tb.manifest], "%s is a copy of a manifest of %s", path, name)
		return nil
	})
}

// A receiver is a webhook's. It refuses every event until it is opened.
type receiver struct {
	url   string
	open  atomic.Bool
	heard sync.Map // of an event's type and its deletion's id
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil || !r.open.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		event := servertest.Decode[struct{ Type, Subject string }](t, string(body))
		r.heard.Store(event.Type+" "+event.Subject, true)
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *receiver) hasHeard(event, id string) bool {
	_, heard := r.heard.Load(event + " " + id)
	return heard
}
