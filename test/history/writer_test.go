package history_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// A document is a table's or a view's metadata, as a client reads it.
type document struct {
	Format        int               `json:"format-version"`
	UUID          string            `json:"table-uuid"`
	ViewUUID      string            `json:"view-uuid"`
	Location      string            `json:"location"`
	Properties    map[string]string `json:"properties"`
	Sequence      int64             `json:"last-sequence-number"`
	LastColumn    int64             `json:"last-column-id"`
	LastPartition int64             `json:"last-partition-id"`
	NextRow       int64             `json:"next-row-id"`
	Schema        int               `json:"current-schema-id"`
	Spec          int               `json:"default-spec-id"`
	Order         int               `json:"default-sort-order-id"`
	Version       int               `json:"current-version-id"`
	Schemas       []part            `json:"schemas"`
	Specs         []part            `json:"partition-specs"`
	Orders        []part            `json:"sort-orders"`
	Versions      []part            `json:"versions"`
	Snapshots     []snapshot        `json:"snapshots"`
	Log           []snapshot        `json:"snapshot-log"`
	Statistics    []snapshot        `json:"statistics"`
	Refs          map[string]struct {
		Type     string `json:"type"`
		Snapshot int64  `json:"snapshot-id"`
	} `json:"refs"`
}

// A part is a schema, a spec, a sort order or a version of a view.
type part struct {
	Schema  int               `json:"schema-id"`
	Spec    int               `json:"spec-id"`
	Order   int               `json:"order-id"`
	Version int               `json:"version-id"`
	Fields  []json.RawMessage `json:"fields"`
	SQL     json.RawMessage   `json:"representations"`
}

type snapshot struct {
	ID      int64             `json:"snapshot-id"`
	At      int64             `json:"timestamp-ms"`
	List    string            `json:"manifest-list"`
	Summary map[string]string `json:"summary"`
}

func pick[T any](all []T, is func(T) bool) (none T) {
	if i := slices.IndexFunc(all, is); i >= 0 {
		return all[i]
	}
	return none
}

func (d document) fields() []json.RawMessage {
	return pick(d.Schemas, func(p part) bool { return p.Schema == d.Schema }).Fields
}

func (d document) head() snapshot {
	return pick(d.Snapshots, func(s snapshot) bool { return s.ID == d.Refs["main"].Snapshot })
}

func (d document) rows() string { return cmp.Or(d.head().Summary["total-records"], "0") }

func (l lake) loadFrom(route string) document {
	l.t.Helper()
	return servertest.Decode[struct{ Metadata document }](l.t, l.Expect(http.StatusOK, http.MethodGet, route, "").Body).Metadata
}

func (l lake) load(name string) document { l.t.Helper(); return l.loadFrom(route(name)) }

func newTable(name, properties string) string {
	return strings.TrimSuffix(servertest.NewTable(pathOf(name).Name), "}") + `, "properties": {` + properties + "}}"
}

// create makes a table of the columns id and note, and appends rows to it.
func (l lake) create(name, properties string, appends ...int) {
	l.t.Helper()
	l.Expect(http.StatusOK, http.MethodPost, namespaceRoute(pathOf(name).Namespace...)+"/tables", newTable(name, properties))
	for _, total := range appends {
		l.write(name, "append", total)
	}
}

func updates(all ...string) string {
	return `{"requirements": [], "updates": [` + strings.Join(all, ", ") + "]}"
}

func (l lake) commit(name string, all ...string) {
	l.t.Helper()
	l.Expect(http.StatusOK, http.MethodPost, route(name), updates(all...))
}

// write commits a snapshot that leaves a total of rows, and returns its data file.
func (l lake) write(name, operation string, total int) string {
	l.t.Helper()
	d := l.load(name)
	all, data := l.snapshot(d, "main", operation, total)
	l.commit(name, all)
	return data
}

func local(location string) string { return strings.TrimPrefix(location, "file://") }

