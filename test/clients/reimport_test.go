package clients

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/importer"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

func (s *server) entry(name string) catalog.Entry {
	s.t.Helper()
	return servertest.Decode[catalog.Entry](s.t, s.CLI("table", "show", name, "--json"))
}

func (s *server) refresh(status int, name, file string) string {
	s.t.Helper()
	return s.Expect(status, http.MethodPost, "/api"+servertest.TableRoute("db", name)+"/refresh", servertest.JSON(api.Refresh{MetadataFile: file})).Body
}

func TestImportAgainIsAnUpdate(t *testing.T) {
	t.Parallel()
	for _, engine := range testserver.Engines {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			source := start(t)
			source.CreateNamespace("db")
			source.CreateTable("db", "t")
			source.CreateTable("db", "dropped")
			source.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces/db/views", strings.TrimSuffix(servertest.NewTable("v"), "}")+`, "view-version": {"version-id": 1,
				"timestamp-ms": 1, "schema-id": 0, "summary": {}, "default-namespace": [], "representations": [{"type": "sql", "dialect": "spark", "sql": "SELECT 1"}]}}`)
			var hooks atomic.Int64
			hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { hooks.Add(1) }))
			t.Cleanup(hook.Close)
			lake := &server{servertest.Start(t, servertest.Options{
				DB: testserver.Database(t, engine), Args: []string{"--allow-location", source.Warehouse(), "--webhook", hook.URL},
			}), t}
			lake.imports(0, source.URL)
			first := lake.entry("db.t")

			for i := range 2 {
				source.commit("db", "t", fmt.Sprint("v", i))
				source.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces/db/views/v", fmt.Sprintf(`{"updates":[{"action":"set-properties","updates":{"k":"v%d"}}]}`, i))
				report := lake.imports(0, source.URL)
				assert.Equal(t, []importer.Counts{{Updated: 1, Unchanged: 1}, {Updated: 1}}, []importer.Counts{report.Tables, report.Views})
			}
			assert.Empty(t, append(lake.deletions("t"), lake.deletions("v")...))
			assert.Zero(t, hooks.Load())
			now := lake.entry("db.t")
			assert.Equal(t, first.EntityID, now.EntityID)
			assert.False(t, now.OwnsFiles)
			assert.Len(t, servertest.Decode[api.Changes](t, lake.get("/api/v1/changes?namespace=db&name=t")).Changes, 3, "the history has each import")

			lake.Drop(servertest.TableRoute("db", "dropped"))
			lake.CLI("restore", "--since", "15m", "--replace", "--yes")
			assert.Contains(t, lake.get(servertest.TableRoute("db", "t")), `"k":"v1"`)
			assert.Contains(t, lake.get("/v1/namespaces/db/views/v"), `"k":"v1"`)
		})
	}
}

func TestARefreshLosesNoChange(t *testing.T) {
	source, lake := pair(t, "t", "changed", "adopted")
	lake.imports(0, source.URL)
	lake.CreateTable("db", "own")
	lake.commit("db", "changed", "lake")
	lake.CLI("adopt", "db.adopted")
	for _, name := range []string{"t", "changed", "adopted"} {
		source.commit("db", name, "source")
	}
	for _, name := range []string{"changed", "adopted"} {
		assert.Contains(t, lake.refresh(http.StatusConflict, name, source.entry("db."+name).MetadataFile), "would be lost")
	}
	file := source.entry("db.t").MetadataFile
	assert.Contains(t, lake.refresh(http.StatusConflict, "own", file), "would be lost")
	assert.Contains(t, lake.refresh(http.StatusConflict, "t", source.entry("db.changed").MetadataFile), "another table")
	assert.Contains(t, lake.refresh(http.StatusBadRequest, "t", file+".gone"), "does not exist")
	assert.Contains(t, lake.refresh(http.StatusBadRequest, "t", ""), "metadata_location")
	// The source has since removed the file that was imported, and a restart forgets its content.
	require.NoError(t, os.Remove(strings.TrimPrefix(lake.entry("db.t").MetadataFile, "file://")))
	lake.Restart()
	assert.Equal(t, lake.refresh(http.StatusOK, "t", file), lake.refresh(http.StatusOK, "t", file), "a repeat changes nothing")

	lake.commit("db", "t", "lake")
	source.commit("db", "t", "later")
	assert.Contains(t, reasons(lake.imports(1, source.URL))["db.t"], "changed or adopted here")
}

func TestImportKeepsTheSourcesOwner(t *testing.T) {
	t.Parallel()
	source := start(t)
	source.CreateNamespace("db")
	for _, name := range []string{"labelled", "spark", "nobodys", "late", "given"} {
		source.CreateTable("db", name)
	}
	source.CLI("table", "own", "db.labelled", "finance")
	source.CLI("table", "own", "db.given", "finance")
	source.Expect(http.StatusOK, http.MethodPost, servertest.TableRoute("db", "spark"), `{"updates":[{"action":"set-properties","updates":{"owner":" etl "}}]}`)
	admin := &server{servertest.StartWithTokens(t, servertest.Options{Args: []string{"--allow-location", source.Warehouse()}}), t}
	mover := &server{admin.As(admin.NewToken("mover", "writer")), t}
	mover.imports(0, source.URL)

	admin.CLI("table", "own", "db.given", "audit")
	source.CLI("table", "own", "db.late", "sales")
	assert.Equal(t, importer.Counts{Updated: 1, Unchanged: 4}, mover.imports(0, source.URL).Tables)
	for name, owner := range map[string]ledger.Optional{"labelled": "finance", "spark": "etl", "nobodys": "mover", "late": "sales", "given": "audit"} {
		assert.Equal(t, owner, admin.entry("db."+name).Owner, name)
	}
}

func TestAdoptTakesANamespace(t *testing.T) {
	source, lake := pair(t, "t")
	for _, levels := range [][]string{{"db", "inner"}, {"db2"}} {
		source.CreateNamespace(levels...)
		source.CreateTable(strings.Join(levels, "\x1f"), "t")
	}
	lake.imports(0, source.URL)
	lake.CreateTable("db", "own")
	assert.Contains(t, lake.refusal("adopt", "--namespace", ""), "not a name")
	assert.Contains(t, lake.refusal("adopt", "--namespace", "none"), "does not exist")
	assert.Contains(t, lake.refusal("adopt", "db.t", "--namespace", "db"), "either")
	assert.Contains(t, lake.refusal("adopt", "db.t", "--dry-run"), "needs --namespace")

	assert.Equal(t, "db.inner.t\ndb.t\nNothing was changed. Would adopt 2; 1 had their own files already.\n", lake.CLI("adopt", "--namespace", "db", "--dry-run"))
	require.False(t, lake.entry("db.t").OwnsFiles)
	assert.Contains(t, lake.CLI("adopt", "--namespace", " db "), "Adopted 2;")
	for name, owns := range map[string]bool{"db.t": true, "db.inner.t": true, "db2.t": false} {
		assert.Equal(t, owns, lake.entry(name).OwnsFiles, name)
	}
	assert.Contains(t, lake.CLI("adopt", "--namespace", "db"), "Adopted 0; 3 had")

	lake.Drop(servertest.TableRoute("db", "t") + "?purgeRequested=true")
	lake.purge("t")
	assert.Empty(t, source.files("db.db/t-*"))
}
