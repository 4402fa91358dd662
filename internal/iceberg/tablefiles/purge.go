package tablefiles

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/storage"
)

const (
	progressEvery = time.Second
	// maxPasses leaves room for a late writer: an undisturbed purge lists three times.
	maxPasses = 8
)

// Plan returns the receipt that [Purge] would give now. It changes nothing.
func Plan(ctx context.Context, w *storage.Warehouse, s Scope) (ledger.Receipt, error) {
	j := newJob(w, s)
	j.dry = true
	if err := j.run(ctx); err != nil {
		return ledger.Receipt{}, err
	}
	return j.report.receipt(), nil
}

// Purge removes the table's files, and succeeds only once a listing shows none
// that should have gone. After a failure, all that remains can still be found
// from s, and the receipt says what was done.
//
// sofar is the last saved progress of an interrupted run. progress gets the
// receipt so far before the first file goes and then about once a second, one
// call at a time, and its error stops the purge.
func Purge(
	ctx context.Context, w *storage.Warehouse, s Scope, sofar ledger.Receipt, progress func(ledger.Receipt) error,
) (ledger.Receipt, error) {
	j := newJob(w, s)
	j.report.earlier, j.progress = sofar, progress

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	done := make(chan struct{})
	var reporting sync.WaitGroup
	reporting.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(progressEvery):
			}
			if err := j.save(); err != nil {
				stop(err)
				return
			}
		}
	})
	err := j.run(ctx)
	close(done)
	reporting.Wait()
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if err != nil && j.removing.Swap(false) {
		_ = j.save() // at worst, exact counts are called a lower bound
	}
	return j.report.receipt(), err
}

// A job is one run of a purge or a plan.
type job struct {
	Scope
	w                  *storage.Warehouse
	dry                bool
	spared, neighbours reasons
	// crowded has the table's files in each folder that is not listed.
	crowded map[storage.Location][]storage.Location

	saving   sync.Mutex
	progress func(ledger.Receipt) error
	// removing says that files may go at any moment, and announce has that saved.
	removing atomic.Bool
	announce func() error

	mu       sync.Mutex
	files    map[key]fileState
	ages     map[key]int // of metadata files
	inShared []storage.Location
	report   report
	expected int64
}

func newJob(w *storage.Warehouse, s Scope) *job {
	j := &job{
		Scope: s, w: w, spared: byLocation(s.Spared), neighbours: byLocation(s.Neighbours),
		files: map[key]fileState{}, ages: map[key]int{}, crowded: map[storage.Location][]storage.Location{},
	}
	j.announce = sync.OnceValue(func() error {
		j.removing.Store(true)
		return j.save()
	})
	j.Folders = nil
	for _, f := range s.Folders {
		if w.Covers(f.Location) {
			j.Folders = append(j.Folders, f)
		} else {
			j.report.noteFile("The location %s is outside the warehouse and every --allow-location: its files stay.", f.Location)
		}
	}
	return j
}

func (j *job) save() error {
	if j.progress == nil {
		return nil
	}
	j.saving.Lock()
	defer j.saving.Unlock()
	j.mu.Lock()
	r := j.report.receipt()
	// If this is the last that is saved, the next run must know that it is not the whole story.
	r.LowerBound = r.LowerBound || j.removing.Load()
	if done, _ := r.TotalRemoved(ledger.FileUnit); j.expected > 0 {
		r.Expected = max(j.expected, done)
	}
	j.mu.Unlock()
	return j.progress(r)
}

func (j *job) run(ctx context.Context) error {
	if err := j.learnNames(ctx); err != nil {
		return err
	}
	if err := j.findCrowded(ctx); err != nil {
		return err
	}
	j.mu.Lock()
	if j.KeepAll == "" {
		j.expected = max(j.report.named, j.report.earlier.Expected)
	}
	j.mu.Unlock()

	p, err := j.clear(ctx)
	if err != nil || j.KeepAll != "" && len(j.Except) == 0 {
		return err
	}
	others := slices.AppendSeq(slices.Collect(maps.Keys(j.spared)), maps.Keys(j.neighbours))
	for _, folder := range j.outermost() {
		j.mu.Lock()
		if folder.IsLocal() {
			j.report.notes.Note(noteLocal)
		} else {
			j.report.notes.Note(noteS3)
		}
		j.mu.Unlock()
		// Where someone else keeps files, an empty folder may be theirs too.
		if !j.dry && j.Only == nil && !slices.Contains(p.foreign, folder) && j.spared.of(folder) == "" && j.crowded[folder] == nil {
			if err := j.w.Prune(ctx, folder, others...); err != nil {
				return err
			}
		}
	}
	return nil
}

// clear sweeps until a listing shows nothing to remove, and returns that pass.
func (j *job) clear(ctx context.Context) (*pass, error) {
	for n := 1; ; n++ {
		p, err := j.sweep(ctx, n == maxPasses)
		if err != nil {
			return nil, err
		}
		j.mu.Lock()
		if n == 1 && !p.linked { // What was not seen may lie behind the link.
			j.report.noteAbsent()
		}
		unsaved := len(j.report.outside.Kept) > 0 || len(j.report.notes.Notes) > 0
		j.mu.Unlock()

		switch {
		case p.lower == 0 && len(p.upper) == 0:
			return p, nil
		case n == maxPasses:
			return nil, queue.ErrEndless.Errorf(
				"files keep appearing under %v after they are removed: stop whatever still writes there", j.outermost())
		case j.dry:
			return p, j.removeUpper(ctx, p.upper)
		case p.lower > 0:
			// Some file systems skip entries when others are removed during a
			// listing. So look again while the manifests can still name them.
			continue
		case unsaved:
			// Once the manifests are gone, no later run could find these things out.
			if err := j.save(); err != nil {
				return nil, err
			}
		}
		if err := j.removeUpper(ctx, p.upper); err != nil {
			return nil, err
		}
	}
}
