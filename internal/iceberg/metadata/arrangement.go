package metadata

import (
	"cmp"
	"encoding/json"
	"fmt"
)

var (
	unpartitioned = json.RawMessage(`{"fields":[],"spec-id":0}`)
	unsorted      = json.RawMessage(`{"fields":[],"order-id":0}`)
)

// An arrangement is a partition spec or a sort order: a list of transforms of
// columns.
type arrangement struct {
	members object
	fields  []derivedField
}

// A derivedField is a partition field or a sort field.
type derivedField struct {
	members   object
	sources   []int
	transform string
	name      string // of a partition field
	id        *int32 // of a partition field
}

func decodeArrangement(raw json.RawMessage) (arrangement, error) {
	var fields []object
	members, err := decodeObject(raw, need("fields", &fields))
	if err != nil {
		return arrangement{}, err
	}
	a := arrangement{members, make([]derivedField, len(fields))}
	for i, o := range fields {
		f := derivedField{members: o}
		var source int
		if err := o.read(may("source-ids", &f.sources), need("transform", &f.transform), may("name", &f.name), may("field-id", &f.id)); err != nil {
			return a, err
		}
		if len(f.sources) == 0 {
			if err := o.read(need("source-id", &source)); err != nil {
				return a, err
			}
			f.sources = []int{source}
		}
		a.fields[i] = f
	}
	return a, nil
}

func (a arrangement) object() object {
	fields := make([]json.RawMessage, len(a.fields))
	for i, f := range a.fields {
		fields[i] = f.members.encode()
	}
	a.members["fields"] = encodeArray(fields)
	return a.members
}

// numberFields gives each partition field that has no id the next one after
// last, and returns the highest id.
func (a arrangement) numberFields(last int64) int64 {
	for _, f := range a.fields {
		if f.id == nil {
			last++
			f.members.setInt("field-id", last)
		} else {
			last = max(last, int64(*f.id))
		}
	}
	return last
}

// addSpec reuses a spec that is already there, as Java does.
func (e *tableEdit) addSpec(update object) error {
	spec, index, err := e.arrangementIn(update, "spec")
	if err != nil {
		return err
	}
	used, err := e.usedPartitionIDs()
	if err != nil {
		return err
	}
	floor := int64(firstPartitionID - 1)
	if e.format > 1 {
		floor = e.lastPartition
		// The manifests of a snapshot in this commit already hold the ids that the client chose.
		used.reuse(spec, !e.addsSnapshots)
	}
	last := spec.numberFields(floor)
	added := bySpec.numbered(spec.object(), e.specs.nextID(0))
	if spec, err = decodeArrangement(added.raw); err != nil {
		return err
	}
	if !e.addOnce(&e.specs, added, bySpec) {
		return nil
	}
	e.lastPartition = max(e.lastPartition, last)
	err = cmp.Or(used.check(spec, e.format), cmp.Or(spec.specFaults(added.id, index, true)...))
	used.record(spec)
	return err
}

func (e *tableEdit) addOrder(update object) error {
	order, index, err := e.arrangementIn(update, "sort-order")
	if err != nil {
		return err
	}
	for _, f := range order.fields {
		if err := f.checkDirection(); err != nil {
			return fmt.Errorf("sort field: %w", err)
		}
	}
	id := e.orders.nextID(1)
	if len(order.fields) == 0 {
		id = 0 // reserved for the unsorted order
	}
	if e.addOnce(&e.orders, byOrder.numbered(order.object(), id), byOrder) {
		return cmp.Or(order.orderFaults(index)...)
	}
	return nil
}

// arrangementIn returns what an update has under key, and the fields of the current schema.
func (e *tableEdit) arrangementIn(update object, key string) (arrangement, *fieldIndex, error) {
	if err := update.require(key); err != nil {
		return arrangement{}, nil, err
	}
	a, err := decodeArrangement(update[key])
	for _, f := range a.fields {
		if err == nil {
			err = f.respell(e.format)
		}
	}
	if err != nil {
		return a, nil, fmt.Errorf("%s: %w", key, err)
	}
	index, err := e.currentFields()
	return a, index, err
}
