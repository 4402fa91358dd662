package storage

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
)

// A safety copy is a hard link to a local file, by which the file outlives a
// client's delete. Each owner has its own, in ROOT/.reprieve-copies/OWNER, named
// by a hash of the file's path below the root. So one owner's copies can go
// whatever the others need, and a root can be moved.

const copiesName = ".reprieve-copies"

type copyID [16]byte

func (s localStore) copyID(l Location) copyID {
	sum := sha256.Sum256([]byte(l.below(s.root)))
	return copyID(sum[:16])
}

func (id copyID) String() string { return hex.EncodeToString(id[:]) }

func (s localStore) copiesOf(owner string) Location { return s.root.Join(copiesName, owner) }

// inCopies reports whether l is, or lies in, the folder of some root's safety copies.
func (l Location) inCopies() bool { return strings.Contains(string(l)+"/", "/"+copiesName+"/") }

// A Refusal counts the files of one root that could not be given a copy.
type Refusal struct {
	Root  Location
	Files []Location
	Cause error
}

// Copy gives local files a safety copy, unless they have one or are missing. It ignores any others.
func (w *Warehouse) Copy(ctx context.Context, owner string, files []Location) (refused []Refusal) {
	for s, files := range w.byLocalRoot(files) {
		r := Refusal{Root: s.root}
		err := w.call(ctx, "copy files in", files[0], func(store) (err error) {
			r.Files, r.Cause, err = s.copy(ctx, owner, files)
			return err
		})
		if err != nil {
			r.Files, r.Cause = files, err
		}
		if len(r.Files) > 0 {
			refused = append(refused, r)
		}
	}
	return refused
}

// byLocalRoot groups local files by their innermost root, each group in order.
func (w *Warehouse) byLocalRoot(files []Location) map[localStore][]Location {
	groups := map[localStore][]Location{}
	for _, l := range files {
		if r, err := w.rootOf(l); err == nil && l.IsLocal() && l != r.Location && !l.inCopies() {
			groups[localStore{r.Location}] = append(groups[localStore{r.Location}], l)
		}
	}
	for _, group := range groups {
		slices.Sort(group)
	}
	return groups
}

// localRoots returns them innermost first. A copy is in the root that was innermost when it was made.
func (w *Warehouse) localRoots() (all []localStore) {
	for _, r := range w.roots {
		if r.IsLocal() && !slices.Contains(all, localStore{r.Location}) {
			all = append(all, localStore{r.Location})
		}
	}
	return all
}

// HasLocalRoot reports whether any file can have a safety copy.
func (w *Warehouse) HasLocalRoot() bool { return len(w.localRoots()) > 0 }

