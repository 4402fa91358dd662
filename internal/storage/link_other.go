//go:build !unix

package storage

import (
	"io/fs"
	"os"
	"path/filepath"
)

// link makes a hard link between two open folders.
func link(from *os.File, name string, to *os.File, newName string) error {
	return os.Link(filepath.Join(from.Name(), name), filepath.Join(to.Name(), newName))
}

// sameFile reports whether two names in open folders are links to one file.
func sameFile(dir *os.File, name string, otherDir *os.File, other string) (bool, error) {
	a, err := os.Lstat(filepath.Join(dir.Name(), name))
	if err != nil {
		return false, err
	}
	b, err := os.Lstat(filepath.Join(otherDir.Name(), other))
	return err == nil && os.SameFile(a, b), err
}

// onlyLink reports whether a file may have no other name.
func onlyLink(fs.FileInfo) bool { return true }
