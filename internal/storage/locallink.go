package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
)

// A copy has the permissions of its file, but not the protection of the folders above that.
const copiesMode = 0o700

// A linker makes links between the folders of one root, and keeps the last ones open.
type linker struct {
	localStore
	trail  *trail
	copies *os.File
	dir    *os.File
	dirAt  Location
}

// linker opens an owner's copies. Unless it may create their folder, it returns errMissing if there is none.
func (s localStore) linker(owner string, create bool) (*linker, error) {
	t, err := s.trail()
	if err != nil {
		return nil, err
	}
	k := &linker{localStore: s, trail: t}
	if k.copies, err = k.openFolder(s.copiesOf(owner)); errors.Is(err, errMissing) && create {
		if err = makeCopiesFolder((*t)[0].Root, s.copiesOf(owner).below(s.root)); err == nil {
			k.copies, err = k.openFolder(s.copiesOf(owner))
		}
	}
	if err != nil {
		t.close()
		return nil, err
	}
	return k, nil
}

// makeCopiesFolder returns errMissing in an empty root, which has nothing to copy and may be a bare mount point.
func makeCopiesFolder(top *os.Root, name string) error {
	dir, err := top.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	if _, err := dir.Readdirnames(1); errors.Is(err, io.EOF) {
		return errMissing
	}
	return top.MkdirAll(name, copiesMode)
}

func (k *linker) openFolder(l Location) (*os.File, error) {
	f, err := k.trail.to(l)
	if err != nil {
		return nil, err
	}
	return f.Open(".")
}

// enter makes l the open folder.
func (k *linker) enter(l Location) (err error) {
	if k.dirAt != l {
		_ = k.dir.Close() // It was only read, or is nil.
		k.dirAt = ""
		if k.dir, err = k.openFolder(l); err == nil {
			k.dirAt = l
		}
	}
	return err
}

func (k *linker) close() {
	_, _ = k.dir.Close(), k.copies.Close()
	k.trail.close()
}

// copy syncs nothing. A file system that journals keeps a link before any later delete of its file.
func (s localStore) copy(ctx context.Context, owner string, files []Location) (refused []Location, cause, err error) {
	k, err := s.linker(owner, true)
	if err != nil {
		return nil, nil, unlessMissing(err)
	}
	defer k.close()
	for _, l := range files {
		err := k.enter(l.Dir())
		if err == nil {
			err = k.copyFile(l, owner)
		}
		if unlessMissing(err) != nil && !absent(err) && !errors.Is(err, fs.ErrExist) {
			refused, cause = append(refused, l), err
		}
	}
	return refused, cause, ctx.Err()
}

// copyFile copies a file of the open folder. It replaces the copy of an earlier file at that path, which would come back in its place.
func (k *linker) copyFile(l Location, owner string) error {
	name := k.copyID(l).String()
	if err := link(k.dir, l.Base(), k.copies, name); !errors.Is(err, fs.ErrExist) {
		return err
	}
	if same, err := sameFile(k.dir, l.Base(), k.copies, name); same || err != nil {
		return err
	}
	// By a rename, so that the path is never without a copy. What a crash leaves goes as any copy that nothing needs.
	var spare copyID
	_, _ = rand.Read(spare[:]) // It never fails.
	if err := link(k.dir, l.Base(), k.copies, spare.String()); err != nil {
		return err
	}
	dir := k.copiesOf(owner).below(k.root) + "/"
	return (*k.trail)[0].Rename(dir+spare.String(), dir+name)
}

func (s localStore) give(from, to string, ids []copyID) error {
	k, err := s.linker(to, true)
	if err != nil {
		return err
	}
	defer k.close()
	if err := k.enter(s.copiesOf(from)); err != nil {
		return unlessMissing(err)
	}
	for _, id := range ids {
		if err := link(k.dir, id.String(), k.copies, id.String()); err != nil && !absent(err) && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// undelete links files back from their copies, which stay: the client may not have finished deleting.
func (s localStore) undelete(ctx context.Context, r *Recovery, owner string, files []Location) (lost []Location, err error) {
	k, err := s.linker(owner, false)
	if errors.Is(err, errMissing) || errors.Is(err, fs.ErrPermission) {
		return files, nil
	} else if err != nil {
		return nil, err
	}
	defer k.close()
	for _, l := range files {
		if !s.root.Contains(l) {
			lost = append(lost, l)
			continue
		}
		switch err := k.putBack(l, owner, r.DryRun); {
		case err == nil:
			r.note(l)
		case errors.Is(err, fs.ErrExist): // Somebody else was first.
		case absent(err) || errors.Is(err, ErrSymlink):
			lost = append(lost, l)
		default:
			return nil, err
		}
	}
	return lost, ctx.Err()
}

func (k *linker) putBack(l Location, owner string, dry bool) error {
	name := k.copyID(l).String()
	if dry || k.dirAt != l.Dir() {
		// No folder is made for a file that has no copy.
		if _, err := (*k.trail)[0].Lstat(k.copiesOf(owner).Join(name).below(k.root)); err != nil {
			return err
		}
	}
	err := k.enter(l.Dir())
	if dry {
		return unlessMissing(err)
	}
	if errors.Is(err, errMissing) {
		if err = (*k.trail)[0].MkdirAll(l.Dir().below(k.root), dirMode); err == nil {
			err = k.enter(l.Dir())
		}
	}
	if err != nil {
		return err
	}
	return link(k.copies, name, k.dir, l.Base())
}

func (s localStore) readDeleted(ctx context.Context, owner string, l Location) ([]byte, error) {
	if !s.root.Contains(l) {
		return nil, errMissing
	}
	return s.read(ctx, s.copiesOf(owner).Join(s.copyID(l).String()))
}

// tryLink finds out whether the file system makes hard links, and leaves nothing behind.
func (s localStore) tryLink() error {
	top, err := s.open()
	if err != nil {
		return err
	}
	defer top.Close()
	if err := makeCopiesFolder(top, copiesName); err != nil {
		return unlessMissing(err)
	}
	name := copiesName + "/probe-" + rand.Text()
	if err := top.WriteFile(name, nil, fileMode); err != nil {
		return err
	}
	if err = top.Link(name, name+"-link"); err == nil {
		err = top.Remove(name + "-link")
	}
	return errors.Join(err, top.Remove(name))
}
