//go:build unix

package storage

import (
	"errors"
	"os"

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
