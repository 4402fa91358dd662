//go:build !linux

package storage

import (
	"errors"
	"io/fs"
	"os"
)

// Only Linux syncs a whole file system and says whether that worked, so there are no batches here.

func syncsAsWhole(*os.File) bool { return false }

func sameDevice(_, _ fs.FileInfo) bool { return false }

func syncFileSystem(*os.File) error { return errors.ErrUnsupported }
