package tablefiles

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/storage"
)

// Many tables may share one data path. To list it would cost a purge as much as
// all of them together, so there the table's files are looked for one by one.

const (
	// maxLookedFor is the number of files above which a listing is cheaper anyway.
	maxLookedFor = 20_000
	lookers      = 32
)

// remember notes a file that the table names in a shared folder. The job's mutex is held.
func (j *job) remember(l storage.Location) {
	if len(j.inShared) <= maxLookedFor && (j.Only != nil || j.shared(l)) {
		j.inShared = append(j.inShared, l)
	}
}

// findCrowded picks the folders that hold far more of other tables' files than of this one's.
func (j *job) findCrowded(ctx context.Context) error {
	for _, folder := range j.outermost() {
		unfit := func(f Folder) bool { return j.Only == nil && folder.Contains(f.Location) && (f.Allocated || !f.Shared) }
		if len(j.inShared) > maxLookedFor || slices.ContainsFunc(j.Folders, unfit) {
			continue
		}
		files := slices.DeleteFunc(slices.Clone(j.inShared), func(l storage.Location) bool { return !folder.Contains(l) })
		all, err := sample(ctx, j.w, folder, len(files)+storage.BatchSize, func(storage.Object) {})
		if errors.Is(err, storage.ErrSymlink) || all {
			continue
		} else if err != nil {
			return err
		}
		if folder.IsLocal() {
			for _, l := range files {
				files = append(files, checksumOf(l))
			}
		}
		j.crowded[folder] = append([]storage.Location{}, files...)
	}
	return nil
}

// list is [storage.Warehouse.List], but shows only the table's own files in a crowded folder.
func (j *job) list(ctx context.Context, folder storage.Location, visit func(storage.Object) error) error {
	files, crowded := j.crowded[folder]
	if !crowded {
		return j.w.List(ctx, folder, visit)
	}
	var mu sync.Mutex
	present := []storage.Location{}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(lookers)
	for _, l := range files {
		g.Go(func() error {
			o, err := j.w.Stat(ctx, l)
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			} else if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			present = append(present, l)
			return visit(o)
		})
	}
	err := g.Wait()
	j.crowded[folder] = present
	return err
}
