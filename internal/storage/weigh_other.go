//go:build !unix

package storage

import "io/fs"

// lastLink reports whether a file is known to have no other name. A listing does not tell here.
func lastLink(fs.FileInfo) bool { return false }
