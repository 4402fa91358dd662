package ledger

import (
	"context"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// This file reads the names that people type, in one way for holds, rules and filters: the spaces
// around a name do not count, double quotes keep a level whole, and an account is the same in any case.

// readName returns the one name that a person typed.
func readName(typed string) string {
	name := strings.TrimSpace(typed)
	if levels, err := ParseLevels(name); err == nil && len(levels) == 1 && strings.HasPrefix(name, `"`) {
		return levels[0]
	}
	return name
}

// accountName returns a typed name as an account's is stored.
func accountName(typed string) string { return strings.ToLower(readName(typed)) }

// ReadPath returns the path of the entity that a person named. Without a name, that is the namespace itself.
func (l *Ledger) ReadPath(entityType, namespace, name string) (p Path, err error) {
	if l.types[entityType] == nil {
		return p, problem.Invalid.Errorf("this server has no entity type %.40q", entityType)
	}
	p.Name = readName(name)
	if p.Namespace, err = ParseLevels(namespace); err != nil {
		return p, err
	}
	switch last := len(p.Namespace) - 1; {
	case entityType == l.accounts.Type:
		p = Path{[]string{accountName(namespace)}, l.accounts.Whole}
	case l.accounts.has(entityType):
		p.Namespace = []string{accountName(namespace)}
	case entityType == l.treeType && p.Name == "":
		p = Path{p.Namespace[:last], p.Namespace[last]}
	}
	return p, CheckName(p.Name)
}

// readSelector returns the one spelling of the patterns that a person typed.
func readSelector(typed policy.Selector) (policy.Selector, error) {
	s := typed.Normal()
	s.Namespace, s.Name = strings.TrimSpace(s.Namespace), readName(s.Name)
	if s.Namespace == "" || s.Name == "" {
		return s, problem.Invalid.Errorf("a pattern cannot be blank: to match everything, write * or leave it out")
	}
	if !strings.Contains(s.Namespace, `"`) {
		return s, nil
	}
	levels, err := ParseLevels(s.Namespace)
	s.Namespace = FormatLevels(levels)
	return s, err
}

// where picks, of the deletions that the caller may read, those that a filter does.
func (l *Ledger) where(ctx context.Context, f Filter) (where, error) {
	w := l.conditions(f)
	l.hideRestoredNames(ctx, &w, f.Search)
	err := l.readable(ctx, &w, "")
	return w, err
}

// conditions returns those of a filter. One that is typed picks every reading of its names.
func (l *Ledger) conditions(f Filter) where {
	if !f.Typed {
		return f.where()
	}
	namespace, name := f.Namespace, f.Name
	f.Namespace, f.Name = "", ""
	w := f.where()
	if name != "" {
		among(&w, "name_hash", slices.Compact([]string{hash(name), hash(readName(name))}))
	}
	if namespace == "" {
		return w
	}
	var verbatim, clean, account where
	verbatim.inNamespace([]string{namespace}, false)
	if levels, err := ParseLevels(namespace); err == nil && strings.Join(levels, ".") != namespace {
		clean.inNamespace(levels, strings.Contains(namespace, `"`))
	}
	if user := accountName(namespace); user != namespace && len(l.accounts.Members) > 0 {
		account.inNamespace([]string{user}, false)
		among(&account, "entity_type", l.accounts.Members)
	}
	w.either(verbatim, clean, account)
	return w
}

// either picks what any of the clauses does, leaving out those that are empty.
func (w *where) either(clauses ...where) {
	var terms []string
	var args []any
	for _, c := range clauses {
		if len(c.terms) > 0 {
			terms, args = append(terms, strings.Join(c.terms, " AND ")), append(args, c.args...)
		}
	}
	w.add("("+strings.Join(terms, " OR ")+")", args...)
}
