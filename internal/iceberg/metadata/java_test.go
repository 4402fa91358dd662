package metadata_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// askJava returns, for each document, "ok" or the reason why Iceberg's Java library cannot use it.
func askJava(t *testing.T, documents []*metadata.Document) []string {
	jar := testserver.SparkJar(t)
	logging, err := exec.CommandContext(t.Context(), testserver.Python(t), "-c",
		`import glob, importlib.util; print(*glob.glob(importlib.util.find_spec("pyspark").submodule_search_locations[0] + "/jars/slf4j-api-*"), end="")`).Output()
	require.NoError(t, err)

	var input, log bytes.Buffer
	for _, d := range documents {
		input.WriteString(string(d.Kind()) + " ")
		require.NoError(t, json.Compact(&input, d.Bytes()))
		input.WriteByte('\n')
	}
	java := exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", jar+":"+string(logging), "testdata/Load.java")
	java.Stdin, java.Stderr = &input, &log
	output, err := java.Output()
	require.NoError(t, err, "%s", &log)
	answers := strings.Split(strings.TrimSpace(string(output)), "\n")
	require.Len(t, answers, len(documents))
	return answers
}

// An inventor makes up requests with no regard for the rules. It draws names
// and ids from small sets, so that they often collide.
type inventor struct {
	*rand.Rand
	lastID, snapshots int
}

func (v *inventor) of(choices ...string) string { return choices[v.IntN(len(choices))] }

// rarely returns one of the choices at times, and otherwise usual.
func (v *inventor) rarely(usual string, choices ...string) string {
	if v.IntN(6) > 0 {
		return usual
	}
	return v.of(choices...)
}

func (v *inventor) several(most int, one func() string) string {
	parts := make([]string, 1+v.IntN(most))
	for i := range parts {
		parts[i] = one()
	}
	return strings.Join(parts, ",")
}

func (v *inventor) name() string {
	return v.of("a", "b", "c", "d", "e", "f", "p", "q", "a.b", "a.element", "a.value.b", "é")
}

func (v *inventor) id() string {
	v.lastID++
	if v.IntN(30) == 0 {
		return v.of("0", "-1", "1")
	}
	return fmt.Sprint(v.lastID)
}

func (v *inventor) fieldType(depth int) string {
	switch choice := v.IntN(8); {
	case depth > 0 && choice < 2:
		return `{"type":"struct","fields":[` + v.fields(depth-1) + `]}`
	case depth > 0 && choice == 2:
		return v.of(
			fmt.Sprintf(`{"type":"list","element-id":%s,"element-required":true,"element":%s}`, v.id(), v.fieldType(depth-1)),
			fmt.Sprintf(`{"type":"map","key-id":%s,"key":"int","value-id":%s,"value-required":true,"value":%s}`, v.id(), v.id(), v.fieldType(depth-1)))
	}
	return `"` + v.rarely(v.of("long", "timestamp", "string", "double", "date"), oddTypes...) + `"`
}

func (v *inventor) fields(depth int) string {
	return v.several(3, func() string {
		return fmt.Sprintf(`{"id":%s,"name":%q,"required":%s,"type":%s%s}`, v.id(), v.name(), v.of("true", "true", "false"), v.fieldType(depth),
			v.rarely("", `,"doc":null`, `,"initial-default":null`, `,"write-default":`+v.of(oddValues...), `,"ID":1`))
	})
}

func (v *inventor) schema() string {
	v.lastID = 0
	return `{"type":"struct","fields":[` + v.fields(2) + `]` + v.rarely("", `,"identifier-field-ids":[`+v.of("1", "2", "3", "null")+`]`) + `}`
}

func (v *inventor) derived() string {
	return fmt.Sprintf(`%s,"transform":%q`, fmt.Sprintf(v.rarely(`"source-id":%d`, `"source-ids":[%d]`, `"source-ids":[%d,1]`, `"source-ids":[1],"source-id":%d`), 1+v.IntN(3)),
		v.rarely(v.of("identity", "bucket[4]", "day", "void"), "hour", "Void", "truncate[2]", "bucket[0]", "bucket[4294967297]", "z[4294967297]", "zorder"))
}

func (v *inventor) spec() string {
	return `{"fields":[` + v.several(2, func() string {
		return fmt.Sprintf(`{"name":%q,%s%s}`, v.name(), v.derived(), v.of("", "", `,"field-id":1000`, `,"field-id":1001`, `,"field-id":null`))
	}) + `]}`
}

func (v *inventor) order() string {
	return `{"fields":[{` + v.derived() + `,"direction":"asc","null-order":"nulls-last"}]}`
}

