package keyspace

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// newestVersion is the schema version of James 3.9.
const newestVersion = 15

// ErrLayout is the kind of error for a keyspace that no supported release of
// James would have made.
var ErrLayout = problem.Unavailable.Narrow("unknown layout")

// successor matches the name that James would give to a new form of a table
// that says what refers to what. Cleaning without reading it could lose mail.
var successor = regexp.MustCompile(`^(mailbox|mailboxpath|acl|message|messageidtable|imapuidtable|attachment)_?v?\d+$`)

// A Layout is the set of tables in a keyspace. It is read from system_schema,
// because James's schema version does not give it: upgraded keyspaces keep
// their old tables. A Layout does not change.
type Layout struct {
	// Tables are those that have a rule, in the order of the rules.
	Tables []*Table
	// Unknown names the tables that have none.
	Unknown []string
}

// A Table is a table of the keyspace, with its rule. Blobs and Size name only
// columns that it has.
type Table struct {
	Rule
	Partition  []string
	Clustering []string
	Columns    map[string]string // the CQL type of each
}

// Table returns the named table, or nil if the keyspace lacks it.
func (l *Layout) Table(name string) *Table {
	for _, t := range l.Tables {
		if t.Table == name {
			return t
		}
	}
	return nil
}

// Owned returns an owner's tables in the order of removal. Given roles, it
// returns only the tables that have one of them.
func (l *Layout) Owned(owner Owner, roles ...Role) []*Table {
	var tables []*Table
	for _, t := range l.Tables {
		if t.Owner == owner && (len(roles) == 0 || slices.Contains(roles, t.Role)) {
			tables = append(tables, t)
		}
	}
	return tables
}

// Has reports whether the table has the column.
func (t *Table) Has(column string) bool { return t.Columns[column] != "" }

// PrimaryKey returns the partition columns, then the clustering columns.
func (t *Table) PrimaryKey() []string { return slices.Concat(t.Partition, t.Clustering) }

// Select starts a SELECT of those of the columns that the table has.
func (t *Table) Select(columns ...string) string {
	var present []string
	for _, column := range columns {
		if t.Has(column) && !slices.Contains(present, column) {
			present = append(present, column)
		}
	}
	return "SELECT " + strings.Join(present, ", ") + " FROM " + t.Table
}

// Value returns a mailbox's or a message's id in the form of the owner column.
func (t *Table) Value(id ID) Cell {
	if t.Columns[t.Column] == "text" {
		return Cell(id.String())
	}
	return id[:]
}

// Insert writes those of the values whose column the table has.
func (t *Table) Insert(values map[string]any) Statement {
	var columns []string
	var bound []any
	for _, column := range slices.Sorted(maps.Keys(values)) {
		if t.Has(column) {
			columns, bound = append(columns, column), append(bound, values[column])
		}
	}
	placeholders := strings.TrimSuffix(strings.Repeat("?, ", len(columns)), ", ")
	return CQL("INSERT INTO "+t.Table+" ("+strings.Join(columns, ", ")+") VALUES ("+placeholders+")", bound...)
}

// Get reads the row whose primary key is among the values.
func (t *Table) Get(values map[string]any) Statement { return t.keyed("SELECT * FROM ", values) }

// Delete removes the row whose primary key is among the values.
func (t *Table) Delete(values map[string]any) Statement { return t.keyed("DELETE FROM ", values) }

func (t *Table) keyed(verb string, values map[string]any) Statement {
	key := t.PrimaryKey()
	bound := make([]any, len(key))
	for i, column := range key {
		bound[i] = values[column]
	}
	return CQL(verb+t.Table+" WHERE "+strings.Join(key, " = ? AND ")+" = ?", bound...)
}

func detect(ctx context.Context, s *Session, keyspace string) (*Layout, error) {
	rows, err := s.All(ctx, CQL(
		"SELECT table_name, column_name, kind, position, type FROM system_schema.columns WHERE keyspace_name = ?", keyspace))
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(rows, func(a, b Row) int { return int(a.Int("position") - b.Int("position")) })
	found := map[string]*Table{}
	for _, row := range rows {
		name, column := row.Text("table_name"), row.Text("column_name")
		if found[name] == nil {
			found[name] = &Table{Columns: map[string]string{}}
		}
		t := found[name]
		t.Columns[column] = row.Text("type")
		switch row.Text("kind") {
		case "partition_key":
			t.Partition = append(t.Partition, column)
		case "clustering":
			t.Clustering = append(t.Clustering, column)
		}
	}

	layout, differences := match(found)
	if len(differences) == 0 && layout.Table("schemaversion") != nil {
		row, _, err := s.One(ctx, CQL("SELECT max(value) AS version FROM schemaversion"))
		if err != nil {
			return nil, err
		}
		if version := row.Int("version"); version > newestVersion {
			differences = append(differences, fmt.Sprintf("its schema version is %d, and the newest known is %d", version, newestVersion))
		}
	}
	if len(differences) > 0 {
		return nil, ErrLayout.Errorf("keyspace %s is not laid out as by James 3.5 to 3.9: %s", keyspace, strings.Join(differences, "; "))
	}
	return layout, nil
}

// match gives each table its rule, and lists how the tables differ from what
// the rules expect.
func match(found map[string]*Table) (layout *Layout, differences []string) {
	layout = &Layout{}
	all := slices.Clone(rules)
	for _, name := range unrelated {
		all = append(all, Rule{Table: name, Owner: Other})
	}
	for _, rule := range all {
		t := found[rule.Table]
		if t == nil {
			continue
		}
		t.Rule = rule
		t.Blobs = slices.DeleteFunc(slices.Clone(rule.Blobs), func(column string) bool { return !t.Has(column) })
		if !t.Has(t.Size) {
			t.Size = ""
		}
		layout.Tables = append(layout.Tables, t)
		differences = append(differences, t.differences()...)
		if rule.Lookup != "" && found[rule.Lookup] == nil {
			differences = append(differences, fmt.Sprintf("table %s has no %s beside it", rule.Table, rule.Lookup))
		}
	}
	for _, group := range required {
		if !slices.ContainsFunc(group, func(name string) bool { return found[name] != nil }) {
			differences = append(differences, "it has no table "+strings.Join(group, " or "))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if layout.Table(name) != nil {
			continue
		}
		layout.Unknown = append(layout.Unknown, name)
		if successor.MatchString(name) {
			differences = append(differences, "table "+name+" seems to come from a newer release")
		}
	}
	return layout, differences
}

func (t *Table) differences() []string {
	var differences []string
	if key := strings.Join(t.Partition, ",") + ";" + strings.Join(t.Clustering, ","); t.Key != "" && key != t.Key {
		differences = append(differences, fmt.Sprintf("table %s has the primary key %s, not %s", t.Table, spellKey(key), spellKey(t.Key)))
	}
	for _, need := range t.Needs {
		column, want, _ := strings.Cut(need, " ")
		switch got := t.Columns[column]; {
		case got == "":
			differences = append(differences, fmt.Sprintf("table %s has no column %s", t.Table, column))
		case thaw(got) != thaw(want):
			differences = append(differences, fmt.Sprintf("column %s.%s is %s, not %s", t.Table, column, got, want))
		}
	}
	return differences
}

// thaw reduces a type to what its encoding depends on.
var thaw = strings.NewReplacer("frozen<", "", ">", "").Replace

// spellKey writes a rule's key as CQL does.
func spellKey(key string) string {
	partition, clustering, _ := strings.Cut(key, ";")
	return "(" + strings.ReplaceAll(strings.TrimSuffix("("+partition+"),"+clustering, ","), ",", ", ") + ")"
}
