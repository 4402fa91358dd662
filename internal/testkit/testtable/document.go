package testtable

import (
	"encoding/json"

	"github.com/apache/iceberg-go"

	"github.com/reprieve-project/reprieve/internal/storage"
)

type document struct {
	Format        int               `json:"format-version"`
	UUID          string            `json:"table-uuid"`
	Location      storage.Location  `json:"location"`
	Properties    map[string]string `json:"properties,omitempty"`
	LastSequence  int64             `json:"last-sequence-number"`
	LastUpdated   int64             `json:"last-updated-ms"`
	LastColumn    int               `json:"last-column-id"`
	LastPartition int               `json:"last-partition-id"`
	NextRow       *int64            `json:"next-row-id,omitempty"`
	Schemas       []*iceberg.Schema `json:"schemas"`
	Schema        int               `json:"current-schema-id"`
	Specs         json.RawMessage   `json:"partition-specs"`
	Spec          int               `json:"default-spec-id"`
	Orders        json.RawMessage   `json:"sort-orders"`
	Order         int               `json:"default-sort-order-id"`
	Current       int64             `json:"current-snapshot-id,omitempty"`
	Snapshots     []snapshot        `json:"snapshots,omitempty"`
	Statistics    []statistics      `json:"statistics,omitempty"`
	Partitions    []statistics      `json:"partition-statistics,omitempty"`
	Log           []logLine         `json:"metadata-log,omitempty"`
}

type snapshot struct {
	ID        int64              `json:"snapshot-id"`
	Parent    int64              `json:"parent-snapshot-id,omitempty"`
	Sequence  int64              `json:"sequence-number,omitempty"`
	At        int64              `json:"timestamp-ms"`
	Summary   map[string]string  `json:"summary"`
	List      storage.Location   `json:"manifest-list,omitempty"`
	Manifests []storage.Location `json:"manifests,omitempty"`
}

type statistics struct {
	Snapshot int64            `json:"snapshot-id"`
	Path     storage.Location `json:"statistics-path"`
	Size     int64            `json:"file-size-in-bytes"`
}

type logLine struct {
	At   int64            `json:"timestamp-ms"`
	File storage.Location `json:"metadata-file"`
}

func (t *writer) addSnapshot(s snapshot) {
	d := &t.document
	if t.Overwrite {
		d.Snapshots, d.Statistics, d.Partitions = nil, nil, nil
	}
	d.Snapshots, d.Current, d.LastSequence = append(d.Snapshots, s), s.ID, s.Sequence
	if t.Statistics {
		write := func(format string) statistics {
			return statistics{s.ID, t.put(t.beside(format, s.ID), "statistics files", []byte("stats")), 5}
		}
		d.Statistics = append(d.Statistics, write("%d-%s.stats"))
		d.Partitions = append(d.Partitions, write("partition-stats-%d-%s.parquet"))
	}
}

func (t *writer) writeMetadata(n int64) error {
	d := &t.document
	d.Format, d.UUID, d.Location, d.Properties = t.Format, t.id, t.Location, t.Properties
	d.LastUpdated, d.LastColumn, d.LastPartition, d.Schemas = n+1, t.Columns, 999, []*iceberg.Schema{t.schema}
	d.Specs, d.Orders = []byte(`[{"spec-id":0,"fields":[]}]`), []byte(`[{"order-id":0,"fields":[]}]`)
	if t.Format > 2 {
		d.NextRow = new(int64)
	}
	if t.MetadataFile != "" {
		d.Log = append(d.Log, logLine{n, t.MetadataFile})
		d.Log = d.Log[max(0, len(d.Log)-t.LogLength):]
	}

	var names []storage.Location
	for _, line := range d.Log {
		names = append(names, line.File)
	}
	for _, s := range d.Snapshots {
		if names = append(names, s.Manifests...); s.List != "" {
			names = append(names, s.List)
		}
	}
	for i := range d.Statistics {
		names = append(names, d.Statistics[i].Path, d.Partitions[i].Path)
	}
	content, err := json.Marshal(d)
	t.MetadataFile = t.put(t.beside("%05d-%s.metadata.json", n), "metadata files", content, names...)
	return err
}
