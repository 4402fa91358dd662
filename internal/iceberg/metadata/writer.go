package metadata

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
)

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
