package metadata

import (
	"encoding/json"
	"slices"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// References are the files that a document names, spelled as their writers did.
type References struct {
	Location   string
	GCEnabled  bool
	Previous   []string // earlier metadata files, oldest first
	Statistics []string // of the table and of its partitions
	Snapshots  []SnapshotFiles
	Current    *SnapshotFiles // nil if there is no current snapshot
}

// SnapshotFiles is where a snapshot's manifests are named.
type SnapshotFiles struct {
	ID           int64    `json:"snapshot-id"`
	ManifestList string   `json:"manifest-list"`
	Manifests    []string `json:"manifests,omitempty"` // format 1 may have these instead of a list
	KeyID        string   `json:"key-id,omitempty"`    // set if the list is encrypted
}

type statisticsFile struct {
	Path string `json:"statistics-path"`
}

// ReadReferences reads a table's or a view's metadata file, plain or compressed.
// It is quicker than [Parse], and judges nothing else: a table with a faulty
// schema still has files.
func ReadReferences(content []byte) (References, error) {
	var d struct {
		Format     int64             `json:"format-version"`
		Location   string            `json:"location"`
		Properties map[string]string `json:"properties"`
		Current    *int64            `json:"current-snapshot-id"`
		Snapshots  []SnapshotFiles   `json:"snapshots"`
		Table      []statisticsFile  `json:"statistics"`
		Partitions []statisticsFile  `json:"partition-statistics"`
		Log        []struct {
			File string `json:"metadata-file"`
		} `json:"metadata-log"`
	}
	raw, err := inflate(content)
	if err == nil {
		err = json.Unmarshal(raw, &d)
	}
	if err == nil {
		// A later format may name files in places that are not read here.
		err = Table.checkFormat(d.Format)
	}
	if err != nil {
		return References{}, problem.Invalid.Errorf("not valid Iceberg metadata: %w", err)
	}

	r := References{Location: d.Location, GCEnabled: allowsGC(d.Properties), Snapshots: d.Snapshots}
	for _, line := range d.Log {
		r.Previous = append(r.Previous, line.File)
	}
	for _, s := range append(d.Table, d.Partitions...) {
		r.Statistics = append(r.Statistics, s.Path)
	}
	for i, s := range d.Snapshots {
		if d.Current != nil && *d.Current == s.ID {
			r.Current = &d.Snapshots[i]
		}
	}
	return r, nil
}

// An Addition is the files that a commit makes a table name.
type Addition struct {
	Statistics []string        `json:"statistics,omitempty"`
	Snapshots  []SnapshotFiles `json:"snapshots,omitempty"`
	// Inherited are manifest lists that the table already had, of the snapshots'
	// parents. The manifests in them are not new.
	Inherited []string `json:"inherited,omitempty"`
}

// AddedSince returns what d names and base does not. A nil base names nothing.
func (d *Document) AddedSince(base *Document) (a Addition, err error) {
	if d.kind == View {
		return a, nil
	}
	before := &tableState{}
	if base != nil {
		if before, err = base.table(); err != nil {
			return a, err
		}
	}
	now, err := d.table()
	if err != nil {
		return a, err
	}
	for _, e := range slices.Concat(now.statistics.notIn(before.statistics), now.partitionStatistics.notIn(before.partitionStatistics)) {
		var s statisticsFile
		if err := json.Unmarshal(e.raw, &s); err != nil {
			return a, notMetadata(Table, err)
		}
		a.Statistics = append(a.Statistics, s.Path)
	}
	for _, e := range now.snapshots.notIn(before.snapshots) {
		var s struct {
			SnapshotFiles
			Parent int64 `json:"parent-snapshot-id"`
		}
		if err := json.Unmarshal(e.raw, &s); err != nil {
			return a, notMetadata(Table, err)
		}
		a.Snapshots = append(a.Snapshots, s.SnapshotFiles)
		var parent SnapshotFiles
		if e := before.snapshots.find(s.Parent); e != nil && json.Unmarshal(e.raw, &parent) == nil && parent.ManifestList != "" {
			a.Inherited = append(a.Inherited, parent.ManifestList)
		}
	}
	return a, nil
}

// notIn returns the entries of l that other lacks.
func (l list) notIn(other list) list {
	// Nearly every commit only appends.
	if len(l) >= len(other) && slices.Equal(l[:len(other)], other) {
		return l[len(other):]
	}
	known := make(map[string]bool, len(other))
	for _, e := range other {
		known[string(e.raw)] = true
	}
	return slices.DeleteFunc(slices.Clone(l), func(e *entry) bool { return known[string(e.raw)] })
}

// RemovesFrom reports whether d lacks a snapshot or a statistics file that base has. A client may then delete files.
func (d *Document) RemovesFrom(base *Document) (bool, error) {
	if d.kind == View || base == nil {
		return false, nil
	}
	before, err := base.table()
	if err != nil {
		return false, err
	}
	now, err := d.table()
	if err != nil {
		return false, err
	}
	lacks := func(now, before list) bool { return len(before)+len(now.notIn(before)) > len(now) }
	return lacks(now.snapshots, before.snapshots) || lacks(now.statistics, before.statistics) || lacks(now.partitionStatistics, before.partitionStatistics), nil
}
