package connect_test

import (
	"net/url"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/sqldb/connect"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

func TestErrorsNameTheCauseAndNotThePassword(t *testing.T) {
	down := testserver.Proxy(t, "")
	down.Cut()
	at := "@" + down.Addr()
	for address, cause := range map[string]string{
		"postgres://me:hunter2" + at + "/db":                   "unavailable",
		"postgres://me:hunter2" + at + "/db?sslmode=maybe":     "sslmode",
		"postgres://me" + at + "/db?password=hunter2&port=abc": "port",
		"postgres://me:hunter2%zz" + at + "/db":                "percent-encode",
		"mysql://me:hunter2" + at + "/db":                      "unavailable",
		"mysql://me:hunter2" + at:                              "names no database",
		"mysql:me:hunter2@tcp(host)/db":                        "ENGINE://",
		"h2://me:hunter2" + at + "/db":                         "unavailable",
		"jdbc:postgresql://me:hunter2" + at:                    "must start with",
		"sqlite:":                                              "path",
	} {
		_, err := connect.Open(t.Context(), address)
		require.ErrorContains(t, err, cause, address)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestH2IsGivenTimeToOpenItsDatabase(t *testing.T) {
	u, err := url.Parse(testserver.Database(t, "h2"))
	require.NoError(t, err)
	slow := testserver.Proxy(t, u.Host)
	slow.Delay(6 * time.Second)
	u.Host, u.RawQuery = slow.Addr(), "sslmode=disable"
	db, err := connect.Open(t.Context(), u.String())
	require.NoError(t, err)
	require.NoError(t, db.Close())

	u.RawQuery += "&connect_timeout=1"
	_, err = connect.Open(t.Context(), u.String())
	require.ErrorContains(t, err, "timeout", "the URL's own limit holds")
}

func TestSQLitePathIsText(t *testing.T) {
	file := filepath.Join(t.TempDir(), "new folder", "what?#100%.db")
	db, err := connect.Open(t.Context(), " SQLite:"+file+"\r\n")
	require.NoError(t, err)
	require.NoError(t, db.Close())
	assert.FileExists(t, file)
}
