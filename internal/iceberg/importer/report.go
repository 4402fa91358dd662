package importer

import (
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// A Report says what an import did, or in a dry run would do.
type Report struct {
	DryRun     bool   `json:"dry_run"`
	Namespaces Counts `json:"namespaces"`
	Tables     Counts `json:"tables"`
	Views      Counts `json:"views"`
	// Roots are the folders that hold the source's tables and views, one to a bucket.
	Roots    []string  `json:"roots"`
	Failures []Failure `json:"failures"`
}

// Empty reports whether the import got nowhere.
func (r *Report) Empty() bool { return r.Namespaces == Counts{} && len(r.Failures) == 0 }

// Counts are the entities of one type, by outcome.
type Counts struct {
	Added int `json:"added"`
	// Updated are those that had changed in the source alone since an earlier import.
	Updated   int `json:"updated"`
	Unchanged int `json:"unchanged"`
}

// A Failure is something that was not imported.
type Failure struct {
	EntityType string `json:"entity_type"`
	ledger.Path
	Reason string `json:"reason"`
}

type outcome int

const (
	unchanged outcome = iota
	added
	updated
)

func (r *Report) count(entityType string, o outcome) {
	counts := &r.Namespaces
	switch metadata.Kind(entityType) {
	case metadata.Table:
		counts = &r.Tables
	case metadata.View:
		counts = &r.Views
	}
	switch o {
	case added:
		counts.Added++
	case updated:
		counts.Updated++
	case unchanged:
		counts.Unchanged++
	}
}

// cover widens the roots to hold a table's location.
func (r *Report) cover(location string) {
	l, err := storage.Parse(location)
	if err != nil {
		return // its registration is refused, with the reason
	}
	for i, root := range r.Roots {
		for _, above := range l.Ancestors() {
			if above.Contains(storage.Location(root)) {
				r.Roots[i] = string(above)
				return
			}
		}
	}
	r.Roots = append(r.Roots, string(l.Dir()))
}

func (r *Report) sort() {
	slices.Sort(r.Roots)
	slices.SortFunc(r.Failures, func(a, b Failure) int { return strings.Compare(a.Dotted()+"\n"+a.Reason, b.Dotted()+"\n"+b.Reason) })
}
