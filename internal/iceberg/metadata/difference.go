package metadata

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
)

// A Difference is what sets two versions of a table or a view apart.
type Difference struct {
	// Moves has an element for each branch or tag that changed, main first.
	Moves []Move
	// Added and Expired count snapshots.
	Added, Expired int
	Columns        ColumnChanges
	// Set and Unset are the keys of properties.
	Set, Unset []string
	// Format is the new format version, if it rose.
	Format                                               int
	Schema, Spec, Order, Location, Statistics, Keys, SQL bool
}

// A Move is a change to a branch or a tag.
type Move struct {
	Name, Kind string
	How        How
	// Operations are those of the snapshots by which a branch advanced, oldest first.
	Operations []string
	// Deletes says that one of them deleted or rewrote rows, other than to compact files.
	Deletes bool
	// RowsBefore and RowsAfter are nil where the writer left no count.
	RowsBefore, RowsAfter *int64
}

// Main reports whether it is the branch that a plain query reads.
func (m Move) Main() bool { return m.Name == mainBranch }

// How says in what way a branch or a tag moved.
type How int

// The ways to move.
const (
	Advanced How = iota // to a descendant of its snapshot
	Created
	Removed
	Restarted // to a new snapshot that has no parent, as after CREATE OR REPLACE
	Jumped    // to any other snapshot, as in a rollback
	Retuned   // only its retention settings changed
)

// ColumnChanges names columns, nested ones with dots.
type ColumnChanges struct {
	Added, Dropped []string
	// Renamed has each old name and new name, and Retyped each name and new type.
	Renamed, Retyped [][2]string
}

// DifferenceFrom compares d with an earlier version.
func (d *Document) DifferenceFrom(earlier *Document) (Difference, error) {
	diff := Difference{Location: d.location != earlier.location}
	if d.format > earlier.format {
		diff.Format = int(d.format)
	}
	for _, key := range differing(earlier.properties, d.properties, func(a, b string) bool { return a == b }) {
		if _, has := d.properties[key]; has {
			diff.Set = append(diff.Set, key)
		} else {
			diff.Unset = append(diff.Unset, key)
		}
	}
	compare := diff.compareTables
	if d.kind == View {
		compare = diff.compareViews
	}
	err := compare(earlier, d)
	return diff, err
}

func (diff *Difference) compareViews(earlier, later *Document) error {
	was, err := earlier.view()
	if err != nil {
		return err
	}
	now, err := later.view()
	if err != nil {
		return err
	}
	diff.SQL = !alike(was.versions.find(was.currentVersion), now.versions.find(now.currentVersion), byVersion)
	return diff.compareSchemas(was.schemas.find(was.currentSchema), now.schemas.find(now.currentSchema))
}

func (diff *Difference) compareTables(earlier, later *Document) error {
	was, err := earlier.table()
	if err != nil {
		return err
	}
	now, err := later.table()
	if err != nil {
		return err
	}
	diff.Spec = !alike(was.specs.find(was.defaultSpec), now.specs.find(now.defaultSpec), bySpec)
	diff.Order = !alike(was.orders.find(was.defaultOrder), now.orders.find(now.defaultOrder), byOrder)
	diff.Statistics = !sameList(was.statistics, now.statistics) || !sameList(was.partitionStatistics, now.partitionStatistics)
	diff.Keys = !sameList(was.keys, now.keys)

	shared := sharedStart(was.snapshots, now.snapshots)
	added := now.snapshots[shared:].ids()
	for _, e := range was.snapshots[shared:] {
		if !added[e.id] {
			diff.Expired++
		}
		delete(added, e.id)
	}
	diff.Added = len(added)
	for _, name := range differing(was.refs, now.refs, sameRef) {
		if m := moveOf(name, was, now, added); m.Main() {
			diff.Moves = slices.Insert(diff.Moves, 0, m)
		} else {
			diff.Moves = append(diff.Moves, m)
		}
	}
	return diff.compareSchemas(was.schemas.find(was.currentSchema), now.schemas.find(now.currentSchema))
}

func moveOf(name string, was, now *tableState, added map[int64]bool) Move {
	from, had := was.refs[name]
	to, has := now.refs[name]
	m := Move{Name: name, Kind: to.kind, RowsBefore: was.rowsAt(name), RowsAfter: now.rowsAt(name)}
	switch {
	case !has:
		m.Kind, m.How = from.kind, Removed
	case !had && name != mainBranch:
		m.How = Created
	case had && from.snapshot == to.snapshot:
		m.How = Retuned
	case to.kind != "branch":
		m.How = Jumped
	default:
		m.trace(now.snapshots, to.snapshot, from.snapshot, had, added)
	}
	return m
}

