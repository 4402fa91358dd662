package metadata

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
)

// newFault returns the first of faults that the table or view did not have
// before the commit. One that is stored with a fault must still take commits,
// not least the one that repairs it.
func newFault(faults []error, before func() []error) error {
	if len(faults) == 0 {
		return nil
	}
	had := map[string]bool{}
	for _, fault := range before() {
		had[fault.Error()] = true
	}
	for _, fault := range faults {
		if !had[fault.Error()] {
			return fault
		}
	}
	return nil
}

// A schemaReview collects the reasons why Java would refuse a schema that iceberg-go has parsed.
type schemaReview struct{ faults []error }

// reviewSchema returns those reasons. It also respells members, in place, where
// Java reads only one spelling of the same thing.
func (e *edit) reviewSchema(members object, schema *iceberg.Schema) []error {
	index := e.index(schema)
	r := schemaReview{slices.Clip(index.repeats)}
	members.dropNulls("identifier-field-ids")
	r.note(members.read(may("identifier-field-ids", new(array[int32]))))
	r.reviewMembers(members, &iceberg.StructType{FieldList: schema.Fields()})
	for _, id := range schema.IdentifierFieldIDs {
		if err := checkIdentifier(index, id); err != nil {
			r.note(fmt.Errorf("identifier field %d %w", id, err))
		}
	}
	for _, f := range index.all {
		r.note(checkType(f.NestedField, e.schemaFormat()))
	}
	return r.faults
}

func (r *schemaReview) note(fault error) {
	if fault != nil {
		r.faults = append(r.faults, fault)
	}
}

// schemaKeys are the names of the members of a schema, its types and its fields.
var schemaKeys = []string{
	"id", "name", "required", "type", "doc", "initial-default", "write-default", "fields", "schema-id", "identifier-field-ids",
	"element", "element-id", "element-required", "key", "key-id", "value", "value-id", "value-required",
}

// checkKeys refuses a member's name in another case, which iceberg-go reads and Java does not.
func checkKeys(members object) error {
	for sent := range members {
		if i := slices.IndexFunc(schemaKeys, func(key string) bool { return strings.EqualFold(sent, key) }); i >= 0 && sent != schemaKeys[i] {
			return fmt.Errorf("the member %q must be spelled %q", sent, schemaKeys[i])
		}
	}
	return nil
}

// reviewMembers goes through the JSON of a struct, a list or a map.
func (r *schemaReview) reviewMembers(members object, t iceberg.NestedType) {
	if err := checkKeys(members); err != nil {
		r.note(err)
		return
	}
	parsed := t.Fields()
	if t.Type() != "struct" {
		for _, f := range parsed {
			r.reviewType(members, f.Name, f.Type) // the name is "element", "key" or "value"
		}
		return
	}
	r.note(members.editEach("fields", func(i int, field object) error {
		if i >= len(parsed) {
			return errors.New("a struct must have one list of them")
		}
		r.reviewField(field, parsed[i])
		return nil
	}))
}

func (r *schemaReview) reviewField(members object, f iceberg.NestedField) {
	r.note(checkKeys(members))
	r.note(members.require("id", "name", "required", "type"))
	members.dropNulls("doc", "initial-default", "write-default")
	for _, key := range []string{"initial-default", "write-default"} {
		if !members.has(key) {
			continue
		}
		if value, err := defaultValue(members[key], f.Type); err != nil {
			r.note(fmt.Errorf("the %s of %.300s, %.100s, %w", key, f.Name, members[key], err))
		} else {
			members[key] = value
		}
	}
	r.reviewType(members, "type", f.Type)
}

// reviewType goes through the type that owner has under key.
func (r *schemaReview) reviewType(owner object, key string, t iceberg.Type) {
	nested, ok := t.(iceberg.NestedType)
	if !ok {
		return
	}
	edited, err := editObject(owner[key], func(members object) error {
		r.reviewMembers(members, nested)
		return nil
	})
	if r.note(err); err == nil {
		owner[key] = edited
	}
}

// checkIdentifier words its errors to follow the field's id.
func checkIdentifier(index *fieldIndex, id int) error {
	switch f, ok := index.byID[id]; {
	case !ok || !f.Required || f.repeated || !isPrimitive(f.Type):
		return errors.New("must be a required primitive column, outside lists and maps")
	case f.inOptional:
		return errors.New("must not be in an optional struct")
	case slices.Contains([]string{"float", "double"}, f.Type.Type()):
		return errors.New("must not be a float or double")
	}
	return nil
}

func checkType(f iceberg.NestedField, format int64) error {
	switch t := f.Type.(type) {
	case iceberg.TimestampNsType, iceberg.TimestampTzNsType, iceberg.UnknownType, iceberg.VariantType, iceberg.GeometryType, iceberg.GeographyType:
		if format < 3 {
			return fmt.Errorf("invalid type for %s: %s is not supported until v3", f.Name, f.Type)
		}
	case iceberg.FixedType:
		if t.Len() > math.MaxInt32 {
			return fmt.Errorf("invalid type for %s: %s is too long", f.Name, f.Type)
		}
	}
	switch {
	case f.InitialDefault != nil && format < 3:
		return fmt.Errorf("invalid initial default for %s: a non-null default is not supported until v3", f.Name)
	case f.Required && f.Type.Equals(iceberg.UnknownType{}):
		return fmt.Errorf("%s is of unknown type, and so must be optional", f.Name)
	}
	return nil
}
