// Package policy decides the terms on which an entity is deleted: the server's
// defaults, overridden by an admin's rules for namespaces and names.
package policy

import (
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/when"
)

// Terms are what policy says about one entity.
type Terms struct {
	Retention  when.Duration `json:"retention"`
	Names      Names         `json:"names"`
	PurgeFiles PurgeFiles    `json:"purge_files"`
	ClientGC   ClientGC      `json:"client_gc"`
}

// Default is the terms of a server that is told nothing.
var Default = Terms{Retention: when.Duration(14 * 24 * time.Hour), Names: Reserve, PurgeFiles: Requested, ClientGC: Allow}

type (
	// Names says what happens when something asks for a deleted entity's name.
	Names string
	// PurgeFiles says when a purge removes a table's files.
	PurgeFiles string
	// ClientGC says whether clients are told that they may delete files.
	ClientGC string
)

// The values of each term.
const (
	Reserve Names = "reserve"
	Yield   Names = "yield"

	Requested PurgeFiles = "requested"
	Always    PurgeFiles = "always"

	Allow ClientGC = "allow"
	Deny  ClientGC = "deny"
)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (n *Names) UnmarshalText(text []byte) error { return choose(n, text, Reserve, Yield) }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *PurgeFiles) UnmarshalText(text []byte) error { return choose(p, text, Requested, Always) }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (g *ClientGC) UnmarshalText(text []byte) error { return choose(g, text, Allow, Deny) }

// MarshalText implements [encoding.TextMarshaler].
func (n Names) MarshalText() ([]byte, error) { return []byte(n), nil }

// MarshalText implements [encoding.TextMarshaler].
func (p PurgeFiles) MarshalText() ([]byte, error) { return []byte(p), nil }

// MarshalText implements [encoding.TextMarshaler].
func (g ClientGC) MarshalText() ([]byte, error) { return []byte(g), nil }

func choose[T ~string](v *T, text []byte, a, b T) error {
	choice := T(strings.ToLower(strings.TrimSpace(string(text))))
	if !slices.Contains([]T{a, b}, choice) {
		return problem.Invalid.Errorf("%q is neither %s nor %s", text, a, b)
	}
	*v = choice
	return nil
}
