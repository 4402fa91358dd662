package metadata

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/google/uuid"
)

// Needs are the files that an earlier state names, and that must be looked for before it is brought back.
type Needs struct {
	// Required are the snapshots that queries would read. The state can do without the others, and without statistics.
	Required, Optional []SnapshotFiles
	Statistics         []string
}

// Needs returns what d needs to be brought back into current, or as a table of its own if current is nil.
func (d *Document) Needs(current *Document) (n Needs, err error) {
	if d.kind == View {
		return n, nil
	}
	was, err := d.table()
	if err != nil {
		return n, err
	}
	now := &tableState{}
	if current != nil {
		if now, err = current.table(); err != nil {
			return n, err
		}
	}
	required, has := map[int64]bool{was.currentSnapshot: true}, now.snapshots.ids()
	for name, r := range was.refs {
		if current != nil && now.refs[name].snapshot != r.snapshot {
			required[r.snapshot] = true
		}
	}
	for _, e := range was.snapshots {
		if !required[e.id] && has[e.id] {
			continue
		}
		var s SnapshotFiles
		if err := json.Unmarshal(e.raw, &s); err != nil {
			return n, notMetadata(Table, err)
		}
		if required[e.id] {
			n.Required = append(n.Required, s)
		} else {
			n.Optional = append(n.Optional, s)
		}
	}
	named := map[string]bool{}
	for _, e := range slices.Concat(now.statistics, now.partitionStatistics) {
		named[statisticsPath(e.raw)] = true
	}
	for _, e := range slices.Concat(was.statistics, was.partitionStatistics) {
		if path := statisticsPath(e.raw); !named[path] {
			n.Statistics = append(n.Statistics, path)
		}
	}
	return n, nil
}

// Without returns d without some snapshots, what refers to them, and some statistics files.
func (d *Document) Without(snapshots []int64, statistics []string) (*Document, error) {
	if len(snapshots)+len(statistics) == 0 {
		return d, nil
	}
	stored, err := d.table()
	if err != nil {
		return nil, err
	}
	t, gone := new(*stored), among(snapshots)
	lost := func(e *entry) bool { return gone(e) || slices.Contains(statistics, statisticsPath(e.raw)) }
	t.snapshots, t.refs = t.snapshots.without(gone), maps.Clone(t.refs)
	t.statistics, t.partitionStatistics = t.statistics.without(lost), t.partitionStatistics.without(lost)
	t.snapshotLog = t.snapshotLog.unbroken(t.snapshots)
	maps.DeleteFunc(t.refs, func(_ string, r ref) bool { return gone(&entry{id: r.snapshot}) })
	return t.document(d.columns), nil
}

// Heads returns d with only the snapshots that a branch or a tag points at.
func (d *Document) Heads() (*Document, error) {
	if d.kind == View {
		return d, nil
	}
	t, err := d.table()
	if err != nil {
		return nil, err
	}
	others := t.snapshots.ids()
	for _, r := range t.refs {
		delete(others, r.snapshot)
	}
	return d.Without(slices.Collect(maps.Keys(others)), nil)
}

// Fork returns the first document of a new table or view that has d's state, and
// so names d's files. It lacks the properties in unset. A table has
// gc.enabled=false, so that no engine deletes those files on its behalf.
func (d *Document) Fork(id uuid.UUID, location string, unset []string) (*Document, error) {
	h := head{format: d.format, uuid: id.String(), location: trimLocation(location), properties: cloneProperties(d.properties)}
	for _, key := range unset {
		delete(h.properties, key)
	}
	if d.kind == View {
		stored, err := d.view()
		if err != nil {
			return nil, err
		}
		v := new(*stored)
		v.head = h
		return v.document(d.columns), nil
	}
	stored, err := d.table()
	if err != nil {
		return nil, err
	}
	e := editTable(stored)
	e.head, e.metadataLog, e.lastUpdated = h, nil, e.now
	e.properties[gcEnabled] = "false"
	return new(e.tableState).document(d.columns), nil
}
