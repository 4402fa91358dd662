package access

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// Columns are the SQL expressions that say where a row's entity is.
type Columns struct {
	// Namespace is a JSON array of levels. For a namespace it is the parent, and Name the last level.
	Namespace, Name string
	// IsNamespace is a condition that tells a namespace from a table or a view.
	IsNamespace string
}

// A Condition is part of a WHERE clause, with its arguments.
type Condition struct {
	SQL  string
	Args []any
}

// The conditions that pick every row, and none.
var (
	always = Condition{SQL: "1 = 1"}
	never  = Condition{SQL: "1 = 0"}
)

// Filter picks the rows on whose entities [Rights.May] allows [Read], [Write] or
// [Manage]. It takes every row for one of the catalog's, and so must not be shown mail.
func (r Rights) Filter(d *sqldb.Dialect, action Action, c Columns) Condition {
	if r.May(action, Catalog) {
		return always
	}
	// Grouped into lists, so that a thousand grants are a few terms.
	inside, own, patterns := map[int][]any{}, map[string][]any{}, map[string][]Condition{}
	for _, g := range r.List() {
		last := len(g.Namespace) - 1
		prefix := strings.TrimSuffix(encode(g.Namespace), "]") // its closing quote ends the level
		switch parent := g.Namespace[:last]; {
		case !g.Role.Includes(action.Role()) || r.May(action, Namespace(parent)):
		case g.Name == AnyName:
			inside[d.Length(prefix)] = append(inside[d.Length(prefix)], prefix)
			own[encode(parent)] = append(own[encode(parent)], g.Namespace[last])
		default:
			match, arg := d.Glob(c.Name, g.Name)
			patterns[prefix] = append(patterns[prefix], Condition{match, []any{arg}})
		}
	}
	var terms []Condition
	for _, length := range slices.Sorted(maps.Keys(inside)) {
		terms = append(terms, among(sqldb.Head(c.Namespace, length), inside[length]))
	}
	for _, parent := range slices.Sorted(maps.Keys(own)) {
		terms = append(terms, both(Condition{c.IsNamespace + " AND " + c.Namespace + " = ?", []any{parent}}, among(c.Name, own[parent])))
	}
	for _, prefix := range slices.Sorted(maps.Keys(patterns)) {
		place := "NOT (" + c.IsNamespace + ") AND " + sqldb.Head(c.Namespace, d.Length(prefix)) + " = ?"
		terms = append(terms, both(Condition{place, []any{prefix}}, Either(patterns[prefix]...)))
	}
	return Either(terms...)
}

// FilterNames is [Rights.Filter] for [Read], given the column of names of the tables or views in one namespace.
func (r Rights) FilterNames(d *sqldb.Dialect, namespace []string, column string) Condition {
	if r.May(Read, Namespace(namespace)) {
		return always
	}
	var terms []Condition
	for _, g := range r.List() {
		if depth := len(g.Namespace); depth <= len(namespace) && slices.Equal(g.Namespace, namespace[:depth]) {
			match, arg := d.Glob(column, g.Name)
			terms = append(terms, Condition{match, []any{arg}})
		}
	}
	return Either(terms...)
}

// FilterNamespaces picks, of the namespaces directly in parent, those that [Rights.May]
// allows to [Browse]. The column has all their levels, as a JSON array.
func (r Rights) FilterNamespaces(parent []string, column string) Condition {
	// No level is empty, so only what covers every namespace in parent covers this one.
	if r.May(Browse, Namespace(append(slices.Clip(parent), ""))) {
		return always
	}
	inner := map[string]bool{}
	for _, g := range r.List() {
		if depth := len(parent); depth < len(g.Namespace) && slices.Equal(g.Namespace[:depth], parent) {
			inner[encode(g.Namespace[:depth+1])] = true
		}
	}
	var args []any
	for _, levels := range slices.Sorted(maps.Keys(inner)) {
		args = append(args, levels)
	}
	return among(column, args)
}

func encode(levels []string) string {
	text, _ := json.Marshal(append([]string{}, levels...)) // strings always marshal
	return string(text)
}

func among(expression string, values []any) Condition {
	if len(values) == 0 {
		return never
	}
	return Condition{expression + " IN (" + sqldb.Params(len(values)) + ")", values}
}

func both(a, b Condition) Condition {
	return Condition{"(" + a.SQL + " AND " + b.SQL + ")", slices.Concat(a.Args, b.Args)}
}

// Either joins conditions with OR. It nests them by halves, since SQLite refuses an expression that is 1,000 deep.
func Either(terms ...Condition) Condition {
	switch len(terms) {
	case 0:
		return never
	case 1:
		return terms[0]
	}
	a, b := Either(terms[:len(terms)/2]...), Either(terms[len(terms)/2:]...)
	return Condition{"(" + a.SQL + " OR " + b.SQL + ")", slices.Concat(a.Args, b.Args)}
}
