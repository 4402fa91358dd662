package metadata

import (
	"cmp"
	"maps"
	"slices"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// Rewound returns the next version of d, which is stored in file, in which the
// table or view is as past had it: or d itself, if it already is.
//
// It is a forward commit. The UUID and later snapshots stay, and no counter goes
// back, so no id that a later writer has used is ever given out again.
func (d *Document) Rewound(past *Document, file string) (*Document, error) {
	if d.kind == View {
		return d.rewoundView(past)
	}
	now, err := d.table()
	if err != nil {
		return nil, err
	}
	was, err := past.table()
	if err != nil {
		return nil, err
	}
	e := editTable(now)
	e.rewindHead(past.head)
	e.rewindSpecNames(was)
	if err := e.rewindSnapshots(was, e.rewindSchemas(was)); err != nil {
		return nil, err
	}
	if !e.changed {
		return d, nil
	}
	if err := e.fitLaterSpecs(was, now); err != nil {
		return nil, err
	}
	e.format, e.lastSequence, e.nextRow = max(e.format, was.format), max(e.lastSequence, was.lastSequence), max(e.nextRow, was.nextRow)
	e.lastColumn, e.lastPartition = max(e.lastColumn, was.lastColumn), max(e.lastPartition, was.lastPartition)
	if err := e.logPrevious(file); err != nil {
		return nil, invalid(err)
	}
	e.lastUpdated = e.now
	return new(e.tableState).document(past.columns), nil
}

func (e *edit) rewindHead(past head) {
	set(e, &e.target.location, past.location)
	e.changed = e.changed || !maps.Equal(e.target.properties, past.properties)
	e.target.properties = cloneProperties(past.properties)
}

// revive returns the id under which entries has old, and adds it if need be. An
// id that was removed may since have been given to something else.
func (e *edit) revive(entries *list, old *entry, by layout) int64 {
	if holder := entries.find(old.id); holder != nil {
		if alike(holder, old, by) {
			return old.id
		}
		if i := slices.IndexFunc(*entries, func(other *entry) bool { return alike(other, old, by) }); i >= 0 {
			return (*entries)[i].id
		}
		old = old.with(by.id, entries.nextID(0))
		old.id = entries.nextID(0)
	}
	*entries, e.changed = entries.with(old), true
	return old.id
}

// with returns a copy of e in which one member has another number.
func (e *entry) with(key string, n int64) *entry {
	members, _ := decodeObject(e.raw) // every entry is an object
	members.setInt(key, n)
	changed := *e
	changed.raw = members.encode()
	return &changed
}

// renumbered says what became of the ids that were taken.
type renumbered struct {
	schemas map[int64]int64
	specs   bool
}

// rewindSchemas brings back every schema, spec and sort order, since old snapshots and manifests refer to them.
func (e *tableEdit) rewindSchemas(was *tableState) (r renumbered) {
	all := func(entries *list, old list, by layout) map[int64]int64 {
		ids := map[int64]int64{}
		// Those whose id is free go first, so that none loses its id to one that is renumbered.
		for _, taken := range []bool{false, true} {
			for _, one := range old {
				if _, done := ids[one.id]; !done && (taken || entries.find(one.id) == nil) {
					ids[one.id] = e.revive(entries, one, by)
				}
			}
		}
		return ids
	}
	r.schemas = all(&e.schemas, was.schemas, bySchema)
	specs := all(&e.specs, was.specs, bySpec)
	for old, id := range specs {
		r.specs = r.specs || old != id
	}
	set(&e.edit, &e.currentSchema, r.schemas[was.currentSchema])
	set(&e.edit, &e.defaultSpec, specs[was.defaultSpec])
	set(&e.edit, &e.defaultOrder, all(&e.orders, was.orders, byOrder)[was.defaultOrder])
	return r
}

func (e *tableEdit) rewindSnapshots(was *tableState, ids renumbered) error {
	revived := e.lacks(was)
	if len(revived) > 0 && ids.specs {
		return problem.Conflict.Errorf("its expired snapshots use a partition spec whose id has since been given to another: take its old state as a new table instead")
	}
	for i, s := range revived {
		var schema *int64
		if _, err := decodeObject(s.raw, may("schema-id", &schema)); err == nil && schema != nil {
			if id, listed := ids.schemas[*schema]; listed && id != *schema {
				revived[i] = s.with("schema-id", id)
			}
		}
	}
	if len(revived) > 0 {
		e.snapshots, e.changed = append(revived, e.snapshots...), true
		slices.SortStableFunc(e.snapshots, func(a, b *entry) int { return cmp.Compare(a.at, b.at) })
	}
	for _, key := range was.keys {
		if !slices.ContainsFunc(e.keys, func(has *entry) bool { return has.name == key.name }) {
			e.keys, e.changed = e.keys.with(key), true
		}
	}
	old := was.snapshots.ids()
	e.rewindStatistics(&e.statistics, was.statistics, old)
	e.rewindStatistics(&e.partitionStatistics, was.partitionStatistics, old)

	e.changed = e.changed || !maps.EqualFunc(e.refs, was.refs, sameRef)
	e.refs = was.refs
	e.rewindLog(was)
	return nil
}

// lacks returns the snapshots of was that t does not have.
func (t *tableState) lacks(was *tableState) list {
	has := t.snapshots.ids()
	return was.snapshots.without(func(s *entry) bool { return has[s.id] })
}

// rewindStatistics leaves the statistics of later snapshots alone.
func (e *tableEdit) rewindStatistics(files *list, past list, old map[int64]bool) {
	current := files.without(func(f *entry) bool { return !old[f.id] })
	past = past.without(func(f *entry) bool { return !old[f.id] })
	if !slices.EqualFunc(current, past, func(a, b *entry) bool { return a.id == b.id && alike(a, b, bySnapshot) }) {
		*files, e.changed = slices.Concat(past, files.without(func(f *entry) bool { return old[f.id] })), true
	}
}

func (e *tableEdit) rewindLog(was *tableState) {
	// The lines that expiry cut off return only if no gap is left, or time travel into it would find the wrong snapshot.
	if len(e.snapshotLog) > 0 {
		first := e.snapshotLog[0]
		if i := slices.IndexFunc(was.snapshotLog, func(line *entry) bool { return line.id == first.id && line.at == first.at }); i > 0 {
			e.snapshotLog = slices.Concat(was.snapshotLog[:i].unbroken(e.snapshots), e.snapshotLog)
		}
	}
	if e.currentSnapshot == was.currentSnapshot {
		return
	}
	if n := len(e.snapshotLog); n > 0 { // a writer's clock may be ahead
		e.now = max(e.now, e.snapshotLog[n-1].at)
	}
	if e.currentSnapshot, e.changed = was.currentSnapshot, true; e.currentSnapshot != noSnapshot {
		e.snapshotLog = e.snapshotLog.with(bySnapshot.logged(e.currentSnapshot, e.now))
	}
}

func (d *Document) rewoundView(past *Document) (*Document, error) {
	now, err := d.view()
	if err != nil {
		return nil, err
	}
	was, err := past.view()
	if err != nil {
		return nil, err
	}
	v := new(*now)
	e := newEdit(View, &v.head)
	e.rewindHead(past.head)
	v.currentSchema = e.revive(&v.schemas, was.schemas.find(was.currentSchema), bySchema)
	v.currentVersion = e.revive(&v.versions, was.versions.find(was.currentVersion).with("schema-id", v.currentSchema), byVersion)
	if v.currentVersion != now.currentVersion {
		v.versionLog, e.changed = v.versionLog.with(byVersion.logged(v.currentVersion, e.now)), true
	}
	if !e.changed {
		return d, nil
	}
	return v.document(past.columns), nil
}
