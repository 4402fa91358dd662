package rest_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
)

func TestADropIsSoftWhateverItAsks(t *testing.T) {
	t.Parallel()
	s := start(t, "sqlite")
	created := s.create("t")
	for query, requested := range map[string]bool{"": false, "?purgeRequested=False": false, "?purgeRequested=True": true, "?purgeRequested=true": true} {
		id := s.drop(tables+"/t"+query, "X-Request-Id", "request", "X-Correlation-Id", "job")
		s.do(http.MethodDelete, tables+"/t"+query, "").fails(404, "NoSuchTable", "Table does not exist: db.t")
		s.post(tables+"/t", setting("k", "v")).fails(404, "NoSuchTable", "db.t")
		s.post(tables, tableBody("t")).fails(409, "AlreadyExists", string(id))
		s.post(tables, tableBody("t", `"stage-create":true`)).fails(409, "AlreadyExists", string(id))
		require.NoError(t, s.ledger.Step(t.Context()))

		record := s.deletions()[0]
		assert.Equal(t, id, record.ID)
		assert.Equal(t, requested, record.PurgeRequested)
		assert.Equal(t, "request job", record.RequestID+" "+string(record.CorrelationID))
		s.restore(id, ledger.RestoreRequest{})
		assert.Equal(t, created, s.get(tables+"/t").table())
	}
	assert.Len(t, s.deletions(), 4)
}

func TestEveryTableGetsALocationOfItsOwn(t *testing.T) {
	t.Parallel()
	s := start(t, "sqlite", yield)
	first := s.create("t")
	s.drop(tables + "/t")
	second := s.create("t")
	s.post("/tables/rename", `{"source":{"namespace":["db"],"name":"t"},"destination":{"namespace":["db"],"name":"u"}}`).is(204)
	assert.Equal(t, second, s.get(tables+"/u").table())
	assert.Len(t, map[string]bool{first.Metadata.Location: true, second.Metadata.Location: true, s.create("t").Metadata.Location: true}, 3)
}

func TestViewsAreRestorableAndShareNamesWithTables(t *testing.T) {
	eachEngine(t, func(t *testing.T, s *server) {
		created := s.post(views, viewBody("v")).is(200)
		s.post(tables, tableBody("v")).fails(409, "AlreadyExists", "View with same name already exists: db.v")
		s.get(tables+"/v").fails(404, "NoSuchTable", "db.v")
		s.do(http.MethodDelete, tables+"/v", "").is(404)

		id := s.drop(views + "/v")
		s.get(views+"/v").fails(404, "NoSuchView", "View does not exist: db.v")
		s.post(tables, tableBody("v")).fails(409, "AlreadyExists", string(id))
		s.restore(id, ledger.RestoreRequest{})
		assert.Equal(t, created.Body.String(), s.get(views+"/v").Body.String())

		s.purge(s.drop(views + "/v"))
		assert.Empty(t, s.files())
	})
}

func TestOverwritingARegistrationIsARestorableDrop(t *testing.T) {
	eachEngine(t, func(t *testing.T, s *server) {
		old := s.create("t")
		newer := s.post(tables+"/t", setting("k", "v")).table()
		register := `{"name":"t","metadata-location":` + quote(old.File) + `,"overwrite":%t}`
		s.post("/namespaces/db/register", fmt.Sprintf(register, false)).fails(409, "AlreadyExists", "Table already exists: db.t")
		assert.Equal(t, old, s.post("/namespaces/db/register", fmt.Sprintf(register, true)).table())
		assert.Equal(t, old, s.get(tables+"/t").table())

		require.Len(t, s.deletions(), 1)
		s.restore(s.deletions()[0].ID, ledger.RestoreRequest{Name: "before"})
		assert.Equal(t, newer, s.get(tables+"/before").table())

		s.post(views, viewBody("v")).is(200)
		s.post("/namespaces/db/register", `{"name":"v","overwrite":true,"metadata-location":`+quote(old.File)+`}`).fails(409, "AlreadyExists", "View with same name")
	})
}

func TestUnregisterNeverRemovesFiles(t *testing.T) {
	eachEngine(t, func(t *testing.T, s *server) {
		s.create("t")
		last := s.post(tables+"/t", setting("k", "v")).table()
		files := s.files()

		gone := s.post(tables+"/t/unregister", "")
		assert.Equal(t, last, gone.table())
		s.post(tables+"/t", setting("k", "late")).is(404)
		s.post(tables+"/t/unregister", "").fails(404, "NoSuchTable", "db.t")
		s.purge(gone.deletion())
		assert.Equal(t, files, s.files())
		assert.Equal(t, last, s.post("/namespaces/db/register", `{"name":"t","metadata-location":`+quote(last.File)+`}`).table())
	}, purgeAlways)
}

