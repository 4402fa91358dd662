package tablefiles

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// readers is how many files a walk holds at once. Manifests aim at 8 MiB each.
const readers = 8

// Why a file that names others was not read, if it is not simply missing. No
// retry changes these, unlike a failure of the storage.
var (
	errDamaged    = problem.Invalid.Narrow("damaged")
	errOutOfReach = problem.Invalid.Narrow("out of reach")
)

// A walk goes from metadata down to data files, and reads each file once.
// Several goroutines call its functions.
type walk struct {
	w    *storage.Warehouse
	pace *Pace
	// found is told of each file. It may hear of a data or delete file many times.
	found func(context.Context, file) error
	// unread is told of a file that is missing, damaged or out of reach. The
	// walk goes on without it unless unread returns an error.
	unread func(file, error) error
	// skip, if set, picks files above the data files to pass over.
	skip func(file) bool
	// lenient makes a file that the server may not read one that is out of reach.
	lenient bool

	mu   sync.Mutex
	seen map[key]bool
}

// locate fills in where f lies.
func (k *walk) locate(f file) file {
	if l, err := storage.Parse(f.name); err == nil {
		if l.IsLocal() { // A key is read as it is spelled, doubled slashes and all.
			l = k.w.Canonical(l)
		}
		if k.w.Covers(l) {
			f.at = l
		}
	}
	return f
}

// meet reports a file above the data files, and adds it to queue, the first time only.
func (k *walk) meet(ctx context.Context, f file, queue *[]file) error {
	// Each list repeats most names of the one before, and to locate a name costs more than to read it.
	spelled := keyOf(storage.Location(f.name))
	k.mu.Lock()
	again := k.seen[spelled]
	k.mu.Unlock()
	if again {
		return nil
	}
	if f = k.locate(f); k.skip != nil && k.skip(f) {
		return nil
	}
	k.mu.Lock()
	if k.seen == nil {
		k.seen = map[key]bool{}
	}
	again = k.seen[f.key()]
	k.seen[f.key()], k.seen[spelled] = true, true
	if !again && queue != nil {
		*queue = append(*queue, f)
	}
	k.mu.Unlock()
	if again {
		return nil
	}
	return k.found(ctx, f)
}

// open hands the content of f to use.
func (k *walk) open(ctx context.Context, f file, use func([]byte) error) error {
	if f.at == "" {
		return k.unread(f, errOutOfReach.Errorf("it is outside the warehouse and every --allow-location"))
	}
	content, err := k.w.Read(ctx, f.at)
	if err == nil {
		done := k.pace.acquire()
		err = use(content)
		done()
		if !errors.Is(err, errDamaged) {
			return err
		}
	}
	switch {
	case errors.Is(err, storage.ErrSymlink), k.lenient && storage.Denied(err):
		return k.unread(f, errOutOfReach.Errorf("%w", err))
	case errors.Is(err, fs.ErrNotExist):
		return k.unread(f, err)
	case errors.Is(err, problem.Invalid), errors.Is(err, problem.TooLarge):
		return k.unread(f, errDamaged.Errorf("%w", err))
	}
	return err
}

func (k *walk) openAll(ctx context.Context, files []file, use func(context.Context, file, []byte) error) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(readers)
	for _, f := range files {
		g.Go(func() error {
			return k.open(ctx, f, func(content []byte) error { return use(ctx, f, content) })
		})
	}
	return g.Wait()
}

func readReferences(content []byte) (metadata.References, error) {
	refs, err := metadata.ReadReferences(content)
	if err != nil {
		err = errDamaged.Errorf("%w", err)
	}
	return refs, err
}

// start reads the current metadata file. If that is unread, it names nothing.
func (k *walk) start(ctx context.Context, l storage.Location) (metadata.References, error) {
	refs := metadata.References{GCEnabled: true}
	first := k.locate(file{name: string(l), kind: metadataFile})
	if err := k.meet(ctx, first, nil); err != nil {
		return refs, err
	}
	err := k.open(ctx, first, func(content []byte) error {
		read, err := readReferences(content)
		if err == nil {
			refs = read
		}
		return err
	})
	return refs, err
}

// A frontier is the files that have been met and not yet read.
type frontier struct{ previous, lists, manifests []file }

// table walks all that refs names. With history it also reads the earlier
// metadata files, which alone name the files of expired snapshots and the
// metadata files that have dropped out of the log.
func (k *walk) table(ctx context.Context, refs metadata.References, history bool) error {
	var next frontier
	if err := k.document(ctx, refs, 0, &next); err != nil {
		return err
	}
	for {
		if err := k.descend(ctx, &next); err != nil || !history || len(next.previous) == 0 {
			return err
		}
		previous := next.previous
		next = frontier{}
		err := k.openAll(ctx, previous, func(ctx context.Context, f file, content []byte) error {
			refs, err := readReferences(content)
			if err != nil {
				return err
			}
			return k.document(ctx, refs, f.age, &next)
		})
		if err != nil {
			return err
		}
	}
}

func (k *walk) document(ctx context.Context, refs metadata.References, age int, next *frontier) error {
	for _, name := range refs.Previous {
		if err := k.meet(ctx, file{name: name, kind: metadataFile, past: true, age: age + 1}, &next.previous); err != nil {
			return err
		}
	}
	for _, name := range refs.Statistics {
		if err := k.meet(ctx, file{name: name, kind: statisticsFile, past: age > 0}, nil); err != nil {
			return err
		}
	}
	for _, s := range refs.Snapshots {
		if err := k.snapshot(ctx, s, age > 0, next); err != nil {
			return err
		}
	}
	return nil
}

func (k *walk) snapshot(ctx context.Context, s metadata.SnapshotFiles, past bool, next *frontier) error {
	list := file{name: s.ManifestList, kind: manifestList, past: past}
	switch {
	case s.ManifestList == "":
		for _, name := range s.Manifests {
			if err := k.meet(ctx, file{name: name, kind: manifest, past: past}, &next.manifests); err != nil {
				return err
			}
		}
		return nil
	case s.KeyID != "":
		if err := k.meet(ctx, list, nil); err != nil {
			return err
		}
		return k.unread(k.locate(list), errOutOfReach.Errorf("it is encrypted"))
	}
	return k.meet(ctx, list, &next.lists)
}

// descend reads the frontier's manifest lists, and then its manifests.
func (k *walk) descend(ctx context.Context, next *frontier) error {
	err := k.openAll(ctx, next.lists, func(ctx context.Context, list file, content []byte) error {
		return readList(content, func(f file) error {
			f.past = list.past
			return k.meet(ctx, f, &next.manifests)
		})
	})
	if err != nil {
		return err
	}
	return k.openAll(ctx, next.manifests, func(ctx context.Context, m file, content []byte) error {
		return readManifest(m, content, func(f file) error { return k.found(ctx, k.locate(f)) })
	})
}

func unreadable(f file, cause error) error {
	return fmt.Errorf("the %s %s cannot be read: %w", f.kind, f.name, cause)
}
