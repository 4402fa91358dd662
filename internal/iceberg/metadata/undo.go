package metadata

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
)

// An Undo is what it takes to get one version of a document back from the next.
// It grows with the change and not with the table, and it needs no old metadata
// file, which clients delete as they please. Its JSON is stored, so it only ever
// gains members.
type Undo struct {
	Location string           `json:"location,omitempty"`
	Numbers  map[string]int64 `json:"numbers,omitempty"`
	// Properties and Refs have null for one that did not exist.
	Properties map[string]*string         `json:"properties,omitempty"`
	Refs       map[string]json.RawMessage `json:"refs,omitempty"`
	Lists      map[string][]piece         `json:"lists,omitempty"`
}

// A piece of an earlier list is either a stretch of the later one, or an entry that it lacks.
type piece struct {
	From  int             `json:"from,omitempty"`
	Count int             `json:"count,omitempty"`
	Entry json.RawMessage `json:"entry,omitempty"`
}

// parts points into a copy of a table's or a view's state, by the names that an Undo uses.
type parts struct {
	*head
	numbers map[string]*int64
	lists   map[string]listPart
	refs    map[string]ref
	// document returns the state as it is by then.
	document func() (*Document, error)
}

type listPart struct {
	*list
	layout layout
}

func (d *Document) parts() (parts, error) {
	if d.kind == View {
		stored, err := d.view()
		if err != nil {
			return parts{}, err
		}
		return new(*stored).parts(), nil
	}
	stored, err := d.table()
	if err != nil {
		return parts{}, err
	}
	return new(*stored).parts(), nil
}

func (v *viewState) parts() parts {
	return parts{
		head:    &v.head,
		numbers: map[string]*int64{"version": &v.currentVersion},
		lists:   map[string]listPart{"schemas": {&v.schemas, bySchema}, "versions": {&v.versions, byVersion}, "log": {&v.versionLog, byVersion}},
		document: func() (*Document, error) {
			if err := v.findCurrentSchema(); err != nil {
				return nil, err
			}
			columns, err := columnsIn(v.schemas.find(v.currentSchema))
			if err != nil {
				return nil, err
			}
			return v.document(columns), nil
		},
	}
}

func (t *tableState) parts() parts {
	t.refs = maps.Clone(t.refs)
	return parts{
		head: &t.head, refs: t.refs,
		numbers: map[string]*int64{
			"format": &t.format, "sequence": &t.lastSequence, "column": &t.lastColumn, "partition": &t.lastPartition, "row": &t.nextRow,
			"schema": &t.currentSchema, "spec": &t.defaultSpec, "order": &t.defaultOrder, "snapshot": &t.currentSnapshot,
		},
		lists: map[string]listPart{
			"schemas": {&t.schemas, bySchema}, "specs": {&t.specs, bySpec}, "orders": {&t.orders, byOrder}, "keys": {&t.keys, byKey},
			"snapshots": {&t.snapshots, bySnapshot}, "log": {&t.snapshotLog, bySnapshot},
			"statistics": {&t.statistics, bySnapshot}, "partition-statistics": {&t.partitionStatistics, bySnapshot},
		},
		document: func() (*Document, error) {
			if t.specs.find(t.defaultSpec) == nil || t.orders.find(t.defaultOrder) == nil {
				return nil, errors.New("the default partition spec or sort order is not listed")
			}
			columns, err := columnsIn(t.schemas.find(t.currentSchema))
			if err != nil {
				return nil, err
			}
			return t.document(columns), nil
		},
	}
}

func columnsIn(schema *entry) ([]Column, error) {
	if schema == nil {
		return nil, errors.New("there is no current schema")
	}
	parsed, err := parseSchema(schema.raw)
	if err != nil {
		return nil, err
	}
	return columnsOf(parsed), nil
}

// UndoTo returns what leads from d back to earlier.
func (d *Document) UndoTo(earlier *Document) (Undo, error) {
	now, err := d.parts()
	if err != nil {
		return Undo{}, err
	}
	was, err := earlier.parts()
	if err != nil {
		return Undo{}, err
	}
	u := Undo{Numbers: map[string]int64{}, Properties: map[string]*string{}, Refs: map[string]json.RawMessage{}, Lists: map[string][]piece{}}
	if was.location != now.location {
		u.Location = was.location
	}
	for name, n := range was.numbers {
		if *n != *now.numbers[name] {
			u.Numbers[name] = *n
		}
	}
	for name, l := range was.lists {
		if pieces, same := piecesOf(*l.list, *now.lists[name].list); !same {
			u.Lists[name] = pieces
		}
	}
	for _, key := range differing(was.properties, now.properties, func(a, b string) bool { return a == b }) {
		u.Properties[key] = nil
		if value, had := was.properties[key]; had {
			u.Properties[key] = &value
		}
	}
	for _, name := range differing(was.refs, now.refs, sameRef) {
		u.Refs[name] = was.refs[name].raw
	}
	return u, nil
}