func TestAConditionalLoadIsAnsweredByWhatItWouldShow(t *testing.T) {
	t.Parallel()
	s := start(t, "sqlite")
	s.create("t")
	s.post(tables+"/t", appending(1)).is(200)
	tag := s.post(tables+"/t", appending(2)).is(200).Header().Get("ETag")
	for _, header := range []string{tag, strings.TrimPrefix(tag, "W/"), `"other", ` + tag, "*"} {
		same := s.replica(nil).get(tables+"/t", "If-None-Match", header).is(304)
		assert.Empty(t, same.Body.String())
		assert.Equal(t, tag, same.Header().Get("ETag"))
	}

	refs := s.get(tables+"/t?snapshots=refs", "If-None-Match", tag).table().Metadata.Snapshots
	require.Len(t, refs, 1)
	assert.EqualValues(t, 2, refs[0].ID)
	assert.Len(t, s.get(tables+"/t?snapshots=all").table().Metadata.Snapshots, 2)

	tag3 := s.post(tables+"/t", appending(3), "If-None-Match", "*").is(200).Header().Get("ETag")
	s.get(tables+"/t", "If-None-Match", tag).is(200)
	s.drop(tables + "/t")
	s.get(tables+"/t", "If-None-Match", tag3).is(404)
}

func TestClientGCDeny(t *testing.T) {
	t.Parallel()
	s := start(t, "sqlite", denyGC)
	assert.NotContains(t, s.create("t", `"stage-create":true`).Metadata.Properties, "gc.enabled")
	assert.Equal(t, "false", s.create("t").Metadata.Properties["gc.enabled"])
	committed := s.post(tables+"/t", setting("k", "v"))
	assert.Equal(t, "false", committed.table().Metadata.Properties["gc.enabled"])
	assert.Equal(t, "false", s.get(tables + "/t").table().Metadata.Properties["gc.enabled"])

	maintained := s.get(tables+"/t", "Reprieve-Maintenance", "True", "If-None-Match", committed.Header().Get("ETag")).table()
	assert.NotContains(t, maintained.Metadata.Properties, "gc.enabled")
	stored, err := os.ReadFile(local(maintained.File))
	require.NoError(t, err)
	assert.NotContains(t, string(stored), "gc.enabled")
}

func TestGzip(t *testing.T) {
	t.Parallel()
	s := start(t, "sqlite", denyGC)
	s.create("t")
	assert.Empty(t, s.get(tables+"/t", "Accept-Encoding", "gzip").Header().Get("Content-Encoding"), "too small to gain")

	same := func(path string, headers ...string) {
		plain := s.get(path, headers...).is(200)
		packed := s.get(path, append(headers, "Accept-Encoding", "br, GZIP;q=0.5")...).is(200)
		assert.Equal(t, "gzip", packed.Header().Get("Content-Encoding"))
		assert.Less(t, packed.Body.Len(), plain.Body.Len()/4)
		reader, err := gzip.NewReader(packed.Body)
		require.NoError(t, err)
		unpacked, err := io.ReadAll(reader)
		require.NoError(t, err)
		assert.Equal(t, plain.Body.String(), string(unpacked))
	}
	for _, filler := range []string{"a", "b"} {
		var body strings.Builder
		packer := gzip.NewWriter(&body)
		fmt.Fprint(packer, setting("k", strings.Repeat(filler, 10_000)))
		require.NoError(t, packer.Close())
		s.post(tables+"/t", body.String(), "Content-Encoding", "gzip", "Accept-Encoding", "gzip").is(200)
		same(tables + "/t")
		same(tables+"/t", "Reprieve-Maintenance", "true")
		same(tables + "/t")
	}
	assert.Empty(t, s.get(tables+"/t", "Accept-Encoding", "gzip; q=0").Header().Get("Content-Encoding"))
	s.post("/namespaces/db/properties", `{"updates":{"k":"`+strings.Repeat("v", 10_000)+`"}}`).is(200)
	same("/namespaces/db")
}

