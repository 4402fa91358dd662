package purge_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// A server is a lake that the built program serves.
type server struct {
	*lake
	program *servertest.Server
	// gate, if set, says which of the server's requests reach S3. The others are cut off.
	gate atomic.Pointer[func(*http.Request) bool]
	// refuse, if set, picks the requests that S3 denies.
	refuse atomic.Pointer[func(*http.Request) bool]
}

func onEachStorage(t *testing.T, flags []string, test func(*server)) {
	testtable.OnEachStorage(t, func(t *testing.T, files backend) {
		test(serve(t, files, testserver.Database(t, engineFor(files)), flags...))
	})
}

func engineFor(files backend) string {
	if files.Root().IsLocal() {
		return "sqlite"
	}
	return "postgres"
}

var atOnce = []string{"--retention", "0"}

func serve(t *testing.T, files backend, db string, flags ...string) *server {
	t.Helper()
	s := &server{}
	o := servertest.Options{DB: db, Args: append([]string{"--warehouse", string(files.Root())}, flags...)}
	if bucket := files.Bucket; bucket.Endpoint != "" {
		bucket.Endpoint = s.guard(t, bucket.Endpoint)
		o.Args, o.Env = append(o.Args, "--s3-path-style"), append(bucket.Env(), "AWS_MAX_ATTEMPTS=1")
	}
	s.program = servertest.Start(t, o)
	s.lake = &lake{T: t, uri: s.program.URL, files: files}
	if s.send(http.MethodHead, "/v1/namespaces/db", "").Status == http.StatusNotFound {
		s.program.CreateNamespace("db")
	}
	return s
}

// guard returns the URL of a proxy to S3 that obeys the gate.
func (s *server) guard(t *testing.T, endpoint string) string {
	t.Helper()
	target, err := url.Parse(endpoint)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if open := s.gate.Load(); open != nil && !(*open)(r) {
			panic(http.ErrAbortHandler)
		}
		if denied := s.refuse.Load(); denied != nil && (*denied)(r) {
			http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func (s *server) admit(open func(*http.Request) bool) { s.gate.Store(&open) }

func isDelete(r *http.Request) bool { return r.URL.Query().Has("delete") }

// cli runs a command that must succeed, and decodes its JSON.
func cli[T any](s *server, args ...string) T {
	s.Helper()
	return servertest.Decode[T](s, s.program.CLI(append(args, "--json")...))
}

// refuses runs a command that must fail, and say something.
func (s *server) refuses(saying string, args ...string) {
	s.Helper()
	r := s.program.Try(args...)
	require.Equal(s, 1, r.Status, "reprieve %q: %s", args, r)
	require.Contains(s, r.Stderr, saying)
}

// purge purges a deletion now, and checks that the plan foretold the receipt.
func (s *server) purge(id string, flags ...string) ledger.Record {
	s.Helper()
	plan := cli[ledger.Receipt](s, append([]string{"purge", id, "--dry-run"}, flags...)...)
	r := cli[ledger.Record](s, append([]string{"purge", id, "--wait"}, flags...)...)
	require.Equal(s, ledger.Purged, r.State)
	// An unregistered table may get its copies between the plan and the purge.
	settled := func(all []ledger.Tally) []ledger.Tally {
		return slices.DeleteFunc(slices.Clone(all), func(t ledger.Tally) bool { return t.Unit == catalog.CopyUnit })
	}
	require.Equal(s, settled(plan.Removed), settled(r.Receipt.Removed))
	require.Equal(s, kept(plan, ""), kept(*r.Receipt, ""))
	return r
}
