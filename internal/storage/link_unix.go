//go:build unix

package storage

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// link makes a hard link between two open folders, and follows no symlink.
func link(from *os.File, name string, to *os.File, newName string) error {
	for {
		if err := unix.Linkat(int(from.Fd()), name, int(to.Fd()), newName, 0); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// sameFile reports whether two names in open folders are links to one file.
func sameFile(dir *os.File, name string, otherDir *os.File, other string) (bool, error) {
	var a, b unix.Stat_t
	if err := unix.Fstatat(int(dir.Fd()), name, &a, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return false, err
	}
	err := unix.Fstatat(int(otherDir.Fd()), other, &b, unix.AT_SYMLINK_NOFOLLOW)
	return a.Dev == b.Dev && a.Ino == b.Ino, err
}

// onlyLink reports whether a file may have no other name.
func onlyLink(info fs.FileInfo) bool {
	stat, known := info.Sys().(*syscall.Stat_t)
	return !known || stat.Nlink == 1
}
