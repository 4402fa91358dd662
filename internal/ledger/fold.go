package ledger

import (
	"regexp"
	"strings"
)

// minRun is the fewest like deletions that are worth folding.
const minRun = 5

// A Run is deletions that follow each other in a list, and that one job seems to have made.
type Run struct {
	Records []Record
	// Pattern is what their names have in common, with * for the rest. It is empty for a deletion that stands alone.
	Pattern string
}

var (
	// toolSuffix matches what a tool adds to the name of its scratch tables, as in orders__dbt_backup.
	toolSuffix = regexp.MustCompile(`.(__[[:alpha:]]+)`)
	digits     = regexp.MustCompile(`[0-9]+`)
)

func likeness(name string) string {
	if m := toolSuffix.FindStringSubmatch(name); m != nil {
		return "*" + m[1] + "*"
	}
	return digits.ReplaceAllString(name, "*")
}

// Fold gathers runs of like deletions, so that a job's hundred scratch tables do not hide one that matters.
// Only what has one actor and one state is alike, and nothing that is held or has failed.
func Fold(records []Record) (runs []Run) {
	key := func(r *Record) string {
		if r.Covered() || r.CleanupStatus == CleanupFailed {
			return string(r.ID)
		}
		return strings.Join([]string{r.DeletedBy, string(r.State), likeness(r.Name)}, "\x00")
	}
	for len(records) > 0 {
		n, first := 1, key(&records[0])
		for n < len(records) && key(&records[n]) == first {
			n++
		}
		if pattern := likeness(records[0].Name); n >= minRun && pattern != "" {
			runs, records = append(runs, Run{records[:n], pattern}), records[n:]
		} else {
			runs, records = append(runs, Run{Records: records[:1]}), records[1:]
		}
	}
	return runs
}

// Size returns the sum of the sizes that are known.
func (run Run) Size() (sum Size) {
	add := func(total **int64, n *int64) {
		if n != nil && *total == nil {
			*total = new(*n)
		} else if n != nil {
			**total += *n
		}
	}
	for i := range run.Records {
		add(&sum.Rows, run.Records[i].Rows)
		add(&sum.Bytes, run.Records[i].Bytes)
	}
	return sum
}
