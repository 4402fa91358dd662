package tablefiles

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"

	"github.com/reprieve-project/reprieve/internal/storage"
)

const (
	maxExamples = 5
	// listAbove is how many files are looked for one by one. Past that, the
	// table's location is listed: one call to S3 shows a thousand files.
	listAbove = 16
)

// Missing says what a table lacks.
type Missing struct {
	Count     int64    // files that are missing, or damaged so that they cannot be read
	Examples  []string // a few of them
	Unchecked int64    // files outside the roots, behind a symlink or encrypted
}

// Verify looks for the metadata file and for the files of the current snapshot.
// It opens no data file. An error means that it could not look.
func Verify(ctx context.Context, w *storage.Warehouse, metadataFile storage.Location) (Missing, error) {
	l := &verifier{w: w}
	k := &walk{w: w, found: l.found, unread: l.unread}
	refs, err := k.start(ctx, metadataFile)
	if err != nil || refs.Current == nil {
		return l.missing, err
	}

	l.seen = map[key]bool{}
	l.listing = sync.OnceValues(func() (map[key]bool, error) { return l.list(ctx, refs.Location) })
	var next frontier
	if err := k.snapshot(ctx, *refs.Current, false, &next); err != nil {
		return Missing{}, err
	}
	if err := k.descend(ctx, &next); err != nil {
		return Missing{}, err
	}
	slices.Sort(l.missing.Examples)
	return l.missing, nil
}

type verifier struct {
	w       *storage.Warehouse
	listing func() (map[key]bool, error)
	listed  storage.Location // set by listing

	mu      sync.Mutex
	seen    map[key]bool
	missing Missing
}

func (l *verifier) list(ctx context.Context, location string) (map[key]bool, error) {
	present := map[key]bool{}
	at, err := l.w.Resolve(location)
	if err != nil {
		return present, nil //nolint:nilerr // Each file is then looked for by itself.
	}
	l.listed = at
	return present, l.w.List(ctx, at, func(o storage.Object) error {
		present[keyOf(o.Location)] = true
		return nil
	})
}

func (l *verifier) found(ctx context.Context, f file) error {
	if f.kind > deleteFile || f.past {
		return nil // The walk reads the others, and says if it cannot.
	}
	id := f.key()
	l.mu.Lock()
	again := l.seen[id] // Many deletion vectors share one file.
	l.seen[id] = true
	many := len(l.seen) > listAbove
	l.mu.Unlock()
	switch {
	case again:
		return nil
	case f.at == "":
		return l.unread(f, errOutOfReach)
	case many:
		present, err := l.listing()
		if err != nil || present[id] {
			return err
		}
		// A local file that the listing lacks may lie behind a symlink.
		if !f.at.IsLocal() && l.listed.Contains(f.at) {
			return l.unread(f, fs.ErrNotExist)
		}
	}
	_, err := l.w.Stat(ctx, f.at)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return l.unread(f, err)
	case errors.Is(err, storage.ErrSymlink):
		return l.unread(f, errOutOfReach)
	}
	return err
}

func (l *verifier) unread(f file, cause error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if errors.Is(cause, errOutOfReach) {
		l.missing.Unchecked++
		return nil
	}
	l.missing.Count++
	if errors.Is(cause, errDamaged) {
		f.name += " (damaged)"
	}
	if len(l.missing.Examples) < maxExamples {
		l.missing.Examples = append(l.missing.Examples, f.name)
	}
	return nil
}