// trace follows a branch's new head through its parents, back to its old one.
func (m *Move) trace(snapshots list, head, old int64, had bool, added map[int64]bool) {
	m.How = Jumped
	for _, e := range slices.Backward(snapshots) { // a parent comes before its children
		if e.id != head {
			continue
		}
		s := summarise(e)
		m.Operations = append(m.Operations, s.Summary["operation"])
		m.Deletes = m.Deletes || s.deletes()
		if had && s.Parent != nil && *s.Parent == old || !had && s.Parent == nil {
			m.How = Advanced
		} else if s.Parent == nil && added[e.id] {
			m.How = Restarted
		}
		if m.How != Jumped || s.Parent == nil {
			break
		}
		head = *s.Parent
	}
	slices.Reverse(m.Operations)
}

type summary struct {
	Parent  *int64            `json:"parent-snapshot-id"`
	Summary map[string]string `json:"summary"`
}

func summarise(snapshot *entry) (s summary) {
	if snapshot != nil {
		_ = json.Unmarshal(snapshot.raw, &s) // what cannot be read is not known
	}
	return s
}

func (s summary) number(key string) (int64, bool) {
	n, err := strconv.ParseInt(s.Summary[key], 10, 64)
	return n, err == nil && n >= 0
}

func (s summary) deletes() bool {
	if operation := s.Summary["operation"]; operation == "append" || operation == "replace" {
		return false
	}
	// A writer that counts at all would have counted what it removed.
	_, counts := s.number("total-data-files")
	return !counts || slices.ContainsFunc([]string{"deleted-records", "deleted-data-files", "added-delete-files"}, func(key string) bool {
		n, _ := s.number(key)
		return n > 0
	})
}

// rowsAt takes the rows of a branch or tag from its writer's summary. Equality
// deletes are not subtracted, since only a scan can tell how many rows they match.
func (t *tableState) rowsAt(name string) *int64 {
	r, ok := t.refs[name]
	if !ok {
		return new(int64)
	}
	s := summarise(t.snapshots.find(r.snapshot))
	total, known := s.number("total-records")
	if !known {
		return nil
	}
	deleted, _ := s.number("total-position-deletes")
	return new(max(total-deleted, 0))
}

// RowCount returns the rows of a table as its writer counted them, or nil if it did not or d is a view.
func (d *Document) RowCount() *int64 {
	if d.kind == View {
		return nil
	}
	t, err := d.table()
	if err != nil {
		return nil
	}
	return t.rowsAt(mainBranch)
}

func (diff *Difference) compareSchemas(earlier, later *entry) error {
	if diff.Schema = !alike(earlier, later, bySchema); !diff.Schema {
		return nil
	}
	var sides [2]map[int]flatField
	for i, e := range []*entry{earlier, later} {
		schema, err := parseSchema(e.raw)
		if err != nil {
			return err
		}
		sides[i] = map[int]flatField{}
		flatten(sides[i], schema.Fields(), -1, "")
	}
	was, now, c := sides[0], sides[1], &diff.Columns
	for _, id := range slices.Sorted(maps.Keys(was)) {
		old := was[id]
		f, kept := now[id]
		if _, parentKept := now[old.parent]; !kept && (parentKept || old.parent < 0) {
			c.Dropped = append(c.Dropped, old.path)
		}
		if kept && f.Name != old.Name {
			c.Renamed = append(c.Renamed, [2]string{old.path, f.path})
		}
		if _, nested := f.Type.(iceberg.NestedType); kept && !nested && !f.Type.Equals(old.Type) {
			c.Retyped = append(c.Retyped, [2]string{f.path, typeName(f.Type)})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(now)) {
		_, old := was[id]
		if _, oldParent := was[now[id].parent]; !old && (oldParent || now[id].parent < 0) {
			c.Added = append(c.Added, now[id].path)
		}
	}
	return nil
}

type flatField struct {
	iceberg.NestedField
	parent int // -1 at the top
	path   string
}

func flatten(into map[int]flatField, fields []iceberg.NestedField, parent int, prefix string) {
	for _, f := range fields {
		into[f.ID] = flatField{f, parent, prefix + f.Name}
		if nested, ok := f.Type.(iceberg.NestedType); ok {
			flatten(into, nested.Fields(), f.ID, prefix+f.Name+".")
		}
	}
}

// alike reports whether two entries differ in nothing but their id and their time.
func alike(a, b *entry, by layout) bool {
	return a == b || bytes.Equal(a.raw, b.raw) || shapeOf(a.raw, by.id, "timestamp-ms") == shapeOf(b.raw, by.id, "timestamp-ms")
}

func sameList(a, b list) bool { return len(a) == len(b) && sharedStart(a, b) == len(a) }

func sameRef(a, b ref) bool { return bytes.Equal(a.raw, b.raw) }

// differing returns, in order, the keys that only one map has or whose values differ.
func differing[V any](a, b map[string]V, same func(V, V) bool) (keys []string) {
	for key, value := range a {
		if other, ok := b[key]; !ok || !same(value, other) {
			keys = append(keys, key)
		}
	}
	for key := range b {
		if _, ok := a[key]; !ok {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
