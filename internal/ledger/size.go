package ledger

import (
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// A Size is what an entity holds, as its writer counted it. Each part is nil where that is not known.
type Size struct {
	Rows  *int64 `json:"rows,omitempty"`
	Bytes *int64 `json:"bytes,omitempty"`
}

// RowsText returns the number of rows for a person to read, or "" if it is not known.
func (s Size) RowsText() string {
	if s.Rows == nil {
		return ""
	}
	return humanize.Comma(*s.Rows)
}

// BytesText is [Size.RowsText] for the bytes.
func (s Size) BytesText() string {
	if s.Bytes == nil {
		return ""
	}
	return humanize.IBytes(uint64(max(*s.Bytes, 0)))
}

// SizeText returns what is known of both, as in "1,204 rows, 3.1 MiB".
func (s Size) SizeText() string {
	var parts []string
	if s.Rows != nil {
		parts = append(parts, Counted(*s.Rows, "row"))
	}
	if s.Bytes != nil {
		parts = append(parts, s.BytesText())
	}
	return strings.Join(parts, ", ")
}

// Counted writes a number with its noun, which is given in the singular.
func Counted[N int | int64](n N, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}

// Noun returns what t counts, in the number that goes with its count.
func (t Tally) Noun() string {
	what := t.What
	if t.Unit == RowUnit {
		what = "rows of " + what
	}
	if t.Count != 1 {
		return what
	}
	// The noun is the last word before any that qualify it, as in "safety copies of data files".
	words := strings.Fields(what)
	for i, word := range words {
		if i+1 < len(words) && !slices.Contains([]string{"of", "in", "that", "from", "with", "without", "by"}, words[i+1]) {
			continue
		}
		for _, ending := range [][2]string{{"ies", "y"}, {"xes", "x"}, {"s", ""}} {
			if stem, found := strings.CutSuffix(word, ending[0]); found {
				words[i] = stem + ending[1]
				break
			}
		}
		break
	}
	return strings.Join(words, " ")
}
