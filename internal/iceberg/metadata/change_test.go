package metadata_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
)

func TestRequirements(t *testing.T) {
	base := withSnapshots(t, 2, 1)
	for requirement, failure := range map[string]string{
		`"assert-create"`: "table already exists",
		`"assert-table-uuid","uuid":"` + fixedUUID + `"`:                       "",
		`"assert-table-uuid","uuid":"other"`:                                   "UUID does not match",
		`"assert-ref-snapshot-id","ref":"main","snapshot-id":1`:                "",
		`"assert-ref-snapshot-id","ref":"main","snapshot-id":2`:                "branch main has changed",
		`"assert-ref-snapshot-id","ref":"main"`:                                "branch main was created concurrently",
		`"assert-ref-snapshot-id","ref":"new"`:                                 "",
		`"assert-ref-snapshot-id","ref":"new","snapshot-id":null`:              "",
		`"assert-ref-snapshot-id","ref":"new","snapshot-id":1`:                 "branch or tag new is missing",
		`"assert-last-assigned-field-id","last-assigned-field-id":2`:           "",
		`"assert-last-assigned-field-id","last-assigned-field-id":1`:           "last assigned field id changed",
		`"assert-current-schema-id","current-schema-id":0`:                     "",
		`"assert-current-schema-id","current-schema-id":1`:                     "current schema changed",
		`"assert-last-assigned-partition-id","last-assigned-partition-id":999`: "",
		`"assert-last-assigned-partition-id","last-assigned-partition-id":0`:   "last assigned partition id changed",
		`"assert-default-spec-id","default-spec-id":0`:                         "",
		`"assert-default-spec-id","default-spec-id":1`:                         "default partition spec changed",
		`"assert-default-sort-order-id","default-sort-order-id":0`:             "",
		`"assert-default-sort-order-id","default-sort-order-id":1`:             "default sort order changed",
	} {
		_, err := send(base, `{"requirements":[{"type":`+requirement+`}],"updates":[`+touched+`]}`)
		if failure == "" {
			require.NoError(t, err, requirement)
		} else {
			require.ErrorIs(t, err, metadata.ErrRequirement, requirement)
			require.ErrorContains(t, err, "Requirement failed: "+failure)
		}
	}
}

func TestNumbersThatAnotherBranchUsedUpAreAConflict(t *testing.T) {
	base := withSnapshots(t, 3, 2)
	for _, numbers := range []string{`"sequence-number":2,"first-row-id":20`, `"sequence-number":3,"first-row-id":10`} {
		_, err := send(base, updating(addSnapshot(`{"snapshot-id":9,"parent-snapshot-id":1,"timestamp-ms":1,"manifest-list":"m","added-rows":1,`+numbers+`}`)))
		require.ErrorIs(t, err, metadata.ErrRequirement)
	}
}

func TestACommitThatChangesNothingReturnsItsBase(t *testing.T) {
	base := commit(t, withSnapshots(t, 2, 1), touched)
	d, err := send(base, updating(touched, setRef("branch", "main", 1),
		`{"action":"add-schema","schema":`+twoColumns+`}`, `{"action":"set-current-schema","schema-id":-1}`,
		`{"action":"assign-uuid","uuid":"`+fixedUUID+`"}`, `{"action":"remove-snapshots","snapshot-ids":[5]}`))
	require.NoError(t, err)
	require.Same(t, base, d)
}

func TestAChangeCanBeAppliedAgain(t *testing.T) {
	var change metadata.Change
	require.NoError(t, json.Unmarshal([]byte(updating(appending(2, 2), touched,
		`{"action":"add-spec","spec":{"fields":[{"source-id":1,"name":"b","transform":"bucket[2]"}]}}`)), &change))
	base := withSnapshots(t, 2, 1)
	for range 2 {
		d, err := change.Apply(metadata.Table, base, "f", nil)
		require.NoError(t, err)
		require.Equal(t, "1 2", each(t, d.Bytes(), "snapshots", "snapshot-id"))
		requireAt(t, "1000", d, "last-partition-id")
	}
	require.NotContains(t, base.Properties(), "touched")
}

