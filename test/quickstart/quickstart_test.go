// Package quickstart_test runs the README's quick start as it is written, in an empty folder.
package quickstart_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// steps returns the quick start's scripts, without the first, which installs the programs.
func steps(t *testing.T) (scripts []string) {
	readme, err := os.ReadFile("../../README.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(readme), "\n## Quick start\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		scripts = append(scripts, block[1])
	}
	require.Len(t, scripts, 4)
	return scripts[1:]
}

func TestQuickStart(t *testing.T) { quickStart(t) }

func quickStart(t *testing.T) {
	path := strings.Join([]string{filepath.Dir(testserver.Binary(t)), filepath.Dir(testserver.Python(t)), os.Getenv("PATH")}, string(os.PathListSeparator))
	s, dir, scripts := servertest.Start(t, servertest.Options{}), t.TempDir(), steps(t)
	run := func(script string) string {
		t.Helper()
		// The port alone differs, since the README's may be in use.
		cmd := exec.CommandContext(t.Context(), "bash", "-euc", strings.ReplaceAll(script, "http://127.0.0.1:8181", s.URL))
		cmd.Dir, cmd.Env = dir, servertest.Command(t, []string{"PATH=" + path, "REPRIEVE_SERVER=" + s.URL}).Env
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s\n%s", script, out)
		t.Logf("%s", out)
		return string(out)
	}

	run(scripts[0])
	s.Restart()
	assert.Regexp(t, `(?s)table +sales\.orders +DELETED.*\n3 rows\n.*Owner +analytics\nTags +gold\n`, run(scripts[1]))
	assert.Contains(t, run(scripts[2]), "History")

	s.Await(strings.TrimSpace(s.CLI("list", "--limit", "1", "--quiet")), ledger.Purged)
	left, err := filepath.Glob(filepath.Join(s.Warehouse(), "sales.db", "*"))
	require.NoError(t, err)
	assert.Empty(t, left)
}