// piecesOf spells earlier in terms of later.
func piecesOf(earlier, later list) (pieces []piece, same bool) {
	shared := sharedStart(earlier, later)
	pieces = []piece{}
	if shared > 0 {
		pieces = append(pieces, piece{Count: shared})
	}
	if shared == len(earlier) {
		return pieces, shared == len(later)
	}
	place := make(map[string]int, len(later)-shared)
	for i, e := range later[shared:] {
		place[string(e.raw)] = shared + i
	}
	for _, e := range earlier[shared:] {
		last := len(pieces) - 1
		switch i, kept := place[string(e.raw)]; {
		case !kept:
			pieces = append(pieces, piece{Entry: e.raw})
		case last >= 0 && pieces[last].Entry == nil && pieces[last].From+pieces[last].Count == i:
			pieces[last].Count++
		default:
			pieces = append(pieces, piece{From: i, Count: 1})
		}
	}
	return pieces, false
}

// sharedStart counts the entries with which two lists both begin. Versions that
// follow one another share their entries, so it seldom compares any text.
func sharedStart(a, b list) (n int) {
	for n < len(a) && n < len(b) && (a[n] == b[n] || bytes.Equal(a[n].raw, b[n].raw)) {
		n++
	}
	return n
}

// Before returns the document as it was before some changes, given the newest first.
// It is for reading, for [Document.Rewound] and for [Document.Fork].
func (d *Document) Before(undos ...Undo) (*Document, error) {
	if len(undos) == 0 {
		return d, nil
	}
	p, err := d.parts()
	if err != nil {
		return nil, err
	}
	p.properties = cloneProperties(p.properties)
	for _, u := range undos {
		if err := p.undo(u); err != nil {
			return nil, fmt.Errorf("the history does not fit the %s's metadata: %w", d.kind, err)
		}
	}
	return p.document()
}

func (p parts) undo(u Undo) error {
	if u.Location != "" {
		p.location = u.Location
	}
	for name, n := range p.numbers {
		if value, changed := u.Numbers[name]; changed {
			*n = value
		}
	}
	for key, value := range u.Properties {
		if delete(p.properties, key); value != nil {
			p.properties[key] = *value
		}
	}
	for name, raw := range u.Refs {
		if delete(p.refs, name); raw == nil || string(raw) == "null" {
			continue
		}
		members, err := decodeObject(raw)
		if err != nil {
			return err
		}
		if p.refs[name], err = decodeRef(members); err != nil {
			return err
		}
	}
	for name, l := range p.lists {
		if pieces, changed := u.Lists[name]; changed {
			if err := l.assemble(pieces); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

func (l listPart) assemble(pieces []piece) error {
	var earlier list
	for _, p := range pieces {
		switch end := p.From + p.Count; {
		case p.Entry != nil:
			e, err := l.layout.decode(p.Entry)
			if err != nil {
				return err
			}
			earlier = append(earlier, e)
		case p.From < 0 || end < p.From || end > len(*l.list):
			return fmt.Errorf("there are %d entries, not %d", len(*l.list), end)
		case earlier == nil: // no copy, so that undoing n appends does not take n² steps
			earlier = (*l.list)[p.From:end:end]
		default:
			earlier = append(earlier, (*l.list)[p.From:end]...)
		}
	}
	*l.list = earlier
	return nil
}

// Removed returns the snapshots and the statistics files that a change took out of its table.
func (u Undo) Removed() (r References, err error) {
	for name, pieces := range u.Lists {
		for _, p := range pieces {
			switch {
			case p.Entry == nil:
			case name == "snapshots":
				var s SnapshotFiles
				err = errors.Join(err, json.Unmarshal(p.Entry, &s))
				r.Snapshots = append(r.Snapshots, s)
			case name == "statistics" || name == "partition-statistics":
				r.Statistics = append(r.Statistics, statisticsPath(p.Entry))
			}
		}
	}
	return r, err
}

func statisticsPath(raw json.RawMessage) (path string) {
	_, _ = decodeObject(raw, may("statistics-path", &path)) // an entry without one names no file
	return path
}
