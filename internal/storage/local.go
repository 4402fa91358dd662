package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// Clients write beside our files, so only the umask limits who may.
const (
	fileMode = 0o666
	dirMode  = 0o777
)

// ErrNoRoot says that a local root does not exist.
var ErrNoRoot = errors.New("the root folder is missing: is it mounted?")

// A localStore is a folder, which may itself be reached through a symlink. Each
// call opens it anew, so that a mount or an unmount takes effect at once.
type localStore struct{ root Location }

func (s localStore) open() (*os.Root, error) {
	dir, err := os.OpenRoot(s.root.path())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", s.root, ErrNoRoot)
	}
	return dir, err
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func (s localStore) read(_ context.Context, l Location) ([]byte, error) {
	dir, err := s.open()
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	// Without O_NONBLOCK, opening a named pipe would wait for ever.
	f, err := dir.OpenFile(l.below(s.root), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, s.explain(l, err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, problem.Invalid.Errorf("it is not a file")
	}
	return readSized(f, info.Size())
}

func (s localStore) stat(_ context.Context, l Location) (Object, error) {
	dir, err := s.open()
	if err != nil {
		return Object{}, err
	}
	defer dir.Close()
	info, err := dir.Lstat(l.below(s.root))
	if err != nil {
		return Object{}, s.explain(l, err)
	}
	if info.IsDir() {
		return Object{}, errMissing
	}
	return localObject(l, info), nil
}

// explain sorts the error from opening l.
func (s localStore) explain(l Location, err error) error {
	if absent(err) {
		return errMissing
	}
	if linked := s.refuseSymlinks(l); errors.Is(linked, ErrSymlink) {
		return linked
	}
	return err
}

func localObject(l Location, info fs.FileInfo) Object {
	return Object{Location: l, Size: info.Size(), Modified: info.ModTime(), Symlink: info.Mode()&fs.ModeSymlink != 0}
}

func (s localStore) create(_ context.Context, l Location, data []byte) error {
	return s.inDir(l.Dir(), func(dir *os.Root) (bool, error) { return true, writeNew(dir, l.Base(), data, true) })
}

func (s localStore) replace(_ context.Context, l Location, data []byte) error {
	return s.inDir(l.Dir(), func(dir *os.Root) (bool, error) {
		draft := l.Base() + "." + rand.Text()
		if err := writeNew(dir, draft, data, true); err != nil {
			return false, err
		}
		if err := dir.Rename(draft, l.Base()); err != nil {
			return false, errors.Join(err, dir.Remove(draft))
		}
		return true, nil
	})
}

func (s localStore) makeDir(l Location) error {
	return s.inDir(l, func(*os.Root) (bool, error) { return true, nil })
}

// inDir makes the folder l if need be, and lets f write in it. If f has synced what it wrote, inDir then syncs
// the folders that gained an entry, which on a journalling file system have little left to do.
func (s localStore) inDir(l Location, f func(*os.Root) (synced bool, err error)) error {
	if !s.root.Contains(l) {
		return problem.Invalid.Errorf("it is a root folder, not a file")
	}
	top, err := s.open()
	if errors.Is(err, ErrNoRoot) {
		if err := makeRoot(s.root.path()); err != nil {
			return err
		}
		top, err = s.open()
	}
	if err != nil {
		return err
	}
	defer top.Close()

	name := l.below(s.root)
	var grown []string
	dir, err := top.OpenRoot(name)
	if errors.Is(err, fs.ErrNotExist) {
		if grown, err = makeDirs(top, name); err == nil {
			dir, err = top.OpenRoot(name)
		}
	}
	if err != nil {
		if linked := s.refuseSymlinks(l); errors.Is(linked, ErrSymlink) {
			return linked
		}
		if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, fs.ErrExist) {
			return problem.Invalid.Errorf("a file is in the way of the folder %s", l)
		}
		return err
	}
	defer dir.Close()

	if synced, err := f(dir); err != nil || !synced {
		return err
	}
	err = syncDir(dir.Open("."))
	for _, parent := range grown {
		err = errors.Join(err, syncDir(top.Open(parent)))
	}
	return err
}

// makeDirs makes the folder and those above it, and returns their parents.
func makeDirs(top *os.Root, name string) (grown []string, err error) {
	err = top.Mkdir(name, dirMode)
	if errors.Is(err, fs.ErrNotExist) && path.Dir(name) != "." {
		if grown, err = makeDirs(top, path.Dir(name)); err == nil {
			err = top.Mkdir(name, dirMode)
		}
	}
	// Whoever made it first may not have synced it yet.
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return append(grown, path.Dir(name)), nil
}

func makeRoot(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(parent); errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err := makeRoot(parent); err != nil {
			return err
		}
	}
	if err := os.Mkdir(dir, dirMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(os.Open(parent))
}

func writeNew(dir *os.Root, name string, data []byte, sync bool) error {
	// O_NONBLOCK does nothing to a file, and saves the calls that would set and clear it.
	f, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, fileMode)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil && sync {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, dir.Remove(name))
	}
	return nil
}

// syncDir syncs and closes a folder that was just opened.
func syncDir(dir *os.File, err error) error {
	if err != nil {
		return err
	}
	defer dir.Close()
	if runtime.GOOS == "windows" { // It cannot sync a folder.
		return nil
	}
	return dir.Sync()
}
