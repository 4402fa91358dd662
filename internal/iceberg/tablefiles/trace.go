package tablefiles

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// A Reference is a file that a table needs.
type Reference struct {
	// Location has its canonical spelling. It may be outside every root.
	Location storage.Location
	Kind     Kind
	// Logged says that it is an earlier metadata file, and Carried that an earlier snapshot added it.
	Logged, Carried bool
}

// MetadataReference returns the reference to a metadata file.
func MetadataReference(l storage.Location) Reference {
	return Reference{Location: l, Kind: metadataFile}
}

// Gaps say why a trace may have missed files.
type Gaps struct {
	// Missing says that a manifest or a manifest list is gone. No reader gets past it either.
	Missing bool
	// Lost is set if the metadata file itself is gone.
	Lost error
	// Unreadable is set if a file is there, but is damaged, encrypted or out of reach.
	Unreadable error
	// File is one of the files in question.
	File string
}

// A tracer is a walk that reports references, one at a time. It may report one many times.
type tracer struct {
	*walk
	mu   sync.Mutex
	gaps Gaps
}

func newTracer(w *storage.Warehouse, pace *Pace, found func(Reference) error) *tracer {
	t := &tracer{}
	t.walk = &walk{w: w, pace: pace, lenient: true, unread: t.noteGap, found: func(_ context.Context, f file) error {
		l, err := storage.Parse(withoutDots(f.name))
		if err != nil || f.past && f.kind != metadataFile {
			return nil // No purge can reach a file of such a name.
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		return found(Reference{w.Canonical(l), f.kind, f.past, f.carried})
	}}
	return t
}

// withoutDots resolves "." and "..", as a file system and Hadoop's S3A do for a reader.
func withoutDots(name string) string {
	if !strings.Contains(name, "/.") {
		return name
	}
	start := strings.IndexByte(name, '/')
	start = len(name) - len(strings.TrimLeft(name[start:], "/"))
	return name[:start] + path.Clean(name[start:])
}

func (t *tracer) noteGap(f file, cause error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.gaps.Unreadable == nil {
		t.gaps.File = f.name
	}
	switch {
	case !errors.Is(cause, fs.ErrNotExist):
		t.gaps.Unreadable = cmp.Or(t.gaps.Unreadable, unreadable(f, cause))
	case f.kind == metadataFile:
		t.gaps.Lost = unreadable(f, cause)
	default:
		t.gaps.Missing = true
	}
	return nil
}

// A Reach is what a table needs: the files of its current metadata, and those that a rewind could bring back.
type Reach struct {
	MetadataFile string // empty if there is none
	// Earlier has snapshots and statistics that commits have removed, and EarlierFiles metadata files that alone tell of more.
	Earlier      metadata.References
	EarlierFiles []string
}

// Trace reports the files in a reach, and reads each manifest once. An error means that the storage failed.
func Trace(ctx context.Context, w *storage.Warehouse, pace *Pace, reach Reach, found func(Reference) error) (Gaps, error) {
	return newTracer(w, pace, found).reach(ctx, reach)
}

func (t *tracer) reach(ctx context.Context, reach Reach) (gaps Gaps, err error) {
	if reach.MetadataFile != "" {
		if err := t.version(ctx, reach.MetadataFile); err != nil {
			return gaps, err
		}
	}
	// What is missing of the past has only shortened it.
	gaps = t.gaps
	err = t.table(ctx, reach.Earlier, false)
	for i := 0; err == nil && i < len(reach.EarlierFiles); i++ {
		err = t.version(ctx, reach.EarlierFiles[i])
	}
	if t.gaps.Unreadable != nil {
		gaps.Unreadable, gaps.File = t.gaps.Unreadable, t.gaps.File
	}
	return gaps, err
}

func (t *tracer) version(ctx context.Context, metadataFile string) error {
	refs, err := t.start(ctx, storage.Location(metadataFile))
	if err != nil {
		return err
	}
	return t.table(ctx, refs, false)
}

// TraceAddition reports the files that commits have added to a table, and reads only their new manifests.
func TraceAddition(ctx context.Context, w *storage.Warehouse, pace *Pace, a metadata.Addition, found func(Reference) error) (Gaps, error) {
	known := &walk{w: w, lenient: true, pace: pace, unread: func(file, error) error { return nil }, found: func(context.Context, file) error { return nil }}
	var lists []file
	for _, name := range a.Inherited {
		if !slices.ContainsFunc(a.Snapshots, func(s metadata.SnapshotFiles) bool { return s.ManifestList == name }) {
			lists = append(lists, known.locate(file{name: name, kind: manifestList}))
		}
	}
	err := known.openAll(ctx, lists, func(ctx context.Context, _ file, content []byte) error {
		return readList(content, func(f file) error { return known.meet(ctx, f, nil) })
	})
	if err != nil {
		return Gaps{}, err
	}
	t := newTracer(w, pace, found)
	t.seen = known.seen
	err = t.table(ctx, metadata.References{Statistics: a.Statistics, Snapshots: a.Snapshots}, false)
	return t.gaps, err
}

// Condition sums up a file that could not be read, so that a repair can be noticed without reading the whole table again.
func Condition(ctx context.Context, w *storage.Warehouse, name string) (condition string, err error) {
	k := &walk{w: w, lenient: true, unread: func(_ file, cause error) error {
		condition = map[bool]string{true: "missing", false: "out of reach"}[errors.Is(cause, fs.ErrNotExist)]
		return nil
	}}
	err = k.open(ctx, k.locate(file{name: name}), func(content []byte) error {
		condition = fmt.Sprintf("%x", sha256.Sum256(content))
		return nil
	})
	return condition, err
}
