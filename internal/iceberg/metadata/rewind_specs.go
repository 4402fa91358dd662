package metadata

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// fitLaterSpecs keeps a rewound table loadable. Java binds every spec to the current schema, also
// those that were made for a later one. A field of theirs that has the name of a column is
// renamed, as Java renames one that is in the way: manifests go by ids.
func (e *tableEdit) fitLaterSpecs(was, now *tableState) error {
	index, err := e.currentFields()
	if err != nil {
		return invalid(err)
	}
	e.specs = slices.Clone(e.specs)
	for i, stored := range e.specs {
		if old := was.specs.find(stored.id); stored.id == e.defaultSpec || old != nil && alike(old, stored, bySpec) {
			continue
		}
		spec, err := decodeArrangement(stored.raw)
		if err != nil {
			return invalid(err)
		}
		if spec.yieldNames(index) {
			e.specs[i] = bySpec.numbered(spec.object(), stored.id)
		}
	}
	fault := cmp.Or(
		newFault(e.arrangementFaults(index), func() []error { return was.arrangementFaults(index) }),
		newFault(e.partitionIDFaults(), func() []error { return append(was.partitionIDFaults(), now.partitionIDFaults()...) }))
	if fault != nil {
		return problem.Conflict.Errorf("its later partition specs do not fit its old state, so Java could not load it (%s): take its old state as a new table instead", fault.Error())
	}
	return nil
}

// partitionIDFaults returns the ids that t's specs give to different fields, as after a removed spec has come back.
func (t *tableState) partitionIDFaults() (faults []error) {
	owners := map[int32][]derivedField{}
	for _, stored := range t.specs {
		spec, _ := decodeArrangement(stored.raw) // arrangementFaults tells of one that is damaged
		for _, f := range spec.fields {
			if f.id == nil {
				continue
			}
			if slices.ContainsFunc(owners[*f.id], f.clashes) {
				faults = append(faults, fmt.Errorf("two partition fields have the id %d", *f.id))
			}
			owners[*f.id] = append(owners[*f.id], f)
		}
	}
	return faults
}

// yieldNames renames the partition fields that have the name of a column which is not their source.
func (a arrangement) yieldNames(index *fieldIndex) (renamed bool) {
	taken := func(name string) bool {
		_, column := index.named(name)
		return column || slices.ContainsFunc(a.fields, func(f derivedField) bool { return f.name == name })
	}
	for i := range a.fields {
		f := &a.fields[i]
		if !f.takesColumnName(index) {
			continue
		}
		id := int32(firstPartitionID + i)
		if f.id != nil {
			id = *f.id
		}
		name := f.name
		for taken(name) {
			name = fmt.Sprintf("%s_%d", name, id)
		}
		f.name, renamed = name, true
		f.members["name"], _ = json.Marshal(name) // any string encodes
	}
	return renamed
}

// rewindSpecNames takes back what [tableEdit.fitLaterSpecs] did to the specs of was, so that they keep their ids.
func (e *tableEdit) rewindSpecNames(was *tableState) {
	e.specs = slices.Clone(e.specs)
	for i, stored := range e.specs {
		if old := was.specs.find(stored.id); old != nil && !alike(old, stored, bySpec) && sameButForNames(old, stored) {
			e.specs[i], e.changed = old, true
		}
	}
}

func sameButForNames(one, other *entry) bool {
	a, errA := decodeArrangement(one.raw)
	b, errB := decodeArrangement(other.raw)
	return errA == nil && errB == nil && slices.EqualFunc(a.fields, b.fields, func(f, g derivedField) bool {
		return shapeOf(f.members.encode(), "name") == shapeOf(g.members.encode(), "name")
	})
}
