package testserver

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// PgBouncer starts a pooler in transaction mode in front of a PostgreSQL database, and returns the
// URL that reaches the database through it. It is stopped when the test ends.
func PgBouncer(t testing.TB, database string) string {
	t.Helper()
	script := builtScript(t, "PGBOUNCER")
	u, err := url.Parse(database)
	require.NoError(t, err)
	target := fmt.Sprintf("host=%s port=%s user=%s", u.Hostname(), cmp.Or(u.Port(), "5432"), u.User.Username())
	if password, given := u.User.Password(); given {
		target += " password='" + strings.ReplaceAll(password, "'", "''") + "'"
	}
	port, err := exec.CommandContext(t.Context(), "python3", filepath.Join(filepath.Dir(script), "..", "ports.py"), "1").Output()
	require.NoError(t, err)
	u.Host, u.RawQuery = net.JoinHostPort("127.0.0.1", strings.TrimSpace(string(port))), "sslmode=disable"

	data := t.TempDir()
	log, err := os.Create(filepath.Join(data, "log"))
	require.NoError(t, err)
	defer log.Close()
	pooler := exec.Command(script, data, u.Port(), target)
	pooler.Stderr = log
	require.NoError(t, pooler.Start())
	t.Cleanup(func() { _, _ = pooler.Process.Kill(), pooler.Wait() }) // the error is the signal
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		said, err := os.ReadFile(log.Name())
		require.NoError(t, err)
		if strings.Contains(string(said), "process up") {
			return u.String()
		}
		require.True(t, time.Now().Before(deadline), "PgBouncer did not start: %s", said)
	}
}
