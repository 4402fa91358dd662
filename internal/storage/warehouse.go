// Package storage reads, writes, lists and removes files under a few
// configured roots, on the local file system and on S3, and nowhere else.
//
// An error is [fs.ErrNotExist] only when the file is certainly missing. A
// missing bucket or root folder, a denied call and an outage are all
// [problem.Unavailable].
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
)

const (
	// BatchSize is the most files that one call to the storage removes.
	BatchSize = 1000

	maxRead  = 256 << 20
	markName = ".reprieve-mark"
)

// Config says where the files are.
type Config struct {
	Root    string   // a location, or a relative path
	Allowed []string // further roots, spelled likewise
	S3      S3Config
}

// An Object is a stored file.
type Object struct {
	Location Location
	Size     int64
	Modified time.Time
	Symlink  bool // the object is the link itself, never its target
}

// A store is one root. Its callers have checked that each location lies in it.
type store interface {
	read(ctx context.Context, l Location) ([]byte, error)
	stat(ctx context.Context, l Location) (Object, error)
	create(ctx context.Context, l Location, data []byte) error
	replace(ctx context.Context, l Location, data []byte) error
	makeDir(l Location) error
	refuseSymlinks(l Location) error
	list(ctx context.Context, l Location, visit func(Object) error) error
	// remove takes at most BatchSize files, and returns those that may remain.
	remove(ctx context.Context, files []Location) ([]Location, error)
	prune(ctx context.Context, l Location, keep []Location) error
}

type root struct {
	Location
	store
}

// A Warehouse is a set of roots. It is safe for concurrent use.
type Warehouse struct {
	root      Location
	roots     []root // innermost first
	aliases   []alias
	client    map[string]string
	intercept Interceptor
	recovery  *Recovery
}

// Open returns the warehouse that c describes. It creates nothing, and makes no
// call to the storage.
func Open(ctx context.Context, c Config) (*Warehouse, error) {
	w := &Warehouse{}
	var buckets *s3Store
	for _, s := range append([]string{c.Root}, c.Allowed...) {
		l, err := parseRoot(s)
		if err != nil {
			return nil, err
		}
		if l.IsLocal() {
			w.roots = append(w.roots, root{l, localStore{l}})
			continue
		}
		if buckets == nil {
			if buckets, err = openS3(ctx, c.S3); err != nil {
				return nil, err
			}
			w.client = buckets.clientConfig()
		}
		w.roots = append(w.roots, root{l, buckets})
	}
	w.root, w.aliases = w.roots[0].Location, aliasesOf(w.roots)
	slices.SortStableFunc(w.roots, func(a, b root) int { return len(b.Location) - len(a.Location) })
	return w, nil
}

func parseRoot(s string) (Location, error) {
	if s != "" && !strings.Contains(s, ":") || filepath.IsAbs(s) {
		abs, err := filepath.Abs(s)
		if err != nil {
			return "", fmt.Errorf("find the folder %s: %w", s, err)
		}
		s = abs
	}
	return parseUnambiguous(s)
}

// parseUnambiguous refuses "//" in a key. Stores and clients disagree on what it
// names, so two such locations could be one folder without seeming so.
func parseUnambiguous(s string) (Location, error) {
	l, err := Parse(s)
	if err == nil && l.Collapsed() != l {
		return "", problem.Invalid.Errorf("location %q has a doubled slash: write %s", s, l.Collapsed())
	}
	return l, err
}

// Root returns the location under which new tables go.
func (w *Warehouse) Root() Location { return w.root }

// Mark returns the location of the ledger's mark, by which a stale database is
// noticed. [Warehouse.Remove] refuses it.
func (w *Warehouse) Mark() Location { return w.root.Join(markName) }

// IsMark reports whether l is the mark of this warehouse or of any other.
func (l Location) IsMark() bool { return l.Base() == markName }

