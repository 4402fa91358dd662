package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// Created accounts for a new entity. A namespace has no document.
func Created(doc *metadata.Document, file string) Account {
	return arrival(Create, "created", doc, file)
}

// Registered accounts for a table or a view whose metadata file existed already.
func Registered(doc *metadata.Document, file string) Account {
	return arrival(Register, "registered", doc, file)
}

// Forked accounts for a new table or view that has the state which another had at a time.
func Forked(doc *metadata.Document, file string, of ledger.Path, at time.Time) Account {
	a := arrival(Create, fmt.Sprintf("created from %s as of %s", of.Dotted(), stamp(at)), doc, file)
	a.Prior.Source = &of
	return a
}

func arrival(op Operation, summary string, doc *metadata.Document, file string) Account {
	a := Account{Operation: op, Summary: summary, MetadataFile: file, Prior: Prior{Absent: true}}
	if doc != nil && doc.Kind() == metadata.Table {
		if a.RowsBefore, a.RowsAfter = new(int64), doc.RowCount(); a.RowsAfter != nil && *a.RowsAfter > 0 {
			a.Summary += " with " + counted(*a.RowsAfter, "row")
		}
	}
	return a
}

// Renamed accounts for a new name.
func Renamed(from, to ledger.Path) Account {
	return Account{Operation: Rename, Summary: fmt.Sprintf("renamed %s to %s", from.Dotted(), to.Dotted()), Prior: Prior{Path: &from}}
}

// Dropped accounts for a deletion. The reason, if any, is what displaced the entity.
func Dropped(r ledger.Record, reason string) Account {
	a := Account{Operation: Drop, Summary: "dropped", Destructive: true, DeletionID: r.ID}
	if reason != "" {
		a.Summary += ": " + reason
	}
	return a
}

// Restored accounts for the restore of a deletion to a path.
func Restored(r ledger.Record, to ledger.Path) Account {
	a := Account{Operation: Restore, Summary: "restored", Prior: Prior{Absent: true}}
	if !slices.Equal(r.Levels(), to.Levels()) {
		a.Summary, a.Prior.Path = fmt.Sprintf("restored %s as %s", r.Dotted(), to.Dotted()), &r.Path
	}
	return a
}

// Relabelled accounts for a change of owner, and for one of tags: for none, one or both.
func Relabelled(before, after Labels) (all []Account) {
	if before.Owner != after.Owner {
		a := Account{Operation: Owner, Summary: fmt.Sprintf("owner: %s → %s", cmp.Or(before.Owner, "none"), cmp.Or(after.Owner, "none"))}
		a.Destructive, a.Prior.Labels = after.Owner == "", new(before)
		all, before.Owner = append(all, a), after.Owner
	}
	var p phrases
	p.name(true, "removed", "tag", missing(before.Tags, after.Tags))
	p.name(false, "added", "tag", missing(after.Tags, before.Tags))
	if len(p.said) > 0 {
		all = append(all, Account{Operation: Tags, Summary: p.String(), Destructive: p.destructive, Prior: Prior{Labels: &before}})
	}
	return all
}

// Reconfigured accounts for a change to a namespace's properties, if there is one.
// It names keys and never values, which may be secrets.
func Reconfigured(before, after map[string]string) []Account {
	var set []string
	for _, key := range slices.Sorted(maps.Keys(after)) {
		if old, had := before[key]; !had || old != after[key] {
			set = append(set, key)
		}
	}
	var p phrases
	p.properties(set, missing(slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after))))
	if len(p.said) == 0 {
		return nil
	}
	prior := map[string]string{} // not nil, which would say that they were left alone
	maps.Copy(prior, before)
	return []Account{{Operation: Properties, Summary: p.String(), Destructive: p.destructive, Prior: Prior{Properties: prior}}}
}

// missing returns those of some that the sorted others lack.
func missing(some, others []string) []string {
	return slices.DeleteFunc(slices.Clone(some), func(s string) bool {
		_, found := slices.BinarySearch(others, s)
		return found
	})
}

func (a Account) rewinding(to time.Time) Account {
	a.Operation, a.Summary = Rewind, "rewind to "+stamp(to)+": "+a.Rewound()
	return a
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// phrases collects the parts of a summary.
type phrases struct {
	said        []string
	destructive bool
}

// A summary is one line, however much a commit does.
const (
	maxPhrases = 8
	maxNames   = 5
	maxWord    = 80
)

func (p *phrases) add(destructive bool, format string, args ...any) {
	p.said, p.destructive = append(p.said, fmt.Sprintf(format, args...)), p.destructive || destructive
}

// name adds a phrase such as "dropped columns a, b", unless there are no names.
func (p *phrases) name(destructive bool, verb, noun string, names []string) {
	if len(names) == 0 {
		return
	}
	var shown []string
	for _, name := range names[:min(len(names), maxNames)] {
		shown = append(shown, clip(name))
	}
	text := strings.Join(shown, ", ")
	if more := len(names) - len(shown); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	p.add(destructive, "%s %s %s", verb, plural(int64(len(names)), noun), text)
}

func (p *phrases) properties(set, unset []string) {
	p.name(true, "removed", "property", unset)
	p.name(false, "set", "property", set)
}

func (p *phrases) String() string {
	if more := len(p.said) - maxPhrases; more > 0 {
		return fmt.Sprintf("%s; and %d more", strings.Join(p.said[:maxPhrases], "; "), more)
	}
	return strings.Join(p.said, "; ")
}

func clip(word string) string {
	if short := fmt.Sprintf("%.*s", maxWord, word); short != word {
		return short + "…"
	}
	return word
}

func plural(n int64, noun string) string {
	switch {
	case n == 1:
		return noun
	case noun == "property":
		return "properties"
	}
	return noun + "s"
}

func counted(n int64, noun string) string { return humanize.Comma(n) + " " + plural(n, noun) }

// Rows words two counts of rows, either of which may be unknown: "1,204,331 → 0".
func Rows(before, after *int64) string {
	text := func(n *int64) string {
		if n == nil {
			return "?"
		}
		return humanize.Comma(*n)
	}
	switch {
	case before == nil && after == nil:
		return ""
	case text(before) == text(after):
		return text(after)
	}
	return text(before) + " → " + text(after)
}
