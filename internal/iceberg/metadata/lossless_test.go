package metadata_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/problem"
)

const (
	future  = `"x-future":{"big":9007199254740993,"exact":0.10,"text":"<é😀\u0000>","none":null}`
	touched = `{"action":"set-properties","updates":{"touched":"yes"}}`
)

func TestWhatIsCommittedComesBackAsSent(t *testing.T) {
	type piece struct {
		since                    int // the first format that has it
		action, key, array, body string
	}
	for format := 1; format <= 3; format++ {
		for name, p := range map[string]piece{
			"unknown fields of a schema": {1, "add-schema", "schema", "schemas",
				`{"type":"struct","schema-id":1,` + future + `,"fields":[{"id":1,"name":"id","required":true,"type":"long",` + future + `}]}`},
			"long defaults above 2^53": {3, "add-schema", "schema", "schemas", `{"type":"struct","schema-id":1,"fields":[
				{"id":3,"name":"n","required":true,"type":"long","initial-default":9007199254740993,"write-default":-9223372036854775807}]}`},
			"the types of format 3": {3, "add-schema", "schema", "schemas", `{"type":"struct","schema-id":1,"fields":[
				{"id":3,"name":"a","required":false,"type":"variant"},{"id":4,"name":"b","required":false,"type":"unknown"},
				{"id":5,"name":"c","required":false,"type":"geography(srid:4269, karney)"},{"id":6,"name":"d","required":false,"type":"timestamptz_ns"},
				{"id":7,"name":"e","required":false,"type":"decimal(9, 2)","write-default":"1.50"}]}`},
			"unknown transforms": {1, "add-spec", "spec", "partition-specs",
				`{"spec-id":1,` + future + `,"fields":[{"source-id":1,"field-id":1000,"name":"z","transform":"hilbert[4]",` + future + `}]}`},
			"several source-ids of a spec": {3, "add-spec", "spec", "partition-specs",
				`{"spec-id":1,"fields":[{"source-id":1,"source-ids":[1,2],"field-id":1000,"name":"z","transform":"zorder"}]}`},
			"several source-ids of an order": {3, "add-sort-order", "sort-order", "sort-orders",
				`{"order-id":1,"fields":[{"source-id":1,"source-ids":[1,2],"transform":"zorder","direction":"asc","null-order":"nulls-last",` + future + `}]}`},
			"a snapshot's key-id": {1, "add-snapshot", "snapshot", "snapshots", snapshot(format, 1, `,"key-id":"k1",`+future)},
			"statistics": {1, "set-statistics", "statistics", "statistics", `{"snapshot-id":9007199254740993,"statistics-path":"s","file-size-in-bytes":9,
				"file-footer-size-in-bytes":1,"key-metadata":"AA==","blob-metadata":[{"type":"new","snapshot-id":1,"sequence-number":1,"fields":[1],` + future + `}]}`},
			"partition statistics": {1, "set-partition-statistics", "partition-statistics", "partition-statistics",
				`{"snapshot-id":1,"statistics-path":"s","file-size-in-bytes":9,` + future + `}`},
			"encryption keys": {3, "add-encryption-key", "encryption-key", "encryption-keys",
				`{"key-id":"k1","encrypted-key-metadata":"AQID","encrypted-by-id":"k0",` + future + `}`},
		} {
			if format < p.since {
				continue
			}
			t.Run(fmt.Sprintf("v%d/%s", format, name), func(t *testing.T) {
				d := commit(t, newTable(t, format), fmt.Sprintf(`{"action":%q,%q:%s}`, p.action, p.key, p.body))
				requireAt(t, p.body, d, p.array, -1)
				requireAt(t, p.body, commit(t, d, touched, `{"action":"upgrade-format-version","format-version":3}`), p.array, -1)
			})
		}
	}
}

func TestUnknownMembersOfADocumentOutliveCommits(t *testing.T) {
	for _, d := range []*metadata.Document{newTable(t, 1), newTable(t, 2), newTable(t, 3), newView(t)} {
		registered, err := metadata.Parse(d.Kind(), append([]byte("{"+future+","), d.Bytes()[1:]...))
		require.NoError(t, err)
		require.Equal(t, at(t, registered.Bytes(), "x-future"), at(t, commit(t, registered, touched).Bytes(), "x-future"))
	}
}

