//go:build !unix

package storage

import (
	"os"
	"path/filepath"
)

// link makes a hard link between two open folders.
func link(from *os.File, name string, to *os.File, newName string) error {
	return os.Link(filepath.Join(from.Name(), name), filepath.Join(to.Name(), newName))
}
