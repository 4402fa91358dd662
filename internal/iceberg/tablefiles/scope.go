// Package tablefiles finds, counts and removes the files of an Iceberg table or
// view. It knows nothing of the catalog, which says what it may touch.
//
// A purge reads the metadata and every manifest before it removes anything, and
// then lists the table's folders. So it removes and counts only files that are
// there, at their real sizes, and a second run finds just what the first one left.
package tablefiles

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/storage"
)

// A Scope says whose files are meant, and which of them must stay. A file goes
// if the table owns it and no other table names it. Locations have their canonical spelling.
type Scope struct {
	MetadataFile storage.Location
	Folders      []Folder // no file elsewhere is removed
	// Only, if not nil, are the files that are meant, in place of all that MetadataFile leads to.
	Only []Reference
	// Recorded, if set, visits files that the table is known to have named,
	// although the metadata that led to them may be gone.
	Recorded func(ctx context.Context, visit func(Reference)) error
	// NamedByOthers returns the reason for each of the files that another table names.
	// It is asked only about files in a [Folder.Shared].
	NamedByOthers func(context.Context, []storage.Location) (map[storage.Location]string, error)
	// Neighbours are other tables' locations inside the folders. There the table owns only what it names.
	Neighbours []Spared
	// Spared are locations at and below which nothing is removed.
	Spared []Spared
	// KeepAll, if not empty, is the reason why every file stays. The files are
	// then only counted.
	KeepAll string
	// Except are files to which KeepAll does not apply.
	Except map[storage.Location]bool
	// Log, if set, is told of files before they are removed. It may hear of one twice.
	Log  func(context.Context, []Removed) error
	Pace *Pace
}

// Removed is one file that a purge removes.
type Removed struct {
	Location storage.Location `json:"location"`
	What     string           `json:"what"`
	Bytes    int64            `json:"bytes"`
}

// A Folder is one of the table's own locations.
type Folder struct {
	Location storage.Location
	// Allocated says that the catalog made it for the table, which owns whatever is in it.
	// In any other the table owns the files that it names and that are no older than OwnedSince.
	Allocated  bool
	OwnedSince time.Time
	// Shared says that other tables name files in it.
	Shared bool
}

// Spared is a location, and the reason why files in it stay.
type Spared struct {
	Location storage.Location
	Reason   string
}

// reasons finds the reason that applies to a file, by the folders above it.
type reasons map[storage.Location]string

func byLocation(all []Spared) reasons {
	r := reasons{}
	for _, s := range all {
		r[s.Location] = s.Reason
	}
	return r
}

func (r reasons) of(l storage.Location) string {
	for len(r) > 0 {
		if reason := r[l]; reason != "" || l == l.Dir() {
			return reason
		}
		l = l.Dir()
	}
	return ""
}

// inFolder reports whether l lies in a folder that fits.
func (s *Scope) inFolder(l storage.Location, fits func(Folder) bool) bool {
	return slices.ContainsFunc(s.Folders, func(f Folder) bool { return fits(f) && f.Location.Contains(l) })
}

func (s *Scope) inside(l storage.Location) bool {
	return s.inFolder(l, func(Folder) bool { return true })
}

func (s *Scope) allocated(l storage.Location) bool {
	return s.inFolder(l, func(f Folder) bool { return f.Allocated })
}

func (s *Scope) shared(l storage.Location) bool {
	return s.inFolder(l, func(f Folder) bool { return f.Shared })
}

// outermost returns the locations that, listed once each, show every folder.
func (s *Scope) outermost() []storage.Location {
	var outer []storage.Location
	for _, f := range s.Folders {
		nested := s.inFolder(f.Location, func(o Folder) bool { return o.Location != f.Location })
		if !nested && !slices.Contains(outer, f.Location) {
			outer = append(outer, f.Location)
		}
	}
	return outer
}

// clockSkew is how far a storage's clock may lag this machine's.
const clockSkew = time.Minute

// OwnedSince returns the [Folder.OwnedSince] of a table that takes a location now.
//
// The allowance for clock skew must not hand the table what a stranger has just
// written. So the time is also after that of each file seen there, by the storage's
// own clock, and OwnedSince returns only once that clock has had time to tick.
func OwnedSince(ctx context.Context, w *storage.Warehouse, l storage.Location) (time.Time, error) {
	now := time.Now()
	newest := now.Add(-clockSkew)
	_, err := sample(ctx, w, l, storage.BatchSize, func(o storage.Object) {
		if o.Modified.After(newest) && o.Modified.Before(now.Add(clockSkew)) {
			newest = o.Modified
		}
	})
	// S3 tells the time in seconds, and Linux's file systems lag by up to a hundredth of one.
	since, lag := newest.Truncate(time.Second).Add(time.Second), time.Duration(0)
	if l.IsLocal() {
		since, lag = newest.Truncate(time.Microsecond).Add(time.Microsecond), 20*time.Millisecond
	}
	time.Sleep(min(time.Until(since.Add(lag)), time.Second))
	return since, err
}

// Empty reports whether there is no file under l.
func Empty(ctx context.Context, w *storage.Warehouse, l storage.Location) (bool, error) {
	return sample(ctx, w, l, 0, func(storage.Object) {})
}

var errEnough = errors.New("enough files were listed")

// sample visits up to limit files under l, and reports whether that was all of them.
func sample(ctx context.Context, w *storage.Warehouse, l storage.Location, limit int, visit func(storage.Object)) (all bool, err error) {
	err = w.List(ctx, l, func(o storage.Object) error {
		if limit--; limit < 0 {
			return errEnough
		}
		visit(o)
		return nil
	})
	switch {
	case errors.Is(err, errEnough):
		return false, nil
	case errors.Is(err, storage.ErrNoRoot): // The first write makes it.
		return true, nil
	}
	return err == nil, err
}