// snapshot writes a data file, its manifest and a manifest list, and returns the
// updates that put them on a branch. The operation "restart" is an append with no parent.
func (l lake) snapshot(d document, branch, operation string, total int) (all, data string) {
	l.t.Helper()
	id, sequence := rand.Int64(), d.Sequence+1
	put := func(name string, content []byte) string {
		at := fmt.Sprintf("%s/%s/%d.%s", d.Location, map[bool]string{true: "data", false: "metadata"}[name == "parquet"], id, name)
		require.NoError(l.t, os.MkdirAll(filepath.Dir(local(at)), 0o777))
		require.NoError(l.t, os.WriteFile(local(at), content, 0o666))
		return at
	}
	data = put("parquet", []byte("rows"))
	file, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentData, data, iceberg.ParquetFile, nil, nil, nil, 1, 4)
	require.NoError(l.t, err)
	var manifest, list bytes.Buffer
	w, err := iceberg.NewManifestWriter(2, &manifest, *iceberg.UnpartitionedSpec, iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64}), id)
	require.NoError(l.t, err)
	require.NoError(l.t, cmp.Or(w.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &id, nil, nil, file.Build())), w.Close()))
	listed := iceberg.NewManifestFile(2, put("m0.avro", manifest.Bytes()), int64(manifest.Len()), 0, id).AddedFiles(1).SequenceNum(sequence, sequence).Build()
	require.NoError(l.t, iceberg.WriteManifestList(2, &list, id, nil, &sequence, 0, []iceberg.ManifestFile{listed}))

	more, deleted := "", 0
	if parent, ok := d.Refs[branch]; ok && operation != "restart" {
		more += fmt.Sprintf(`"parent-snapshot-id": %d, `, parent.Snapshot)
	}
	if d.Format > 1 {
		more += fmt.Sprintf(`"sequence-number": %d, `, sequence)
	}
	if d.Format > 2 {
		more += fmt.Sprintf(`"first-row-id": %d, "added-rows": 1, `, d.NextRow)
	}
	if operation = strings.Replace(operation, "restart", "append", 1); operation != "append" {
		deleted = 1
	}
	return fmt.Sprintf(`{"action": "add-snapshot", "snapshot": {"snapshot-id": %d, %s"timestamp-ms": %d, "manifest-list": %q, "schema-id": %d,
		"summary": {"operation": %q, "total-records": "%d", "total-data-files": "1", "deleted-data-files": "%d"}}}, %s`,
		id, more, time.Now().UnixMilli(), put("list.avro", list.Bytes()), d.Schema, operation, total, deleted, setRef(branch, "branch", id)), local(data)
}

func setRef(name, kind string, id int64) string {
	return fmt.Sprintf(`{"action": "set-snapshot-ref", "ref-name": %q, "type": %q, "snapshot-id": %d}`, name, kind, id)
}

func setProperty(key, value string) string {
	return fmt.Sprintf(`{"action": "set-properties", "updates": {%q: %q}}`, key, value)
}

func setSchema(fields []json.RawMessage) string {
	return `{"action": "add-schema", "schema": {"type": "struct", "fields": ` + servertest.JSON(fields) + `}}, {"action": "set-current-schema", "schema-id": -1}`
}

func (d document) dropColumn() string { return setSchema(d.fields()[:max(len(d.fields())-1, 1)]) }

func (d document) addColumn() string {
	return setSchema(append(d.fields(), fmt.Appendf(nil, `{"id": %d, "name": "c%[1]d", "type": "int", "required": false}`, d.LastColumn+1)))
}

// expire removes the snapshots that no branch or tag points at, and leaves their files.
func (d document) expire() string {
	ids := []int64{}
	for _, s := range d.Snapshots {
		ids = append(ids, s.ID)
	}
	for _, r := range d.Refs {
		ids = slices.DeleteFunc(ids, func(id int64) bool { return id == r.Snapshot })
	}
	return `{"action": "remove-snapshots", "snapshot-ids": ` + servertest.JSON(ids) + "}"
}

func renaming(from, to string) string {
	return servertest.JSON(map[string]ledger.Path{"source": pathOf(from), "destination": pathOf(to)})
}

func (l lake) rename(from, to string) {
	l.t.Helper()
	l.Expect(http.StatusNoContent, http.MethodPost, "/v1/tables/rename", renaming(from, to))
}

func (l lake) label(name, change string) {
	l.t.Helper()
	l.Expect(http.StatusOK, http.MethodPatch, api.TableRoute(pathOf(name)), change)
}

func viewVersion(schema int, sql string) string {
	return fmt.Sprintf(`{"version-id": 1, "timestamp-ms": %d, "schema-id": %d, "summary": {}, "default-namespace": [],
		"representations": [{"type": "sql", "dialect": "spark", "sql": %q}]}`, time.Now().UnixMilli(), schema, sql)
}

func newView(name, sql string) string {
	return strings.TrimSuffix(servertest.NewTable(pathOf(name).Name), "}") + `, "properties": {"version.history.num-entries": "1"}, "view-version": ` + viewVersion(0, sql) + "}"
}

func replaceView(sql string) string {
	return updates(`{"action": "add-view-version", "view-version": `+viewVersion(0, sql)+"}", `{"action": "set-current-view-version", "view-version-id": -1}`)
}