func (v *inventor) properties() string {
	return fmt.Sprintf(`{%q:%q}`, v.of("owner", "commit.retry.num-retries", "commit.retry.max-wait-ms", "schema.name-mapping.default", "version.history.num-entries"),
		v.of("3", "-1", "abc", " 3", "4294967297", "[]", "[{}]", `[{"names":["a"],"field-id":1}]`, `[{"names":["a"],"field-id":1},{"names":["a"],"field-id":2}]`))
}

func (v *inventor) tableUpdate(format int) string {
	v.snapshots++
	some := v.snapshots - v.IntN(4)
	return v.of(
		`{"action":"add-schema","schema":`+v.schema()+`},{"action":"set-current-schema","schema-id":-1}`,
		`{"action":"add-schema","schema":`+v.schema()+`}`,
		`{"action":"add-spec","spec":`+v.spec()+`},{"action":"set-default-spec","spec-id":-1}`,
		`{"action":"add-spec","spec":`+v.spec()+`}`,
		`{"action":"add-spec","spec":{"fields":[]}},{"action":"set-default-spec","spec-id":-1}`,
		`{"action":"add-sort-order","sort-order":`+v.order()+`},{"action":"set-default-sort-order","sort-order-id":-1}`,
		fmt.Sprintf(v.of(`{"action":"set-current-schema","schema-id":%d}`, `{"action":"set-default-spec","spec-id":%d}`, `{"action":"set-default-sort-order","sort-order-id":%d}`,
			`{"action":"remove-schemas","schema-ids":[%d]}`, `{"action":"remove-partition-specs","spec-ids":[%d]}`, `{"action":"upgrade-format-version","format-version":%d}`), v.IntN(4)),
		`{"action":"set-properties","updates":`+v.properties()+`}`,
		appending(format, v.snapshots),
		v.of(setRef(v.of("branch", "tag"), v.of("main", "other"), some), fmt.Sprintf(`{"action":"remove-snapshots","snapshot-ids":[%d]}`, some)),
	)
}

func (v *inventor) viewUpdate() string {
	return v.of(
		`{"action":"add-schema","schema":`+v.schema()+`},`+strings.Replace(replacingView(v.name(), "spark"), `"schema-id":0`, `"schema-id":-1`, 1),
		strings.Replace(replacingView(v.name(), "spark"), `"version-id":1`, `"version-id":`+v.rarely("1", "2147483647"), 1),
		`{"action":"set-properties","updates":`+v.properties()+`}`,
	)
}

var (
	oddTypes = []string{"boolean", "int", "float", "decimal(9,2)", "time", "timestamptz", "timestamp_ns", "timestamptz_ns", "uuid", "fixed[2]", "fixed[4294967298]",
		"binary", "unknown", "variant", "geometry", "geography"}
	oddValues = []string{`null`, `true`, `1`, `1.0`, `1.5`, `1e2`, `1e39`, `4294967297`, `9223372036854775808`, `""`, `"1.5"`, `"1.50"`, `"15E-2"`, `"."`, `"0aFF"`, `"0a"`, `"xyzw"`,
		`"2024-02-29"`, `"2023-02-29"`, `"10:00"`, `"1:00:00"`, `"24:00:00"`, `"10:00:00,5"`, `"10:00:00.1234567891"`, `"2024-02-29T10:00:00.123456"`, `"2024-02-29 10:00:00"`,
		`"2024-02-29T10:00:00+00:00"`, `"2024-02-29T10:00Z"`, `"2024-02-29T10:00:00+01:00"`, `"9999-01-01T00:00:00"`, `"` + fixedUUID + `"`, `"urn:uuid:` + fixedUUID + `"`, `[]`, `[1]`, `{}`}
)

// results collects the documents that requests left, and those requests.
type results struct {
	documents []*metadata.Document
	requests  []string
}

// try returns the document after a request, or base if it was refused.
func (r *results) try(base *metadata.Document, request string, apply func(string) (*metadata.Document, error)) *metadata.Document {
	d, err := apply(request)
	if err != nil || d == base {
		return base
	}
	r.documents, r.requests = append(r.documents, d), append(r.requests, request)
	return d
}

func (r *results) commit(base *metadata.Document, request string) *metadata.Document {
	return r.try(base, request, func(request string) (*metadata.Document, error) { return send(base, request) })
}

