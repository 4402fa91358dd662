package policy

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// A Setting is a term that a domain defines and acts on. Policy only finds the rule that decides it.
type Setting struct {
	// Name is its key in JSON.
	Name    string
	Default string
	// Parse returns the one spelling of a value that a person typed.
	Parse func(string) (string, error)
}

// Either returns a [Setting.Parse] for a choice between two words.
func Either(a, b string) func(string) (string, error) {
	return func(typed string) (string, error) {
		choice := strings.ToLower(strings.TrimSpace(typed))
		if choice != a && choice != b {
			return "", problem.Invalid.Errorf("%q is neither %s nor %s", typed, a, b)
		}
		return choice, nil
	}
}

// Settings are values by [Setting.Name]. They are shared, so only copies are changed.
type Settings map[string]string

// Get returns a setting's value, or "" if it has none.
func (s Settings) Get(name string) string { return s[name] }

// With returns s, overridden by other.
func (s Settings) With(other Settings) Settings {
	if len(other) == 0 {
		return s
	}
	both := Settings{}
	maps.Copy(both, s)
	maps.Copy(both, other)
	return both
}

// Normal returns s with each value in its one spelling. It refuses a setting that is not defined.
func (s Settings) Normal(defined []Setting) (normal Settings, err error) {
	normal = Settings{}
	for name, typed := range s {
		i := slices.IndexFunc(defined, func(d Setting) bool { return d.Name == name })
		if i < 0 {
			return nil, problem.Invalid.Errorf("a rule cannot set the unknown field %.100q", name)
		}
		if normal[name], err = defined[i].Parse(typed); err != nil {
			return nil, err
		}
	}
	return normal, nil
}

// marshalWith returns the JSON object of v, which has members, followed by the settings.
func marshalWith[T plainTerms | plainRule](v T, s Settings) ([]byte, error) {
	fixed, err := json.Marshal(v)
	if err != nil || len(s) == 0 {
		return fixed, err
	}
	more, err := json.Marshal(s)
	return slices.Concat(bytes.TrimSuffix(fixed, []byte("}")), []byte(","), bytes.TrimPrefix(more, []byte("{"))), err
}

// unmarshalWith reads v, whose members are fixed, and returns the other members as settings.
func unmarshalWith[T plainTerms | plainRule](text []byte, v *T, fixed ...string) (s Settings, err error) {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(text, &members); err != nil {
		return nil, err
	}
	for name, raw := range members {
		// As encoding/json does, match names in any case and take null for absent.
		if name = strings.ToLower(name); slices.Contains(fixed, name) || string(raw) == "null" {
			continue
		}
		var value string
		if json.Unmarshal(raw, &value) != nil {
			return nil, problem.Invalid.Errorf("the field %.100q is unknown, or is not a JSON string", name)
		}
		s = s.With(Settings{name: value})
	}
	return s, json.Unmarshal(text, v)
}
