package storage

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"io/fs"
	"slices"
	"sync"
)

// An undeleter is a root that may still have what a client has deleted: as safety copies, or as old versions.
type undeleter interface {
	// undelete brings files back, tells r of each, and returns those that it does not have.
	undelete(ctx context.Context, r *Recovery, owner string, files []Location) (lost []Location, err error)
	// readDeleted returns errMissing if it does not have the file.
	readDeleted(ctx context.Context, owner string, l Location) ([]byte, error)
}

// A Recovery brings back the deleted files of one owner, and counts them.
type Recovery struct {
	Owner string
	// Others, if set, returns further owners who may have copies of some files.
	Others func(context.Context, []Location) ([]string, error)
	// DryRun brings nothing back: a file that could be is read where it is, and counts as present.
	DryRun bool

	mu    sync.Mutex
	files map[uint64]struct{}
	times int64
}

var recoverySeed = maphash.MakeSeed()

func (r *Recovery) note(l Location) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.files == nil {
		r.files = map[uint64]struct{}{}
	}
	r.files[maphash.String(recoverySeed, string(l))] = struct{}{}
	r.times++
}

// Count returns how many files have been brought back, and how many times: more, if some were deleted again.
func (r *Recovery) Count() (files, times int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return int64(len(r.files)), r.times
}

// Recovering returns a view of w in which a file that is found missing by
// [Warehouse.Read] or [Warehouse.Stat], or given to [Warehouse.Recover], comes back if it can.
func (w *Warehouse) Recovering(r *Recovery) *Warehouse {
	view := *w
	view.recovery = r
	return &view
}

// HasRecovered reports whether this view has brought back any file, or found that it could.
func (w *Warehouse) HasRecovered() bool {
	if w.recovery == nil {
		return false
	}
	files, _ := w.recovery.Count()
	return files > 0
}

// Recover brings back files that seem to be missing, and returns those that it could not.
// Outside a [Warehouse.Recovering] view, that is all of them.
func (w *Warehouse) Recover(ctx context.Context, files []Location) (lost []Location, err error) {
	slices.Sort(files)
	err = w.eachKeeper(ctx, &files, func(u undeleter, at Location, owner string) error {
		return w.call(ctx, "bring back files in", at, func(store) error {
			left, err := u.undelete(ctx, w.recovery, owner, files)
			if err == nil {
				files = left
			}
			return err
		})
	})
	return files, err
}

// eachKeeper calls try for each place that may have one of the files, for as long as any is left.
func (w *Warehouse) eachKeeper(ctx context.Context, files *[]Location, try func(u undeleter, at Location, owner string) error) (err error) {
	if w.recovery == nil {
		return nil
	}
	for owners, asked := []string{w.recovery.Owner}, false; len(owners) > 0; owners = owners[1:] {
		for _, r := range w.roots {
			// S3's versions are nobody's in particular.
			if u, ok := r.store.(undeleter); ok && (r.IsLocal() || !asked) && slices.ContainsFunc(*files, r.Contains) {
				if err := try(u, r.Location, owners[0]); err != nil {
					return err
				}
			}
		}
		if !asked && w.recovery.Others != nil && slices.ContainsFunc(*files, Location.IsLocal) {
			others, err := w.recovery.Others(ctx, *files)
			if err != nil {
				return err
			}
			owners, asked = append(owners, others...), true
		}
	}
	return nil
}

// readRecovered reads a file that has been found missing, or returns missing.
func (w *Warehouse) readRecovered(ctx context.Context, l Location, missing error) (data []byte, err error) {
	left := []Location{l}
	err = w.eachKeeper(ctx, &left, func(u undeleter, _ Location, owner string) error {
		err := w.call(ctx, "read", l, func(store) (err error) {
			data, err = u.readDeleted(ctx, owner, l)
			return err
		})
		if err == nil {
			left = nil
		} else if errors.Is(err, fs.ErrNotExist) || Denied(err) {
			return nil
		}
		return err
	})
	if err != nil || left != nil {
		return nil, cmp.Or(err, missing)
	}
	if w.recovery.DryRun {
		w.recovery.note(l)
		return data, nil
	}
	if left, err = w.Recover(ctx, []Location{l}); err != nil || len(left) > 0 {
		return nil, cmp.Or(err, missing)
	}
	return data, nil
}