func (r *results) addRandomHistory(t *testing.T, seed int) {
	v := inventor{Rand: rand.New(rand.NewPCG(uint64(seed), 1))}
	table, view := newTable(t, 1+seed%3), newView(t)
	for range 5 {
		r.try(nil, fmt.Sprintf(`{"name":"t","schema":%s,"partition-spec":%s,"properties":%s}`, v.schema(), v.spec(), v.rarely("{}", v.properties())), build)
		r.try(nil, fmt.Sprintf(`{"name":"v","schema":%s,"view-version":%s,"properties":%s}`, v.schema(), viewVersion("select 1", "spark"), v.rarely("{}", v.properties())), buildView)
		r.commit(nil, `{"requirements":[{"type":"assert-create"}],"updates":[{"action":"add-schema","schema":`+v.schema()+`},`+v.tableUpdate(2)+`]}`)
		view = r.commit(view, updating(v.viewUpdate()))
	}
	var versions []*metadata.Document
	for range 40 {
		versions = append(versions, table)
		table = r.commit(table, updating(v.several(2, func() string { return v.tableUpdate(table.FormatVersion()) })))
	}
	for range 4 {
		i := v.IntN(len(versions))
		table = r.try(table, fmt.Sprintf("a rewind to step %d of seed %d", i, seed), func(string) (*metadata.Document, error) { return table.Rewound(versions[i], "") })
	}
}

// addVariants tries each request that differs in one place from one with these updates.
func (r *results) addVariants(t *testing.T, base *metadata.Document, updates ...string) {
	commit(t, base, updates...)
	for _, variant := range damaged(tree(t, []byte(updating(updates...)))) {
		request, err := json.Marshal(variant)
		require.NoError(t, err)
		r.commit(base, string(request))
	}
}

func TestJavaCanUseWhateverIsAccepted(t *testing.T) {
	var r results
	seeds := 100
	if testserver.Full() {
		seeds = 2000
	}
	for seed := range seeds {
		r.addRandomHistory(t, seed)
	}
	require.Greater(t, len(r.documents), 10*seeds, "too few requests were accepted to tell")

	v3 := newTable(t, 3)
	for _, fieldType := range slices.Concat(oddTypes, []string{"long", "double", "string", "date", "timestamp"}) {
		column := fmt.Sprintf(`"id":2,"name":"c","required":false,"type":%q`, fieldType)
		for _, value := range oddValues {
			r.commit(v3, updating(addColumn(column+`,"initial-default":`+value)))
		}
		for _, transform := range []string{"identity", "bucket[2]", "truncate[2]", "year", "hour", "void", "zorder"} {
			field := fmt.Sprintf(`{"fields":[{"source-id":2,"name":"p","transform":%q,"direction":"asc","null-order":"nulls-last"}]}`, transform)
			r.commit(v3, updating(addColumn(column), useLastSchema, `{"action":"add-spec","spec":`+field+`},{"action":"set-default-spec","spec-id":-1}`))
			r.commit(v3, updating(addColumn(column), useLastSchema, `{"action":"add-sort-order","sort-order":`+field+`},{"action":"set-default-sort-order","sort-order-id":-1}`))
		}
	}
	r.addVariants(t, newTable(t, 1), addSnapshot(snapshot(1, 2, `,"manifests":["m"],"sequence-number":0,"first-row-id":0,"added-rows":1`)))
	r.addVariants(t, v3, addSnapshot(snapshot(3, 2, `,"schema-id":0,"key-id":"k"`)), setRef("branch", "main", 2),
		`{"action":"set-statistics","statistics":{"snapshot-id":2,"statistics-path":"s","file-size-in-bytes":9,"file-footer-size-in-bytes":1,
			"blob-metadata":[{"type":"t","snapshot-id":2,"sequence-number":2,"fields":[1],"properties":{"a":"b"}}]}}`,
		`{"action":"add-encryption-key","encryption-key":{"key-id":"k","encrypted-key-metadata":"AA==","encrypted-by-id":"j","properties":{"a":"b"}}}`)
	r.addVariants(t, newView(t), replacingView("select 2", "spark"))

	unusable, err := metadata.Parse(metadata.Table, bytes.Replace(v3.Bytes(), []byte(`"doc"`), []byte(`"write-default":null,"doc"`), 1))
	require.NoError(t, err)
	answers := askJava(t, append(r.documents, unusable))
	require.NotEqual(t, "ok", answers[len(r.documents)], "Java must be able to object")

	objections := map[string]bool{}
	for i, request := range r.requests {
		if gist := fmt.Sprintf("%.60s", answers[i]); answers[i] != "ok" && !objections[gist] {
			objections[gist] = true
			assert.Fail(t, answers[i], "after %s", request)
		}
	}
	t.Logf("Java was given %d documents", len(r.documents))
}
