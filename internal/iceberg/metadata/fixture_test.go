package metadata_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
)

const (
	fixedUUID = "0c9f5f0e-7d0b-4c57-9f0e-3c1a2b4d5e6f"
	home      = "s3://lake/t"

	twoColumns = `{"type":"struct","fields":[
		{"id":1,"name":"id","required":true,"type":"long"},
		{"id":2,"name":"at","required":false,"type":"timestamp","doc":"when"}]}`
)

func build(request string) (*metadata.Document, error) {
	var create metadata.CreateTable
	if err := json.Unmarshal([]byte(request), &create); err != nil {
		return nil, err
	}
	return create.Build(uuid.MustParse(fixedUUID), home)
}

func newTable(t testing.TB, format int) *metadata.Document {
	t.Helper()
	d, err := build(fmt.Sprintf(`{"name":"t","schema":%s,"properties":{"format-version":"%d"}}`, twoColumns, format))
	require.NoError(t, err)
	return d
}

func viewVersion(sql string, dialects ...string) string {
	representations := make([]string, len(dialects))
	for i, dialect := range dialects {
		representations[i] = fmt.Sprintf(`{"type":"sql","sql":%q,"dialect":%q}`, sql, dialect)
	}
	return fmt.Sprintf(`{"version-id":1,"timestamp-ms":%d,"schema-id":0,"summary":{},"default-namespace":["a"],"representations":[%s]}`,
		time.Now().UnixMilli(), strings.Join(representations, ","))
}

func buildView(request string) (*metadata.Document, error) {
	var create metadata.CreateView
	if err := json.Unmarshal([]byte(request), &create); err != nil {
		return nil, err
	}
	return create.Build(uuid.MustParse(fixedUUID), home)
}

func newView(t testing.TB) *metadata.Document {
	t.Helper()
	d, err := buildView(`{"name":"v","schema":` + twoColumns + `,"view-version":` + viewVersion("select 1", "spark") + `}`)
	require.NoError(t, err)
	return d
}

// send applies a whole commit request. base is nil for the commit of a staged create.
func send(base *metadata.Document, request string) (*metadata.Document, error) {
	var change metadata.Change
	if err := json.Unmarshal([]byte(request), &change); err != nil {
		return nil, err
	}
	if base == nil {
		return change.Apply(metadata.Table, nil, "", func(id uuid.UUID) string { return "s3://lake/" + id.String() })
	}
	return change.Apply(base.Kind(), base, fmt.Sprintf("%s/metadata/%d.json", home, len(base.PreviousFiles())), nil)
}

func updating(updates ...string) string {
	return `{"requirements":[],"updates":[` + strings.Join(updates, ",") + `]}`
}

// commit returns base after updates, read back from its bytes as another replica would.
func commit(t testing.TB, base *metadata.Document, updates ...string) *metadata.Document {
	t.Helper()
	d, err := send(base, updating(updates...))
	require.NoError(t, err)
	stored, err := metadata.Parse(d.Kind(), d.Bytes())
	require.NoError(t, err)
	require.NoError(t, stored.Validate())
	require.Equal(t, d.Columns(), stored.Columns())
	return stored
}

// snapshot returns one whose id is also its sequence number, and whose parent is the one before.
func snapshot(format, id int, more string) string {
	if format > 1 {
		more += fmt.Sprintf(`,"sequence-number":%d`, id)
	}
	if format > 2 {
		more += fmt.Sprintf(`,"first-row-id":%d,"added-rows":10`, (id-1)*10)
	}
	if id > 1 {
		more += fmt.Sprintf(`,"parent-snapshot-id":%d`, id-1)
	}
	return fmt.Sprintf(`{"snapshot-id":%d,"timestamp-ms":%d,"manifest-list":"%s/metadata/snap-%d.avro","summary":{"operation":"append"}%s}`,
		id, time.Now().UnixMilli(), home, id, more)
}

func addSnapshot(snapshot string) string {
	return `{"action":"add-snapshot","snapshot":` + snapshot + `}`
}

func setRef(kind, name string, id int) string {
	return fmt.Sprintf(`{"action":"set-snapshot-ref","type":%q,"ref-name":%q,"snapshot-id":%d}`, kind, name, id)
}

func appending(format, id int) string {
	return addSnapshot(snapshot(format, id, "")) + "," + setRef("branch", "main", id)
}

func withSnapshots(t testing.TB, format, count int) *metadata.Document {
	t.Helper()
	d := newTable(t, format)
	for id := 1; id <= count; id++ {
		var err error
		d, err = send(d, updating(appending(format, id)))
		require.NoError(t, err)
	}
	return d
}

// tree decodes JSON without rounding its numbers.
func tree(t testing.TB, raw []byte) any {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	var value any
	require.NoError(t, decoder.Decode(&value), "%s", raw)
	return value
}

// at follows a path of keys and indexes; a negative index counts from the end.
func at(t testing.TB, raw []byte, path ...any) any {
	t.Helper()
	value := tree(t, raw)
	for _, step := range path {
		if i, ok := step.(int); ok {
			elements := value.([]any)
			value = elements[(i+len(elements))%len(elements)]
		} else {
			value = value.(map[string]any)[step.(string)]
		}
	}
	return value
}

func requireAt(t testing.TB, want string, d *metadata.Document, path ...any) {
	t.Helper()
	require.Equal(t, tree(t, []byte(want)), at(t, d.Bytes(), path...), "at %v", path)
}

// each joins one member of every element of a top-level array.
func each(t testing.TB, raw []byte, array, key string) string {
	t.Helper()
	var values []string
	for _, element := range at(t, raw, array).([]any) {
		values = append(values, fmt.Sprint(element.(map[string]any)[key]))
	}
	return strings.Join(values, " ")
}
