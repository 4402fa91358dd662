package metadata

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// Expiry returns the change that expires the snapshots older than maxAge, and whether there is anything to expire.
//
// As Iceberg's own expiry does, it keeps what a tag points at, the latest snapshots of each branch,
// and whatever a branch's own retention asks for, and it removes the refs that have outlived theirs.
// Where the table's properties ask for longer than maxAge, they win.
func (d *Document) Expiry(now time.Time, maxAge time.Duration) (change Change, expires bool, err error) {
	if d.kind != Table {
		return change, false, nil
	}
	t, err := d.table()
	if err != nil {
		return change, false, err
	}
	defaults, err := t.retention(maxAge)
	if err != nil {
		return change, false, err
	}
	var (
		updates []object
		kept    = map[int64]bool{t.currentSnapshot: true}
		onRef   = map[int64]bool{}
		age     = func(e *entry) int64 { return now.UnixMilli() - e.at }
		byID    = make(map[int64]*entry, len(t.snapshots))
	)
	for _, e := range t.snapshots {
		byID[e.id] = e
	}
	for _, name := range slices.Sorted(maps.Keys(t.refs)) {
		r, own := t.refs[name], defaults
		if err := json.Unmarshal(r.raw, &own); err != nil {
			return change, false, notMetadata(Table, err)
		}
		head := byID[r.snapshot]
		if head != nil && name != mainBranch && own.RefAge > 0 && age(head) > own.RefAge {
			updates = append(updates, object{"action": []byte(`"remove-snapshot-ref"`), "ref-name": mustJSON(name)})
			continue
		}
		kept[r.snapshot] = true
		seen, keeping := map[int64]bool{}, true
		for e := head; e != nil && r.kind == "branch" && !seen[e.id]; e = byID[parentOf(e)] {
			keeping = keeping && (int64(len(seen)) < own.Snapshots || age(e) <= own.SnapshotAge)
			seen[e.id], onRef[e.id], kept[e.id] = true, true, kept[e.id] || keeping
		}
	}
	var expired []int64
	for _, e := range t.snapshots {
		if !kept[e.id] && (onRef[e.id] || age(e) > defaults.SnapshotAge) {
			expired = append(expired, e.id)
		}
	}
	if len(expired) > 0 {
		updates = append(updates, object{"action": []byte(`"remove-snapshots"`), "snapshot-ids": mustJSON(expired)})
	}
	change.updates, err = decodeUpdates(updates)
	return change, len(updates) > 0, err
}

// A retention is what a ref keeps. Ages are in milliseconds, and a RefAge of 0 is for ever.
type retention struct {
	Snapshots   int64 `json:"min-snapshots-to-keep"`
	SnapshotAge int64 `json:"max-snapshot-age-ms"`
	RefAge      int64 `json:"max-ref-age-ms"`
}

func (t *tableState) retention(maxAge time.Duration) (r retention, err error) {
	for name, into := range map[string]*int64{"min-snapshots-to-keep": &r.Snapshots, "max-snapshot-age-ms": &r.SnapshotAge, "max-ref-age-ms": &r.RefAge} {
		key := "history.expire." + name
		if *into, err = strconv.ParseInt(cmp.Or(t.properties[key], "0"), 10, 64); err != nil {
			return r, problem.Invalid.Errorf("the property %s is %.40q, which is not a number", key, t.properties[key])
		}
	}
	r.Snapshots, r.SnapshotAge = max(r.Snapshots, 1), max(r.SnapshotAge, maxAge.Milliseconds())
	return r, nil
}

func parentOf(e *entry) int64 {
	parent := int64(noSnapshot)
	_, _ = decodeObject(e.raw, may("parent-snapshot-id", &parent)) // One that cannot be read has no parent to keep.
	return parent
}

func mustJSON[T string | []int64](v T) json.RawMessage {
	text, _ := json.Marshal(v) // These types always encode.
	return text
}
