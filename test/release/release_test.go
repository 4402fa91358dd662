// Package release_test holds today's build to every release: what a release
// stored opens whole, and what was written against it keeps working.
//
// Each release's source is an archive in testdata, made by the script "pin". The
// tests build and run it, so they need no recorded output and no git history.
package release_test

import (
	"archive/zip"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

const checkout = "../.."

// A release is one that users have, unpacked and built.
type release struct {
	commit string
	source string // the folder of its go.mod
	binary string
}

func onEachRelease(t *testing.T, test func(*testing.T, release)) {
	t.Parallel()
	archives, err := filepath.Glob("testdata/*.zip")
	require.NoError(t, err)
	require.NotEmpty(t, archives)
	for _, archive := range archives {
		commit := strings.TrimSuffix(filepath.Base(archive), ".zip")
		t.Run(commit, func(t *testing.T) { test(t, build(t, commit, archive)) })
	}
}

// engines are those on which a release writes its data.
func engines() []string {
	if testserver.Full() {
		return testserver.Engines
	}
	return []string{"sqlite"}
}

// build compiles a release in the test cache, unless an earlier run has.
func build(t *testing.T, commit, archive string) release {
	t.Helper()
	content, err := os.ReadFile(archive)
	require.NoError(t, err)
	sum := sha256.Sum256(content)
	folder := filepath.Join(cacheFolder(t), fmt.Sprintf("release-%s-%x", commit, sum[:6]))
	r := release{commit, filepath.Join(folder, "source"), filepath.Join(folder, "reprieve")}

	require.NoError(t, os.MkdirAll(folder, 0o755))
	lock := flock.New(filepath.Join(folder, ".lock"))
	require.NoError(t, lock.Lock())
	defer lock.Close()
	if _, err := os.Stat(r.binary); err == nil {
		return r
	}
	files, err := zip.OpenReader(archive)
	require.NoError(t, err)
	defer files.Close()
	require.NoError(t, os.RemoveAll(r.source))
	require.NoError(t, os.CopyFS(r.source, files))
	// The binary gets its name last, so that an interrupted build starts again.
	run(t, r.source, "go", "build", "-buildvcs=false", "-o", r.binary+".new", "./cmd/reprieve")
	require.NoError(t, os.Rename(r.binary+".new", r.binary))
	return r
}

// cacheFolder is the one that test/servers/cache.sh chooses.
func cacheFolder(t *testing.T) string {
	t.Helper()
	if folder := os.Getenv("REPRIEVE_TEST_CACHE"); folder != "" {
		return folder
	}
	if os.Geteuid() == 0 {
		return "/var/cache/reprieve-test"
	}
	home, err := os.UserCacheDir()
	require.NoError(t, err)
	return filepath.Join(home, "reprieve-test")
}

func run(t *testing.T, folder, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = folder, append(os.Environ(), "GOWORK=off"), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s %q: %s", program, args, &stderr)
	return string(out)
}

// read returns the files below a folder that are wanted, by their paths within it.
func read(t *testing.T, folder string, wanted func(path string) bool) map[string]string {
	t.Helper()
	files, tree := map[string]string{}, os.DirFS(folder)
	require.NoError(t, fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !wanted(path) {
			return err
		}
		content, err := fs.ReadFile(tree, path)
		files[path] = string(content)
		return err
	}))
	return files
}

func everything(string) bool { return true }

// An archive that was edited to let a test pass would hide the break from everybody.
func TestArchivesAreWhatWasReleased(t *testing.T) {
	onEachRelease(t, func(t *testing.T, r release) {
		if exec.Command("git", "cat-file", "-e", r.commit+"^{commit}").Run() != nil {
			t.Skipf("this copy of the source lacks commit %s", r.commit)
		}
		archive := filepath.Join(t.TempDir(), "source.zip")
		run(t, checkout, "git", "archive", "--output", archive, r.commit)
		committed, err := zip.OpenReader(archive)
		require.NoError(t, err)
		defer committed.Close()
		for path, content := range read(t, r.source, everything) {
			want, err := fs.ReadFile(committed, path)
			require.NoError(t, err)
			assert.True(t, string(want) == content, "%s differs from the commit's", path)
		}
	})
}
