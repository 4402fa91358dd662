package storage

import (
	"fmt"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// syncsAsWhole knows the file systems that honour syncfs, and that no other machine writes. On them the sync of
// one file also keeps the folders that lead to it, so a file that is synced by itself needs no batch's sync.
func syncsAsWhole(dir *os.File) bool {
	var stat unix.Statfs_t
	if !syncfsReportsFailure() || unix.Fstatfs(int(dir.Fd()), &stat) != nil {
		return false
	}
	switch uint32(stat.Type) { //nolint:gosec // its type differs between processors, and the numbers have 32 bits
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC:
		return true
	}
	return false
}

// Before Linux 5.17, syncfs could succeed although a write had failed.
var syncfsReportsFailure = sync.OnceValue(func() bool {
	var name unix.Utsname
	var major, minor int
	if unix.Uname(&name) == nil {
		_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor) // else they stay 0
	}
	return major > 5 || major == 5 && minor >= 17
})

func sameDevice(a, b fs.FileInfo) bool {
	return a.Sys().(*syscall.Stat_t).Dev == b.Sys().(*syscall.Stat_t).Dev
}

func syncFileSystem(dir *os.File) error { return unix.Syncfs(int(dir.Fd())) }
