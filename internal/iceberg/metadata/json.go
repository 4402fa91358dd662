package metadata

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"
)

// maxDepth bounds JSON nesting. Decoding a schema costs its size times its
// depth, and each nested struct takes three levels.
const maxDepth = 200

// checkText refuses what encoding/json lets through but other readers, or our
// own running time, would suffer from.
func checkText(raw []byte) error {
	if !utf8.Valid(raw) {
		return errors.New("the JSON is not valid UTF-8")
	}
	depth, quoted := 0, false
	for i := 0; i < len(raw); i++ {
		switch c := raw[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			if depth++; depth > maxDepth {
				return fmt.Errorf("the JSON is nested more than %d levels deep", maxDepth)
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	return nil
}

// escapes matches each escape in JSON. Its group is half a surrogate pair that stands alone.
var escapes = regexp.MustCompile(`\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(\\u[dD][89a-fA-F]..)|\\.`)

// CheckRequest refuses a request's JSON if it is not an object, nests too deeply,
// or has text that decoding would silently replace with U+FFFD.
func CheckRequest(raw []byte) error {
	if err := checkText(raw); err != nil {
		return invalid(err)
	}
	if !bytes.HasPrefix(bytes.TrimSpace(raw), []byte("{")) {
		return invalid(errors.New("malformed request body: it is not a JSON object"))
	}
	if bytes.Contains(raw, []byte(`\ud`)) || bytes.Contains(raw, []byte(`\uD`)) {
		for rest := raw; ; {
			at := escapes.FindSubmatchIndex(rest)
			if at == nil {
				break
			}
			if at[2] >= 0 {
				return invalid(fmt.Errorf("the JSON is not valid Unicode: %s is half of a surrogate pair", rest[at[2]:at[3]]))
			}
			rest = rest[at[1]:]
		}
	}
	return nil
}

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

// A member says where to decode one value of an object.
type member struct {
	key      string
	into     any
	required bool
}

func need(key string, into any) member { return member{key, into, true} }
func may(key string, into any) member  { return member{key, into, false} }

func decodeObject(raw []byte, members ...member) (object, error) {
	var o object
	if err := json.Unmarshal(raw, &o); err != nil {
		return nil, plain(err)
	}
	if o == nil {
		return nil, errors.New("found null where an object belongs")
	}
	return o, o.read(members...)
}

// has treats null as absent, as Iceberg's readers do.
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
		} else if err := guard(func() error { return json.Unmarshal(o[m.key], m.into) }); err != nil {
			return fmt.Errorf("%s: %w", m.key, plain(err))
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

func (o object) setInt(key string, n int64) { o[key] = strconv.AppendInt(nil, n, 10) }

func (o object) encode() json.RawMessage {
	var w writer
	w.members(o)
	return w.finish()
}

// plain rewords a decoding error that would name Go types.
func plain(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field != "" {
			return fmt.Errorf("unexpected %s in %s", mismatch.Value, mismatch.Field)
		}
		return fmt.Errorf("unexpected %s", mismatch.Value)
	}
	return err
}

// guard runs code of iceberg-go, which panics on some input that it should refuse.
func guard(fn func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("malformed value: %v", cause)
		}
	}()
	return fn()
}

// A writer builds one JSON object. It copies encoded values without scanning
// them again, so that a commit costs little more than a copy of the document.
type writer struct{ buf []byte }

func (w *writer) key(key string) {
	if len(w.buf) == 0 {
		w.buf = append(w.buf, '{')
	} else {
		w.buf = append(w.buf, ',')
	}
	w.buf = append(appendString(w.buf, key), ':')
}

func (w *writer) raw(key string, value []byte) {
	w.key(key)
	w.buf = append(w.buf, value...)
}

func (w *writer) int(key string, value int64) {
	w.key(key)
	w.buf = strconv.AppendInt(w.buf, value, 10)
}

func (w *writer) string(key, value string) {
	w.key(key)
	w.buf = appendString(w.buf, value)
}

func (w *writer) strings(key string, values map[string]string) {
	var inner writer
	for _, k := range slices.Sorted(maps.Keys(values)) {
		inner.string(k, values[k])
	}
	w.raw(key, inner.finish())
}

func (w *writer) list(key string, entries list) {
	w.key(key)
	w.buf = append(w.buf, '[')
	for i, e := range entries {
		if i > 0 {
			w.buf = append(w.buf, ',')
		}
		w.buf = append(w.buf, e.raw...)
	}
	w.buf = append(w.buf, ']')
}

func (w *writer) members(o object) {
	for _, key := range slices.Sorted(maps.Keys(o)) {
		w.raw(key, o[key])
	}
}

func (w *writer) finish() []byte {
	if len(w.buf) == 0 {
		return []byte("{}")
	}
	return append(w.buf, '}')
}

func appendString(buf []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			quoted, _ := json.Marshal(s) // a string always encodes
			return append(buf, quoted...)
		}
	}
	return append(append(append(buf, '"'), s...), '"')
}

func encodeArray(values []json.RawMessage) json.RawMessage {
	buf := []byte{'['}
	for i, v := range values {
		if i > 0 {
			buf = append(buf, ',')
		}
		buf = append(buf, v...)
	}
	return append(buf, ']')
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
