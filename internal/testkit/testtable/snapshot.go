package testtable

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/storage"
)

// A Snapshot describes one commit to a table that a catalog keeps.
type Snapshot struct {
	// Spec gives the table's Location and DataAt, and the commit's FilesPerCommit and Borrowed.
	Spec
	// ID is the sequence number too.
	ID int64
	// Parent is the snapshot to append to, and ParentList its manifest list. Without the list, the commit overwrites.
	Parent     int64
	ParentList storage.Location
	// Overstate is added to the length that the manifest list gives for the new manifest.
	Overstate int64
}

// WriteSnapshot writes the files of a commit, and returns them with the updates that commit them.
func WriteSnapshot(ctx context.Context, w *storage.Warehouse, s Snapshot) (written Table, updates string, err error) {
	s.Format, s.Columns = 2, 1
	if s.DataAt == "" {
		s.DataAt = s.Location.Join("data")
	}
	t := &writer{Spec: s.Spec, w: w, id: uuid.NewString(), overstate: s.Overstate}
	t.schema = iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64})
	t.Files = map[storage.Location]File{}
	t.uploads, t.ctx = errgroup.WithContext(ctx)
	if s.ParentList != "" {
		if t.manifests, err = readList(ctx, w, string(s.ParentList)); err != nil {
			return written, "", err
		}
	}
	added, err := t.writeSnapshot(s.ID, s.Borrowed)
	if err != nil {
		return written, "", err
	}
	added.At, added.Parent = time.Now().UnixMilli(), s.Parent
	text, err := json.Marshal(added)
	if err != nil {
		return written, "", err
	}
	return t.Table, fmt.Sprintf(`{"action": "add-snapshot", "snapshot": %s},
		{"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": %d}`, text, s.ID), t.uploads.Wait()
}

func read(ctx context.Context, w *storage.Warehouse, name string) (*bytes.Reader, error) {
	l, err := storage.Parse(name)
	if err != nil {
		return nil, err
	}
	content, err := w.Read(ctx, l)
	return bytes.NewReader(content), err
}

func readList(ctx context.Context, w *storage.Warehouse, name string) ([]iceberg.ManifestFile, error) {
	content, err := read(ctx, w, name)
	if err != nil {
		return nil, err
	}
	return iceberg.ReadManifestList(content)
}

// Named returns the files that a manifest list leads to, as iceberg-go reads them.
func Named(ctx context.Context, w *storage.Warehouse, list storage.Location) (files []storage.Location, err error) {
	manifests, err := readList(ctx, w, string(list))
	for _, m := range manifests {
		content, err := read(ctx, w, m.FilePath())
		if err != nil {
			return nil, err
		}
		entries, err := iceberg.ReadManifest(m, content, true)
		if err != nil {
			return nil, err
		}
		files = append(files, storage.Location(m.FilePath()))
		for _, e := range entries {
			files = append(files, storage.Location(e.DataFile().FilePath()))
		}
	}
	return files, err
}
