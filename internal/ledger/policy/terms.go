// Package policy decides the terms on which an entity is deleted: the server's
// defaults, overridden by an admin's rules for namespaces and names.
package policy

import (
	"time"

	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// Terms are what policy says about one entity.
type Terms struct {
	Retention timeparse.Duration `json:"retention"`
	Names     Names              `json:"names"`
	Settings  Settings           `json:"-"` // beside the others in JSON
}

// Default is the terms of a server that is told nothing.
var Default = Terms{Retention: timeparse.Duration(14 * 24 * time.Hour), Names: Reserve}

// Names says what happens when something asks for a deleted entity's name.
type Names string

// The values of [Names].
const (
	Reserve Names = "reserve"
	Yield   Names = "yield"
)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (n *Names) UnmarshalText(text []byte) error {
	choice, err := Either(string(Reserve), string(Yield))(string(text))
	if err == nil {
		*n = Names(choice)
	}
	return err
}

// MarshalText implements [encoding.TextMarshaler].
func (n Names) MarshalText() ([]byte, error) { return []byte(n), nil }

type plainTerms Terms

// MarshalJSON implements [json.Marshaler].
func (t Terms) MarshalJSON() ([]byte, error) { return marshalWith(plainTerms(t), t.Settings) }

// UnmarshalJSON implements [json.Unmarshaler].
func (t *Terms) UnmarshalJSON(text []byte) (err error) {
	t.Settings, err = unmarshalWith(text, (*plainTerms)(t), "retention", "names")
	return err
}