// ClientConfig returns the properties with which an Iceberg client reaches the
// same S3 service. They hold no secret.
func (w *Warehouse) ClientConfig() map[string]string {
	config := map[string]string{}
	maps.Copy(config, w.client)
	return config
}

// Covers reports whether l lies in one of the roots.
func (w *Warehouse) Covers(l Location) bool {
	_, err := w.rootOf(l)
	return err == nil
}

func (w *Warehouse) rootOf(l Location) (*root, error) {
	if !l.hasDots() {
		for i := range w.roots {
			if w.roots[i].Contains(l) {
				return &w.roots[i], nil
			}
		}
	}
	return nil, problem.Invalid.Errorf(
		"location %s is outside the warehouse %s: start the server with --allow-location to use it", l, w.root)
}

// Resolve parses a location that a client asks for. It must lie strictly under
// the warehouse's root, or in an allowed root, with no symlink on the way down.
// It returns the [Warehouse.Canonical] spelling.
func (w *Warehouse) Resolve(s string) (Location, error) {
	spelled, err := parseUnambiguous(s)
	if err != nil {
		return "", err
	}
	r, err := w.rootOf(spelled)
	l := w.Canonical(spelled)
	hidden, hides := w.hiddenRootIn(l)
	switch {
	case err != nil:
		return "", err
	case l.Contains(w.root):
		return "", problem.Invalid.Errorf(
			"location %s holds the whole warehouse: use a folder below %s, or one under an --allow-location", l, w.root)
	case hides:
		return "", problem.Invalid.Errorf("location %s holds %s, through a symlink: use a folder below that, or beside it", l, hidden)
	case l.inCopies():
		return "", problem.Invalid.Errorf("location %s uses the name %s, which is reserved", l, copiesName)
	case l.IsMark() || w.Mark().Contains(l):
		return "", problem.Invalid.Errorf("location %s uses the name %s, which is reserved", l, markName)
	}
	if err := r.refuseSymlinks(spelled); err != nil {
		return "", failure("check", l, err)
	}
	return l, nil
}

// Read returns the content of a file of up to 256 MiB.
func (w *Warehouse) Read(ctx context.Context, l Location) (data []byte, err error) {
	err = w.call(ctx, "read", l, func(s store) error {
		data, err = s.read(ctx, l)
		// An unmounted warehouse has lost its mark, and a new one has none yet.
		if l == w.Mark() && errors.Is(err, ErrNoRoot) {
			return errMissing
		}
		return err
	})
	if w.recovery != nil && errors.Is(err, fs.ErrNotExist) {
		return w.readRecovered(ctx, l, err)
	}
	return data, err
}

// Stat describes a file.
func (w *Warehouse) Stat(ctx context.Context, l Location) (o Object, err error) {
	err = w.call(ctx, "look for", l, func(s store) error {
		o, err = s.stat(ctx, l)
		return err
	})
	if w.recovery != nil && errors.Is(err, fs.ErrNotExist) {
		if lost, failure := w.Recover(ctx, []Location{l}); failure != nil || len(lost) == 0 {
			return Object{Location: l}, failure
		}
	}
	return o, err
}

