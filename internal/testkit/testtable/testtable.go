// Package testtable writes Iceberg tables of any shape and size straight to a
// warehouse, and says which file names which. Their manifests come from
// iceberg-go; their data files hold a few bytes, not Parquet. Only tests and
// benchmarks import it.
package testtable

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/storage"
)

// A Spec describes a table.
type Spec struct {
	Location   storage.Location
	DataAt     storage.Location // by default, "data" under Location
	Format     int              // 2 by default
	Columns    int              // 1 by default; each has statistics in every manifest entry
	Properties map[string]string

	Commits        int
	FilesPerCommit int
	Borrowed       []storage.Location // existing files that the first commit adds too
	Deletes        bool               // each commit adds a delete file, named twice
	Statistics     bool               // each commit adds table and partition statistics
	// Overwrite makes each commit replace the data and expire the snapshot
	// before it, leaving its files behind.
	Overwrite bool
	// Manifests, if set, is the most that a snapshot names. Writers merge theirs at 100; here the oldest is left out.
	Manifests int
	LogLength int  // of the metadata log; 100 by default
	Inline    bool // snapshots name their manifests themselves, as format 1 allows
}

// A File is one that was written.
type File struct {
	What  string // as a receipt calls it
	Size  int64
	Names []storage.Location
}

// A Table is what was written.
type Table struct {
	MetadataFile storage.Location
	Files        map[storage.Location]File
}

// Of returns the files of one sort, in order.
func (t Table) Of(what string) []storage.Location {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.Files)), func(l storage.Location) bool { return t.Files[l].What != what })
}

// Reachable returns the files that the metadata file leads to through files that exist.
func (t Table) Reachable(exists func(storage.Location) bool) map[storage.Location]bool {
	reached := map[storage.Location]bool{}
	for queue := []storage.Location{t.MetadataFile}; len(queue) > 0; queue = queue[1:] {
		if l := queue[0]; !reached[l] && exists(l) {
			reached[l] = true
			queue = append(queue, t.Files[l].Names...)
		}
	}
	return reached
}

type writer struct {
	Spec
	Table
	ctx     context.Context
	w       *storage.Warehouse
	uploads *errgroup.Group
	id      string
	schema  *iceberg.Schema

	manifests []iceberg.ManifestFile
	document  document
	overstate int64
}

// Write writes a table.
func Write(ctx context.Context, w *storage.Warehouse, s Spec) (Table, error) {
	s.DataAt = cmp.Or(s.DataAt, s.Location.Join("data"))
	s.Format, s.Columns, s.LogLength = cmp.Or(s.Format, 2), cmp.Or(s.Columns, 1), cmp.Or(s.LogLength, 100)
	columns := make([]iceberg.NestedField, s.Columns)
	for i := range columns {
		columns[i] = iceberg.NestedField{ID: i + 1, Name: fmt.Sprint("c", i), Type: iceberg.PrimitiveTypes.Int64}
	}
	t := &writer{Spec: s, w: w, id: uuid.NewString(), schema: iceberg.NewSchema(0, columns...)}
	t.Files = map[storage.Location]File{}
	t.uploads, t.ctx = errgroup.WithContext(ctx)
	t.uploads.SetLimit(8)

	err := t.writeMetadata(0)
	for n := int64(1); err == nil && n <= int64(s.Commits); n++ {
		err = t.commit(n)
	}
	return t.Table, cmp.Or(t.uploads.Wait(), err)
}

// Put writes a file. A local one is not synced, which would take most of the time.
func Put(ctx context.Context, w *storage.Warehouse, l storage.Location, content []byte) error {
	if !l.IsLocal() {
		return w.Create(ctx, l, content)
	}
	path := Path(l)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o666)
}

func (t *writer) put(l storage.Location, what string, content []byte, names ...storage.Location) storage.Location {
	t.Files[l] = File{What: what, Size: int64(len(content)), Names: names}
	t.uploads.Go(func() error { return Put(t.ctx, t.w, l, content) })
	return l
}

