package policy

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Selector picks entities. In its patterns * is any text and ? one character.
type Selector struct {
	// Namespace matches a namespace, written with dots, and all that is nested in it.
	// A level in double quotes matches only one level, whose own dots those are.
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// EntityType is empty for every type.
	EntityType string `json:"entity_type,omitempty"`
}

// Normal returns s with a pattern that was left out as *.
func (s Selector) Normal() Selector {
	return Selector{cmp.Or(s.Namespace, "*"), cmp.Or(s.Name, "*"), strings.ToLower(strings.TrimSpace(s.EntityType))}
}

// Same reports whether a rule for one selector takes the place of a rule for the other.
// An address is the same in any case.
func (s Selector) Same(other Selector) bool {
	if strings.Contains(s.Namespace, "@") && strings.EqualFold(s.Namespace, other.Namespace) {
		s.Namespace = other.Namespace
	}
	return s == other
}

// An Entity is what a rule is matched against.
type Entity struct {
	Type      string
	Namespace []string
	// Name is empty for a namespace itself.
	Name string
	// AnyCase says that the namespace is in lower case, and may be typed in any.
	AnyCase bool
}

// JoinLevels writes a namespace with dots, and with double quotes around each level that needs them.
func JoinLevels(levels []string) string {
	written := slices.Clone(levels)
	for i, level := range levels {
		if strings.ContainsAny(level, `."`) || level != strings.TrimSpace(level) {
			written[i] = `"` + strings.ReplaceAll(level, `"`, `""`) + `"`
		}
	}
	return strings.Join(written, ".")
}

// A Matcher is a rule's selector, ready for use.
type Matcher struct {
	entityType string
	// lowered is namespace, for an entity that may be typed in any case.
	namespace, lowered, name *regexp.Regexp
	quoted                   bool
}

// Matcher compiles the rule's patterns, which [New] has checked.
func (r Rule) Matcher() Matcher {
	m := Matcher{entityType: r.EntityType, namespace: compile(r.Namespace), name: compile(r.Name)}
	m.lowered = m.namespace
	if !r.verbatim {
		m.lowered, m.quoted = compile(strings.ToLower(r.Namespace)), strings.Contains(r.Namespace, `"`)
	}
	return m
}

// Match reports whether the rule applies to an entity.
func (m Matcher) Match(e Entity) bool {
	if m.entityType != "" && m.entityType != e.Type || !m.name.MatchString(e.Name) {
		return false
	}
	pattern := m.namespace
	if e.AnyCase {
		pattern = m.lowered
	}
	for depth := range len(e.Namespace) + 1 {
		written := strings.Join(e.Namespace[:depth], ".")
		if m.quoted {
			written = JoinLevels(e.Namespace[:depth])
		}
		if pattern.MatchString(written) {
			return true
		}
	}
	return false
}

func literals(pattern string) int {
	return utf8.RuneCountInString(pattern) - strings.Count(pattern, "*") - strings.Count(pattern, "?")
}

func compile(pattern string) *regexp.Regexp {
	var expr strings.Builder
	for _, r := range pattern {
		switch r {
		case '*':
			expr.WriteString(".*")
		case '?':
			expr.WriteString(".")
		default:
			expr.WriteString(regexp.QuoteMeta(string(r)))
		}
	}
	return regexp.MustCompile("^(?s:" + expr.String() + ")$")
}
