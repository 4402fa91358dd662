// Package tablefiles finds, counts and removes the files of an Iceberg table or
// view. It knows nothing of the catalog, which says what it may touch.
//
// A purge marks and then sweeps. It reads the metadata and every manifest
// before it removes anything, and then lists the table's locations. So it
// removes and counts only files that are there, at their real sizes, and a
// second run finds just what the first one left.
package tablefiles

import (
	"slices"

	"github.com/reprieve-project/reprieve/internal/warehouse"
)

// A Scope says whose files are meant, and which of them must stay.
type Scope struct {
	MetadataFile warehouse.Location
	Places       []Place // no file elsewhere is removed
	Spared       []Spared
	Borrowers    []Borrower
	// KeepAll, if not empty, is the reason why every file stays. The files are
	// then only counted.
	KeepAll string
	Pace    *Pace
}

// A Place is one of the table's own locations.
type Place struct {
	Location warehouse.Location
	// Allocated says that the catalog chose it, so whatever is left under it goes too.
	Allocated bool
}

// Spared is a location at and below which nothing is removed.
type Spared struct {
	Location warehouse.Location
	Reason   string
}

// A Borrower is another table. No file that it refers to is removed.
type Borrower struct {
	MetadataFile warehouse.Location
	Reason       string
}

func (s *Scope) owns(l warehouse.Location) bool {
	return slices.ContainsFunc(s.Places, func(p Place) bool { return p.Location.Contains(l) })
}

func (s *Scope) allocated(l warehouse.Location) bool {
	return slices.ContainsFunc(s.Places, func(p Place) bool { return p.Allocated && p.Location.Contains(l) })
}

// outermost returns the locations that, listed once each, show every place.
func (s *Scope) outermost() []warehouse.Location {
	var outer []warehouse.Location
	for _, p := range s.Places {
		nested := slices.ContainsFunc(s.Places, func(o Place) bool {
			return o.Location != p.Location && o.Location.Contains(p.Location)
		})
		if !nested && !slices.Contains(outer, p.Location) {
			outer = append(outer, p.Location)
		}
	}
	return outer
}
