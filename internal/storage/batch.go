package storage

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// A Batch is new files in the warehouse's own root that one sync makes durable. It is safe for concurrent use.
type Batch struct {
	w *Warehouse
	// root is open from before the first write, so that its sync reports every failure since, also of a disk that was pulled.
	root *os.File
	info fs.FileInfo
}

// NewBatch returns nil unless the warehouse is on a file system of this machine that can be synced as a whole.
func (w *Warehouse) NewBatch() *Batch {
	if !w.root.IsLocal() {
		return nil
	}
	root, err := os.Open(w.root.path())
	if err != nil {
		return nil // [Warehouse.Create] makes the root, or says what is wrong with it.
	}
	if info, err := root.Stat(); err == nil && syncsAsWhole(root) {
		return &Batch{w, root, info}
	}
	_ = root.Close()
	return nil
}

// Create is [Warehouse.Create], but leaves the sync to [Batch.Sync] if it can, and reports whether it has.
func (b *Batch) Create(ctx context.Context, l Location, data []byte) (unsynced bool, err error) {
	err = b.w.call(ctx, "write", l, func(s store) error {
		own := localStore{b.w.root}
		if s != own {
			return s.create(ctx, l, data)
		}
		return own.inDir(l.Dir(), func(dir *os.Root) (bool, error) {
			info, err := dir.Stat(".")
			unsynced = err == nil && sameDevice(info, b.info)
			return !unsynced, writeNew(dir, l.Base(), data, !unsynced)
		})
	})
	return unsynced, err
}

// Sync makes the files durable, and ends the batch. After an error any of them may be lost, even if it still reads whole.
func (b *Batch) Sync(ctx context.Context) error {
	defer b.root.Close()
	return b.w.call(ctx, "sync", b.w.root, func(store) error { return syncFileSystem(b.root) })
}

// Rewrite durably writes a local file of a batch that was never synced. It writes in place,
// which mends the file's safety copies too, and does not disturb a reader if the file was whole.
func (w *Warehouse) Rewrite(ctx context.Context, l Location, data []byte) error {
	return w.call(ctx, "rewrite", l, func(s store) error {
		local, ok := s.(localStore)
		if !ok {
			return errors.New("it is not a local file")
		}
		return local.inDir(l.Dir(), func(dir *os.Root) (bool, error) {
			f, err := dir.OpenFile(l.Base(), os.O_WRONLY|os.O_CREATE|syscall.O_NONBLOCK, fileMode)
			if err != nil {
				return false, err
			}
			_, err = f.Write(data)
			return true, errors.Join(err, f.Truncate(int64(len(data))), f.Sync(), f.Close())
		})
	})
}
