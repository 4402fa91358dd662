// Package bench_test measures the built server over HTTP. docs/benchmarks.md has the method and the results.
package bench_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

const (
	clients = 8
	columns = 20
)

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients, DisableCompression: true}, Timeout: 2 * time.Minute}

// inParallel shares n calls among the clients, and returns how many they made a second.
func inParallel(t testing.TB, n int, call func(i int) error) float64 {
	t.Helper()
	var next atomic.Int64
	var g errgroup.Group
	start := time.Now()
	for range clients {
		g.Go(func() (err error) {
			for i := int(next.Add(1)); i <= n && err == nil; i = int(next.Add(1)) {
				err = call(i - 1)
			}
			return err
		})
	}
	require.NoError(t, g.Wait())
	return float64(n) / time.Since(start).Seconds()
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))]
}

func median(values []float64) float64 { return quantile(values, 0.5) }

func spell(v []float64) string {
	return fmt.Sprintf("%.5g (%.5g to %.5g)", median(v), slices.Min(v), slices.Max(v))
}

// compare reports the ratio of two medians, and logs both with their ranges.
func compare(b *testing.B, name, unit string, ours, theirs []float64) {
	b.Helper()
	b.Logf("%-28s %5.2f×   %s against %s %s", name, median(ours)/median(theirs), spell(ours), spell(theirs), unit)
	b.ReportMetric(median(ours)/median(theirs), name)
	b.ReportMetric(0, "ns/op")
}

// A namespace is where the load goes. Its tables are numbered.
type namespace struct {
	caller
	// server is the catalog's URI, and url that of the namespace.
	server, url string
	// manifests is a manifest list, of one data file, which every commit's snapshot names.
	manifests storage.Location
}

// A caller is a token, or empty.
type caller string

const anyone caller = ""

// newNamespace takes the URL that a catalog's routes start with, which ends in /v1 or in its prefix.
func (c caller) newNamespace(t testing.TB, routes string, manifests storage.Location) namespace {
	name := fmt.Sprint("bench", time.Now().UnixNano())
	_, err := c.send(http.MethodPost, routes+"/namespaces", `{"namespace": ["`+name+`"]}`, http.StatusOK, name)
	require.NoError(t, err)
	return namespace{c, strings.TrimSuffix(routes, "/v1"), routes + "/namespaces/" + name, manifests}
}

// smallSnapshot returns a warehouse, and a manifest list in it.
func smallSnapshot(t testing.TB) (testtable.Storage, storage.Location) {
	files := testtable.Local(t)
	return files, seedSnapshot(t, files)
}

func seedSnapshot(t testing.TB, files testtable.Storage) storage.Location {
	return files.Table(t, testtable.Spec{Location: files.Root().Join("seed"), Columns: columns, Commits: 1, FilesPerCommit: 1}).Of("manifest lists")[0]
}

// send fails unless the answer has a status, and holds a text.
func (c caller) send(method, url, body string, status int, holds string) (http.Header, error) {
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if c != anyone {
		req.Header.Set("Authorization", "Bearer "+string(c))
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && (resp.StatusCode != status || !bytes.Contains(answer, []byte(holds))) {
		err = fmt.Errorf("%s %s: want %d with %q, got %d: %.500s", method, url, status, holds, resp.StatusCode, answer)
	}
	return resp.Header, err
}

var schema = func() string {
	var fields []string
	for i := 1; i <= columns; i++ {
		fields = append(fields, fmt.Sprintf(`{"id":%d,"name":"column_%[1]d","type":%q,"required":false}`, i, []string{"long", "string", "double", "timestamptz"}[i%4]))
	}
	return `{"type":"struct","fields":[` + strings.Join(fields, ",") + `]}`
}()

func (n namespace) table(i int) string { return fmt.Sprint(n.url, "/tables/t", i) }

func snapshotID(i int) string { return fmt.Sprint(7_000_000_000_000 + i) }

func (n namespace) create(i int) error {
	_, err := n.send(http.MethodPost, n.url+"/tables", fmt.Sprintf(`{"name":"t%d","schema":%s}`, i, schema), http.StatusOK, "column_20")
	return err
}

// commit appends a table's first snapshot.
func (n namespace) commit(i int) error {
	_, err := n.send(http.MethodPost, n.table(i), fmt.Sprintf(`{"requirements":[{"type":"assert-ref-snapshot-id","ref":"main","snapshot-id":null}],"updates":[
		{"action":"add-snapshot","snapshot":{"snapshot-id":%s,"sequence-number":1,"timestamp-ms":%d,"manifest-list":%q,"summary":{"operation":"append"},"schema-id":0}},
		{"action":"set-snapshot-ref","ref-name":"main","type":"branch","snapshot-id":%[1]s}]}`, snapshotID(i), time.Now().UnixMilli(), n.manifests), http.StatusOK, snapshotID(i))
	return err
}

func (n namespace) load(i int) error {
	_, err := n.send(http.MethodGet, n.table(i), "", http.StatusOK, snapshotID(i))
	return err
}

func (n namespace) missing(i int) error {
	_, err := n.send(http.MethodGet, n.table(i), "", http.StatusNotFound, "")
	return err
}

func (n namespace) drop(i int) (id string, err error) {
	header, err := n.send(http.MethodDelete, n.table(i), "", http.StatusNoContent, "")
	return header.Get("Reprieve-Deletion-Id"), err
}

func (n namespace) restore(id string) error {
	_, err := n.send(http.MethodPost, n.server+"/api/v1/deletions/"+id+"/restore", "", http.StatusOK, `"state":"RESTORED"`)
	return err
}
