package tablefiles

import (
	"errors"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/twmb/avro"
)

// An Avro container is a header and blocks, which are themselves Avro. The
// library's own reader compiles the schema of each file anew, and that is four
// fifths of the work on a small manifest. All of a writer's manifests have the same.
type (
	containerHeader struct {
		Magic [4]byte           `avro:"magic"`
		Meta  map[string][]byte `avro:"meta"`
		Sync  [16]byte          `avro:"sync"`
	}
	containerBlock struct {
		Count int64    `avro:"count"`
		Data  []byte   `avro:"data"`
		Sync  [16]byte `avro:"sync"`
	}
)

var (
	headerSchema = avro.MustParse(`{"type": "record", "name": "header", "fields": [
		{"name": "magic", "type": {"type": "fixed", "name": "magic", "size": 4}},
		{"name": "meta", "type": {"type": "map", "values": "bytes"}},
		{"name": "sync", "type": {"type": "fixed", "name": "sync", "size": 16}}]}`)
	blockSchema = avro.MustParse(`{"type": "record", "name": "block", "fields": [
		{"name": "count", "type": "long"}, {"name": "data", "type": "bytes"},
		{"name": "sync", "type": {"type": "fixed", "name": "sync", "size": 16}}]}`)
)

// A projection reads some fields, at any depth, of the records in containers.
type projection[Entry any] struct {
	fields  []string
	schemas *lru.Cache[string, *avro.Schema] // by the writer's
}

func newProjection[Entry any](fields ...string) projection[Entry] {
	schemas, _ := lru.New[string, *avro.Schema](32) // fails only for a size below 1
	return projection[Entry]{fields, schemas}
}

func (p projection[Entry]) schema(written string) (*avro.Schema, error) {
	if s, ok := p.schemas.Get(written); ok {
		return s, nil
	}
	// Some writers copy a partition's name into the schema, whatever its characters.
	lax := avro.WithLaxNames(nil)
	writer, err := avro.Parse(written, lax)
	if err != nil {
		return nil, err
	}
	root := p.narrow(*writer.Root())
	reader, err := root.Schema(lax)
	if err != nil {
		return nil, err
	}
	s, err := avro.Resolve(writer, reader)
	if err == nil {
		p.schemas.Add(written, s)
	}
	return s, err
}

func (p projection[Entry]) narrow(record avro.SchemaNode) avro.SchemaNode {
	var kept []avro.SchemaField
	for _, f := range record.Fields {
		if slices.Contains(p.fields, f.Name) {
			f.Type = p.narrow(f.Type)
			kept = append(kept, f)
		}
	}
	record.Fields = kept
	return record
}

// read calls visit for each record. An error of its own is of the kind errDamaged.
func (p projection[Entry]) read(content []byte, visit func(*Entry) error) error {
	var header containerHeader
	content, err := headerSchema.Decode(content, &header)
	if err != nil || string(header.Magic[:]) != "Obj\x01" {
		return errDamaged.Errorf("it does not start as an Avro file does")
	}
	schema, err := p.schema(string(header.Meta["avro.schema"]))
	for err == nil && len(content) > 0 {
		var block containerBlock
		if content, err = blockSchema.Decode(content, &block); err != nil {
			break
		}
		if block.Sync != header.Sync {
			return errDamaged.Errorf("a block does not end as the header says")
		}
		var records []byte
		var entry Entry
		records, err = decompress(string(header.Meta["avro.codec"]), block.Data)
		// Each record takes a byte at least, which bounds the work that a false count can ask for.
		for left := min(block.Count, int64(len(records))); err == nil && left > 0; left-- {
			if records, err = schema.Decode(records, &entry); err == nil {
				block.Count--
				if err := visit(&entry); err != nil {
					return err
				}
			}
		}
		if err == nil && (block.Count != 0 || len(records) > 0) {
			err = errors.New("a block does not hold as many records as it says")
		}
	}
	if err != nil {
		return errDamaged.Errorf("%w", err)
	}
	return nil
}