// RemoveCopies removes an owner's copies of some files.
func (w *Warehouse) RemoveCopies(ctx context.Context, owner string, files []Location) error {
	for s, files := range w.byLocalRoot(files) {
		var copies []Location
		for _, l := range files {
			copies = append(copies, s.copiesOf(owner).Join(s.copyID(l).String()))
		}
		err := w.call(ctx, "remove copies from", files[0], func(store) error {
			_, err := s.remove(ctx, copies)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Copies is a listing of one owner's safety copies.
type Copies struct {
	// Unlisted are the folders that the server may not look in.
	Unlisted []Location

	w     *Warehouse
	owner string
	sizes map[localStore]map[copyID]int64
	// last has the size of each copy that is all that is left of its file.
	last map[lastCopy]int64
}

type lastCopy struct {
	store localStore
	id    copyID
}

// ListCopies lists an owner's safety copies. A root that is not mounted has none.
func (w *Warehouse) ListCopies(ctx context.Context, owner string) (*Copies, error) {
	c := &Copies{w: w, owner: owner, sizes: map[localStore]map[copyID]int64{}, last: map[lastCopy]int64{}}
	for _, s := range w.localRoots() {
		err := w.call(ctx, "list copies in", s.root, func(store) error {
			return s.inFolder(s.copiesOf(owner), func(f folder) error {
				c.sizes[s] = map[copyID]int64{}
				return f.each(ctx, func(entry fs.FileInfo) error {
					if id, err := hex.DecodeString(entry.Name()); err == nil && len(id) == len(copyID{}) {
						if c.sizes[s][copyID(id)] = entry.Size(); onlyLink(entry) {
							c.last[lastCopy{s, copyID(id)}] = entry.Size()
						}
					}
					return nil
				})
			})
		})
		if errors.Is(err, fs.ErrPermission) {
			c.Unlisted = append(c.Unlisted, s.copiesOf(owner))
		} else if err != nil && !errors.Is(err, ErrNoRoot) {
			return nil, err
		}
	}
	return c, nil
}

// CopyOwners returns the owners that have copies in some root that the server can look in.
func (w *Warehouse) CopyOwners(ctx context.Context) (owners []string, err error) {
	for _, s := range w.localRoots() {
		err := w.call(ctx, "list copies in", s.root, func(store) error {
			return s.inFolder(s.root.Join(copiesName), func(f folder) error {
				return f.each(ctx, func(entry fs.FileInfo) error {
					if entry.IsDir() {
						owners = append(owners, entry.Name())
					}
					return nil
				})
			})
		})
		if err != nil && !errors.Is(err, ErrNoRoot) && !errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
	}
	slices.Sort(owners)
	return slices.Compact(owners), nil
}

// Has reports whether the listing has a copy of l.
func (c *Copies) Has(l Location) bool {
	for s, sizes := range c.sizes {
		if s.root.Contains(l) {
			if _, has := sizes[s.copyID(l)]; has {
				return true
			}
		}
	}
	return false
}

// AnyLast reports whether some copy was all that was left of its file, when it was listed.
func (c *Copies) AnyLast() bool { return len(c.last) > 0 }

// TakeLast reports, once, that the copy of l was such a one, and its size.
func (c *Copies) TakeLast(l Location) (size int64, last bool) {
	for s := range c.sizes {
		if s.root.Contains(l) {
			at := lastCopy{s, s.copyID(l)}
			if size, last = c.last[at]; last {
				delete(c.last, at)
				break
			}
		}
	}
	return size, last
}

// Spare takes the copy of l out of the listing.
func (c *Copies) Spare(l Location) {
	for s, sizes := range c.sizes {
		if s.root.Contains(l) {
			delete(sizes, s.copyID(l))
		}
	}
}

// Total counts the copies in the listing.
func (c *Copies) Total() (count, bytes int64) {
	for _, sizes := range c.sizes {
		for _, size := range sizes {
			count, bytes = count+1, bytes+size
		}
	}
	return count, bytes
}

// Give makes another owner a copy of each of some files that has one in the listing, also where the file itself is gone.
func (c *Copies) Give(ctx context.Context, to string, files []Location) error {
	for s := range c.sizes {
		var ids []copyID
		for _, l := range files {
			if s.root.Contains(l) {
				ids = append(ids, s.copyID(l))
			}
		}
		if err := c.w.call(ctx, "copy files in", s.root, func(store) error { return s.give(c.owner, to, ids) }); err != nil {
			return err
		}
	}
	return nil
}

// Move makes all the copies in the listing another owner's.
func (c *Copies) Move(ctx context.Context, to string) error {
	for s, sizes := range c.sizes {
		ids := slices.Collect(maps.Keys(sizes))
		if err := c.w.call(ctx, "copy files in", s.root, func(store) error { return s.give(c.owner, to, ids) }); err != nil {
			return err
		}
	}
	return c.Remove(ctx, true)
}

// Remove removes the copies in the listing. With whole, it also removes their folder if that is then empty.
func (c *Copies) Remove(ctx context.Context, whole bool) error {
	for s, sizes := range c.sizes {
		dir := s.copiesOf(c.owner)
		for ids := range slices.Chunk(slices.Collect(maps.Keys(sizes)), BatchSize) {
			copies := make([]Location, len(ids))
			for i, id := range ids {
				copies[i] = dir.Join(id.String())
			}
			err := c.w.call(ctx, "remove copies from", s.root, func(store) error {
				_, err := s.remove(ctx, copies)
				return err
			})
			if err != nil {
				return err
			}
		}
		if whole {
			if err := c.w.call(ctx, "remove copies from", s.root, func(store) error { return s.prune(ctx, dir, nil) }); err != nil {
				return err
			}
		}
	}
	return nil
}
