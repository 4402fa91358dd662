package metadata_test

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/problem"
)

func addColumn(field string) string {
	return `{"action":"add-schema","schema":{"type":"struct","fields":[{"id":1,"name":"id","required":true,"type":"long"},{` + field + `}]}}`
}

func TestWrongUpdatesAreRefusedByName(t *testing.T) {
	table, view := withSnapshots(t, 2, 1), newView(t)
	for _, c := range []struct {
		base          *metadata.Document
		update, cause string
	}{
		{table, `{"action":"assign-uuid","uuid":"11111111-1111-1111-1111-111111111111"}`, "cannot reassign uuid"},
		{table, setRef("tag", "main", 1), "must be a branch"},
		{table, setRef("branch", "b", 7), "unknown snapshot: 7"},
		{table, `{"action":"frobnicate"}`, "frobnicate: a table or view has no such update"},
		{table, `{"action":"upgrade-format-version","format-version":1}`, "cannot downgrade"},
		{table, `{"action":"upgrade-format-version","format-version":4}`, "unsupported format version: v4"},
		{table, `{"action":"set-current-schema","schema-id":-1}`, "none has been added"},
		{table, `{"action":"remove-schemas","schema-ids":[0]}`, "the current one"},
		{table, `{"action":"set-properties","updates":{"a":null}}`, "a is null"},
		{table, `{"action":"set-properties","updates":{"write.metadata.previous-versions-max":"many"}}`, "whole number"},
		{table, `{"action":"add-encryption-key","encryption-key":{"key-id":"k","encrypted-key-metadata":"AA=="}}`, "format version 3"},
		{table, addSnapshot(snapshot(2, 1, "")), "already exists"},
		{table, addSnapshot(`{"snapshot-id":2,"timestamp-ms":1}`), "manifest-list is missing"},
		{table, addSnapshot(`{"snapshot-id":2,"timestamp-ms":1,"manifest-list":"m"}`) + "," + setRef("branch", "main", 2), "check the clocks"},
		{table, addSnapshot(`{"snapshot-id":2,"timestamp-ms":99999999999999,"manifest-list":"m"}`) + "," + setRef("branch", "main", 2), "check the clocks"},
		{table, addColumn(`"id":2,"name":"id","required":true,"type":"int"`), "multiple fields for name id"},
		{table, addColumn(`"id":2,"name":"v","required":true,"type":"variant"`), "not supported until v3"},
		{table, addColumn(`"id":2,"name":"v","required":true,"type":"int","initial-default":1`), "not supported until v3"},
		{table, addColumn(`"id":2,"name":"v","required":true,"type":"int","write-default":"one"`), "not a value of type int"},
		{table, `{"action":"add-spec","spec":{"fields":[{"source-id":9,"name":"p","transform":"identity"}]}}`, "cannot find source column 9"},
		{table, `{"action":"add-spec","spec":{"fields":[{"source-id":1,"name":"p","transform":"day"}]}}`, "invalid source type long"},
		{table, `{"action":"set-location","location":` + strings.Repeat("[", 300) + strings.Repeat("]", 300) + `}`, "levels deep"},
		{table, "{\"action\":\"set-location\",\"location\":\"\xff\"}", "UTF-8"},
		{view, `{"action":"add-view-version"}`, "view-version is missing"},
		{view, `{"action":"add-schema"}`, "schema is missing"},
		{view, replacingView("select 2", "trino"), "loss of view dialects"},
		{view, replacingView("select 2", "spark", "Spark"), "multiple queries for dialect spark"},
		{view, setRef("branch", "main", 1), "a view has no such update"},
	} {
		_, err := send(c.base, updating(c.update))
		require.ErrorIs(t, err, problem.Invalid, c.update)
		require.ErrorContains(t, err, c.cause)
	}

	_, err := send(table, updating(slices.Repeat([]string{touched}, 10_001)...))
	require.ErrorIs(t, err, problem.TooLarge)
}

// damaged returns every tree that differs from value in one place.
func damaged(value any) []any {
	variants := []any{nil, true, "", "x", json.Number("-1"), json.Number("0"), json.Number("1.5"), json.Number("9223372036854775807"),
		[]any{}, []any{nil}, map[string]any{}}
	switch whole := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(whole)) {
			for _, part := range damaged(whole[key]) {
				variant := maps.Clone(whole)
				variant[key] = part
				variants = append(variants, variant)
			}
		}
	case []any:
		for i := range whole {
			variants = append(variants, append(slices.Clone(whole), whole[i]))
			for _, part := range damaged(whole[i]) {
				variants = append(variants, slices.Replace(slices.Clone(whole), i, i+1, part))
			}
		}
	}
	return variants
}

