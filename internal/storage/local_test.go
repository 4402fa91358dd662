package storage_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/storage"
)

func open(t *testing.T, c storage.Config) *storage.Warehouse {
	t.Helper()
	w, err := storage.Open(t.Context(), c)
	require.NoError(t, err)
	return w
}

func TestAMissingRootIsNotAnEmptyOne(t *testing.T) {
	t.Chdir(t.TempDir())
	ctx, w := t.Context(), open(t, storage.Config{Root: "./data/../new/warehouse/"})
	assert.NoDirExists(t, "new")
	file := w.Root().Join("t", "f")

	_, readErr := w.Read(ctx, file)
	_, existsErr := w.Exists(ctx, file)
	_, removeErr := w.Remove(ctx, []storage.Location{file})
	listErr := w.List(ctx, file.Dir(), func(storage.Object) error { return nil })
	for _, err := range []error{readErr, existsErr, removeErr, listErr} {
		require.ErrorIs(t, err, problem.Unavailable)
		require.NotErrorIs(t, err, fs.ErrNotExist)
	}
	_, err := w.Read(ctx, w.Mark())
	require.ErrorIs(t, err, fs.ErrNotExist)

	require.NoError(t, w.Create(ctx, file, []byte("x")))
	assert.FileExists(t, "new/warehouse/t/f")
	require.Error(t, w.Create(ctx, file, []byte("y")), "a file is never overwritten")
	require.ErrorIs(t, w.Create(ctx, file.Join("below", "it"), nil), problem.Invalid)
}

func TestResolve(t *testing.T) {
	dir, other := t.TempDir(), t.TempDir()
	root := filepath.Join(dir, "w")
	w := open(t, storage.Config{Root: root, Allowed: []string{other}})
	for _, s := range []string{root + "/t", "file:" + root + "/a/b/", other, other + "/t"} {
		_, err := w.Resolve(s)
		require.NoError(t, err, s)
	}
	require.NoError(t, w.MakeDir(t.Context(), w.Root().Join("t")))
	require.NoError(t, os.Symlink(dir, root+"/out"))
	require.NoError(t, os.Symlink("t", root+"/alias"))
	for _, s := range []string{root, root + "2/t", dir, root + "/out/t", root + "/alias", "s3://b/t"} {
		_, err := w.Resolve(s)
		require.ErrorIs(t, err, problem.Invalid, s)
		require.ErrorContains(t, err, "--allow-location")
	}
	_, err := w.Resolve(string(w.Mark()))
	require.ErrorIs(t, err, problem.Invalid)
}

func TestSymlinksAreNotFollowed(t *testing.T) {
	root, outside := t.TempDir(), t.TempDir()
	ctx, w := t.Context(), open(t, storage.Config{Root: root})
	table := w.Root().Join("t")
	require.NoError(t, w.MakeDir(ctx, table))
	require.NoError(t, w.Create(ctx, w.Root().Join("neighbour", "f"), []byte("x")))
	require.NoError(t, os.WriteFile(outside+"/f", []byte("x"), 0o600))
	require.NoError(t, os.Symlink(outside, root+"/t/out"))
	require.NoError(t, os.Symlink("../neighbour", root+"/t/in"))

	var links []storage.Location
	require.NoError(t, w.List(ctx, table, func(o storage.Object) error {
		assert.True(t, o.Symlink)
		links = append(links, o.Location)
		return nil
	}))
	require.ElementsMatch(t, []storage.Location{table.Join("out"), table.Join("in")}, links)
	for _, link := range links {
		left, err := w.Remove(ctx, []storage.Location{link.Join("f")})
		require.ErrorIs(t, err, storage.ErrSymlink)
		assert.Len(t, left, 1)
		require.ErrorIs(t, w.List(ctx, link, func(storage.Object) error { return nil }), storage.ErrSymlink)
	}
	_, err := w.Read(ctx, table.Join("out", "f"))
	require.ErrorIs(t, err, storage.ErrSymlink)
	require.ErrorIs(t, w.Create(ctx, table.Join("out", "new"), nil), storage.ErrSymlink)

	_, err = w.Remove(ctx, links)
	require.NoError(t, err)
	require.NoError(t, w.Prune(ctx, table))
	assert.NoDirExists(t, root+"/t")
	assert.FileExists(t, root+"/neighbour/f")
	assert.FileExists(t, outside+"/f")
}

func TestPruneLeavesFilesRootsAndKeptFolders(t *testing.T) {
	root := t.TempDir()
	ctx, w := t.Context(), open(t, storage.Config{Root: root})
	for _, dir := range []string{"t/a/b", "t/kept/metadata", "t/full/empty"} {
		require.NoError(t, w.MakeDir(ctx, w.Root().Join(dir)))
	}
	require.NoError(t, w.Create(ctx, w.Root().Join("t/full/f"), nil))

	require.NoError(t, w.Prune(ctx, w.Root().Join("t"), w.Root().Join("t/kept")))
	assert.NoDirExists(t, root+"/t/a")
	assert.NoDirExists(t, root+"/t/full/empty")
	assert.DirExists(t, root+"/t/kept/metadata")
	assert.FileExists(t, root+"/t/full/f")

	_, err := w.Remove(ctx, []storage.Location{w.Root().Join("t/full/f")})
	require.NoError(t, err)
	require.NoError(t, w.Prune(ctx, w.Root()))
	assert.NoDirExists(t, root+"/t")
	assert.DirExists(t, root)
}