func (t *writer) beside(format string, n int64) storage.Location {
	return t.Location.Join("metadata", fmt.Sprintf(format, n, t.id))
}

func (t *writer) commit(n int64) error {
	if t.Overwrite {
		t.manifests = nil
	}
	if t.Manifests > 0 && len(t.manifests) >= t.Manifests {
		t.manifests = t.manifests[1:]
	}
	var borrowed []storage.Location
	if n == 1 {
		borrowed = t.Borrowed
	}
	s, err := t.writeSnapshot(n, borrowed)
	if err != nil {
		return err
	}
	t.addSnapshot(s)
	return t.writeMetadata(n)
}

func (t *writer) writeSnapshot(n int64, borrowed []storage.Location) (s snapshot, err error) {
	data := slices.Clone(borrowed)
	for i := range t.FilesPerCommit {
		l := t.DataAt.Join(fmt.Sprintf("day=%d", n), fmt.Sprintf("%05d-0-%s.parquet", i, t.id))
		data = append(data, t.put(l, "data files", fmt.Append(nil, "rows ", i)))
	}
	if err := t.writeManifest(n, t.beside("%d-%s-m0.avro", n), iceberg.ManifestContentData, data); err != nil {
		return s, err
	}
	if t.Deletes {
		l := t.put(t.DataAt.Join(fmt.Sprintf("%d-%s-deletes", n, t.id)), "delete files", []byte("deletes"))
		if err := t.writeManifest(n, t.beside("%d-%s-m1.avro", n), iceberg.ManifestContentDeletes, []storage.Location{l, l}); err != nil {
			return s, err
		}
	}

	s = snapshot{ID: n, At: n, Summary: map[string]string{"operation": "append"}}
	var named []storage.Location
	for _, m := range t.manifests {
		named = append(named, storage.Location(m.FilePath()))
	}
	if t.Format > 1 {
		s.Sequence = n
	}
	if t.Inline {
		s.Manifests = named
	} else {
		var list bytes.Buffer
		if err := iceberg.WriteManifestList(t.Format, &list, n, nil, &s.Sequence, 0, t.manifests); err != nil {
			return s, err
		}
		s.List = t.put(t.beside("snap-%d-%s.avro", n), "manifest lists", list.Bytes(), named...)
	}
	return s, nil
}

func (t *writer) writeManifest(n int64, l storage.Location, content iceberg.ManifestContent, files []storage.Location) error {
	var out bytes.Buffer
	m, err := iceberg.NewManifestWriter(t.Format, &out, *iceberg.UnpartitionedSpec, t.schema, n, iceberg.WithManifestWriterContent(content))
	if err != nil {
		return err
	}
	sort := iceberg.EntryContentData
	if content == iceberg.ManifestContentDeletes {
		sort = iceberg.EntryContentPosDeletes
	}
	for i, at := range files {
		size := cmp.Or(t.Files[at].Size, BorrowedSize)
		f, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, sort, string(at), iceberg.ParquetFile, nil, nil, nil, 1, size)
		if err != nil {
			return err
		}
		counts, bounds := map[int]int64{}, map[int][]byte{}
		for id := 1; id <= t.Columns; id++ {
			counts[id], bounds[id] = int64(i+id), binary.LittleEndian.AppendUint64(nil, uint64(i*id))
		}
		f.ColumnSizes(counts).ValueCounts(counts).LowerBoundValues(bounds).UpperBoundValues(bounds)
		if err := m.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &n, nil, nil, f.Build())); err != nil {
			return err
		}
	}
	if err := m.Close(); err != nil {
		return err
	}
	t.put(l, "manifests", out.Bytes(), files...)
	listed := iceberg.NewManifestFile(t.Format, string(l), int64(out.Len())+t.overstate, 0, n).Content(content).
		AddedFiles(int32(len(files))).AddedRows(int64(len(files)))
	if t.Format > 1 {
		listed.SequenceNum(n, n)
	}
	t.manifests = append(t.manifests, listed.Build())
	return nil
}

// BorrowedSize is the size that a manifest declares for a borrowed file.
const BorrowedSize = 6
