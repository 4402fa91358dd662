package quickstart_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

const module = "github.com/reprieve-project/reprieve"

// shell runs a script in a folder, and returns what it printed.
func shell(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "-euc", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, out)
	return string(out)
}

// clone returns a clone of the checkout's last commit.
func clone(t *testing.T) string {
	if !testserver.Full() {
		t.Skip("compiles everything again: make test-full runs it")
	}
	dir := t.TempDir()
	shell(t, "../..", `git clone --quiet . "$CLONE"`, "CLONE="+dir)
	return dir
}

func TestQuickStartFromAnArchive(t *testing.T) {
	source, away := clone(t), t.TempDir()
	shell(t, source, `make dist VERSION=v1.2.3 && cp dist/* "$AWAY"`, "AWAY="+away, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	require.NoError(t, os.RemoveAll(source))
	shell(t, away, "sha256sum --check SHA256SUMS && tar -xzf reprieve_1.2.3_*.tar.gz --strip-components 1")
	t.Setenv("REPRIEVE_TEST_BINARY", filepath.Join(away, "reprieve"))
	assert.Contains(t, servertest.Run(t, nil, "version").Stdout, "v1.2.3")
	assert.Contains(t, shell(t, away, "go version -m reprieve"), "CGO_ENABLED=0")
	quickStart(t)
}

func TestQuickStartAfterGoInstall(t *testing.T) {
	source, away := clone(t), t.TempDir()
	commit := strings.TrimSpace(shell(t, source, "git checkout --quiet -B release && git rev-parse HEAD"))
	shell(t, away, "go install "+module+"/cmd/reprieve@"+commit, "GOBIN="+away, "GOPRIVATE="+module, "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+source+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	t.Setenv("REPRIEVE_TEST_BINARY", filepath.Join(away, "reprieve"))
	assert.Contains(t, servertest.Run(t, nil, "version").Stdout, commit[:12])
	quickStart(t)
}
