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

	"github.com/reprieve-project/reprieve/internal/storage"
)

// A Scope says whose files are meant, and which of them must stay.
type Scope struct {
	MetadataFile storage.Location
	Folders      []Folder // no file elsewhere is removed
	Spared       []Spared
	Borrowers    []Borrower
	// KeepAll, if not empty, is the reason why every file stays. The files are
	// then only counted.
	KeepAll string
	Pace    *Pace
}

// A Folder is one of the table's own locations.
type Folder struct {
	Location storage.Location
	// Allocated says that the catalog chose it, so whatever is left under it goes too.
	Allocated bool
}

// Spared is a location at and below which nothing is removed.
type Spared struct {
	Location storage.Location
	Reason   string
}

// A Borrower is another table. No file that it refers to is removed.
type Borrower struct {
	MetadataFile storage.Location
	Reason       string
}

func (s *Scope) owns(l storage.Location) bool {
	return slices.ContainsFunc(s.Folders, func(p Folder) bool { return p.Location.Contains(l) })
}

func (s *Scope) allocated(l storage.Location) bool {
	return slices.ContainsFunc(s.Folders, func(p Folder) bool { return p.Allocated && p.Location.Contains(l) })
}

// outermost returns the locations that, listed once each, show every folder.
func (s *Scope) outermost() []storage.Location {
	var outer []storage.Location
	for _, p := range s.Folders {
		nested := slices.ContainsFunc(s.Folders, func(o Folder) bool {
			return o.Location != p.Location && o.Location.Contains(p.Location)
		})
		if !nested && !slices.Contains(outer, p.Location) {
			outer = append(outer, p.Location)
		}
	}
	return outer
}
