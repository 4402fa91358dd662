package policy

import (
	"cmp"
	"maps"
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

// A Rule overrides the terms that it sets.
type Rule struct {
	Selector
	Retention *timeparse.Duration `json:"retention,omitempty"`
	Names     Names               `json:"names,omitempty"`
	Settings  Settings            `json:"-"` // beside the others in JSON
	// verbatim says that the first release stored the rule. It keeps the scope
	// that it had then, when quotes and the case of an address counted as typed.
	verbatim bool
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
	matchers []Matcher
}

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
		if len(r.Values()) == 0 {
			terms := append([]string{"retention", "names"}, slices.Sorted(maps.Keys(defaults.Settings))...)
			return nil, problem.Invalid.Errorf("a rule must set one of %s", strings.Join(terms, ", "))
		}
		for _, pattern := range []string{r.Namespace, r.Name} {
			if len(pattern) > maxPattern || !utf8.ValidString(pattern) || strings.ContainsFunc(pattern, unicode.IsControl) {
				return nil, problem.Invalid.Errorf("a pattern is UTF-8 text of up to %d bytes, without control characters", maxPattern)
			}
		}
		p.matchers = append(p.matchers, r.Matcher())
	}
	return p, nil
}

// For returns an entity's terms.
func (p *Policy) For(e Entity) Terms {
	terms := p.Defaults
	for i, r := range p.Rules {
		if !p.matchers[i].Match(e) {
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

// Explain is [Policy.For], with the rule behind each term that is not a default.
func (p *Policy) Explain(e Entity) (Terms, map[string]Rule) {
	behind := map[string]Rule{}
	for i, r := range p.Rules {
		if !p.matchers[i].Match(e) {
			continue
		}
		for term := range r.Values() {
			behind[term] = r
		}
	}
	return p.For(e), behind
}

// Values returns the terms that the rule sets, by their names in JSON.
func (r Rule) Values() Settings {
	values := Settings{}
	if r.Retention != nil {
		values["retention"] = r.Retention.String()
	}
	if r.Names != "" {
		values["names"] = string(r.Names)
	}
	return values.With(r.Settings)
}

// syntax is the member that tells a stored rule from one of the first release.
const syntax = "syntax"

// ToStored returns rules as the database keeps them.
func ToStored(rules []Rule) []Rule {
	stored := slices.Clone(rules)
	for i, r := range stored {
		if !r.verbatim {
			stored[i].Settings = r.Settings.With(Settings{syntax: "2"})
		}
	}
	return stored
}

// FromStored undoes [ToStored], in place.
func FromStored(rules []Rule) {
	for i, r := range rules {
		rules[i].verbatim = r.Settings[syntax] == ""
		delete(r.Settings, syntax)
	}
}
