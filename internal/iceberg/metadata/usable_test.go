package metadata_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/problem"
)

const (
	useLastSchema = `{"action":"set-current-schema","schema-id":-1}`
	byDay         = `{"source-id":2,"name":"at_day","transform":"day"}`
	atColumn      = `"id":2,"name":"at","required":false,"type":"timestamp"`
	dayColumn     = `},{"id":3,"name":"at_day","required":false,"type":"date"`
)

func partitioning(fields ...string) string {
	return `{"action":"add-spec","spec":{"fields":[` + strings.Join(fields, ",") + `]}},{"action":"set-default-spec","spec-id":-1}`
}

func setting(key, value string) string {
	return fmt.Sprintf(`{"action":"set-properties","updates":{%q:%q}}`, key, value)
}

func assertRefused(t *testing.T, cause string, err error) {
	t.Helper()
	if assert.ErrorIs(t, err, problem.Invalid, cause) {
		assert.ErrorContains(t, err, cause)
	}
}

func TestSchemasThatJavaCannotLoadAreRefusedEverywhere(t *testing.T) {
	const inner = `{"type":"struct","fields":[{"id":2,"name":"b","required":true,"type":"int"}]}`
	for cause, members := range map[string]string{
		"multiple fields for name a.b": `"fields":[{"id":1,"name":"a","required":true,"type":` + inner + `},{"id":3,"name":"a.b","required":true,"type":"int"}]`,
		"multiple fields for id 0":     `"fields":[{"id":0,"name":"a","required":true,"type":"int"},{"id":0,"name":"b","required":true,"type":"int"}]`,
		"float or double":              `"identifier-field-ids":[1],"fields":[{"id":1,"name":"a","required":true,"type":"double"}]`,
		"optional struct":              `"identifier-field-ids":[2],"fields":[{"id":1,"name":"a","required":false,"type":` + inner + `}]`,
		"2 digits after the point":     `"fields":[{"id":1,"name":"a","required":true,"type":"decimal(9,2)","write-default":"1.5"}]`,
		"not a value of type date":     `"fields":[{"id":1,"name":"a","required":true,"type":"date","write-default":"yesterday"}]`,
		"can have no default":          `"fields":[{"id":1,"name":"a","required":true,"type":` + inner + `,"write-default":{}}]`,
		`must be spelled "name"`:       `"fields":[{"id":1,"Name":"a","required":true,"type":"int"}]`,
	} {
		schema := `{"type":"struct",` + members + `}`
		add := `{"action":"add-schema","schema":` + schema + `}`
		_, err := build(`{"name":"t","schema":` + schema + `}`)
		assertRefused(t, cause, err)
		_, err = buildView(`{"name":"v","schema":` + schema + `,"view-version":` + viewVersion("select 1", "spark") + `}`)
		assertRefused(t, cause, err)
		for _, base := range []*metadata.Document{newTable(t, 2), newView(t)} {
			_, err = send(base, updating(add))
			assertRefused(t, cause, err)
		}
		_, err = send(nil, `{"requirements":[{"type":"assert-create"}],"updates":[`+add+`]}`)
		assertRefused(t, cause, err)
	}
}

func TestCommitsThatWouldStopJavaAreRefused(t *testing.T) {
	base := commit(t, commit(t, newTable(t, 2), partitioning(byDay)), partitioning())
	appendingAt := func(id int, ago time.Duration) string {
		return addSnapshot(fmt.Sprintf(`{"snapshot-id":%d,"sequence-number":%[1]d,"manifest-list":"m","timestamp-ms":%d}`,
			id, time.Now().Add(-ago).UnixMilli())) + "," + setRef("branch", "main", id)
	}
	base = commit(t, base, appendingAt(1, 0))
	for cause, update := range map[string]string{
		"at_day of spec 1 has the name of a column": addColumn(atColumn+dayColumn) + "," + useLastSchema,
		"invalid source type string":                addColumn(`"id":2,"name":"at","required":false,"type":"string"`) + "," + useLastSchema,
		"id 1000, which is that of at_day":          partitioning(`{"source-id":1,"field-id":1000,"name":"p","transform":"identity"}`),
		"source-id is missing":                      `{"action":"upgrade-format-version","format-version":3},` + partitioning(`{"source-ids":[1,2],"name":"p","transform":"zorder"}`),
		`operation is "merge"`:                      addSnapshot(strings.Replace(snapshot(2, 2, ""), "append", "merge", 1)),
		"its own parent":                            addSnapshot(strings.Replace(snapshot(2, 2, ""), `"parent-snapshot-id":1`, `"parent-snapshot-id":2`, 1)),
		"check the clocks":                          appendingAt(2, 50*time.Second) + "," + appendingAt(3, 100*time.Second),
		"commit.retry.num-retries must be":          setting("commit.retry.num-retries", "abc"),
		"read.split.target-size must be":            setting("read.split.target-size", "128MB"),
		"write.delete.parquet.page-size-bytes must": setting("write.delete.parquet.page-size-bytes", "0"),
		"copy-on-write, merge-on-read":              setting("write.merge.mode", "mor"),
		"has no column gone":                        setting("write.metadata.metrics.column.gone", "full"),
		"needs format version 3":                    setting("encryption.key-id", "k"),
	} {
		_, err := send(base, updating(update))
		assertRefused(t, cause, err)
	}
	_, err := build(`{"name":"t","schema":` + twoColumns + `,"properties":{"commit.retry.num-retries":"abc"}}`)
	assertRefused(t, "commit.retry.num-retries must be", err)

	commit(t, base, setting("write.merge.mode", "Merge-On-Read"), setting("write.metadata.metrics.column.at", "full"), setting("write.avro.compression-codec", "bzip2"))
	commit(t, base, addColumn(`"id":3,"name":"at_day","required":false,"type":"date"`), useLastSchema) // the name is free once the source has gone
}