func TestWhatIsCommittedComesBackFromAnotherReplicaAsSent(t *testing.T) {
	t.Parallel()
	s := start(t, "sqlite")
	s.create("t", `"properties":{"format-version":"3"}`)
	field := `{"id":2,"name":"big","type":"long","required":false,"initial-default":9007199254740993,"from-the-future":[1.10]}`
	snapshot := `{"snapshot-id":9223372036854775807,"sequence-number":1,"timestamp-ms":1700000000000,"manifest-list":"file:///l.avro",` +
		`"summary":{"operation":"append"},"first-row-id":0,"added-rows":5,"key-id":"k"}`
	s.post(tables+"/t", `{"updates":[{"action":"add-schema","schema":{"type":"struct","fields":[`+field+`]}},
		{"action":"set-current-schema","schema-id":-1},{"action":"add-snapshot","snapshot":`+snapshot+`}]}`).is(200)
	s.replica(nil).post(tables+"/t", setting("k", "v")).is(200)
	body := s.replica(nil).get(tables+"/t", "X-Iceberg-Access-Delegation", "vended-credentials,remote-signing").Body.String()
	assert.Contains(t, body, field)
	assert.Contains(t, body, snapshot)
}

func TestMetricsReports(t *testing.T) {
	t.Parallel()
	s := start(t, "sqlite")
	s.create("t")
	report := `{"report-type":"scan-report","table-name":"db.t","snapshot-id":1,"filter":true,"metrics":{}}`
	s.post(tables+"/t/metrics", report).is(204)
	s.post(tables+"/other/metrics", report).fails(404, "NoSuchTable", "db.other")
}

func TestOldMetadataFilesGoOnlyIfAskedAndUnshared(t *testing.T) {
	t.Parallel()
	s := start(t, "sqlite")
	commits := func(name string) {
		for i := range 5 {
			s.post(tables+"/"+name, setting("k", fmt.Sprint(i))).is(200)
		}
	}
	trimming := `"properties":{"write.metadata.previous-versions-max":"1","write.metadata.delete-after-commit.enabled":"true"}`
	s.create("trimmed", trimming)
	commits("trimmed")
	assert.Len(t, s.files(), 2)

	kept := s.create("kept", `"properties":{"write.metadata.previous-versions-max":"1"}`)
	commits("kept")
	assert.FileExists(t, local(kept.File))

	shared := s.create("shared", trimming)
	s.post("/namespaces/db/register", `{"name":"copy","metadata-location":`+quote(shared.File)+`}`).is(200)
	commits("shared")
	assert.Equal(t, shared, s.replica(nil).get(tables+"/copy").table())
}

func BenchmarkLoad(b *testing.B) {
	s := start(b, "sqlite")
	s.create("t")
	for n := 1; n <= 300; n++ {
		s.post(tables+"/t", appending(n)).is(200)
	}
	for _, encoding := range []string{"identity", "gzip"} {
		b.Run(encoding, func(b *testing.B) {
			for b.Loop() {
				s.in(b).get(tables+"/t", "Accept-Encoding", encoding).is(200)
			}
		})
	}
}

func TestAnUnknownUpdateIsABadRequestWhateverElseFails(t *testing.T) {
	t.Parallel()
	s := start(t, "sqlite")
	s.create("a")
	s.create("b")
	s.post("/transactions/commit", `{"table-changes":[
		{"identifier":{"namespace":["db"],"name":"a"},"requirements":[{"type":"assert-table-uuid","uuid":"other"}],"updates":[]},
		{"identifier":{"namespace":["db"],"name":"b"},"updates":[{"action":"frobnicate"}]}]}`).fails(400, "BadRequest", "frobnicate")
	s.post(tables+"/a", `{"requirements":[{"type":"assert-create"}],"updates":[{"action":"frobnicate"}]}`).fails(400, "BadRequest", "frobnicate")
}

func TestCopiedPropertiesDoNotKeepATablesFiles(t *testing.T) {
	t.Parallel()
	s := start(t, "sqlite", denyGC)
	copied := quote(s.create("source").Metadata.Properties)
	s.post(tables, tableBody("copy", `"properties":`+copied)).is(200)
	staged := s.post(tables, tableBody("staged", `"stage-create":true`, `"properties":`+copied)).table()
	assert.NotContains(t, staged.Metadata.Properties, "gc.enabled")
	s.post(tables+"/source", `{"updates":[{"action":"set-properties","updates":`+copied+`}]}`).is(200)
	for _, name := range []string{"copy", "source"} {
		assert.Equal(t, map[string]string{"write.parquet.compression-codec": "zstd"}, s.get(tables+"/"+name, "Reprieve-Maintenance", "true").table().Metadata.Properties)
	}
}

func TestAGCSettingBesideAllStoredPropertiesIsStored(t *testing.T) {
	t.Parallel()
	s := start(t, "sqlite", denyGC)
	s.create("t")
	s.post(tables+"/t", `{"updates":[{"action":"set-properties","updates":{"gc.enabled":"false","write.parquet.compression-codec":"zstd"}}]}`).is(200)
	assert.Equal(t, "false", s.get(tables+"/t", "Reprieve-Maintenance", "true").table().Metadata.Properties["gc.enabled"])
}
