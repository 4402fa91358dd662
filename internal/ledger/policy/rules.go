package policy

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

const (
	maxRules   = 1000
	maxPattern = 1024
)

// A Selector picks entities. In its patterns * is any text and ? one character.
type Selector struct {
	// Namespace matches a namespace, written with dots, and all that is nested in it.
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// EntityType is empty for every type.
	EntityType string `json:"entity_type,omitempty"`
}

// Normal returns the one spelling of s.
func (s Selector) Normal() Selector {
	return Selector{cmp.Or(s.Namespace, "*"), cmp.Or(s.Name, "*"), strings.ToLower(strings.TrimSpace(s.EntityType))}
}

// A Rule overrides the terms that it sets.
type Rule struct {
	Selector
	Retention *timeparse.Duration `json:"retention,omitempty"`
	Names     Names               `json:"names,omitempty"`
	Settings  Settings            `json:"-"` // beside the others in JSON
}

type plainRule Rule

// MarshalJSON implements [json.Marshaler].
func (r Rule) MarshalJSON() ([]byte, error) { return marshalWith(plainRule(r), r.Settings) }

// UnmarshalJSON implements [json.Unmarshaler].
func (r *Rule) UnmarshalJSON(text []byte) (err error) {
	r.Settings, err = unmarshalWith(text, (*plainRule)(r), "namespace", "name", "entity_type", "retention", "names")
	return err
}

// A Policy is defaults and rules. It never changes.
type Policy struct {
	Defaults Terms `json:"defaults"`
	// Rules go from the least specific to the most, so a later one wins.
	Rules    []Rule `json:"rules"`
	patterns []patterns
}

type patterns struct{ namespace, name *regexp.Regexp }

// New checks and orders rules.
func New(defaults Terms, rules []Rule) (*Policy, error) {
	if len(rules) > maxRules {
		return nil, problem.TooLarge.Errorf("a policy has at most %d rules", maxRules)
	}
	p := &Policy{Defaults: defaults, Rules: append([]Rule{}, rules...)}
	slices.SortFunc(p.Rules, func(a, b Rule) int {
		return cmp.Or(
			cmp.Compare(literals(a.Name), literals(b.Name)), cmp.Compare(literals(a.Namespace), literals(b.Namespace)),
			cmp.Compare(a.EntityType, b.EntityType), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Namespace, b.Namespace))
	})
	for _, r := range p.Rules {
		if r.Retention == nil && r.Names == "" && len(r.Settings) == 0 {
			terms := append([]string{"retention", "names"}, slices.Sorted(maps.Keys(defaults.Settings))...)
			return nil, problem.Invalid.Errorf("a rule must set one of %s", strings.Join(terms, ", "))
		}
		for _, pattern := range []string{r.Namespace, r.Name} {
			if len(pattern) > maxPattern || !utf8.ValidString(pattern) || strings.ContainsFunc(pattern, unicode.IsControl) {
				return nil, problem.Invalid.Errorf("a pattern is UTF-8 text of up to %d bytes, without control characters", maxPattern)
			}
		}
		p.patterns = append(p.patterns, patterns{compile(r.Namespace), compile(r.Name)})
	}
	return p, nil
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

// For returns an entity's terms.
func (p *Policy) For(entityType string, namespace []string, name string) Terms {
	terms := p.Defaults
	for i, r := range p.Rules {
		if (r.EntityType != "" && r.EntityType != entityType) || !p.patterns[i].match(namespace, name) {
			continue
		}
		if r.Retention != nil {
			terms.Retention = *r.Retention
		}
		terms.Names = cmp.Or(r.Names, terms.Names)
		terms.Settings = terms.Settings.With(r.Settings)
	}
	return terms
}

func (p patterns) match(namespace []string, name string) bool {
	if !p.name.MatchString(name) {
		return false
	}
	for depth := range len(namespace) + 1 {
		if p.namespace.MatchString(strings.Join(namespace[:depth], ".")) {
			return true
		}
	}
	return false
}
