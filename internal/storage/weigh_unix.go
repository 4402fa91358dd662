//go:build unix

package storage

import (
	"io/fs"
	"syscall"
)

// lastLink reports whether a file has no other name.
func lastLink(file fs.FileInfo) bool {
	stat, ok := file.Sys().(*syscall.Stat_t)
	return ok && stat.Nlink == 1
}
