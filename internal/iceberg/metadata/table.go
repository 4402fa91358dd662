package metadata

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

const (
	noSnapshot       = -1
	firstPartitionID = 1000
	mainBranch       = "main"
)

// tableState is a table's document, taken apart.
type tableState struct {
	head
	lastSequence, lastUpdated, lastColumn, lastPartition, nextRow int64
	currentSchema, defaultSpec, defaultOrder, currentSnapshot     int64

	schemas, specs, orders                list
	snapshots, snapshotLog, metadataLog   list
	statistics, partitionStatistics, keys list
	refs                                  map[string]ref
	unknown                               object
}

// A ref is a branch or a tag.
type ref struct {
	raw      json.RawMessage
	kind     string
	snapshot int64
}

func decodeRef(o object) (ref, error) {
	r := ref{raw: o.encode()}
	return r, o.read(need("type", &r.kind), need("snapshot-id", &r.snapshot))
}

// takeTableOutline takes from o the members that Document's methods return, and
// leaves the others for takeRest. None of the former grows with the number of snapshots.
func takeTableOutline(o object) (*tableState, error) {
	t := &tableState{currentSnapshot: noSnapshot, unknown: o}
	if err := t.take(Table, o); err != nil {
		return nil, err
	}
	if t.format == 1 {
		if err := completeFormat1(o); err != nil {
			return nil, err
		}
	}
	err := o.take(
		need("last-updated-ms", &t.lastUpdated), need("last-column-id", &t.lastColumn),
		need("schemas", bySchema.into(&t.schemas)), need("current-schema-id", &t.currentSchema),
		may("current-snapshot-id", &t.currentSnapshot), may("metadata-log", byFile.into(&t.metadataLog)))
	if err == nil && t.schemas.find(t.currentSchema) == nil {
		err = fmt.Errorf("the current schema, %d, is not among the schemas", t.currentSchema)
	}
	return t, err
}

// completeFormat1 fills in the members that format 1 leaves optional.
func completeFormat1(o object) error {
	if !o.has("schemas") {
		var schema object
		var id int64
		if err := o.read(need("schema", &schema)); err != nil {
			return err
		}
		if err := schema.read(may("schema-id", &id)); err != nil {
			return err
		}
		o["schemas"] = encodeArray([]json.RawMessage{bySchema.numbered(schema, id).raw})
		o.setInt("current-schema-id", id)
	}
	if !o.has("partition-specs") && o.has("partition-spec") {
		o["partition-specs"] = encodeArray([]json.RawMessage{bySpec.numbered(object{"fields": o["partition-spec"]}, 0).raw})
		o.setInt("default-spec-id", 0)
	}
	if !o.has("sort-orders") {
		o["sort-orders"] = encodeArray([]json.RawMessage{unsorted})
		o.setInt("default-sort-order-id", 0)
	}
	return nil
}

func decodeTable(raw []byte) (*tableState, error) {
	o, err := decodeObject(raw)
	if err != nil {
		return nil, notMetadata(Table, err)
	}
	t, err := takeTableOutline(o)
	if err == nil {
		err = t.takeRest(o)
	}
	if err != nil {
		return nil, notMetadata(Table, err)
	}
	return t, nil
}

