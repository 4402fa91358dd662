package metadata

import (
	"encoding/json"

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
	Manifests    []string `json:"manifests"` // format 1 may have these instead of a list
	KeyID        string   `json:"key-id"`    // set if the list is encrypted
}

// ReadReferences reads a table's or a view's metadata file, plain or gzipped.
// It is quicker than [Parse], and judges nothing else: a table with a faulty
// schema still has files.
func ReadReferences(content []byte) (References, error) {
	type statistics struct {
		Path string `json:"statistics-path"`
	}
	var d struct {
		Format     int64             `json:"format-version"`
		Location   string            `json:"location"`
		Properties map[string]string `json:"properties"`
		Current    *int64            `json:"current-snapshot-id"`
		Snapshots  []SnapshotFiles   `json:"snapshots"`
		Table      []statistics      `json:"statistics"`
		Partitions []statistics      `json:"partition-statistics"`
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
