package ledger

import "slices"

// maxExamples bounds the items that a receipt names for one reason.
const maxExamples = 5

// A Unit is what a [Tally] counts.
type Unit string

// The units of a receipt.
const (
	FileUnit Unit = "files"
	RowUnit  Unit = "rows"
)

// A Receipt says what a purge removed and kept. A plan is the receipt
// that a purge would give now, and progress is the receipt so far.
//
// A Receipt is not safe for concurrent use.
type Receipt struct {
	Removed []Tally `json:"removed"`
	Kept    []Kept  `json:"kept"`
	// Notes say what the purge could not list or cannot reach.
	Notes []string `json:"notes"`
	// Expected is how many items a running purge expects to remove, if it knows.
	Expected int64 `json:"expected,omitempty"`
	// LowerBound says that more may have been removed than Removed counts.
	LowerBound bool `json:"lower_bound,omitempty"`
}

// A Tally counts one sort of thing, such as "data files" or a table's rows.
type Tally struct {
	What  string `json:"what"`
	Unit  Unit   `json:"unit"`
	Count int64  `json:"count"`
	Bytes int64  `json:"bytes"`
}

// Kept counts what stayed for one reason.
type Kept struct {
	Tally
	Reason   string   `json:"reason"`
	Examples []string `json:"examples,omitempty"`
}

// Remove adds t to what was removed.
func (r *Receipt) Remove(t Tally) {
	if t.Count == 0 {
		return
	}
	i := slices.IndexFunc(r.Removed, func(old Tally) bool { return old.What == t.What && old.Unit == t.Unit })
	if i < 0 {
		r.Removed = append(r.Removed, t)
		return
	}
	r.Removed[i].Count += t.Count
	r.Removed[i].Bytes += t.Bytes
}

// Keep adds t to what was kept for the reason. The example may be empty.
func (r *Receipt) Keep(t Tally, reason, example string) {
	if t.Count == 0 {
		return
	}
	i := slices.IndexFunc(r.Kept, func(old Kept) bool {
		return old.What == t.What && old.Unit == t.Unit && old.Reason == reason
	})
	if i < 0 {
		i = len(r.Kept)
		r.Kept = append(r.Kept, Kept{Tally: Tally{What: t.What, Unit: t.Unit}, Reason: reason})
	}
	k := &r.Kept[i]
	k.Count += t.Count
	k.Bytes += t.Bytes
	if example != "" && len(k.Examples) < maxExamples {
		k.Examples = append(k.Examples, example)
	}
}

// Note adds a note, once.
func (r *Receipt) Note(note string) {
	if !slices.Contains(r.Notes, note) {
		r.Notes = append(r.Notes, note)
	}
}

// TotalRemoved sums what was removed of one unit.
func (r *Receipt) TotalRemoved(u Unit) (count, bytes int64) {
	for _, t := range r.Removed {
		if t.Unit == u {
			count, bytes = count+t.Count, bytes+t.Bytes
		}
	}
	return count, bytes
}

// TotalKept sums what was kept of one unit.
func (r *Receipt) TotalKept(u Unit) (count, bytes int64) {
	for _, k := range r.Kept {
		if k.Unit == u {
			count, bytes = count+k.Count, bytes+k.Bytes
		}
	}
	return count, bytes
}

// Complete is for a plan that does not come from [Ledger.Plan].
func (r *Receipt) Complete() *Receipt { return r.complete() }

// complete returns a copy of r whose lists are empty rather than null in JSON.
func (r *Receipt) complete() *Receipt {
	return &Receipt{
		Removed: append([]Tally{}, r.Removed...), Kept: append([]Kept{}, r.Kept...), Notes: append([]string{}, r.Notes...),
		Expected: r.Expected, LowerBound: r.LowerBound,
	}
}
