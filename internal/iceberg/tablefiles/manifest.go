package tablefiles

// These members have had the same names in every format. Decoding no others
// skips the column statistics, which are most of a manifest.
type (
	listEntry struct {
		Path   string `avro:"manifest_path"`
		Length int64  `avro:"manifest_length"`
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
	listEntries     = newProjection[listEntry]("manifest_path", "manifest_length")
	manifestEntries = newProjection[manifestEntry]("status", "data_file", "content", "file_path", "file_size_in_bytes")
)

const (
	statusDeleted = 2
	contentData   = 0
)

// readList calls visit for each manifest in a manifest list.
func readList(content []byte, visit func(file) error) error {
	return listEntries.read(content, func(e *listEntry) error {
		return visit(file{name: e.Path, kind: manifest, size: e.Length})
	})
}

// readManifest calls visit for each data or delete file in a manifest.
func readManifest(content []byte, visit func(file) error) error {
	return manifestEntries.read(content, func(e *manifestEntry) error {
		f := file{name: e.File.Path, kind: dataFile, size: e.File.Size, past: e.Status == statusDeleted}
		if e.File.Content != contentData {
			f.kind = deleteFile
		}
		return visit(f)
	})
}