// Whatever is accepted must be readable afterwards, or one request would make a table unusable.
func TestDamagedInputIsRefusedOrHarmless(t *testing.T) {
	const (
		schema = `{"type":"struct","identifier-field-ids":[1],"fields":[{"id":1,"name":"id","required":true,"type":"long"},
			{"id":7,"name":"m","required":false,"type":{"type":"map","key-id":8,"key":"int","value-id":9,"value-required":true,
			"value":{"type":"list","element-id":10,"element":"int","element-required":true}}}]}`
		spec  = `{"fields":[{"source-id":1,"field-id":1000,"name":"b","transform":"bucket[4]"}]}`
		order = `{"fields":[{"source-id":1,"transform":"identity","direction":"asc","null-order":"nulls-last"}]}`
	)
	everything := `[{"action":"assign-uuid","uuid":"` + fixedUUID + `"},{"action":"upgrade-format-version","format-version":3},
		{"action":"add-schema","schema":` + schema + `},{"action":"set-current-schema","schema-id":-1},
		{"action":"add-spec","spec":` + spec + `},{"action":"set-default-spec","spec-id":-1},
		{"action":"add-sort-order","sort-order":` + order + `},{"action":"set-default-sort-order","sort-order-id":-1},` + appending(3, 1) + `,
		{"action":"set-partition-statistics","partition-statistics":{"snapshot-id":1,"statistics-path":"s","file-size-in-bytes":1}},
		{"action":"add-encryption-key","encryption-key":{"key-id":"k","encrypted-key-metadata":"AA=="}},
		{"action":"remove-snapshots","snapshot-ids":[4]},{"action":"remove-schemas","schema-ids":[4]},{"action":"set-location","location":"s3://b/c"}]`
	table, view := newTable(t, 1), newView(t)
	full, err := send(table, `{"updates":`+everything+`}`)
	require.NoError(t, err)

	registered := func(kind metadata.Kind) func(string) (*metadata.Document, error) {
		return func(file string) (*metadata.Document, error) {
			d, err := metadata.Parse(kind, []byte(file))
			if err != nil {
				return nil, err
			}
			return d, d.Validate()
		}
	}
	to := func(base *metadata.Document) func(string) (*metadata.Document, error) {
		return func(request string) (*metadata.Document, error) { return send(base, request) }
	}
	for name, c := range map[string]struct {
		sample string
		accept func(string) (*metadata.Document, error)
	}{
		"create table":  {`{"name":"t","schema":` + schema + `,"partition-spec":` + spec + `,"write-order":` + order + `,"properties":{"format-version":"1"}}`, build},
		"create view":   {`{"name":"v","schema":` + twoColumns + `,"view-version":` + viewVersion("select 1", "spark") + `}`, buildView},
		"commit":        {`{"requirements":[{"type":"assert-ref-snapshot-id","ref":"main"}],"updates":` + everything + `}`, to(table)},
		"staged commit": {`{"requirements":[{"type":"assert-create"}],"updates":` + everything + `}`, to(nil)},
		"view commit":   {updating(`{"action":"add-schema","schema":`+twoColumns+`}`, replacingView("select 2", "spark")), to(view)},
		"v1 file":       {string(withSnapshots(t, 1, 1).Bytes()), registered(metadata.Table)},
		"v3 file":       {string(full.Bytes()), registered(metadata.Table)},
		"view file":     {string(view.Bytes()), registered(metadata.View)},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := c.accept(c.sample)
			require.NoError(t, err)
			for _, variant := range damaged(tree(t, []byte(c.sample))) {
				input, err := json.Marshal(variant)
				require.NoError(t, err)
				d, err := c.accept(string(input))
				if err != nil {
					require.True(t, errors.Is(err, problem.Invalid) || errors.Is(err, metadata.ErrRequirement), "%v\n%s", err, input)
					require.NotContains(t, err.Error(), "Go struct", "%s", input)
					continue
				}
				stored, err := registered(d.Kind())(string(d.Bytes()))
				require.NoError(t, err, "%s", input)
				next, err := send(stored, updating(touched))
				require.NoError(t, err, "%s", input)
				require.True(t, json.Valid(next.Bytes()), "%s", input)
			}
		})
	}
}

func FuzzCommit(f *testing.F) {
	f.Add(updating(appending(2, 2), touched))
	f.Add(updating(addColumn(`"id":3,"name":"n","required":false,"type":"fixed[4]"`), `{"action":"set-current-schema","schema-id":-1}`))
	base := withSnapshots(f, 2, 1)
	f.Fuzz(func(t *testing.T, request string) {
		if d, err := send(base, request); err == nil {
			stored, err := metadata.Parse(metadata.Table, d.Bytes())
			require.NoError(t, err)
			require.NoError(t, stored.Validate())
		}
	})
}
