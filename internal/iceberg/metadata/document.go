// Package metadata reads and changes the metadata documents of Iceberg tables
// and views. It does no I/O.
//
// A document keeps every schema, snapshot and other element as the JSON that a
// client sent, and a commit only rearranges those pieces. So nothing is rounded
// or dropped, not even a field from a later specification. iceberg-go judges
// schemas, types and transforms, but its model, which loses such things, is
// never written back. Only tests import its table package, to compare results:
// that package brings a Parquet engine and gRPC, which slow every start.
package metadata

import (
	"fmt"
	"maps"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// A Kind says what a document describes.
type Kind string

// The kinds of document.
const (
	Table Kind = "table"
	View  Kind = "view"
)

const newestTableFormat = 3

func (k Kind) checkFormat(format int64) error {
	newest := int64(newestTableFormat)
	if k == View {
		newest = 1
	}
	if format < 1 || format > newest {
		return fmt.Errorf("unsupported format version: v%d (the newest for a %s is v%d)", format, k, newest)
	}
	return nil
}

const maxDocument = 256 << 20 // bytes of JSON, which is also the most that the warehouse reads

// head holds the top-level members that tables and views have in common.
type head struct {
	format     int64
	uuid       string
	location   string
	properties map[string]string
}

func (h *head) take(kind Kind, o object) error {
	if err := o.take(need("format-version", &h.format)); err != nil {
		return err
	}
	if err := kind.checkFormat(h.format); err != nil {
		return err
	}
	// Only a table of format 1 may lack a UUID.
	id := member{string(kind) + "-uuid", &h.uuid, kind == View || h.format > 1}
	if err := o.take(id, need("location", &h.location), may("properties", &h.properties)); err != nil {
		return err
	}
	h.location = trimLocation(h.location)
	return nil
}

func (h *head) write(kind Kind, w *writer) {
	w.int("format-version", h.format)
	if h.uuid != "" {
		w.string(string(kind)+"-uuid", h.uuid)
	}
	w.string("location", h.location)
	w.strings("properties", h.properties)
}

func trimLocation(location string) string {
	if trimmed := strings.TrimRight(location, "/"); trimmed != "" && !strings.HasSuffix(trimmed, ":") {
		return trimmed
	}
	return location
}

// A Document is one version of a table's or a view's metadata. It never
// changes, and is safe for concurrent use. Callers must not change the slices
// and maps that it returns.
type Document struct {
	head
	kind     Kind
	raw      []byte
	columns  []Column
	snapshot int64
	files    list

	// A table has the first of these, and a view the second. A parsed table
	// decodes raw only on the first call, since most loads never need it.
	table func() (*tableState, error)
	view  func() (*viewState, error)
}

// Parse reads the content of a metadata file, plain or compressed, and keeps raw.
// It leaves snapshots undecoded until they are needed.
func Parse(kind Kind, raw []byte) (*Document, error) {
	d, err := parse(kind, raw)
	if err != nil {
		return nil, notMetadata(kind, err)
	}
	return d, nil
}

func notMetadata(kind Kind, cause error) error {
	return problem.Invalid.Errorf("not valid Iceberg %s metadata: %w", kind, cause)
}

func parse(kind Kind, content []byte) (*Document, error) {
	raw, err := inflate(content)
	if err != nil {
		return nil, err
	}
	// The option lets half a surrogate pair through, which another catalog may have stored.
	if err := checkText(raw, jsontext.AllowInvalidUTF8(true)); err != nil {
		return nil, err
	}
	o, err := decodeObject(raw)
	if err != nil {
		return nil, err
	}
	d := &Document{kind: kind, raw: raw, snapshot: noSnapshot}
	var schema *entry
	if kind == View {
		v, err := takeView(o)
		if err != nil {
			return nil, err
		}
		d.head, schema = v.head, v.schemas.find(v.currentSchema)
		d.view = func() (*viewState, error) { return v, nil }
	} else {
		t, err := takeTableOutline(o)
		if err != nil {
			return nil, err
		}
		d.head, d.snapshot, d.files, schema = t.head, t.currentSnapshot, t.metadataLog, t.schemas.find(t.currentSchema)
		d.table = sync.OnceValues(func() (*tableState, error) { return decodeTable(raw) })
	}
	parsed, err := parseSchema(schema.raw)
	if err != nil {
		return nil, err
	}
	d.columns = columnsOf(parsed)
	return d, nil
}

// Bytes returns the document as plain JSON, exactly as it is stored.
func (d *Document) Bytes() []byte { return d.raw }

// Kind says whether the document describes a table or a view.
func (d *Document) Kind() Kind { return d.kind }

// UUID is empty only for an old table of format 1.
func (d *Document) UUID() string { return d.uuid }

// Location returns the base location, with no slash at its end.
func (d *Document) Location() string { return d.location }

// Properties returns the stored properties.
func (d *Document) Properties() map[string]string { return d.properties }

// FormatVersion returns the version of the specification that it follows.
func (d *Document) FormatVersion() int { return int(d.format) }

// CurrentSnapshotID returns the head of the main branch, if there is one.
func (d *Document) CurrentSnapshotID() (int64, bool) {
	if d.snapshot == noSnapshot {
		return 0, false
	}
	return d.snapshot, true
}

// Columns returns the top-level fields of the current schema.
func (d *Document) Columns() []Column { return d.columns }

// PreviousFiles returns the metadata log, oldest first. A view has none.
func (d *Document) PreviousFiles() []string {
	files := make([]string, len(d.files))
	for i, e := range d.files {
		files[i] = e.name
	}
	return files
}

// isTrue is Java's Boolean.parseBoolean, by which engines read properties.
func isTrue(value string) bool { return strings.EqualFold(value, "true") }

// A Rendering says how a response differs from the stored table.
type Rendering struct {
	OnlyRefs bool // leave out the snapshots that no branch or tag points at
	DenyGC   bool // show gc.enabled=false
}

// Render returns the document for a response. Views are always as stored.
func (d *Document) Render(r Rendering) ([]byte, error) {
	r.DenyGC = r.DenyGC && d.GCEnabled()
	if d.kind == View || r == (Rendering{}) {
		return d.raw, nil
	}
	stored, err := d.table()
	if err != nil {
		return nil, err
	}
	t := *stored
	if r.OnlyRefs {
		heads := make(map[int64]bool, len(t.refs))
		for _, ref := range t.refs {
			heads[ref.snapshot] = true
		}
		t.snapshots = t.snapshots.without(func(e *entry) bool { return !heads[e.id] })
	}
	if r.DenyGC {
		t.properties = withGCDenied(t.properties)
	}
	return t.encode(), nil
}

func cloneProperties(properties map[string]string) map[string]string {
	clone := make(map[string]string, len(properties)+1)
	maps.Copy(clone, properties)
	return clone
}
