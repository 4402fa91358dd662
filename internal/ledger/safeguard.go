package ledger

import (
	"context"
	"slices"
)

// A Safeguard is something outside the ledger that keeps what a client deletes on
// its own. The status lists each, so that an operator learns of a gap before the accident (G13).
type Safeguard struct {
	// Name is a fixed word for programs, and Label is for people.
	Name    string `json:"name"`
	Label   string `json:"label"`
	Active  bool   `json:"active"`
	Message string `json:"message"`
}

// Safeguarded is [Data] that has a [Safeguard]. It is asked for every status, so it reads only memory.
type Safeguarded interface{ Safeguard() Safeguard }

func (l *Ledger) safeguards() (all []Safeguard) {
	for _, name := range l.Types() {
		if data, ok := l.types[name].Data.(Safeguarded); ok {
			if s := data.Safeguard(); !slices.ContainsFunc(all, func(other Safeguard) bool { return other.Name == s.Name }) {
				all = append(all, s)
			}
		}
	}
	return all
}

// Stale reports whether a store's mark says that this ledger is not its own, or is out of date.
// Unlike [Ledger.MayDestroy], it does not mind a pause that has another cause.
func (l *Ledger) Stale(ctx context.Context, s *Store) (bool, error) {
	_, wrong, err := l.marks[s.Name].verify(ctx)
	return wrong, err
}
