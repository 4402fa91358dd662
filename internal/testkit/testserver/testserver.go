// Package testserver hands tests the real servers and clients that "make test" provides. Only
// tests import it.
//
// Each part is named by a REPRIEVE_TEST_* variable. A test that asks for a part whose variable is
// unset is skipped, or fails when REPRIEVE_TEST_REQUIRED=1. See docs/testing.md.
package testserver

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Full reports whether to run the wide matrices and soaks that CI has no time for.
func Full() bool {
	return os.Getenv("REPRIEVE_TEST_FULL") == "1"
}

// Cassandra returns the host:port of a node that all tests share.
func Cassandra(t testing.TB) string {
	t.Helper()
	return setting(t, "CASSANDRA")
}

// setting returns the value of a part's variable, and ends the test if there is none.
func setting(t testing.TB, part string) string {
	t.Helper()
	name := "REPRIEVE_TEST_" + part
	value := os.Getenv(name)
	if value == "" {
		if os.Getenv("REPRIEVE_TEST_REQUIRED") == "1" {
			t.Fatalf("%s is not set, and REPRIEVE_TEST_REQUIRED=1 forbids skipping", name)
		}
		t.Skipf("%s is not set: run this test with make test", name)
	}
	return value
}

func serverURL(t testing.TB, part string) url.URL {
	t.Helper()
	server, err := url.Parse(setting(t, part))
	// The parser's error would quote the password.
	require.True(t, err == nil && server.Host != "", "REPRIEVE_TEST_%s is not a URL with a host", part)
	return *server
}

// uniqueName is valid, unquoted, as both a database's name and a bucket's.
func uniqueName() string {
	return "reprieve" + strings.ToLower(rand.Text()[:16])
}

// patiently bounds set-up and cleanup, which cannot use t.Context: it ends before cleanup starts.
func patiently() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), 5*time.Minute)
}
