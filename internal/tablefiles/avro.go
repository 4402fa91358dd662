package tablefiles

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
)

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

const (
	statusDeleted = 2
	contentData   = 0
)

// readList calls visit for each manifest in a manifest list.
func readList(content []byte, visit func(file) error) error {
	return readAvro(content, []string{"manifest_path", "manifest_length"}, func(e *listEntry) error {
		return visit(file{name: e.Path, kind: manifest, size: e.Length})
	})
}

// readManifest calls visit for each data or delete file in a manifest.
func readManifest(content []byte, visit func(file) error) error {
	fields := []string{"status", "data_file", "content", "file_path", "file_size_in_bytes"}
	return readAvro(content, fields, func(e *manifestEntry) error {
		f := file{name: e.File.Path, kind: dataFile, size: e.File.Size, past: e.Status == statusDeleted}
		if e.File.Content != contentData {
			f.kind = deleteFile
		}
		return visit(f)
	})
}

func readAvro[Entry any](content []byte, fields []string, visit func(*Entry) error) error {
	// Some writers copy a partition's name into the schema, whatever its characters.
	lax := avro.WithLaxNames(nil)
	r, err := ocf.NewReader(bytes.NewReader(content), ocf.WithSchemaOpts(lax),
		ocf.WithReaderSchemaFunc(func(r *ocf.Reader) (*avro.Schema, error) {
			root := project(*r.Schema().Root(), fields)
			return root.Schema(lax)
		}))
	if err != nil {
		return errDamaged.Errorf("%w", err)
	}
	defer r.Close()
	var entry Entry
	for {
		if err := r.Decode(&entry); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return errDamaged.Errorf("%w", err)
		}
		if err := visit(&entry); err != nil {
			return err
		}
	}
}

// project returns a record's schema with only the named fields, at any depth.
func project(record avro.SchemaNode, fields []string) avro.SchemaNode {
	var kept []avro.SchemaField
	for _, f := range record.Fields {
		if slices.Contains(fields, f.Name) {
			f.Type = project(f.Type, fields)
			kept = append(kept, f)
		}
	}
	record.Fields = kept
	return record
}
