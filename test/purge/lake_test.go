package purge_test

import (
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

type (
	location = storage.Location
	backend  = testtable.Storage
	contents = map[location]string
)

const tables = "/v1/namespaces/db/tables"

// A lake is a catalog with the namespace "db", and its warehouse.
type lake struct {
	*testing.T
	uri   string
	files backend
}

// send makes a request. Any goroutine may call it.
func (l *lake) send(method, path, body string) (r servertest.Response) {
	l.Helper()
	req, err := http.NewRequestWithContext(l.Context(), method, l.uri+path, strings.NewReader(body))
	if !assert.NoError(l, err) {
		return r
	}
	req.Header.Set("Content-Type", "application/json")
	req.Close = true // The server may be killed between two requests.
	resp, err := http.DefaultClient.Do(req)
	if !assert.NoError(l, err) {
		return r
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	assert.NoError(l, err)
	return servertest.Response{Status: resp.StatusCode, Header: resp.Header, Body: string(answer)}
}

func (l *lake) expect(status int, method, path, body string) servertest.Response {
	l.Helper()
	r := l.send(method, path, body)
	require.Equal(l, status, r.Status, "%s %s: %s", method, path, r.Body)
	return r
}

func get[T any](l *lake, path string) T {
	l.Helper()
	return servertest.Decode[T](l, l.expect(http.StatusOK, http.MethodGet, path, "").Body)
}

func (l *lake) post(path, body string) string {
	l.Helper()
	return l.expect(http.StatusOK, http.MethodPost, path, body).Body
}

// A table is what the catalog says of one.
type table struct {
	MetadataFile location `json:"metadata-location"`
	Metadata     struct {
		Location   location
		Properties map[string]string
		UUID       string `json:"table-uuid"`
		Current    int64  `json:"current-snapshot-id"`
		Sequence   int64  `json:"last-sequence-number"`
		Snapshots  []struct {
			ID   int64    `json:"snapshot-id"`
			List location `json:"manifest-list"`
		}
	}
}

func (t table) at() location { return t.Metadata.Location }

func (l *lake) load(name string) table {
	l.Helper()
	return get[table](l, tables+"/"+name)
}

// creation returns the request for an empty table, at a location unless that is empty.
func creation(name string, at location) string {
	if at == "" {
		return servertest.NewTable(name)
	}
	return `{"location": ` + servertest.JSON(at) + `,` + servertest.NewTable(name)[1:]
}

func (l *lake) create(name string) table {
	l.Helper()
	return servertest.Decode[table](l, l.post(tables, creation(name, "")))
}

func (l *lake) tryRegister(name string, metadataFile location) servertest.Response {
	l.Helper()
	return l.send(http.MethodPost, "/v1/namespaces/db/register", `{"name": "`+name+`", "metadata-location": `+servertest.JSON(metadataFile)+`}`)
}

func (l *lake) register(name string, metadataFile location) {
	l.Helper()
	r := l.tryRegister(name, metadataFile)
	require.Equal(l, http.StatusOK, r.Status, r.Body)
}

func (l *lake) adopt(name string, metadataFile location) {
	l.Helper()
	l.register(name, metadataFile)
	l.post("/api"+tables+"/"+name+"/adopt", "")
}

func (l *lake) delete(path string) string {
	l.Helper()
	return l.expect(http.StatusNoContent, http.MethodDelete, path, "").Header.Get("Reprieve-Deletion-Id")
}

// drop asks for the files to go, and dropOnly does not. Both return the deletion's id.
func (l *lake) drop(name string) string {
	return l.delete(tables + "/" + name + "?purgeRequested=true")
}
func (l *lake) dropOnly(name string) string { return l.delete(tables + "/" + name) }

func (l *lake) record(id string) ledger.Record { return get[ledger.Record](l, "/api/v1/deletions/"+id) }
func (l *lake) status() ledger.Status          { return get[ledger.Status](l, "/api/v1/status") }

// events counts a deletion's events of one type.
func (l *lake) events(id string, of ledger.EventType) int {
	l.Helper()
	all := get[api.Events](l, "/api/v1/deletions/"+id+"/events").Events
	return len(slices.DeleteFunc(all, func(e ledger.Event) bool { return e.Type != of }))
}

func (l *lake) until(what string, done func() bool) {
	l.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		require.True(l, time.Now().Before(deadline), "still waiting until %s", what)
	}
}

// receipt waits for a purge to end.
func (l *lake) receipt(id string) ledger.Receipt {
	l.Helper()
	var r ledger.Record
	l.until("the purge ends", func() bool {
		r = l.record(id)
		require.NotEqual(l, ledger.CleanupFailed, r.CleanupStatus, r.LastError)
		return !r.State.Active()
	})
	require.Equal(l, ledger.Purged, r.State)
	require.Equal(l, 1, l.events(id, ledger.EventPurged))
	return *r.Receipt
}

// under returns each file below a location, with its bytes.
func (l *lake) under(at location) contents { return l.files.Contents(l, at) }

// neighbour writes a table that must be byte for byte the same when the test ends.
func (l *lake) neighbour(name string, at location) {
	l.Helper()
	at = l.write(name, shape{at: at, commits: 1}).at()
	before := l.under(at)
	l.Cleanup(func() { assert.Equal(l, before, l.under(at), "the files of %s", name) })
}

func matching(files contents, part string) []location {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(l location) bool { return !strings.Contains(l.Base(), part) })
}

// A total is a number of files, and their bytes.
type total struct{ files, bytes int64 }

func totalOf(files contents) (t total) {
	for _, content := range files {
		t = total{t.files + 1, t.bytes + int64(len(content))}
	}
	return t
}

func removed(r ledger.Receipt) (t total) {
	t.files, t.bytes = r.TotalRemoved(ledger.FileUnit)
	return t
}

// kept totals what a receipt kept for the reasons that have a phrase.
func kept(r ledger.Receipt, phrase string) (t total) {
	for _, k := range r.Kept {
		if strings.Contains(k.Reason, phrase) {
			t = total{t.files + k.Count, t.bytes + k.Bytes}
		}
	}
	return t
}

// sorts returns how many files of each sort a receipt removed.
func sorts(r ledger.Receipt) map[string]int64 {
	counts := map[string]int64{}
	for _, t := range r.Removed {
		if t.Unit == ledger.FileUnit {
			counts[t.What] = t.Count
		}
	}
	return counts
}
