package metadata

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// isVoid reports whether a partition field stands for one that was dropped.
func (f derivedField) isVoid() bool { return strings.EqualFold(f.transform, "void") }

// formula is equal for fields that are the same transform of the same columns.
func (f derivedField) formula() string { return fmt.Sprint(f.sources, strings.ToLower(f.transform)) }

// clashes reports whether two partition fields cannot have one id.
func (f derivedField) clashes(other derivedField) bool {
	dropped := f.isVoid() || other.isVoid()
	return f.formula() != other.formula() && (!dropped || f.sources[0] != other.sources[0])
}

// partitionIDs records which ids a table's specs have given to which fields.
type partitionIDs struct {
	latest map[partitionKey]int32
	owners map[int32][]derivedField // one for each formula: a field, and the void one that replaced it
}

// A partitionKey without a name stands for a field of any name.
type partitionKey struct{ formula, name string }

// usedPartitionIDs reads the table's specs at most once in a commit.
func (e *tableEdit) usedPartitionIDs() (*partitionIDs, error) {
	if e.partitionIDs != nil {
		return e.partitionIDs, nil
	}
	used := &partitionIDs{map[partitionKey]int32{}, map[int32][]derivedField{}}
	for _, old := range e.specs {
		spec, err := decodeArrangement(old.raw)
		if err != nil {
			return nil, err
		}
		used.record(spec)
	}
	e.partitionIDs = used
	return used, nil
}

func (p *partitionIDs) record(spec arrangement) {
	for _, f := range spec.fields {
		p.latest[partitionKey{f.formula(), f.name}], p.latest[partitionKey{formula: f.formula()}] = *f.id, *f.id
		if !p.owns(f) {
			p.owners[*f.id] = append(p.owners[*f.id], f)
		}
	}
}

// owns reports whether a spec has given f's id to f's formula.
func (p *partitionIDs) owns(f derivedField) bool {
	return slices.ContainsFunc(p.owners[*f.id], func(old derivedField) bool { return old.formula() == f.formula() })
}

// reuse gives a field that the table has had before its id of that time, as the
// specification demands. An id that the client chose is replaced only if
// override is set and the name is the same too: Java takes a new id for a new name.
func (p *partitionIDs) reuse(spec arrangement, override bool) {
	taken := map[int32]bool{}
	for _, f := range spec.fields {
		if f.id != nil {
			taken[*f.id] = true
		}
	}
	for i, f := range spec.fields {
		if f.isVoid() || f.id != nil && (!override || p.owns(f)) {
			continue
		}
		id, had := p.latest[partitionKey{f.formula(), f.name}]
		if !had && f.id == nil {
			id, had = p.latest[partitionKey{formula: f.formula()}]
		}
		if had && !taken[id] {
			spec.fields[i].id, taken[id] = &id, true
			f.members.setInt("field-id", int64(id))
		}
	}
}

// check applies the rules for a new spec that hold whatever the schema. Java
// joins the fields of all specs by their ids in order to plan a query, so an id
// must not be one that a field with another formula has.
func (p *partitionIDs) check(spec arrangement, format int64) error {
	names, ids := map[string]bool{}, map[int32]bool{}
	for i, f := range spec.fields {
		switch {
		case f.name == "":
			return errors.New("a partition field has no name")
		case names[f.name] || ids[*f.id]:
			return fmt.Errorf("partition field %s repeats another's name or id", f.name)
		case format == 1 && int(*f.id) != firstPartitionID+i:
			return fmt.Errorf("partition field %s does not use the sequential ids that are required in v1", f.name)
		}
		names[f.name], ids[*f.id] = true, true
		if p.owns(f) {
			continue // also in a table that is stored with a clash
		}
		for _, old := range p.owners[*f.id] {
			if f.clashes(old) {
				return fmt.Errorf("partition field %s has the id %d, which is that of %s in an earlier spec", f.name, *f.id, old.name)
			}
		}
	}
	return nil
}
