package storage

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// ErrSymlink is the kind of error for a location that is reached through a
// symlink below its root.
var ErrSymlink = problem.Invalid.Narrow("symlink")

// A folder is an open directory that was reached through no symlink. It stays
// the same directory whatever is renamed or linked afterwards.
type folder struct {
	*os.Root
	at Location
}

// enter opens a folder in f. It returns errMissing if there is no such folder.
func (f folder) enter(name string) (folder, error) {
	at := f.at + "/" + Location(name)
	seen, err := f.Lstat(name)
	switch {
	case absent(err):
		return folder{}, errMissing
	case err != nil:
		return folder{}, err
	case seen.Mode()&fs.ModeSymlink != 0:
		return folder{}, ErrSymlink.Errorf("%s is a symlink, which is not followed: use its target, with --allow-location", at)
	case !seen.IsDir():
		return folder{}, errMissing
	}
	dir, err := f.OpenRoot(name)
	if absent(err) {
		return folder{}, errMissing
	} else if err != nil {
		return folder{}, err
	}
	// os.Root follows links that stay inside it, and one may just have been put here.
	if opened, err := dir.Stat("."); err != nil || !os.SameFile(seen, opened) {
		return folder{}, errors.Join(errors.New(string(at)+" changed while it was opened"), err, dir.Close())
	}
	return folder{dir, at}, nil
}

// each calls visit for the entries of f.
func (f folder) each(ctx context.Context, visit func(fs.FileInfo) error) error {
	dir, err := f.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	for ctx.Err() == nil {
		entries, err := dir.Readdir(BatchSize)
		if errors.Is(err, io.EOF) || absent(err) { // Another purge may have removed the folder.
			return nil
		} else if err != nil {
			return err
		}
		for _, entry := range entries {
			if err := visit(entry); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// A trail is the open folders from a root down to the last one asked for, so
// that going to a neighbour opens little.
type trail []folder

func (s localStore) trail() (*trail, error) {
	top, err := s.open()
	if err != nil {
		return nil, err
	}
	return &trail{{top, s.root}}, nil
}

func (t *trail) to(l Location) (folder, error) {
	for {
		last := (*t)[len(*t)-1]
		switch {
		case last.at == l:
			return last, nil
		case last.at.Contains(l):
			name, _, _ := strings.Cut(l.below(last.at), "/")
			next, err := last.enter(name)
			if err != nil {
				return folder{}, err
			}
			*t = append(*t, next)
		default:
			_ = last.Close()
			*t = (*t)[:len(*t)-1]
		}
	}
}

func (t *trail) close() {
	for _, f := range *t {
		_ = f.Close()
	}
}

// inFolder calls f with the folder l, if there is one.
func (s localStore) inFolder(l Location, f func(folder) error) error {
	t, err := s.trail()
	if err != nil {
		return err
	}
	defer t.close()
	dir, err := t.to(l)
	if err != nil {
		return unlessMissing(err)
	}
	return f(dir)
}

func unlessMissing(err error) error {
	if errors.Is(err, errMissing) {
		return nil
	}
	return err
}

func (s localStore) refuseSymlinks(l Location) error {
	if err := s.inFolder(l, func(folder) error { return nil }); !errors.Is(err, ErrNoRoot) {
		return err
	}
	return nil
}

func (s localStore) list(ctx context.Context, l Location, visit func(Object) error) error {
	return s.inFolder(l, func(f folder) error { return f.list(ctx, visit) })
}

func (f folder) list(ctx context.Context, visit func(Object) error) error {
	return f.each(ctx, func(entry fs.FileInfo) error {
		if !entry.IsDir() {
			return visit(localObject(f.at+"/"+Location(entry.Name()), entry))
		}
		if entry.Name() == copiesName {
			return nil
		}
		sub, err := f.enter(entry.Name())
		if err != nil {
			return unlessMissing(err)
		}
		defer sub.Close()
		return sub.list(ctx, visit)
	})
}

func (s localStore) remove(ctx context.Context, files []Location) ([]Location, error) {
	t, err := s.trail()
	if err != nil {
		return files, err
	}
	defer t.close()
	for i, l := range files {
		dir, err := t.to(l.Dir())
		if err == nil {
			err = ctx.Err()
		}
		if err == nil {
			err = dir.Remove(l.Base())
		}
		if unlessMissing(err) != nil && !absent(err) {
			return files[i:], err
		}
	}
	return nil, nil
}

func (s localStore) prune(ctx context.Context, l Location, keep []Location) error {
	if l == s.root {
		return s.inFolder(l, func(f folder) error { return f.pruneBelow(ctx, keep) })
	}
	return s.inFolder(l.Dir(), func(parent folder) error {
		if err := parent.prune(ctx, l.Base(), keep); err != nil {
			return err
		}
		// A purge ends here, and a power cut must not bring its files back.
		return syncDir(parent.Open("."))
	})
}

// prune removes the folder name from f if, once pruned itself, it is empty.
func (f folder) prune(ctx context.Context, name string, keep []Location) error {
	sub, err := f.enter(name)
	if err != nil {
		return unlessMissing(err)
	}
	err = errors.Join(sub.pruneBelow(ctx, keep), sub.Close())
	if err != nil || within(sub.at, keep) || slices.ContainsFunc(keep, sub.at.Contains) {
		return err
	}
	// "Not empty" is an fs.ErrExist.
	if err := f.Remove(name); err != nil && !errors.Is(err, fs.ErrExist) && !absent(err) {
		return err
	}
	return nil
}

func (f folder) pruneBelow(ctx context.Context, keep []Location) error {
	if within(f.at, keep) {
		return nil
	}
	var subs []string
	err := f.each(ctx, func(entry fs.FileInfo) error {
		if entry.IsDir() && entry.Name() != copiesName {
			subs = append(subs, entry.Name())
		}
		return nil
	})
	for i := 0; err == nil && i < len(subs); i++ {
		err = f.prune(ctx, subs[i], keep)
	}
	return err
}