func TestWhatJavaWouldSpellOtherwiseIsStoredItsWay(t *testing.T) {
	d := commit(t, newTable(t, 2),
		addColumn(`"id":2,"name":"n","required":false,"type":"double","doc":null,"initial-default":null,"write-default":1`),
		partitioning(`{"source-ids":[1],"name":"p","transform":"identity"}`),
		addSnapshot(`{"snapshot-id":1,"timestamp-ms":1,"manifest-list":"m","parent-snapshot-id":null,"summary":null,"sequence-number":null}`),
		addSnapshot(`{"snapshot-id":2,"timestamp-ms":1,"manifest-list":"m","summary":{"a":"b"}}`))
	requireAt(t, `{"id":2,"name":"n","required":false,"type":"double","write-default":1.0}`, d, "schemas", -1, "fields", 1)
	requireAt(t, `{"source-id":1,"field-id":1000,"name":"p","transform":"identity"}`, d, "partition-specs", -1, "fields", 0)
	requireAt(t, `{"snapshot-id":1,"timestamp-ms":1,"manifest-list":"m"}`, d, "snapshots", 0)
	requireAt(t, `{"a":"b","operation":"overwrite"}`, d, "snapshots", 1, "summary")
}

func TestATableThatJavaCannotUseTakesCommitsAndCanBeRepaired(t *testing.T) {
	const columns = atColumn + dayColumn + `},{"id":4,"name":"price","required":false,"type":"decimal(9,2)","write-default":"1.5"`
	d, err := metadata.Parse(metadata.Table, []byte(`{"format-version":2,"table-uuid":"`+fixedUUID+`","location":"s3://lake/t","last-sequence-number":1,
		"last-updated-ms":1,"last-column-id":4,"current-schema-id":0,"default-spec-id":1,"default-sort-order-id":0,"sort-orders":[{"order-id":0,"fields":[]}],
		"schemas":[{"type":"struct","schema-id":0,"fields":[{"id":1,"name":"id","required":true,"type":"long"},{`+columns+`}]}],
		"partition-specs":[{"spec-id":0,"fields":[`+byDay+`]},{"spec-id":1,"fields":[]}],
		"properties":{"commit.retry.num-retries":"abc"},
		"snapshots":[{"snapshot-id":1,"sequence-number":1,"timestamp-ms":1,"manifest-list":"m","parent-snapshot-id":null,"summary":{"operation":"merge"}}]}`))
	require.NoError(t, err)
	require.NoError(t, d.Validate(), "it can be registered")

	d = commit(t, d, appending(2, 2), touched, setting("commit.retry.num-retries", "abc"))
	d = commit(t, d, addColumn(columns+`},{"id":5,"name":"more","required":false,"type":"int"`), useLastSchema, partitioning(`{"source-id":1,"name":"p","transform":"identity"}`))
	_, err = send(d, updating(addColumn(columns+`},{"id":6,"name":"tax","required":false,"type":"decimal(9,2)","write-default":"1.5"`)))
	assertRefused(t, "write-default of tax", err)

	d = commit(t, d, addColumn(atColumn), useLastSchema, `{"action":"remove-schemas","schema-ids":[0,1]}`, setting("commit.retry.num-retries", "4"))
	require.Equal(t, "2", each(t, d.Bytes(), "schemas", "schema-id"))
}

func TestAPartitionFieldThatIsAddedAgainKeepsItsID(t *testing.T) {
	const byID = `{"source-id":1,"name":"p","transform":"identity"}`
	numbered := strings.Replace(byDay, "{", `{"field-id":1002,`, 1)
	base := commit(t, commit(t, newTable(t, 2), partitioning(byDay)), partitioning(byID))
	for _, field := range []string{byDay, strings.Replace(byDay, "at_day", "renamed", 1), numbered} {
		d := commit(t, base, partitioning(byID, field))
		requireAt(t, "1001", d, "partition-specs", -1, "fields", 0, "field-id")
		requireAt(t, "1000", d, "partition-specs", -1, "fields", 1, "field-id")
		requireAt(t, "1001", d, "last-partition-id")
	}
	requireAt(t, "1", commit(t, base, partitioning(byDay)), "default-spec-id")

	// This client may have written manifests with the id that it chose.
	requireAt(t, "1002", commit(t, base, partitioning(numbered), appending(2, 1)), "partition-specs", -1, "fields", 0, "field-id")
}

func TestAnUnknownStepIsRefusedBeforeRequirementsAreChecked(t *testing.T) {
	const failing = `{"type":"assert-table-uuid","uuid":"other"}`
	for cause, request := range map[string]string{
		"frobnicate: a table or view has no such update":    `{"requirements":[` + failing + `],"updates":[{"action":"frobnicate"}]}`,
		"add-view-version: a table has no such update":      `{"requirements":[` + failing + `],"updates":[{"action":"add-view-version"}]}`,
		"assert-view-uuid: a table has no such requirement": `{"requirements":[` + failing + `,{"type":"assert-view-uuid"}],"updates":[]}`,
	} {
		_, err := send(newTable(t, 2), request)
		assertRefused(t, cause, err)
	}
}
