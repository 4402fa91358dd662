package metadata

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// An object is a JSON object whose values keep the text that they came with.
type object map[string]json.RawMessage

// Properties are keys and values in a request.
type Properties map[string]string

// UnmarshalJSON refuses a null value, which a plain map would take for "".
func (m *Properties) UnmarshalJSON(raw []byte) error {
	var values map[string]*string
	if err := json.Unmarshal(raw, &values); err != nil {
		return err
	}
	*m = make(Properties, len(values))
	for key, value := range values {
		if value == nil {
			return fmt.Errorf("%s is null", key)
		}
		(*m)[key] = *value
	}
	return nil
}

// An array is a JSON array in a request.
type array[T any] []T

// UnmarshalJSON refuses null, also as an element, which a plain slice would take for "" or 0.
func (a *array[T]) UnmarshalJSON(raw []byte) error {
	var elements []*T
	if err := json.Unmarshal(raw, &elements); err != nil {
		return err
	}
	if elements == nil || slices.Contains(elements, nil) {
		return errors.New("unexpected null")
	}
	*a = make(array[T], len(elements))
	for i, element := range elements {
		(*a)[i] = *element
	}
	return nil
}

// A member says where to decode one value of an object.
type member struct {
	key      string
	into     any
	required bool
}

// need and may describe a member that is required, and one that is optional.
func need(key string, into any) member { return member{key, into, true} }
func may(key string, into any) member  { return member{key, into, false} }

func decodeObject(raw []byte, members ...member) (object, error) {
	var o object
	if err := json.Unmarshal(raw, &o); err != nil {
		return nil, withoutGoTypes(err)
	}
	if o == nil {
		return nil, errors.New("found null where an object belongs")
	}
	return o, o.read(members...)
}

// has treats null as absent.
func (o object) has(key string) bool { return o[key] != nil && string(o[key]) != "null" }

func (o object) read(members ...member) error {
	for _, m := range members {
		if !o.has(m.key) {
			if m.required {
				return fmt.Errorf("%s is missing", m.key)
			}
			continue
		}
		if raw, ok := m.into.(*json.RawMessage); ok {
			*raw = o[m.key]
		} else if err := catchPanic(func() error { return json.Unmarshal(o[m.key], m.into) }); err != nil {
			return fmt.Errorf("%s: %w", m.key, withoutGoTypes(err))
		}
	}
	return nil
}

// take is read, but also removes the members, which leaves the unknown ones.
func (o object) take(members ...member) error {
	err := o.read(members...)
	for _, m := range members {
		delete(o, m.key)
	}
	return err
}

func (o object) require(keys ...string) error {
	for _, key := range keys {
		if !o.has(key) {
			return fmt.Errorf("%s is missing", key)
		}
	}
	return nil
}

// dropNulls removes those of the members that are null. Java's parsers allow
// many members to be absent, but not null.
func (o object) dropNulls(keys ...string) {
	for _, key := range keys {
		if !o.has(key) {
			delete(o, key)
		}
	}
}

// editObject lets change check and alter the members of an object. It returns raw itself if they stay as they were.
func editObject(raw json.RawMessage, change func(object) error) (json.RawMessage, error) {
	members, err := decodeObject(raw)
	if err != nil {
		return nil, err
	}
	sent := maps.Clone(members)
	if err := change(members); err != nil || maps.EqualFunc(sent, members, slices.Equal) {
		return raw, err
	}
	return members.encode(), nil
}

// editEach is editObject for each element of the array under key.
func (o object) editEach(key string, change func(i int, element object) error) error {
	var sent []json.RawMessage
	if err := o.read(need(key, &sent)); err != nil {
		return err
	}
	edited := make([]json.RawMessage, len(sent))
	for i, raw := range sent {
		var err error
		if edited[i], err = editObject(raw, func(element object) error { return change(i, element) }); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	if !slices.EqualFunc(sent, edited, slices.Equal) {
		o[key] = encodeArray(edited)
	}
	return nil
}

func (o object) setInt(key string, n int64) { o[key] = strconv.AppendInt(nil, n, 10) }

func (o object) encode() json.RawMessage {
	var w writer
	w.members(o)
	return w.finish()
}

// withoutGoTypes rewords a decoding error that would name Go types.
func withoutGoTypes(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field != "" {
			return fmt.Errorf("unexpected %s in %s", mismatch.Value, mismatch.Field)
		}
		return fmt.Errorf("unexpected %s", mismatch.Value)
	}
	return err
}

// catchPanic runs code of iceberg-go, which panics on some input that it should refuse.
func catchPanic(fn func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("malformed value: %v", cause)
		}
	}()
	return fn()
}

// shapeOf returns a text that two objects share when they differ only in
// spacing, key order, empty members and the ignored keys. Numbers are compared
// by their digits, so large ones are not confused.
func shapeOf(raw []byte, ignored ...string) string {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	var tree map[string]any
	if decoder.Decode(&tree) != nil {
		return string(raw)
	}
	for _, key := range ignored {
		delete(tree, key)
	}
	maps.DeleteFunc(tree, func(_ string, value any) bool {
		array, ok := value.([]any)
		return value == nil || ok && len(array) == 0
	})
	shape, _ := json.Marshal(tree) // it has just been decoded
	return string(shape)
}
