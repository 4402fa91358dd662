package tablefiles

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"

	"github.com/reprieve-project/reprieve/internal/storage"
)

// A fileState is what a job knows of one of the table's files.
type fileState struct {
	kind    Kind
	needed  bool // a snapshot needs it, and no listing has shown it yet
	outside bool // it lies in none of the folders, and has been counted as kept
	removed bool // it has been counted as removed
}

// learnNames learns which files the table names.
func (j *job) learnNames(ctx context.Context) error {
	if j.Only != nil {
		for _, ref := range j.Only {
			if err := j.learnFile(ctx, file{name: string(ref.Location), at: ref.Location, kind: ref.Kind, past: true}); err != nil {
				return err
			}
		}
		return nil
	}
	k := &walk{w: j.w, pace: j.Pace, found: j.learnFile, unread: j.skip}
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
	if err := k.table(ctx, refs, history); err != nil {
		return err
	}
	return j.learnRecorded(ctx)
}

func (j *job) learnFile(ctx context.Context, f file) error {
	id, owned := f.key(), f.at != "" && j.inside(f.at.Collapsed())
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
	m, known := j.files[id]
	m.kind = f.kind
	switch {
	case owned:
		if !known {
			j.report.named++
			j.remember(f.at)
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
	j.files[id] = m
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

// learnRecorded adds the files that only the catalog's records still tell of.
func (j *job) learnRecorded(ctx context.Context) error {
	if j.Recorded == nil {
		return nil
	}
	return j.Recorded(ctx, func(ref Reference) {
		j.mu.Lock()
		defer j.mu.Unlock()
		id := keyOf(ref.Location)
		if _, known := j.files[id]; !known && j.inside(ref.Location) {
			j.files[id] = fileState{kind: ref.Kind}
			j.remember(ref.Location)
			if ref.Kind == metadataFile {
				j.ages[id] = math.MaxInt
			}
		}
	})
}
