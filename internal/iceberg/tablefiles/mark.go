package tablefiles

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/reprieve-project/reprieve/internal/storage"
)

// A mark is what a job knows of one file.
type mark struct {
	kind    kind
	needed  bool // a snapshot needs it, and no listing has shown it yet
	outside bool // it lies in none of the folders, and has been counted as kept
	removed bool // it has been counted as removed
}

// A loan is a file in the table's folders that a borrower refers to.
type loan struct {
	kind     kind
	borrower int32 // an index of Scope.Borrowers
}

// markTable learns which files are the table's.
func (j *job) markTable(ctx context.Context) error {
	k := &walk{w: j.w, pace: j.Pace, found: j.markFile, unread: j.skip}
	refs, err := k.start(ctx, j.MetadataFile)
	if err != nil {
		return err
	}
	if j.KeepAll == "" && !refs.GCEnabled {
		// The metadata stays too: without it, a second run would take the data for leftovers.
		j.KeepAll = keptNoGC
	}
	// An allocated folder is cleared whole, so there the history would add nothing.
	history := slices.ContainsFunc(j.Folders, func(p Folder) bool { return !j.allocated(p.Location) })
	return k.table(ctx, refs, history)
}

func (j *job) markFile(ctx context.Context, f file) error {
	id, owned := f.key(), f.at != "" && j.owns(f.at.Collapsed())
	if !owned && f.size == 0 && f.at != "" && !f.past {
		// Only manifests declare sizes.
		o, err := j.w.Stat(ctx, f.at)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil && !errors.Is(err, storage.ErrSymlink) {
			return err
		}
		f.size = o.Size
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	m, known := j.marks[id]
	m.kind = f.kind
	switch {
	case owned:
		if !known {
			j.report.named++
		}
		if !f.past && !m.needed && f.kind <= deleteFile {
			m.needed = true
			j.report.unseen++
		}
		if f.kind == metadataFile {
			j.ages[id] = f.age
		}
	case !f.past && !m.outside:
		m.outside = true
		j.report.outside.Keep(f.kind.tally(1, f.size), keptOutside, f.name)
	}
	j.marks[id] = m
	return nil
}

// skip decides whether the job can do without one of the table's files.
func (j *job) skip(f file, cause error) error {
	if errors.Is(cause, errDamaged) && j.KeepAll == "" {
		return fmt.Errorf("%w; repair it, or remove it to give up the files that only it names, and retry", unreadable(f, cause))
	}
	if !f.past {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.report.unlisted(f, cause)
	}
	return nil
}

// markLoans learns which files in the table's folders the borrowers refer to.
func (j *job) markLoans(ctx context.Context) error {
	if j.KeepAll != "" {
		return nil
	}
	for i, b := range j.Borrowers {
		k := &walk{w: j.w, pace: j.Pace, unread: func(f file, cause error) error {
			// The borrower cannot reach a file through a missing manifest either.
			// But the catalog may hold a copy of its metadata file.
			if errors.Is(cause, fs.ErrNotExist) && f.kind != metadataFile {
				return nil
			}
			return fmt.Errorf("%w; repair that table, or drop and purge it, and retry", unreadable(f, cause))
		}}
		k.found = func(_ context.Context, f file) error {
			if f.at != "" && j.owns(f.at.Collapsed()) {
				j.mu.Lock()
				defer j.mu.Unlock()
				j.loans[f.key()] = loan{f.kind, int32(i)}
			}
			return nil
		}
		refs, err := k.start(ctx, b.MetadataFile)
		if err == nil {
			err = k.table(ctx, refs, false)
		}
		if err != nil {
			return fmt.Errorf("find the files that must stay (%s): %w", b.Reason, err)
		}
	}
	return nil
}
