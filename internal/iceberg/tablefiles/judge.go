package tablefiles

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/storage"
)

// judgeAll returns the listed files that are to go, and counts those that stay.
func (j *job) judgeAll(ctx context.Context, p *pass, folder storage.Location, listed []storage.Object) (targets []target, err error) {
	var ask []storage.Location
	for _, o := range listed {
		if l := j.w.Canonical(o.Location); j.shared(l) {
			ask = append(ask, l)
			if subject, ok := checksumSubject(l); ok {
				ask = append(ask, subject)
			}
		}
	}
	var named map[storage.Location]string
	if len(ask) > 0 {
		if named, err = j.NamedByOthers(ctx, ask); err != nil {
			return nil, err
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, o := range listed {
		if t, goes := j.judge(p, folder, o, named); goes {
			targets = append(targets, t)
		}
	}
	return targets, nil
}

// noteListed notes that a file is there, and returns whether the table names it.
func (j *job) noteListed(l storage.Location, o storage.Object) (t target, ours bool) {
	id := keyOf(l)
	f, ours := j.files[id]
	if f.needed {
		j.report.unseen--
	}
	if f.removed {
		j.report.count(f.kind, -1, -o.Size) // The storage said so, but here it is.
	}
	if f.needed || f.removed {
		j.files[id] = fileState{kind: f.kind}
	}
	return target{id: id, at: o.Location, size: o.Size, kind: f.kind, age: j.ages[id]}, ours
}

// judge decides the fate of one file, given the reasons for those that other tables name.
func (j *job) judge(p *pass, folder storage.Location, o storage.Object, named map[storage.Location]string) (t target, goes bool) {
	l := j.w.Canonical(o.Location)
	t, ours := j.noteListed(l, o)
	keeper := named[l]
	if subject, ok := checksumSubject(l); ok && !ours && keeper == "" {
		_, ours = j.files[keyOf(subject)]
		keeper = named[subject]
	}
	if !ours && j.Only != nil {
		return t, false
	}
	if o.Symlink {
		p.linked = true
		j.report.noteFile("%s was a symlink, which is not followed: whatever it pointed at stays.", o.Location)
	}
	allocated, neighbour, spared := j.allocated(l), j.neighbours.of(l), j.spared.of(l)
	if !ours && !allocated && !slices.Contains(p.foreign, folder) {
		p.foreign = append(p.foreign, folder)
	}

	var reason string
	switch {
	case !ours && keeper != "" && (!allocated || neighbour != ""), !ours && neighbour != "" && (!allocated || j.KeepAll != ""):
		return t, false // It is another table's, and so no concern of this receipt.
	case !ours && !allocated:
		reason = keptForeign
	case j.KeepAll != "" && !j.Except[l]:
		reason = j.KeepAll
	case keeper != "" || spared != "":
		reason, p.stranded = cmp.Or(keeper, spared), p.stranded || !allocated || j.Only != nil
	case !ours && neighbour != "":
		reason = neighbour
	case !j.inFolder(l, func(f Folder) bool { return f.Allocated || !o.Modified.Before(f.OwnedSince) }):
		reason, p.stranded = keptOlder, true
	case o.Location.IsMark() || !j.w.Covers(o.Location):
		reason = keptReserved
	default:
		return t, true
	}
	p.kept.Keep(t.kind.tally(1, t.size), reason, string(o.Location))
	return t, false
}

// checksumOf returns the file in which Hadoop keeps the checksum of a local one.
func checksumOf(l storage.Location) storage.Location { return l.Dir().Join("." + l.Base() + ".crc") }

// checksumSubject is the reverse of [checksumOf].
func checksumSubject(l storage.Location) (storage.Location, bool) {
	name, isCRC := strings.CutSuffix(l.Base(), ".crc")
	name, hidden := strings.CutPrefix(name, ".")
	if !isCRC || !hidden || name == "" {
		return "", false
	}
	return l.Dir().Join(name), true
}
