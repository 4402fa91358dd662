package conformance_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// A claim is a request that wants a name in the namespace "db".
type claim struct{ path, body string }

// claims prepares every kind of request for a name.
func (r *rig) claims(name string) map[string]claim {
	r.t.Helper()
	source := r.furnish(name + " source")
	r.CreateTable("db", name+" dropped")
	schema := `{"type": "struct", "schema-id": 0, "fields": [{"id": 1, "name": "id", "type": "long", "required": true}]}`
	return map[string]claim{
		"create": {"/v1/namespaces/db/tables", servertest.NewTable(name)},
		"staged create": {route(name), `{"requirements": [{"type": "assert-create"}], "updates": [{"action": "add-schema", "schema": ` + schema + `},
			{"action": "set-current-schema", "schema-id": -1}]}`},
		"view": {"/v1/namespaces/db/views", fmt.Sprintf(`{"name": %q, "schema": %s, "properties": {}, "view-version": {"version-id": 1, "schema-id": 0, "timestamp-ms": 1,
			"summary": {}, "default-namespace": ["db"], "representations": [{"type": "sql", "sql": "SELECT 1", "dialect": "spark"}]}}`, name, schema)},
		"register":   {"/v1/namespaces/db/register", fmt.Sprintf(`{"name": %q, "metadata-location": %q}`, name, source.MetadataFile)},
		"rename":     {"/v1/tables/rename", renaming("db", name+" source", "db", name)},
		"restore as": {"/api/v1/deletions/" + r.Drop(route(name+" dropped")) + "/restore", fmt.Sprintf(`{"name": %q}`, name)},
	}
}

func (r *rig) granted(c claim) {
	r.t.Helper()
	answer, err := r.Send(http.MethodPost, c.path, c.body)
	require.NoError(r.t, err)
	require.Less(r.t, answer.Status, 300, "%s: %s", c.path, answer.Body)
}

func TestReservedNameIsRefusedUntilReleased(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		for kind := range r.claims("kinds") {
			c := r.claims(kind)[kind]
			r.CreateTable("db", kind)
			id := r.Drop(route(kind))
			before := r.raw.everything()
			assert.Contains(t, r.Expect(http.StatusConflict, http.MethodPost, c.path, c.body).Body, "reserved by deletion "+id+": restore, purge or release it", kind)
			r.raw.run("UPDATE entity_deletion SET refusals = NULL, refused_at = NULL, refused_by = NULL WHERE deletion_id = '" + id + "'")
			assert.Equal(t, before, r.raw.everything(), "but for the count of refusals: %s", kind)

			r.act(http.StatusOK, id, "release", "")
			r.granted(c)
			r.act(http.StatusConflict, id, "restore", "")
			r.act(http.StatusOK, id, "restore", fmt.Sprintf(`{"name": "%s again"}`, kind))
			assert.Equal(t, []ledger.EventType{ledger.EventDeleted, ledger.EventNameReleased, ledger.EventRestored}, r.history(id), kind)
		}
	})
}

func TestYieldingNameIsTaken(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		r.names(policy.Yield)
		for kind := range r.claims("kinds") {
			c := r.claims(kind)[kind]
			r.CreateTable("db", kind)
			r.Expect(http.StatusConflict, http.MethodPost, c.path, c.body) // a live table yields nothing
			id := r.Drop(route(kind))
			r.granted(c)
			r.act(http.StatusConflict, id, "restore", "")
			r.act(http.StatusOK, id, "restore", fmt.Sprintf(`{"name": "%s again"}`, kind))
			assert.Equal(t, []ledger.EventType{ledger.EventDeleted, ledger.EventNameYielded, ledger.EventRestored}, r.history(id), kind)
		}
	})
}

func TestNameHasOneHolderAmongRivals(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		r.names(policy.Yield)
		for round := range 6 {
			name := fmt.Sprint("prize ", round)
			claims := r.claims(name)
			if round%2 == 0 {
				r.CreateTable("db", name)
				claims["restore"] = claim{"/api/v1/deletions/" + r.Drop(route(name)) + "/restore", ""}
			}
			winners := make(chan string, len(claims))
			var rivals sync.WaitGroup
			for kind, c := range claims {
				rivals.Go(func() {
					if answer, err := r.Send(http.MethodPost, c.path, c.body); assert.NoError(t, err) && answer.Status != http.StatusConflict {
						assert.Less(t, answer.Status, 300, "%s: %s", kind, answer.Body)
						winners <- kind
					}
				})
			}
			rivals.Wait()
			require.Len(t, winners, 1)
		}
	})
}

func TestNamesAreKeptByteForByte(t *testing.T) {
	names := []string{
		"orders", "Orders", "ORDERS", "orders ", "orders  ", " orders", "ördërs", "o\u0308rde\u0308rs", "straße", "strasse", "🙂", "🙃",
		"../x", "a/b", `a\b`, `it's "quoted"`, "a.b", "%", "_", "?", "$1", "; DROP TABLE table_meta; --",
		strings.Repeat("n", 254), strings.Repeat("n", 255), strings.Repeat("🙂", 255), strings.Repeat("🙂", 254) + "🙃",
	}
	eachRig(t, func(t *testing.T, r *rig) {
		ids := map[string]string{}
		for _, name := range names { // each is created while all before it are reserved
			r.CreateTable("db", name)
			ids[name] = r.Drop(route(name))
			r.Expect(http.StatusConflict, http.MethodPost, "/v1/namespaces/db/tables", servertest.NewTable(name))
		}
		for name, id := range ids {
			found, _, err := r.ledger.List(t.Context(), ledger.Filter{Name: name})
			require.NoError(t, err)
			require.Len(t, found, 1, name)
			assert.Equal(t, name, found[0].Name)
			r.act(http.StatusOK, id, "restore", "")
		}
		type listing struct{ Identifiers []ledger.Path }
		var listed []string
		for _, p := range servertest.Decode[listing](t, r.Expect(http.StatusOK, http.MethodGet, "/v1/namespaces/db/tables", "").Body).Identifiers {
			listed = append(listed, p.Name)
		}
		assert.ElementsMatch(t, names, listed)

		id := r.Drop(route("orders"))
		for name, cause := range map[string]string{".": `\".\"`, "..": `\"..\"`, "a\tb": "control", "a\x00b": "control", strings.Repeat("n", 256): "255"} {
			assert.Contains(t, r.Expect(http.StatusBadRequest, http.MethodPost, "/v1/namespaces/db/tables", servertest.NewTable(name)).Body, cause)
			assert.Contains(t, r.act(http.StatusBadRequest, id, "restore", `{"name": `+servertest.JSON(name)+`}`).Body, cause)
		}
	})
}
