package tablefiles

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// removers is how many batches of files are being removed at once.
const removers = 8

// A target is a file that is there, and is to go.
type target struct {
	id   key
	at   storage.Location
	size int64
	kind Kind
	age  int
}

// A pass is one listing of the folders.
type pass struct {
	kept    ledger.Receipt
	lower   int                // how many data, delete and other files it removed
	upper   []target           // the files that name others, which wait for those
	foreign []storage.Location // the folders that hold someone else's files
	linked  bool               // it met a symlink
	// stranded says that a file stays which a later purge could find only
	// through the table's metadata.
	stranded bool
}

// sweep lists the folders, and removes the files that name no others as it
// goes. The last pass only looks.
func (j *job) sweep(ctx context.Context, last bool) (*pass, error) {
	p := &pass{}
	r := j.remover(ctx)
	var err error
	for _, folder := range j.outermost() {
		var batch []storage.Object
		flush := func() error {
			targets, err := j.judgeAll(r.ctx, p, folder, batch)
			batch = batch[:0]
			for _, t := range targets {
				if t.kind >= manifest {
					p.upper = append(p.upper, t)
				} else if p.lower++; !last && err == nil {
					err = r.add(t)
				}
			}
			return err
		}
		err = j.list(r.ctx, folder, func(o storage.Object) error {
			if batch = append(batch, o); len(batch) < storage.BatchSize {
				return nil
			}
			return flush()
		})
		if err == nil {
			err = flush()
		}
		if errors.Is(err, storage.ErrSymlink) {
			j.mu.Lock()
			j.report.noteFile("The location %s is reached through a symlink, which is not followed: its files stay.", folder)
			j.mu.Unlock()
			p.stranded, p.linked, p.foreign, err = true, true, append(p.foreign, folder), nil
		}
		if err != nil {
			break
		}
	}
	if err := cmp.Or(r.wait(), err); err != nil {
		return nil, err
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	// The files that were not seen may lie behind the link.
	if p.stranded || p.linked && len(p.foreign) > 0 && j.report.unseen > 0 {
		for _, t := range p.upper {
			p.kept.Keep(t.kind.tally(1, t.size), keptLeading, string(t.at))
		}
		p.upper = nil
	}
	j.report.inside = p.kept
	return p, nil
}

// removeUpper removes the files that name others, one level after another: a
// retry needs each to find the level below. The current metadata file is last.
func (j *job) removeUpper(ctx context.Context, files []target) error {
	order := func(a, b target) int { return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(b.age, a.age)) }
	slices.SortFunc(files, order)
	for batch := range slices.Chunk(files, storage.BatchSize) {
		if err := j.log(ctx, batch); err != nil {
			return err
		}
	}
	for len(files) > 0 {
		r := j.remover(ctx)
		var err error
		for first := files[0]; err == nil && len(files) > 0 && order(first, files[0]) == 0; files = files[1:] {
			err = r.add(files[0])
		}
		if err := cmp.Or(r.wait(), err); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) log(ctx context.Context, batch []target) error {
	if j.Log == nil || j.dry {
		return nil
	}
	files := make([]Removed, len(batch))
	for i, t := range batch {
		files[i] = Removed{t.at, t.kind.String(), t.size}
	}
	return j.Log(ctx, files)
}

// A remover removes files in parallel batches, and counts those that went.
type remover struct {
	*job
	ctx   context.Context // ends when a batch fails
	whole context.Context // does not, so that the batches under way are counted
	group *errgroup.Group
	batch []target
}

func (j *job) remover(ctx context.Context) *remover {
	g, untilFailure := errgroup.WithContext(ctx)
	g.SetLimit(removers)
	return &remover{job: j, ctx: untilFailure, whole: ctx, group: g}
}

func (r *remover) add(t target) error {
	if r.batch = append(r.batch, t); len(r.batch) == storage.BatchSize {
		r.flush()
	}
	return r.ctx.Err()
}

func (r *remover) wait() error {
	r.flush()
	return cmp.Or(r.group.Wait(), r.whole.Err())
}

func (r *remover) flush() {
	if batch := r.batch; len(batch) > 0 && r.ctx.Err() == nil {
		r.group.Go(func() error { return r.remove(batch) })
	}
	r.batch = nil
}

func (r *remover) remove(batch []target) (err error) {
	var left []storage.Location
	if !r.dry {
		if err := r.announce(); err != nil {
			return err
		}
		if batch[0].kind < manifest { // The others have been logged together.
			if err := r.log(r.whole, batch); err != nil {
				return err
			}
		}
		files := make([]storage.Location, len(batch))
		for i, t := range batch {
			files[i] = t.at
		}
		if files[0].IsLocal() { // S3 does the work on its own cores
			defer r.Pace.acquire()()
		}
		left, err = r.w.Remove(r.whole, files)
	}
	remains := make(map[storage.Location]bool, len(left))
	for _, l := range left {
		remains[l] = true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.unanswered = r.report.unanswered || errors.Is(err, storage.ErrUnanswered)
	for _, t := range batch {
		if !remains[t.at] {
			r.report.count(t.kind, 1, t.size)
			r.files[t.id] = fileState{kind: t.kind, removed: true}
		}
	}
	return err
}