func (t *tableState) takeRest(o object) error {
	var refs map[string]object
	t.lastPartition = firstPartitionID - 1
	if err := o.take(
		member{"last-sequence-number", &t.lastSequence, t.format > 1}, member{"next-row-id", &t.nextRow, t.format > 2},
		need("partition-specs", bySpec.into(&t.specs)), need("default-spec-id", &t.defaultSpec),
		may("last-partition-id", &t.lastPartition),
		need("sort-orders", byOrder.into(&t.orders)), need("default-sort-order-id", &t.defaultOrder),
		may("snapshots", bySnapshot.into(&t.snapshots)), may("snapshot-log", bySnapshot.into(&t.snapshotLog)),
		may("statistics", bySnapshot.into(&t.statistics)), may("partition-statistics", bySnapshot.into(&t.partitionStatistics)),
		may("encryption-keys", byKey.into(&t.keys)), may("refs", &refs),
	); err != nil {
		return err
	}
	// Format 1 repeats the current schema and spec here; encode writes them anew.
	delete(o, "schema")
	delete(o, "partition-spec")

	for i, e := range t.specs {
		spec, err := decodeArrangement(e.raw)
		if err != nil {
			return fmt.Errorf("partition spec %d: %w", e.id, err)
		}
		t.lastPartition = max(t.lastPartition, spec.numberFields(firstPartitionID-1))
		t.specs[i] = bySpec.numbered(spec.object(), e.id)
	}
	if t.specs.find(t.defaultSpec) == nil || t.orders.find(t.defaultOrder) == nil {
		return fmt.Errorf("the default partition spec, %d, or sort order, %d, is not listed", t.defaultSpec, t.defaultOrder)
	}

	t.refs = make(map[string]ref, len(refs)+1)
	if t.currentSnapshot != noSnapshot {
		// The specification implies the main branch where it is not listed.
		implied := object{"type": json.RawMessage(`"branch"`)}
		implied.setInt("snapshot-id", t.currentSnapshot)
		t.refs[mainBranch] = ref{implied.encode(), "branch", t.currentSnapshot}
	}
	for name, o := range refs {
		r, err := decodeRef(o)
		if err != nil {
			return fmt.Errorf("ref %s: %w", name, err)
		}
		t.refs[name] = r
	}
	return nil
}

func (t *tableState) encode() []byte {
	lists := [...]struct {
		key     string
		entries list
	}{
		{"schemas", t.schemas}, {"partition-specs", t.specs}, {"sort-orders", t.orders},
		{"snapshots", t.snapshots}, {"statistics", t.statistics}, {"partition-statistics", t.partitionStatistics},
		{"snapshot-log", t.snapshotLog}, {"metadata-log", t.metadataLog},
	}
	var w writer
	t.write(Table, &w)
	if t.format == 1 {
		w.raw("schema", t.schemas.find(t.currentSchema).raw)
		// Every spec in the list was encoded from an object with this member.
		spec, _ := decodeObject(t.specs.find(t.defaultSpec).raw)
		w.raw("partition-spec", spec["fields"])
	} else {
		w.int("last-sequence-number", t.lastSequence)
	}
	w.int("last-updated-ms", t.lastUpdated)
	w.int("last-column-id", t.lastColumn)
	w.int("last-partition-id", t.lastPartition)
	w.int("current-schema-id", t.currentSchema)
	w.int("default-spec-id", t.defaultSpec)
	w.int("default-sort-order-id", t.defaultOrder)
	// Readers of formats 1 and 2 expect -1 for no snapshot; format 3 forbids it.
	if t.currentSnapshot != noSnapshot || t.format < 3 {
		w.int("current-snapshot-id", t.currentSnapshot)
	}
	if t.format >= 3 {
		w.int("next-row-id", t.nextRow)
	}
	if len(t.keys) > 0 {
		w.list("encryption-keys", t.keys)
	}
	var refs writer
	for _, name := range slices.Sorted(maps.Keys(t.refs)) {
		refs.raw(name, t.refs[name].raw)
	}
	w.raw("refs", refs.finish())
	w.members(t.unknown)

	size := 0
	for _, l := range lists {
		size += len(`,"":[]}`) + len(l.key) + l.entries.size()
	}
	w.buf = slices.Grow(w.buf, size)
	for _, l := range lists {
		w.list(l.key, l.entries)
	}
	return w.finish()
}

func (t *tableState) document(columns []Column) *Document {
	return &Document{
		head: t.head, kind: Table, raw: t.encode(), columns: columns, snapshot: t.currentSnapshot, files: t.metadataLog,
		table: func() (*tableState, error) { return t, nil },
	}
}
