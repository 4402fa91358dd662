package metadata

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
)

// maxFields bounds the fields of a new schema, nested ones included.
const maxFields = 100_000

// A Column is a top-level field of a schema.
type Column struct {
	ID       int    `json:"id"`
	Name     string `json:"name"`
	Type     string `json:"type"`
	Required bool   `json:"required"`
	Doc      string `json:"doc,omitempty"`
}

func columnsOf(schema *iceberg.Schema) []Column {
	columns := make([]Column, schema.NumFields())
	for i, f := range schema.Fields() {
		columns[i] = Column{ID: f.ID, Name: f.Name, Type: typeName(f.Type), Required: f.Required, Doc: f.Doc}
	}
	return columns
}

// typeName spells a type for people, without the ids of nested fields.
func typeName(t iceberg.Type) string {
	nested, ok := t.(iceberg.NestedType)
	if !ok {
		return t.String()
	}
	var parts []string
	for _, f := range nested.Fields() {
		if t.Type() == "struct" {
			parts = append(parts, f.Name+": "+typeName(f.Type))
		} else {
			parts = append(parts, typeName(f.Type))
		}
	}
	return t.Type() + "<" + strings.Join(parts, ", ") + ">"
}

func parseSchema(raw json.RawMessage) (*iceberg.Schema, error) {
	schema := new(iceberg.Schema)
	err := catchPanic(func() error {
		if err := schema.UnmarshalJSON(raw); err != nil {
			return cmp.Or(blameColumn(raw), err)
		}
		return checkFields(schema.Fields())
	})
	if err != nil {
		return nil, fmt.Errorf("schema: %w", withoutGoTypes(err))
	}
	return schema, nil
}

// blameColumn finds the column for which iceberg-go refuses a schema, since its error names none.
func blameColumn(schema json.RawMessage) error {
	var columns []object
	_, _ = decodeObject(schema, may("fields", &columns)) // without them, no column is to blame
	for _, column := range columns {
		if err := new(iceberg.NestedField).UnmarshalJSON(column.encode()); err != nil {
			return fmt.Errorf("column %.300s of type %.300s: %w", column["name"], column["type"], withoutGoTypes(err))
		}
	}
	return nil
}

// checkFields refuses what iceberg-go accepts but Java cannot load.
func checkFields(fields []iceberg.NestedField) error {
	names := make(map[string]bool, len(fields))
	for _, f := range fields {
		switch {
		case names[f.Name]:
			return fmt.Errorf("multiple fields for name %s", f.Name)
		case f.Type == nil:
			return fmt.Errorf("%s has no type", f.Name)
		case int(int32(f.ID)) != f.ID: //nolint:gosec // the overflow is what is tested
			return fmt.Errorf("the id of %s is out of range", f.Name)
		}
		names[f.Name] = true
		if nested, ok := f.Type.(iceberg.NestedType); ok {
			if err := checkFields(nested.Fields()); err != nil {
				return err
			}
		}
	}
	return nil
}

// A renumbering maps the field ids of a request to those of a new table.
type renumbering map[int]int

// number counts as Java does: a type's own fields first, then what is in them.
func (r renumbering) number(fields []iceberg.NestedField) {
	for _, f := range fields {
		r[f.ID] = len(r) + 1
	}
	for _, f := range fields {
		if nested, ok := f.Type.(iceberg.NestedType); ok {
			r.number(nested.Fields())
		}
	}
}

func (r renumbering) changesNothing() bool {
	for old, fresh := range r {
		if old != fresh {
			return false
		}
	}
	return true
}

// The members of schemas, partition specs and sort orders that hold field ids,
// and those that lead to more of them.
var (
	idKeys    = []string{"id", "element-id", "key-id", "value-id", "identifier-field-ids", "source-id", "source-ids"}
	innerKeys = []string{"fields", "type", "element", "key", "value"}
)

// apply rewrites the field ids in raw, and leaves all else as it is.
func (r renumbering) apply(raw json.RawMessage, isID bool) (json.RawMessage, error) {
	switch {
	case raw[0] == '[':
		var elements []json.RawMessage
		err := json.Unmarshal(raw, &elements)
		for i := 0; err == nil && i < len(elements); i++ {
			elements[i], err = r.apply(elements[i], isID)
		}
		return encodeArray(elements), err
	case isID:
		old, err := strconv.Atoi(string(raw))
		if err != nil || r[old] == 0 {
			return nil, fmt.Errorf("the schema has no field with id %s", raw)
		}
		return strconv.AppendInt(nil, int64(r[old]), 10), nil
	case raw[0] == '{':
		o, err := decodeObject(raw)
		for key := range o {
			if isID := slices.Contains(idKeys, key); err == nil && o.has(key) && (isID || slices.Contains(innerKeys, key)) {
				o[key], err = r.apply(o[key], isID)
			}
		}
		return o.encode(), err
	}
	return raw, nil
}
