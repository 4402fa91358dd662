// Package credentials_test uses the built server as clients without keys of their own do.
package credentials_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// A lake is a server on a bucket, as its admin calls it, and the tokens of two teams.
type lake struct {
	*servertest.Server
	t     testing.TB
	files testtable.Storage
	// finance and marketing write the namespaces of those names, and auditor reads finance.
	finance, marketing, auditor *servertest.Server
}

func start(t testing.TB, b testserver.S3, db string, flags ...string) *lake {
	t.Helper()
	l := &lake{t: t, files: testtable.InBucket(t, b)}
	l.Server = servertest.StartWithTokens(t, servertest.Options{DB: db, Env: b.Env(), Args: append([]string{
		"--warehouse", string(l.files.Root()), "--s3-endpoint", b.Endpoint, "--s3-path-style", "--log-level", "debug",
	}, flags...)})
	team := func(name, role, namespace string) *servertest.Server {
		token := l.NewToken(name, "none")
		l.CLI("grant", name, role, "--namespace", namespace)
		return l.As(token)
	}
	l.finance, l.marketing, l.auditor = team("finance", "writer", "finance"), team("marketing", "writer", "marketing"), team("auditor", "reader", "finance")
	l.CreateNamespace("finance")
	l.CreateNamespace("marketing")
	return l
}

// A table is a LoadTableResult, and the table's route.
type table struct {
	route        string
	MetadataFile storage.Location `json:"metadata-location"`
	Metadata     struct {
		Location storage.Location
		UUID     string `json:"table-uuid"`
	}
	Config      map[string]string
	Credentials []struct {
		Prefix string
		Config map[string]string
	} `json:"storage-credentials"`
}

func (tb table) file(name string) storage.Location { return tb.Metadata.Location.Join(name) }

// create makes a table. Each of more is a further field of the request.
func (l *lake) create(by *servertest.Server, namespace, name string, more ...string) table {
	l.t.Helper()
	body := "{" + strings.Join(append(more, servertest.NewTable(name)[1:]), ",")
	tb := servertest.Decode[table](l.t, by.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces/"+namespace+"/tables", body).Body)
	tb.route = servertest.TableRoute(namespace, name)
	return tb
}

func (l *lake) load(by *servertest.Server, tb table) table {
	l.t.Helper()
	loaded := servertest.Decode[table](l.t, by.Expect(http.StatusOK, http.MethodGet, tb.route, "").Body)
	loaded.route = tb.route
	return loaded
}

// overwrite commits a snapshot of new files, expires the one before, and returns the files: data, manifest, manifest list.
func (l *lake) overwrite(tb table, snapshot int) []storage.Location {
	l.t.Helper()
	written := l.files.Table(l.t, testtable.Spec{Location: tb.file(fmt.Sprint("write-", snapshot)), Commits: 1, FilesPerCommit: 1})
	l.files.Lose(l.t, written.Of("metadata files")...)
	files := []storage.Location{written.Of("data files")[0], written.Of("manifests")[0], written.Of("manifest lists")[0]}
	l.Expect(http.StatusOK, http.MethodPost, tb.route, fmt.Sprintf(`{"requirements": [], "updates": [
		{"action": "add-snapshot", "snapshot": {"snapshot-id": %d, "sequence-number": %[1]d, "timestamp-ms": %d, "manifest-list": %q, "summary": {"operation": "overwrite"}}},
		{"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": %[1]d},
		{"action": "remove-snapshots", "snapshot-ids": [%[4]d]}]}`, snapshot, time.Now().UnixMilli(), files[2], snapshot-1))
	return files
}

// present counts the files that are in the bucket.
func (l *lake) present(files ...storage.Location) (n int) {
	l.t.Helper()
	for _, file := range files {
		there, err := l.files.Exists(l.t.Context(), file)
		require.NoError(l.t, err)
		if there {
			n++
		}
	}
	return n
}

func (l *lake) await(what string, done func() bool) {
	l.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
		require.True(l.t, time.Now().Before(deadline), what)
	}
}

func (l *lake) awaitGone(files ...storage.Location) {
	l.t.Helper()
	l.await(fmt.Sprintf("%v should go", files), func() bool { return l.present(files...) == 0 })
}

func keyOf(l storage.Location) *string { return &strings.SplitN(string(l), "/", 4)[3] }

// A countedSTS passes requests on to a bucket's server, unless it is down.
type countedSTS struct {
	url   string
	calls atomic.Int64
	down  atomic.Bool
}

func countSTS(t testing.TB, b testserver.S3) *countedSTS {
	target, err := url.Parse(b.Endpoint)
	require.NoError(t, err)
	sts, proxy := &countedSTS{}, httputil.NewSingleHostReverseProxy(target)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sts.calls.Add(1); sts.down.Load() {
			w.WriteHeader(http.StatusForbidden)
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(site.Close)
	sts.url = site.URL
	return sts
}
