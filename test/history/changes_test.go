package history_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

func TestEveryChangeIsToldInPlainWords(t *testing.T) {
	eachEngine(t, func(t *testing.T, r *rig) {
		r.CreateNamespace("other")
		r.create("db.t", "", 1_204_331)
		r.write("db.t", "replace", 1_204_331)
		r.write("db.t", "overwrite", 0)
		r.commit("db.t", r.load("db.t").dropColumn())
		r.commit("db.t", r.load("db.t").addColumn())
		r.commit("db.t", setRef("v1", "tag", r.load("db.t").head().ID))
		r.commit("db.t", `{"action": "remove-snapshot-ref", "ref-name": "v1"}`)
		r.commit("db.t", r.load("db.t").expire())
		r.commit("db.t", setProperty("s3.secret", "hunter2"))
		r.write("db.t", "restart", 7)
		r.label("db.t", `{"owner": "ann", "add_tags": ["gold"]}`)
		r.label("db.t", `{"owner": "ann", "add_tags": ["gold"]}`)
		r.rename("db.t", "other.u")
		r.Expect(http.StatusOK, http.MethodPost, "/api/v1/deletions/"+r.Drop(route("other.u"))+"/restore", "")
		r.purge(r.Drop(route("other.u")))

		want := []string{
			"created", "append: 0 → 1,204,331 rows", "compaction: 1,204,331 rows", "overwrite: 1,204,331 → 0 rows", "dropped column note", "added column c3",
			"created tag v1", "removed tag v1", "expired 2 snapshots", "set property s3.secret", "replace: 0 → 7 rows", "owner: none → ann", "added tag gold",
			"renamed db.t to other.u", "dropped", "restored", "dropped",
		}
		for _, query := range []string{"namespace=db&name=t", "namespace=other&name=u", "name=t"} {
			assert.Equal(t, want, r.story(query), query)
		}
		assert.Equal(t, []string{"overwrite: 1,204,331 → 0 rows", "dropped column note", "removed tag v1", "expired 2 snapshots", "replace: 0 → 7 rows", "dropped", "dropped"},
			r.story("destructive=true"))
		assert.Equal(t, append([]string{"created"}, want[:14]...), r.story("namespace=db"), "up to the move out of it")
		assert.Equal(t, []string{"set property s3.secret", "replace: 0 → 7 rows"}, r.story("operation=properties,REPLACE"))
		assert.Empty(t, r.story("actor=nobody"))

		all := r.changes("name=t")
		assert.Equal(t, []string{"7 → 0", "0 → 7", "7 → 0", "7"}, []string{
			history.Rows(all[0].RowsBefore, all[0].RowsAfter), history.Rows(all[1].RowsBefore, all[1].RowsAfter),
			history.Rows(all[2].RowsBefore, all[2].RowsAfter), history.Rows(all[3].RowsBefore, all[3].RowsAfter),
		})
		assert.Equal(t, all[2:4], r.changes(fmt.Sprintf("since=%s&until=%s", all[3].At.Format(time.RFC3339Nano), all[2].At.Format(time.RFC3339Nano))))
		var paged []history.Change
		for token, more := "", true; more; more = token != "" {
			page := servertest.Decode[api.Changes](t, r.Expect(http.StatusOK, http.MethodGet, "/api/v1/changes?namespace=db&page_size=4&page_token="+token, "").Body)
			paged, token = append(paged, page.Changes...), string(page.NextPageToken)
		}
		assert.Equal(t, r.changes("namespace=db"), paged)
		assert.Empty(t, r.column("SELECT change_id FROM catalog_change WHERE prior_metadata IS NOT NULL"), "a purge leaves no schema, snapshot or property")
	})
}

func TestViewsNamespacesAndRegistrationsAreTold(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sqlite", nil)
	r.Expect(http.StatusOK, http.MethodPost, namespaceRoute("db")+"/views", newView("db.v", "SELECT 1"))
	r.Expect(http.StatusOK, http.MethodPost, routeOf("views", "db.v"), replaceView("SELECT 2"))
	r.Expect(http.StatusOK, http.MethodPost, namespaceRoute("db")+"/properties", `{"updates": {"team": "a"}}`)
	r.create("db.t", "", 5)
	first := r.changes("page_size=1")[0].MetadataFile
	r.write("db.t", "append", 9)
	r.Expect(http.StatusOK, http.MethodPost, namespaceRoute("db")+"/register", fmt.Sprintf(`{"name": "t", "metadata-location": %q, "overwrite": true}`, first))
	assert.Equal(t, []string{
		"created", "created", "replaced the query", "set property team", "created", "append: 0 → 5 rows", "append: 5 → 9 rows",
		"dropped: overwritten by a registration", "registered with 5 rows",
	}, r.story(""))

	r.rewind(r.undo(tableAt("db.t", "")))
	assert.Equal(t, "9", r.load("db.t").rows(), "the drop and the registration are one moment")
}

func TestHistoryIsBoundedButNeverShorterThanTheWindow(t *testing.T) {
	eachEngine(t, func(t *testing.T, r *rig) {
		r.Expect(http.StatusOK, http.MethodPut, "/api/v1/policy/rules", `{"name": "long", "retention": "400d"}`)
		r.CreateNamespace("held")
		r.create("db.long", "", 1)
		r.create("db.t", "", 1)
		r.create("held.h", "", 1)
		at := r.now()
		r.write("db.t", "append", 2)
		r.write("db.t", "append", 3)
		r.create("db.gone", "", 1)
		r.rename("db.gone", "db.went")
		r.purge(r.Drop(route("db.went")))
		r.Expect(http.StatusOK, http.MethodPost, "/api/v1/holds", `{"namespace": "held", "reason": "case 17"}`)
		trim := func(after time.Duration) {
			r.pass(after)
			require.NoError(t, r.catalog.History().Trim(t.Context(), history.DefaultRetention))
		}
		all := r.story("")
		trim(89 * day)
		assert.Equal(t, all, r.story(""))

		r.Expect(http.StatusOK, http.MethodPost, "/api/v1/pause", "")
		trim(2 * day)
		assert.Equal(t, all, r.story(""))

		r.Expect(http.StatusOK, http.MethodPost, "/api/v1/resume", "")
		trim(0)
		assert.Len(t, r.story("name=long"), 2)
		assert.Len(t, r.story("name=h"), 2)
		assert.Equal(t, []string{"append: 2 → 3 rows"}, r.story("namespace=db&name=t"))
		assert.Empty(t, r.story("name=gone"))
		assert.Empty(t, r.column("SELECT change_id FROM catalog_move"))
		assert.Contains(t, r.refusal(http.StatusGone, tableAt("db.t", at)), "has ended", "what is left still bars the way")
	})
}