func TestSnapshotLog(t *testing.T) {
	logged := func(d *metadata.Document) string { return each(t, d.Bytes(), "snapshot-log", "snapshot-id") }
	d := commit(t, withSnapshots(t, 2, 3), appending(2, 4), appending(2, 5))
	require.Equal(t, "1 2 3 5", logged(d), "nobody saw 4")

	d = commit(t, d, setRef("branch", "main", 3), setRef("tag", "old", 2))
	require.Equal(t, "1 2 3 5 3", logged(d), "a rollback")

	d = commit(t, d, `{"action":"remove-snapshots","snapshot-ids":[2]}`)
	require.Equal(t, "3 5 3", logged(d), "a gap would make 1 look current for too long")
	requireAt(t, `{"main":{"type":"branch","snapshot-id":3}}`, d, "refs")

	_, has := commit(t, d, `{"action":"remove-snapshot-ref","ref-name":"main"}`).CurrentSnapshotID()
	require.False(t, has)
}

func TestMetadataLogIsBounded(t *testing.T) {
	require.Len(t, withSnapshots(t, 2, 120).PreviousFiles(), 100)
	d := commit(t, withSnapshots(t, 2, 3), `{"action":"set-properties","updates":{"write.metadata.previous-versions-max":"2"}}`)
	require.Equal(t, []string{home + "/metadata/2.json", home + "/metadata/3.json"}, d.PreviousFiles())
}

func TestCommitOfAStagedCreate(t *testing.T) {
	d, err := send(nil, `{"requirements":[{"type":"assert-create"}],"updates":[
		{"action":"assign-uuid","uuid":"`+fixedUUID+`"},{"action":"upgrade-format-version","format-version":1},
		{"action":"add-schema","schema":`+twoColumns+`},{"action":"set-current-schema","schema-id":-1},`+appending(1, 1)+`]}`)
	require.NoError(t, err)
	require.NoError(t, d.Validate())
	require.Equal(t, 1, d.FormatVersion())
	require.Equal(t, "s3://lake/"+fixedUUID, d.Location())
	require.Empty(t, d.PreviousFiles())
}

func TestRender(t *testing.T) {
	d := commit(t, withSnapshots(t, 2, 3), setRef("tag", "first", 1))
	raw, err := d.Render(metadata.Rendering{OnlyRefs: true, DenyGC: true})
	require.NoError(t, err)
	require.Equal(t, "1 3", each(t, raw, "snapshots", "snapshot-id"))
	require.Equal(t, "false", at(t, raw, "properties", "gc.enabled"))

	require.True(t, d.GCEnabled())
	require.Equal(t, "1 2 3", each(t, commit(t, d, touched).Bytes(), "snapshots", "snapshot-id"))
}

func replacingView(sql string, dialects ...string) string {
	return `{"action":"add-view-version","view-version":` + viewVersion(sql, dialects...) + `},{"action":"set-current-view-version","view-version-id":-1}`
}

func TestViewHistory(t *testing.T) {
	d := commit(t, newView(t), `{"action":"set-properties","updates":{"version.history.num-entries":"3"}}`)
	for i := range 4 {
		d = commit(t, d, replacingView(fmt.Sprint("select 1", i), "spark"))
	}
	require.Equal(t, "3 4 5", each(t, d.Bytes(), "versions", "version-id"))

	d = commit(t, d, replacingView("select 11", "spark"))
	requireAt(t, "3", d, "current-version-id")
	require.Equal(t, "3 4 5 3", each(t, d.Bytes(), "version-log", "version-id"), "an equal version is used again")

	d = commit(t, d, `{"action":"set-properties","updates":{"replace.drop-dialect.allowed":"true"}}`, replacingView("select 2", "trino"))
	requireAt(t, `"trino"`, d, "versions", -1, "representations", 0, "dialect")
}