func TestCreateRenumbersFieldsAndKeepsTheRest(t *testing.T) {
	const request = `{"name":"t","properties":{"format-version":"3","uuid":"x","owner":"ann"},
		"schema":{"type":"struct","schema-id":%d,"identifier-field-ids":[%d],"fields":[
			{"id":%d,"name":"m","required":false,"type":{"type":"map","key-id":%d,"key":"string","value-id":%d,"value-required":true,
				"value":{"type":"list","element-id":%d,"element":"int","element-required":false}}},
			{"id":%[2]d,"name":"n","required":true,"type":"long","write-default":9007199254740993,"x":{"id":70}}]},
		"partition-spec":{"spec-id":%[1]d,"fields":[{"source-id":%[2]d,"field-id":%[7]d,"name":"b","transform":"bucket[8]"}]},
		"write-order":{"order-id":1,"fields":[{"source-id":%[2]d,"transform":"identity","direction":"desc","null-order":"nulls-first"}]}}`
	d, err := build(fmt.Sprintf(request, 5, 70, 0, 1, 2, 90, 1234))
	require.NoError(t, err)

	want := fmt.Appendf(nil, request, 0, 2, 1, 3, 4, 5, 1000)
	require.Equal(t, at(t, want, "schema"), at(t, d.Bytes(), "schemas", 0))
	require.Equal(t, at(t, want, "partition-spec"), at(t, d.Bytes(), "partition-specs", 0))
	require.Equal(t, at(t, want, "write-order"), at(t, d.Bytes(), "sort-orders", 0))
	requireAt(t, "5", d, "last-column-id")
	requireAt(t, "1000", d, "last-partition-id")
	requireAt(t, "1", d, "default-sort-order-id")
	require.Equal(t, 3, d.FormatVersion())
	require.Equal(t, map[string]string{"owner": "ann", "write.parquet.compression-codec": "zstd"}, d.Properties())
	require.Equal(t, []metadata.Column{{ID: 1, Name: "m", Type: "map<string, list<int>>"}, {ID: 2, Name: "n", Type: "long", Required: true}}, d.Columns())
}

func TestTheOldestFormOfATableCanBeCommittedTo(t *testing.T) {
	const old = `{"format-version":1,"location":"s3://lake/t/","last-updated-ms":1500000000000,"last-column-id":2,"schema":` + twoColumns + `,
		"partition-spec":[{"name":"day","transform":"day","source-id":2}],"current-snapshot-id":7,
		"snapshots":[{"snapshot-id":7,"timestamp-ms":1500000000000,"manifests":["s3://lake/t/m.avro"]}]}`
	d, err := metadata.Parse(metadata.Table, []byte(old))
	require.NoError(t, err)
	require.NoError(t, d.Validate())
	require.Empty(t, d.UUID())
	require.Equal(t, home, d.Location())

	d = commit(t, d, touched)
	require.NotEmpty(t, d.UUID())
	require.Equal(t, at(t, []byte(old), "snapshots"), at(t, d.Bytes(), "snapshots"))
	requireAt(t, `{"main":{"type":"branch","snapshot-id":7}}`, d, "refs")
	requireAt(t, `[{"name":"day","transform":"day","source-id":2,"field-id":1000}]`, d, "partition-spec")
	require.Equal(t, at(t, d.Bytes(), "schema"), at(t, d.Bytes(), "schemas", 0))

	d = commit(t, d, `{"action":"upgrade-format-version","format-version":2}`)
	requireAt(t, "0", d, "last-sequence-number")
	requireAt(t, "null", d, "schema")
}

func TestCompressedFilesAreRead(t *testing.T) {
	plain := withSnapshots(t, 2, 1).Bytes()
	for name, compress := range map[string]func(io.Writer) (io.WriteCloser, error){
		"gzip": func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriterLevel(w, gzip.BestSpeed) },
		"zstd": func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w) }, // as iceberg-go writes it
	} {
		t.Run(name, func(t *testing.T) {
			pack := func(content []byte) []byte {
				var packed bytes.Buffer
				w, err := compress(&packed)
				require.NoError(t, err)
				_, err = w.Write(content)
				require.NoError(t, err)
				require.NoError(t, w.Close())
				return packed.Bytes()
			}
			packed := pack(plain)
			d, err := metadata.Parse(metadata.Table, packed)
			require.NoError(t, err)
			require.Equal(t, plain, d.Bytes())
			references, err := metadata.ReadReferences(packed)
			require.NoError(t, err)
			require.Len(t, references.Snapshots, 1)

			_, err = metadata.Parse(metadata.Table, packed[:len(packed)-4])
			require.ErrorIs(t, err, problem.Invalid)
			_, err = metadata.Parse(metadata.Table, bytes.Repeat(pack(make([]byte, 1<<20)), 257))
			require.ErrorContains(t, err, "more than 256 MiB")
		})
	}
}

func TestValidateFindsPartsThatDoNotFit(t *testing.T) {
	good := string(withSnapshots(t, 2, 2).Bytes())
	for _, c := range [][3]string{
		{`"current-snapshot-id":2`, `"current-snapshot-id":1`, "is not the head of main"},
		{`"refs":{`, `"refs":{"old":{"type":"tag","snapshot-id":9},`, "tag old points at snapshot 9"},
		{`"default-spec-id":0`, `"default-spec-id":4`, "is not listed"},
		{`"schemas":[`, `"schemas":[{"schema-id":8},`, "schema type is required"},
		{fixedUUID, "nonsense", "table-uuid"},
	} {
		d, err := metadata.Parse(metadata.Table, []byte(strings.Replace(good, c[0], c[1], 1)))
		require.NoError(t, err)
		require.ErrorIs(t, d.Validate(), problem.Invalid)
		require.ErrorContains(t, d.Validate(), c[2])
	}
}
