package tablefiles

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/storage"
)

const (
	maxExamples = 5
	// MaxListed is how many missing files [VerifyAll] names.
	MaxListed = 1000
	// listAbove is how many files are looked for one by one. Past that, the
	// table's location is listed: one call to S3 shows a thousand files.
	listAbove = 16
)

// Missing says what a table lacks. In a [storage.Warehouse.Recovering] view, that is what could not be brought back.
type Missing struct {
	Count     int64    // files that are missing, or damaged so that they cannot be read
	Examples  []string // a few of them
	Unchecked int64    // files outside the roots, behind a symlink or encrypted
	// Lists counts those of the missing files that list others, and Data all the data and delete files that were looked for.
	Lists, Data int64
}

// Describe says how much of the table is missing, as in "all 12 of its data files are missing".
func (m Missing) Describe() string {
	verb := english.PluralWord(int(min(m.Count, 2)), "is", "are")
	switch count := humanize.Comma(m.Count); {
	case m.Lists > 0:
		return fmt.Sprintf("%s of its files %s missing or damaged, and more may be, since that includes metadata which lists the others", count, verb)
	case m.Data == 1:
		return "its only data file is missing"
	case m.Count >= m.Data:
		return fmt.Sprintf("all %s of its data files are missing", count)
	default:
		return fmt.Sprintf("%s of its %s data files %s missing", count, humanize.Comma(m.Data), verb)
	}
}

// Verify looks for the metadata file and for the files of the current snapshot.
// It opens no data file. An error means that it could not look.
func Verify(ctx context.Context, w *storage.Warehouse, metadataFile storage.Location) (Missing, error) {
	v := newVerifier(w, maxExamples)
	refs, err := v.start(ctx, metadataFile)
	if err != nil || refs.Current == nil {
		return v.missing, err
	}
	return v.verify(ctx, metadata.References{Location: refs.Location, Snapshots: []metadata.SnapshotFiles{*refs.Current}})
}

// VerifyAll is [Verify] for every snapshot, and for the statistics.
func VerifyAll(ctx context.Context, w *storage.Warehouse, metadataFile storage.Location) (Missing, error) {
	v := newVerifier(w, MaxListed)
	refs, err := v.start(ctx, metadataFile)
	if err != nil {
		return Missing{}, err
	}
	return v.verify(ctx, refs)
}

// VerifySnapshots is [Verify] for any snapshots of the table at a location, which no metadata file need list.
func VerifySnapshots(ctx context.Context, w *storage.Warehouse, location string, snapshots []metadata.SnapshotFiles) (Missing, error) {
	return newVerifier(w, maxExamples).verify(ctx, metadata.References{Location: location, Snapshots: snapshots})
}

type verifier struct {
	*walk
	plain    *storage.Warehouse // which brings nothing back
	examples int
	listing  func() (map[key]bool, error)
	listed   storage.Location // set by listing

	mu      sync.Mutex
	checked map[key]bool
	absent  []storage.Location // to be brought back together
	missing Missing
}

func newVerifier(w *storage.Warehouse, examples int) *verifier {
	v := &verifier{plain: w.Recovering(nil), examples: examples, checked: map[key]bool{}}
	v.walk = &walk{w: w, found: v.check, unread: v.lack}
	return v
}

func (v *verifier) verify(ctx context.Context, refs metadata.References) (Missing, error) {
	v.listing = sync.OnceValues(func() (map[key]bool, error) { return v.list(ctx, refs.Location) })
	err := v.table(ctx, refs, false)
	if err == nil {
		err = v.recover(ctx, v.absent)
	}
	if err != nil {
		return Missing{}, err
	}
	if slices.Sort(v.missing.Examples); v.missing.Count > 0 {
		v.missing.Data = int64(len(v.checked))
	}
	return v.missing, nil
}

func (v *verifier) list(ctx context.Context, location string) (map[key]bool, error) {
	present := map[key]bool{}
	at, err := v.w.Resolve(location)
	if err != nil {
		return present, nil //nolint:nilerr // Each file is then looked for by itself.
	}
	v.listed = at
	return present, v.w.List(ctx, at, func(o storage.Object) error {
		present[keyOf(o.Location)] = true
		return nil
	})
}

func (v *verifier) check(ctx context.Context, f file) error {
	if f.past || f.kind > deleteFile && f.kind != statisticsFile {
		return nil // The walk reads the others, and says if it cannot.
	}
	id := f.key()
	v.mu.Lock()
	again := v.checked[id] // Many deletion vectors share one file.
	v.checked[id] = true
	many := len(v.checked) > listAbove
	v.mu.Unlock()
	switch {
	case again:
		return nil
	case f.at == "":
		return v.lack(f, errOutOfReach)
	case many:
		present, err := v.listing()
		if err != nil || present[id] {
			return err
		}
		if v.listed.Contains(f.at) {
			return v.noteAbsent(ctx, f.at)
		}
	}
	_, err := v.plain.Stat(ctx, f.at)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return v.noteAbsent(ctx, f.at)
	case errors.Is(err, storage.ErrSymlink):
		return v.lack(f, errOutOfReach)
	}
	return err
}

func (v *verifier) noteAbsent(ctx context.Context, l storage.Location) error {
	v.mu.Lock()
	var batch []storage.Location
	if v.absent = append(v.absent, l); len(v.absent) == storage.BatchSize {
		batch, v.absent = v.absent, nil
	}
	v.mu.Unlock()
	return v.recover(ctx, batch)
}

func (v *verifier) recover(ctx context.Context, absent []storage.Location) error {
	lost, err := v.w.Recover(ctx, absent)
	for i := 0; err == nil && i < len(lost); i++ {
		cause := fs.ErrNotExist
		if lost[i].IsLocal() { // A file that the listing lacks may lie behind a symlink.
			_, cause = v.plain.Stat(ctx, lost[i])
		}
		switch {
		case errors.Is(cause, fs.ErrNotExist):
			err = v.lack(file{name: string(lost[i])}, cause)
		case errors.Is(cause, storage.ErrSymlink):
			err = v.lack(file{}, errOutOfReach)
		default:
			err = cause
		}
	}
	return err
}

func (v *verifier) lack(f file, cause error) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if errors.Is(cause, errOutOfReach) {
		v.missing.Unchecked++
		return nil
	}
	if v.missing.Count++; f.kind > deleteFile {
		v.missing.Lists++
	}
	if errors.Is(cause, errDamaged) {
		f.name += " (damaged)"
	}
	if len(v.missing.Examples) < v.examples {
		v.missing.Examples = append(v.missing.Examples, f.name)
	}
	return nil
}
