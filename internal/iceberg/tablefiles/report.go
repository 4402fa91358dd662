package tablefiles

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/ledger"
)

// Why files stay, beside the reasons that a Scope gives.
const (
	keptNoGC     = "the table has gc.enabled=false"
	keptOutside  = "outside the table's own locations"
	keptForeign  = "the table does not name them, and the catalog did not choose their location"
	keptOlder    = "they were there before the table took their location, so they may be somebody else's: purge --files removes them"
	keptLeading  = "they lead to files that were kept"
	keptReserved = "a warehouse's mark, or a key with a . or .. segment, is never removed"
)

const (
	noteLocal      = "Backups and file system snapshots are out of reach: copies of these files may remain there."
	noteS3         = "Backups, replicas and unfinished multipart uploads are out of reach: the last remain until a lifecycle rule expires them."
	noteGone       = "Data and delete files that the table named, but that were already gone: "
	noteLowerBound = "The counts of removed files are a lower bound: the purge was interrupted, and could not record all that it had removed."

	// maxNotes bounds the notes that each name one file.
	maxNotes = 10
)

// A report gathers what a job has done and seen. The job's mutex guards it.
type report struct {
	earlier ledger.Receipt // the last saved progress of an interrupted run
	removed [metadataFile + 1]struct{ count, bytes int64 }
	outside ledger.Receipt // kept files that only the metadata tells of
	inside  ledger.Receipt // kept files that the last whole listing showed
	notes   ledger.Receipt

	unanswered bool // files may have gone that are not counted

	named  int64 // files that the table names in its folders
	unseen int64 // those of them that a snapshot needs and no listing has shown
}

func (r *report) count(k Kind, count, bytes int64) {
	r.removed[k].count += count
	r.removed[k].bytes += bytes
}

func (r *report) removedEarlier(k Kind) int64 {
	for _, t := range r.earlier.Removed {
		if t.Unit == ledger.FileUnit && t.What == k.plural() {
			return t.Count
		}
	}
	return 0
}

// noteFile adds a note about one file, unless there are many already.
func (r *report) noteFile(format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	if len(r.notes.Notes) >= maxNotes && !slices.Contains(r.notes.Notes, note) {
		note = "There were more such files than these notes name."
	}
	r.notes.Note(note)
}

// unlisted notes a file that names others and was not read.
func (r *report) unlisted(f file, cause error) {
	switch {
	case !errors.Is(cause, fs.ErrNotExist):
		r.noteFile("The %s %s was not read, so the files that it names could not be listed: %v.", f.kind, f.name, cause)
	case r.removedEarlier(f.kind) == 0 && !r.earlier.LowerBound: // Otherwise the interrupted run removed it, after the files that it names.
		r.noteFile("The %s %s was missing, so the files that it names could not be listed.", f.kind, f.name)
	}
}

// noteAbsent says how many files the first listing should have shown, and did not.
func (r *report) noteAbsent() {
	gone := r.unseen - r.removedEarlier(dataFile) - r.removedEarlier(deleteFile)
	if gone > 0 && !r.earlier.LowerBound && !slices.ContainsFunc(r.earlier.Notes, func(n string) bool { return strings.HasPrefix(n, noteGone) }) {
		r.notes.Note(fmt.Sprintf("%s%d.", noteGone, gone))
	}
}

// receipt returns the whole story so far, and shares no memory with r.
func (r *report) receipt() ledger.Receipt {
	var out ledger.Receipt
	for _, t := range r.earlier.Removed {
		out.Remove(t)
	}
	for k, t := range r.removed {
		out.Remove(Kind(k).tally(t.count, t.bytes))
	}

	// Each run sees the kept files in the folders afresh. But only the earlier
	// run may have had the manifests that told of those outside.
	outside := slices.Clone(r.outside.Kept)
	for _, old := range r.earlier.Kept {
		i := slices.IndexFunc(outside, func(k ledger.Kept) bool { return k.What == old.What })
		switch {
		case old.Reason != keptOutside:
		case i < 0:
			outside = append(outside, old)
		case old.Count > outside[i].Count:
			outside[i] = old
		}
	}
	for _, k := range slices.Concat(r.inside.Kept, outside) {
		k.Examples = slices.Clone(k.Examples)
		out.Kept = append(out.Kept, k)
	}

	for _, note := range slices.Concat(r.earlier.Notes, r.notes.Notes) {
		out.Note(note)
	}
	if out.LowerBound = r.earlier.LowerBound || r.unanswered; out.LowerBound {
		out.Note(noteLowerBound)
	}
	return out
}
