package tablefiles

// Decoding no other members
// skips the column statistics, which are most of a manifest.
type (
	listEntry struct {
		Path   string `avro:"manifest_path"`
		Length int64  `avro:"manifest_length"`
		// The counts are optional in format 1, and older writers give them other names.
		Added        *int32 `avro:"added_files_count"`
		Existing     *int32 `avro:"existing_files_count"`
		Deleted      *int32 `avro:"deleted_files_count"`
		AddedData    *int32 `avro:"added_data_files_count"`
		ExistingData *int32 `avro:"existing_data_files_count"`
		DeletedData  *int32 `avro:"deleted_data_files_count"`
	}
	manifestEntry struct {
		Status int32 `avro:"status"`
		File   struct {
			Content int32  `avro:"content"` // absent in format 1
			Path    string `avro:"file_path"`
			Size    int64  `avro:"file_size_in_bytes"`
		} `avro:"data_file"`
	}
)

var (
	listEntries = newProjection[listEntry]("manifest_path", "manifest_length", "added_files_count", "existing_files_count", "deleted_files_count",
		"added_data_files_count", "existing_data_files_count", "deleted_data_files_count")
	manifestEntries = newProjection[manifestEntry]("status", "data_file", "content", "file_path", "file_size_in_bytes")
)

const (
	statusAdded   = 1
	statusDeleted = 2
	contentData   = 0
)

// readList calls visit for each manifest in a manifest list.
func readList(content []byte, visit func(file) error) error {
	return listEntries.read(content, func(e *listEntry) error {
		f := file{name: e.Path, kind: manifest, size: e.Length}
		for _, count := range []*int32{e.Added, e.Existing, e.Deleted, e.AddedData, e.ExistingData, e.DeletedData} {
			if count != nil {
				f.entries += int64(*count)
			}
		}
		return visit(f)
	})
}

// readManifest calls visit for each data or delete file in the manifest m.
func readManifest(m file, content []byte, visit func(file) error) error {
	var entries int64
	err := manifestEntries.read(content, func(e *manifestEntry) error {
		entries++
		f := file{name: e.File.Path, kind: dataFile, size: e.File.Size, past: m.past || e.Status == statusDeleted, carried: e.Status != statusAdded}
		if e.File.Content != contentData {
			f.kind = deleteFile
		}
		return visit(f)
	})
	// Cut between two blocks, a manifest is still valid Avro. Its declared length
	// alone proves nothing: Spark's rewrite_table_path leaves the old one there.
	length := int64(len(content))
	lacksEntries := entries < m.entries || m.entries == 0 && (entries == 0 || length < m.size-m.size/10)
	if err == nil && length < m.size && lacksEntries {
		return errDamaged.Errorf("it has %d of its %d bytes", length, m.size)
	}
	return err
}
