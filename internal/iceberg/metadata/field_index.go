package metadata

import (
	"fmt"
	"hash/maphash"
	"strings"

	"github.com/apache/iceberg-go"
)

// A fieldIndex finds a schema's fields, at any depth, as Java does.
type fieldIndex struct {
	all        []*indexedField // a parent comes before what is in it
	byID       map[int]*indexedField
	fullNames  map[nameHash]int // such as "points.element.x"
	shortNames map[nameHash]int // such as "points.x"
	repeats    []error          // the ids and full names that several fields have
}

type indexedField struct {
	iceberg.NestedField
	parent     *indexedField
	repeated   bool // it is in a list or a map
	inOptional bool // something that it is in may be null
}

// A nameHash stands for a dotted name. The names themselves could take far more
// memory than the schema, since each repeats its parent's.
type nameHash uint64

var nameSeed = maphash.MakeSeed()

func (h nameHash) child(name string) nameHash {
	type step struct {
		parent nameHash
		name   string
	}
	for part := range strings.SplitSeq(name, ".") {
		h = nameHash(maphash.Comparable(nameSeed, step{h, part}))
	}
	return h
}

// index builds the index of a schema at most once in a commit.
func (e *edit) index(schema *iceberg.Schema) *fieldIndex {
	if e.indexes[schema] == nil {
		e.indexes[schema] = indexFields(schema)
	}
	return e.indexes[schema]
}

// currentFields returns the index of the table's current schema.
func (e *tableEdit) currentFields() (*fieldIndex, error) {
	schema, err := e.schema(e.schemas.find(e.currentSchema))
	if err != nil {
		return nil, err
	}
	return e.index(schema), nil
}

func indexFields(schema *iceberg.Schema) *fieldIndex {
	n := schema.NumFields()
	x := &fieldIndex{byID: make(map[int]*indexedField, n), fullNames: make(map[nameHash]int, n), shortNames: make(map[nameHash]int, n)}
	x.add(schema.Fields(), nil, 0, 0)
	return x
}

func (x *fieldIndex) add(fields []iceberg.NestedField, parent *indexedField, full, short nameHash) {
	inCollection := parent != nil && parent.Type.Type() != "struct"
	for _, nested := range fields {
		f := &indexedField{NestedField: nested, parent: parent}
		if parent != nil {
			f.repeated, f.inOptional = parent.repeated || inCollection, parent.inOptional || !parent.Required
		}
		fullName, shortName := full.child(f.Name), short.child(f.Name)
		if _, taken := x.byID[f.ID]; taken {
			x.repeats = append(x.repeats, fmt.Errorf("multiple fields for id %d", f.ID))
		}
		if _, taken := x.fullNames[fullName]; taken {
			x.repeats = append(x.repeats, fmt.Errorf("multiple fields for name %s", f.path()))
		}
		x.all, x.byID[f.ID], x.fullNames[fullName], x.shortNames[shortName] = append(x.all, f), f, f.ID, f.ID

		if inner, ok := f.Type.(iceberg.NestedType); ok {
			if inCollection && f.Name != "key" && inner.Type() == "struct" {
				shortName = short
			}
			x.add(inner.Fields(), f, fullName, shortName)
		}
	}
}

// named returns the id of the field that has a dotted name.
func (x *fieldIndex) named(name string) (id int, ok bool) {
	hash := nameHash(0).child(name)
	if id, ok = x.fullNames[hash]; !ok {
		id, ok = x.shortNames[hash]
	}
	return id, ok
}

// path returns the field's dotted name, cut to a length that suits a message.
func (f *indexedField) path() string {
	if f.parent == nil {
		return fmt.Sprintf("%.300s", f.Name)
	}
	return fmt.Sprintf("%.300s.%.300s", f.parent.path(), f.Name)
}

func isPrimitive(t iceberg.Type) bool {
	switch t.(type) {
	case iceberg.NestedType, iceberg.VariantType:
		return false
	}
	return true
}
