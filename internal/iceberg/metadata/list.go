package metadata

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
)

// An entry is one element of a document's array: a snapshot, a schema, a log
// line. It keeps its JSON as sent, beside the few values that updates look at.
// Entries never change, so the versions of a document share them.
type entry struct {
	raw  json.RawMessage
	id   int64
	at   int64 // timestamp-ms
	name string
}

// A list is an array of entries. Its methods leave the receiver as it was.
type list []*entry

// A layout says which member identifies the entries of a list: a number, which
// goes to entry.id, or a string, which goes to entry.name.
type layout struct{ id, name string }

var (
	bySnapshot = layout{id: "snapshot-id"}
	bySchema   = layout{id: "schema-id"}
	bySpec     = layout{id: "spec-id"}
	byOrder    = layout{id: "order-id"}
	byVersion  = layout{id: "version-id"}
	byKey      = layout{name: "key-id"}
	byFile     = layout{name: "metadata-file"}
)

// members says how to fill e.
func (l layout) members(e *entry) []member {
	identity := need(l.id, &e.id)
	if l.name != "" {
		identity = need(l.name, &e.name)
	}
	return []member{identity, may("timestamp-ms", &e.at)}
}

func (l layout) decode(raw json.RawMessage) (*entry, error) {
	e := &entry{raw: raw}
	_, err := decodeObject(raw, l.members(e)...)
	return e, err
}

// accept returns the entry that an update has under key, once check has passed
// it. check may alter its members.
func (l layout) accept(update object, key string, check func(object) error) (*entry, error) {
	if err := update.require(key); err != nil {
		return nil, err
	}
	e := new(entry)
	var err error
	e.raw, err = editObject(update[key], func(o object) error { return cmp.Or(o.read(l.members(e)...), check(o)) })
	return e, err
}

// into returns a target for need and may that decodes an array to *entries.
func (l layout) into(entries *list) json.Unmarshaler { return &listDecoder{l, entries} }

type listDecoder struct {
	layout  layout
	entries *list
}

func (d *listDecoder) UnmarshalJSON(raw []byte) error {
	var elements []json.RawMessage
	if err := json.Unmarshal(raw, &elements); err != nil {
		return err
	}
	*d.entries = make(list, len(elements))
	for i, element := range elements {
		e, err := d.layout.decode(element)
		if err != nil {
			return fmt.Errorf("element %d: %w", i, err)
		}
		(*d.entries)[i] = e
	}
	return nil
}

// numbered returns o as an entry with the given id.
func (l layout) numbered(o object, id int64) *entry {
	o.setInt(l.id, id)
	return &entry{raw: o.encode(), id: id}
}

// logged returns a line of the snapshot log or the version log.
func (l layout) logged(id, at int64) *entry {
	var w writer
	w.int("timestamp-ms", at)
	w.int(l.id, id)
	return &entry{raw: w.finish(), id: id, at: at}
}

// find searches from the end, where the entries that commits refer to are.
func (l list) find(id int64) *entry {
	for _, e := range slices.Backward(l) {
		if e.id == id {
			return e
		}
	}
	return nil
}

func (l list) with(e *entry) list { return append(slices.Clip(l), e) }

func (l list) without(drop func(*entry) bool) list {
	return slices.DeleteFunc(slices.Clone(l), drop)
}

// nextID returns the lowest id that is at least floor and above all in use.
func (l list) nextID(floor int64) int64 {
	for _, e := range l {
		floor = max(floor, e.id+1)
	}
	return floor
}

// unbroken returns the end of a snapshot log or version log, from which on every
// line refers to one of subjects. A log with a gap would claim that the line before the gap stayed current.
func (l list) unbroken(subjects list) list {
	known := subjects.ids()
	for i, e := range slices.Backward(l) {
		if !known[e.id] {
			return l[i+1:]
		}
	}
	return l
}

func (l list) ids() map[int64]bool {
	ids := make(map[int64]bool, len(l))
	for _, e := range l {
		ids[e.id] = true
	}
	return ids
}

func (l list) size() int {
	size := len(l)
	for _, e := range l {
		size += len(e.raw)
	}
	return size
}

// among returns a test for the entries that have one of the ids.
func among(ids []int64) func(*entry) bool {
	set := make(map[int64]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return func(e *entry) bool { return set[e.id] }
}
