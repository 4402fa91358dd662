package metadata

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/apache/iceberg-go"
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

// checkSpec applies the rules by which Java binds a partition spec when it
// loads a table: one that broke them would make the table unreadable.
func (a arrangement) checkSpec(schema *iceberg.Schema, format int64) error {
	names, ids := map[string]bool{}, map[int32]bool{}
	columns := sources{}.add(schema.Fields())
	for i, f := range a.fields {
		column, shadows := schema.FindFieldByName(f.name)
		switch {
		case f.name == "":
			return errors.New("a partition field has no name")
		case names[f.name] || ids[*f.id]:
			return fmt.Errorf("partition field %s repeats another's name or id", f.name)
		case format == 1 && int(*f.id) != firstPartitionID+i:
			return fmt.Errorf("partition field %s does not use the sequential ids that are required in v1", f.name)
		case f.transform == "void":
			// It stands for a dropped field, whose column may be gone too.
		case shadows && column.ID != f.sources[0]:
			return fmt.Errorf("partition field %s has the name of a column that is not its source", f.name)
		default:
			if err := f.checkSources(columns, format); err != nil {
				return fmt.Errorf("partition field %s: %w", f.name, err)
			}
		}
		names[f.name], ids[*f.id] = true, true
	}
	return nil
}

func (a arrangement) checkOrder(schema *iceberg.Schema, format int64) error {
	columns := sources{}.add(schema.Fields())
	for _, f := range a.fields {
		var direction, nulls string
		err := f.members.read(need("direction", &direction), need("null-order", &nulls))
		switch {
		case err != nil:
		case direction != "asc" && direction != "desc":
			err = fmt.Errorf("direction is %q, not asc or desc", direction)
		case nulls != "nulls-first" && nulls != "nulls-last":
			err = fmt.Errorf("null-order is %q, not nulls-first or nulls-last", nulls)
		default:
			err = f.checkSources(columns, format)
		}
		if err != nil {
			return fmt.Errorf("sort field: %w", err)
		}
	}
	return nil
}

func (f derivedField) checkSources(columns sources, format int64) error {
	transform, err := iceberg.ParseTransform(f.transform)
	if err != nil {
		return err
	}
	if len(f.sources) > 1 && format < 3 {
		return errors.New("several source-ids need format version 3")
	}
	_, unknown := transform.(iceberg.UnknownTransform)
	for _, id := range f.sources {
		source, ok := columns[id]
		if !ok {
			return fmt.Errorf("cannot find source column %d, outside lists and maps", id)
		}
		if _, nested := source.Type.(iceberg.NestedType); nested || !unknown && !transform.CanTransform(source.Type) {
			return fmt.Errorf("invalid source type %s for transform %s", typeName(source.Type), f.transform)
		}
	}
	return nil
}

// addSpec reuses a spec that is already there, as Java does.
func (e *tableEdit) addSpec(update object) error {
	spec, schema, err := e.arrangementIn(update, "spec")
	if err != nil {
		return err
	}
	floor := e.lastPartition
	if e.format == 1 {
		floor = firstPartitionID - 1
	}
	last := spec.numberFields(floor)
	added := bySpec.numbered(spec.object(), e.specs.nextID(0))
	if spec, err = decodeArrangement(added.raw); err != nil {
		return err
	}
	if e.addOnce(&e.specs, added, bySpec) {
		e.lastPartition = max(e.lastPartition, last)
		return spec.checkSpec(schema, e.format)
	}
	return nil
}

func (e *tableEdit) addOrder(update object) error {
	order, schema, err := e.arrangementIn(update, "sort-order")
	if err != nil {
		return err
	}
	id := e.orders.nextID(1)
	if len(order.fields) == 0 {
		id = 0 // reserved for the unsorted order
	}
	if e.addOnce(&e.orders, byOrder.numbered(order.object(), id), byOrder) {
		return order.checkOrder(schema, e.format)
	}
	return nil
}

func (e *tableEdit) arrangementIn(update object, key string) (arrangement, *iceberg.Schema, error) {
	if err := update.require(key); err != nil {
		return arrangement{}, nil, err
	}
	a, err := decodeArrangement(update[key])
	if err != nil {
		return a, nil, fmt.Errorf("%s: %w", key, err)
	}
	schema, err := e.schema(e.schemas.find(e.currentSchema))
	return a, schema, err
}

// checkDefaults makes sure that the default spec and order fit the current schema.
func (e *tableEdit) checkDefaults(schema *iceberg.Schema) error {
	spec, err := decodeArrangement(e.specs.find(e.defaultSpec).raw)
	if err != nil {
		return err
	}
	order, err := decodeArrangement(e.orders.find(e.defaultOrder).raw)
	if err != nil {
		return err
	}
	return errors.Join(spec.checkSpec(schema, e.format), order.checkOrder(schema, e.format))
}
