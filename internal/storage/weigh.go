package storage

import (
	"context"
	"errors"
	"io/fs"
	"runtime"
)

// WeighCopies returns, by owner, the bytes of the safety copies whose files are gone. The other copies take no room.
// It looks at every copy. A root that is not mounted has none.
func (w *Warehouse) WeighCopies(ctx context.Context) (map[string]int64, error) {
	weights := map[string]int64{}
	if runtime.GOOS == "windows" { // where a listing does not count a file's links
		return weights, nil
	}
	for _, s := range w.localRoots() {
		weigh := func(owner fs.FileInfo) error {
			if !owner.IsDir() {
				return nil
			}
			return s.inFolder(s.copiesOf(owner.Name()), func(f folder) error {
				return f.each(ctx, func(entry fs.FileInfo) error {
					if entry.Mode().IsRegular() && entry.Size() > 0 && onlyLink(entry) {
						weights[owner.Name()] += entry.Size()
					}
					return nil
				})
			})
		}
		err := s.inFolder(s.root.Join(copiesName), func(f folder) error { return f.each(ctx, weigh) })
		if err != nil && !errors.Is(err, ErrNoRoot) {
			return nil, failure("weigh copies in", s.root, err)
		}
	}
	return weights, nil
}