// Exists reports whether there is a file at l.
func (w *Warehouse) Exists(ctx context.Context, l Location) (bool, error) {
	_, err := w.Stat(ctx, l)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// Create durably writes a new file, and the folders above it. The name must be
// one that nobody else uses or reads until Create returns.
func (w *Warehouse) Create(ctx context.Context, l Location, data []byte) error {
	return w.call(ctx, "create", l, func(s store) error { return s.create(ctx, l, data) })
}

// Replace durably writes a file. A reader sees the old content or the new.
func (w *Warehouse) Replace(ctx context.Context, l Location, data []byte) error {
	return w.call(ctx, "replace", l, func(s store) error { return s.replace(ctx, l, data) })
}

// MakeDir makes a local folder and those above it. S3 needs none.
func (w *Warehouse) MakeDir(ctx context.Context, l Location) error {
	return w.call(ctx, "make the folder", l, func(s store) error { return s.makeDir(l) })
}

// List calls visit for each file below l, one at a time and in no set order. It
// follows no symlink, and shows no safety copy. A missing folder is empty. An error from visit ends the
// listing and is returned as it is.
func (w *Warehouse) List(ctx context.Context, l Location, visit func(Object) error) error {
	var stopped error
	err := w.call(ctx, "list", l, func(s store) error {
		return s.list(ctx, l, func(o Object) error {
			stopped = visit(o)
			return stopped
		})
	})
	if stopped != nil {
		return stopped
	}
	return err
}

// Remove removes files, one batch after another. A missing file counts as
// removed. A symlink is removed itself, and nothing is removed through one.
// With an error, Remove returns the files that may remain.
func (w *Warehouse) Remove(ctx context.Context, files []Location) (left []Location, err error) {
	roots := make([]*root, len(files))
	for i, l := range files {
		if roots[i], err = w.rootOf(l); err != nil {
			return files, err
		}
		if l.IsMark() || l.inCopies() || l == roots[i].Location {
			return files, problem.Invalid.Errorf("%s belongs to a warehouse, and is never removed", l)
		}
	}
	for len(files) > 0 {
		n := 1
		for n < min(len(files), BatchSize) && roots[n] == roots[0] {
			n++
		}
		left = files[:n]
		err := w.call(ctx, "remove files from", files[0].Dir(), func(s store) (err error) {
			left, err = s.remove(ctx, files[:n])
			return err
		})
		if err != nil {
			return slices.Concat(left, files[n:]), err
		}
		files, roots = files[n:], roots[n:]
	}
	return nil, nil
}

// Prune removes the folders at and below l that hold no file; on S3, their
// marker objects. It leaves the roots, and whatever is in or above keep.
func (w *Warehouse) Prune(ctx context.Context, l Location, keep ...Location) error {
	keep = slices.Clone(keep)
	for _, r := range w.roots {
		if r.Location != l && l.Contains(r.Location) {
			keep = append(keep, r.Location)
		}
	}
	return w.call(ctx, "remove empty folders from", l, func(s store) error { return s.prune(ctx, l, keep) })
}

// An Interceptor runs in place of each call to the storage, which it makes by
// calling do. Tests inject faults with it.
type Interceptor func(op string, l Location, do func() error) error

// Intercepted returns a view of w whose calls to the storage go through f.
func (w *Warehouse) Intercepted(f Interceptor) *Warehouse {
	view := *w
	view.intercept = f
	return &view
}

func (w *Warehouse) call(ctx context.Context, op string, l Location, f func(store) error) error {
	r, err := w.rootOf(l)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if w.intercept != nil {
		return failure(op, l, w.intercept(op, l, func() error { return f(r.store) }))
	}
	return failure(op, l, f(r.store))
}

// errMissing is how a store says that a file is certainly missing.
var errMissing = errors.New("missing")

func failure(op string, l Location, err error) error {
	var kind *problem.Kind
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errMissing):
		return fmt.Errorf("%s %s: %w", op, l, fs.ErrNotExist)
	case errors.As(err, &kind):
		return fmt.Errorf("%s %s: %w", op, l, err)
	case errors.Is(err, fs.ErrNotExist):
		// Something else is missing, such as a credentials file. Callers must
		// not take that for the file.
		return problem.Unavailable.Errorf("%s %s: %s", op, l, err.Error())
	}
	return problem.Unavailable.Errorf("%s %s: %w", op, l, err)
}

func readSized(r io.Reader, size int64) ([]byte, error) {
	if size > maxRead {
		return nil, problem.TooLarge.Errorf("the file is larger than %d MiB", maxRead>>20)
	}
	data := make([]byte, size)
	_, err := io.ReadFull(r, data)
	return data, err
}

func within(l Location, folders []Location) bool {
	return slices.ContainsFunc(folders, func(f Location) bool { return f.Contains(l) })
}
