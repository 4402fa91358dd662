package tablefiles

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// A Census tells the files that a table needs from those that only its past has named.
type Census struct {
	needed map[key]bool
	// Expired are the latter, each once, without metadata files.
	Expired []Reference
	// Damaged is set if Expired may lack some, because a file that lists them is there and cannot be read.
	Damaged error
}

// Needs reports whether the table needs a file.
func (c *Census) Needs(l storage.Location) bool { return c.needed[keyOf(l)] }

// TakeCensus visits what a table needs, and then reads what has ended: the earlier parts of ended and,
// if that has a metadata file, every file that its log leads to. It fails unless it can tell all that is needed.
func TakeCensus(ctx context.Context, w *storage.Warehouse, pace *Pace, needed, ended Reach, visit func(Reference)) (*Census, error) {
	c := &Census{needed: map[key]bool{}}
	t := newTracer(w, pace, func(ref Reference) error {
		c.needed[keyOf(ref.Location)] = true
		visit(ref)
		return nil
	})
	gaps, err := t.reach(ctx, needed)
	if gaps.Missing {
		gaps.Lost = cmp.Or(gaps.Lost, fmt.Errorf("%s is missing", gaps.File))
	}
	if cause := cmp.Or(gaps.Lost, gaps.Unreadable); err == nil && cause != nil {
		err = problem.Conflict.Errorf("cannot tell which files the table needs: %s", cause.Error())
	}
	if err != nil {
		return nil, err
	}

	expired := map[key]bool{}
	unread := func(f file, cause error) error {
		if !errors.Is(cause, errDamaged) || f.kind == metadataFile {
			return nil
		}
		there, err := w.Recovering(nil).Exists(ctx, f.at)
		t.mu.Lock()
		defer t.mu.Unlock()
		if there {
			c.Damaged = problem.Conflict.Errorf("%s; repair it, or remove it to give up the files that only it names, and retry", unreadable(f, cause).Error())
		}
		return err
	}
	past := &walk{w: w, pace: pace, unread: unread, found: func(_ context.Context, f file) error {
		t.mu.Lock()
		defer t.mu.Unlock()
		if id := f.key(); f.at != "" && f.kind != metadataFile && !c.needed[id] && !expired[id] {
			expired[id], c.Expired = true, append(c.Expired, Reference{Location: f.at, Kind: f.kind})
		}
		return nil
	}}
	// A manifest that is needed names nothing that is not, apart from what its snapshot deleted, which an expired one added.
	past.skip = func(f file) bool { return f.kind != metadataFile && c.needed[f.key()] }
	err = past.table(ctx, ended.Earlier, false)
	for _, name := range append(ended.EarlierFiles, ended.MetadataFile) {
		if err == nil && name != "" {
			refs, failure := past.start(ctx, storage.Location(name))
			err = cmp.Or(failure, past.table(ctx, refs, name == ended.MetadataFile))
		}
	}
	return c, err
}
