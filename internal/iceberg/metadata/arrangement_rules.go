package metadata

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"github.com/apache/iceberg-go"
)

// specFaults applies the rules by which Java binds a partition spec to the
// current schema. It binds every spec when it loads a table, but only one that
// is in use must still have its source columns.
func (a arrangement) specFaults(id int64, index *fieldIndex, inUse bool) (faults []error) {
	for _, f := range a.fields {
		_, hasSource := index.byID[f.sources[0]]
		if f.takesColumnName(index) {
			faults = append(faults, fmt.Errorf("partition field %s of spec %d has the name of a column that is not its source", f.name, id))
		}
		if f.isVoid() || !hasSource && !inUse {
			continue
		}
		if err := f.checkSources(index); err != nil {
			faults = append(faults, fmt.Errorf("partition field %s of spec %d: %w", f.name, id, err))
		}
	}
	return faults
}

func (f derivedField) takesColumnName(index *fieldIndex) bool {
	_, hasSource := index.byID[f.sources[0]]
	column, named := index.named(f.name)
	return named && hasSource && column != f.sources[0]
}

func (a arrangement) orderFaults(index *fieldIndex) (faults []error) {
	for _, f := range a.fields {
		if err := f.checkSources(index); err != nil {
			faults = append(faults, fmt.Errorf("sort field: %w", err))
		}
	}
	return faults
}

func (f derivedField) checkDirection() error {
	var direction, nulls string
	switch err := f.members.read(need("direction", &direction), need("null-order", &nulls)); {
	case err != nil:
		return err
	case direction != "asc" && direction != "desc":
		return fmt.Errorf("direction is %q, not asc or desc", direction)
	case nulls != "nulls-first" && nulls != "nulls-last":
		return fmt.Errorf("null-order is %q, not nulls-first or nulls-last", nulls)
	}
	return nil
}

// Java parses the number of any transform in this form, even of one that it does not know.
var transformWidth = regexp.MustCompile(`^\w+\[(\d+)]$`)

// respell checks what is new in an update, and gives a single source as source-id, which is all that Java reads.
func (f derivedField) respell(format int64) error {
	if width := transformWidth.FindStringSubmatch(f.transform); width != nil {
		if _, err := strconv.ParseInt(width[1], 10, 32); err != nil {
			return fmt.Errorf("the number in the transform %.100s is too large", f.transform)
		}
	}
	source := int32(0)
	switch err := f.members.read(may("source-ids", new(array[int32])), may("source-id", &source)); {
	case err != nil:
		return err
	case f.members.has("source-id") && int(source) != f.sources[0]:
		return errors.New("source-id is not the first of source-ids")
	case len(f.sources) == 1:
		delete(f.members, "source-ids")
		f.members.setInt("source-id", int64(f.sources[0]))
	case format < 3:
		return errors.New("several source-ids need format version 3")
	case !f.members.has("source-id"):
		return errors.New("source-id is missing: Java cannot load a table in which a field has only source-ids")
	}
	return nil
}

func (f derivedField) checkSources(index *fieldIndex) error {
	transform, err := iceberg.ParseTransform(f.transform)
	if err != nil {
		return err
	}
	_, unknown := transform.(iceberg.UnknownTransform)
	for _, id := range f.sources {
		source, ok := index.byID[id]
		if !ok || source.repeated {
			return fmt.Errorf("cannot find source column %d, outside lists and maps", id)
		}
		if !isPrimitive(source.Type) || !unknown && !transform.CanTransform(source.Type) {
			return fmt.Errorf("invalid source type %.300s for transform %s", typeName(source.Type), f.transform)
		}
	}
	return nil
}

// arrangementFaults returns the ways in which t's partition specs and its default sort order do not fit a schema.
func (t *tableState) arrangementFaults(index *fieldIndex) (faults []error) {
	for _, e := range t.specs {
		spec, err := decodeArrangement(e.raw)
		if err != nil {
			return []error{err}
		}
		faults = append(faults, spec.specFaults(e.id, index, e.id == t.defaultSpec)...)
	}
	order, err := decodeArrangement(t.orders.find(t.defaultOrder).raw)
	if err != nil {
		return append(faults, err)
	}
	return append(faults, order.orderFaults(index)...)
}

// checkArrangements refuses a commit after which a spec or the sort order no longer fits schema, the current one.
func (e *tableEdit) checkArrangements(schema *iceberg.Schema, before *tableState) error {
	return newFault(e.arrangementFaults(e.index(schema)), func() []error {
		old, err := e.schema(before.schemas.find(before.currentSchema))
		if err != nil || len(before.specs) == 0 {
			return nil // the table is new
		}
		return before.arrangementFaults(e.index(old))
	})
}
