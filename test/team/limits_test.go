package team_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server"
	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

func register(s *servertest.Server, status int, namespace, name, file string) {
	s.Expect(status, http.MethodPost, "/v1/namespaces/"+namespace+"/register", fmt.Sprintf(`{"name": %q, "metadata-location": %q, "overwrite": true}`, name, file))
}

func TestLocationsAreNoWayRoundGrants(t *testing.T) {
	t.Parallel()
	ops, finance, marketing := twoTeams(t, servertest.Options{})
	payroll := servertest.Decode[loaded](t, finance.CreateTable("finance", "payroll").Body)
	leads := servertest.Decode[loaded](t, marketing.CreateTable("marketing", "leads").Body)
	ops.CLI("grant", "mkt", "reader", "--namespace", "finance")
	folder := payroll.Metadata.Location
	root := string(storage.Location(folder).Dir().Dir())
	finance.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces", `{"namespace": ["finance", "eu"], "properties": {"location": "`+root+`/regions/eu"}}`)

	tries := 0
	take := func(status int, location string) {
		t.Helper()
		for _, members := range []string{`"location": %q`, `"stage-create": true, "location": %q`, `"properties": {"write.data.path": %q}`} {
			tries++
			marketing.Expect(status, http.MethodPost, "/v1/namespaces/marketing/tables", with(servertest.NewTable(fmt.Sprint("t", tries)), fmt.Sprintf(members, location)))
		}
		marketing.Expect(status, http.MethodPost, servertest.TableRoute("marketing", "leads"), fmt.Sprintf(`{"requirements": [], "updates": [{"action": "set-location", "location": %q}]}`, location))
	}
	for _, location := range []string{folder, folder + "/data", root + "/finance.db", root + "/future.db", root + "/regions"} {
		take(http.StatusForbidden, location)
	}
	take(http.StatusOK, root+"/ads")
	take(http.StatusOK, leads.Metadata.Location+"/inner")

	inside := `{"location": "` + folder + `"}`
	marketing.Expect(http.StatusForbidden, http.MethodPost, "/v1/namespaces/marketing/properties", `{"updates": `+inside+`}`)
	marketing.Expect(http.StatusForbidden, http.MethodPost, "/v1/namespaces", `{"namespace": ["marketing", "in"], "properties": `+inside+`}`)
	ops.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces", `{"namespace": ["marketing", "in"], "properties": `+inside+`}`)
	for _, staged := range []string{"true", "false"} {
		marketing.Expect(http.StatusForbidden, http.MethodPost, "/v1/namespaces/marketing%1Fin/tables", with(servertest.NewTable("t"), `"stage-create": `+staged))
	}
	marketing.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces/marketing%1Fin/properties", `{"removals": ["location"]}`)

	text, err := os.ReadFile(testtable.Path(storage.Location(payroll.MetadataFile)))
	require.NoError(t, err)
	copied := filepath.Join(ops.Warehouse(), "copy.metadata.json")
	require.NoError(t, os.WriteFile(copied, text, 0o600))
	registering := func() {
		t.Helper()
		for _, file := range []string{payroll.MetadataFile, folder + "/metadata/absent.json", "file://" + copied} {
			register(marketing, http.StatusForbidden, "marketing", "payroll", file)
		}
	}
	registering()
	id := finance.Drop(servertest.TableRoute("finance", "payroll"))
	registering()
	finance.CLI("purge", id)
	ops.Await(id, ledger.Purged) // which keeps its files
	registering()
	register(finance, http.StatusOK, "finance", "payroll", payroll.MetadataFile)
}

func TestAPlanNamesNoTableOutsideTheCallersGrants(t *testing.T) {
	t.Parallel()
	ops, finance, marketing := twoTeams(t, servertest.Options{})
	leads := servertest.Decode[loaded](t, marketing.CreateTable("marketing", "leads").Body)
	register(ops, http.StatusOK, "finance", "secret", leads.MetadataFile)
	ops.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces/finance/tables", with(servertest.NewTable("secret2"), `"location": "`+leads.Metadata.Location+`/secret2"`))
	require.NoError(t, os.WriteFile(testtable.Path(storage.Location(leads.Metadata.Location).Join("secret2/uncommitted.parquet")), nil, 0o600))
	id := marketing.Drop(servertest.TableRoute("marketing", "leads") + "?purgeRequested=true")
	plan := "/api/v1/deletions/" + id + "/plan"
	assert.Contains(t, ops.Expect(http.StatusOK, http.MethodGet, plan, "").Body, "finance.secret")
	assert.NotContains(t, marketing.Expect(http.StatusOK, http.MethodGet, plan, "").Body, "secret")
	marketing.CLI("purge", id)
	assert.Contains(t, servertest.JSON(ops.Await(id, ledger.Purged)), "finance.secret")
	assert.NotContains(t, marketing.CLI("show", id, "--json")+marketing.CLI("list", "--state", "purged", "--json"), "secret")
	finance.CLI("grant", "mkt", "reader", "--namespace", "finance")
	assert.Contains(t, marketing.CLI("show", id, "--json"), "finance.secret")
}

func TestRegisteringAgainDoesNotTakeATableFromItsOwner(t *testing.T) {
	t.Parallel()
	ops, finance, _ := twoTeams(t, servertest.Options{})
	file := servertest.Decode[loaded](t, finance.CreateTable("finance", "payroll").Body).MetadataFile
	const entry = "/api/v1/namespaces/finance/tables/"
	finance.Expect(http.StatusOK, http.MethodPatch, entry+"payroll", `{"add_tags": ["pii"]}`)
	for _, writer := range []*servertest.Server{ops.As(ops.NewToken("etl", "writer")), granted(ops, "job", "writer", "finance")} {
		writer.Expect(http.StatusOK, http.MethodPost, servertest.TableRoute("finance", "payroll")+"/unregister", "")
		register(writer, http.StatusOK, "finance", "payroll", file)
		assert.Contains(t, writer.Expect(http.StatusOK, http.MethodGet, entry+"payroll", "").Body, `"owner":"fin","tags":["pii"]`)
	}
}

func TestAnAdminOfANamespaceUndoesNothingOfACatalogAdmins(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, o servertest.Options) {
		ops, finance, _ := twoTeams(t, o)
		drop := func(name string) string { return finance.Drop(servertest.TableRoute("finance", name)) }
		dropped := func(name string) string { ops.CreateTable("finance", name); return drop(name) }
		post := func(s *servertest.Server, status int, path, body string) string {
			t.Helper()
			return s.Expect(status, http.MethodPost, "/api/v1/"+path, body).Body
		}

		id := dropped("held")
		for place, ends := range map[[2]string][]string{
			{"deletions/" + id + "/hold", ""}:     {"deletions/" + id + "/unhold", "deletions/" + id + "/restore"},
			{"holds", `"namespace": "finance", `}: {"holds/end"},
		} {
			body, end := "{"+place[1]+`"reason": "audit"}`, "{"+strings.TrimSuffix(place[1], ", ")+"}"
			post(finance, http.StatusOK, place[0], body)
			post(finance, http.StatusOK, ends[0], end)
			post(finance, http.StatusOK, place[0], body)
			post(ops, http.StatusOK, place[0], body) // the same hold, which becomes theirs
			post(finance, http.StatusOK, place[0], body)
			post(finance, http.StatusForbidden, place[0], strings.Replace(body, "audit", "mine", 1))
			for _, path := range ends {
				assert.Contains(t, post(finance, http.StatusForbidden, path, end), "placed by a catalog admin")
			}
			post(ops, http.StatusOK, ends[0], end)
		}

		purge := func(status int, id, body string) string { return post(finance, status, "deletions/"+id+"/purge", body) }
		post(finance, http.StatusOK, "deletions/"+id+"/extend", `{"by": "1d"}`)
		purge(http.StatusAccepted, id, `{"files": true}`)

		id = dropped("extended")
		post(ops, http.StatusOK, "deletions/"+id+"/extend", `{"by": "1d"}`)
		assert.Contains(t, purge(http.StatusForbidden, id, ""), "extension")
		post(finance, http.StatusOK, "deletions/"+id+"/restore", "")
		purge(http.StatusForbidden, drop("extended"), "")

		ops.CLI("policy", "set", "--namespace", "finance", "--name", "ledger*", "--retention", "7d")
		id = dropped("ledger")
		assert.Contains(t, purge(http.StatusForbidden, id, ""), "retention rule")
		post(finance, http.StatusOK, "deletions/"+id+"/restore", `{"name": "restored"}`)
		ops.CreateTable("finance", "ledger2")
		move(finance, http.StatusNoContent, "finance.ledger2", "finance.once")
		move(finance, http.StatusNoContent, "finance.once", "finance.twice")
		for _, name := range []string{"restored", "twice"} {
			post(finance, http.StatusForbidden, "vacuum", with(identifier("finance."+name), `"now": true`))
			purge(http.StatusForbidden, drop(name), "")
		}
		ops.CreateTable("finance", "plain")
		move(finance, http.StatusNoContent, "finance.plain", "finance.renamed")
		purge(http.StatusAccepted, drop("renamed"), "")

		finance.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces/finance/tables", with(servertest.NewTable("placed"), `"location": "file://`+ops.Warehouse()+`/old"`))
		assert.Contains(t, purge(http.StatusForbidden, drop("placed"), `{"files": true}`), "somebody else's")
	})
}

func TestProtection(t *testing.T) {
	t.Parallel()
	ops, finance, _ := twoTeams(t, servertest.Options{})
	table, view := servertest.TableRoute("finance", "ledger"), "/v1/namespaces/finance/views/totals"
	finance.CreateTable("finance", "ledger")
	earlier := finance.Drop(table)
	finance.CLI("release", earlier)
	before := moment()
	created := servertest.Decode[loaded](t, finance.CreateTable("finance", "ledger").Body)
	finance.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces/finance/views", newView("totals"))
	finance.CreateNamespace("finance", "empty")
	ops.CLI("policy", "set", "--namespace", "finance", "--retention", "90d", "--protect", "on")

	files := testtable.Local(t)
	list := files.Table(t, testtable.Spec{Location: files.Root().Join("seed"), Columns: 2, Commits: 1, FilesPerCommit: 1}).Of("manifest lists")[0]
	snapshot := func(id int, parent, operation string) string {
		return fmt.Sprintf(`{"requirements": [], "updates": [{"action": "add-snapshot", "snapshot": {"snapshot-id": %d, "sequence-number": %[1]d, %s
			"timestamp-ms": %d, "manifest-list": %q, "summary": {"operation": %q}}}, {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": %[1]d}]}`,
			id, parent, time.Now().UnixMilli(), list, operation)
	}
	finance.Expect(http.StatusOK, http.MethodPost, table, snapshot(1, "", "append"))
	finance.Expect(http.StatusOK, http.MethodPost, table, snapshot(2, `"parent-snapshot-id": 1,`, "overwrite"))
	finance.Expect(http.StatusOK, http.MethodPost, view, "{"+setProperty+"}")
	finance.CreateTable("finance", "new")

	var told string
	for _, s := range []*servertest.Server{ops, finance} {
		for _, r := range [][4]string{
			{"dropped", http.MethodDelete, table, ""},
			{"dropped", http.MethodDelete, view, ""},
			{"dropped", http.MethodDelete, "/v1/namespaces/finance%1Fempty", ""},
			{"dropped", http.MethodPost, table + "/unregister", ""},
			{"dropped", http.MethodPost, "/api/v1/deletions/" + earlier + "/restore", `{"replace": true}`},
			{"dropped", http.MethodPost, "/api/v1/rewind", `{"namespace": ["finance"], "dry_run": true, "to": "` + before + `"}`},
			{"renamed", http.MethodPost, "/v1/tables/rename", `{"source": ` + identifier("finance.ledger") + `, "destination": ` + identifier("finance.old") + `}`},
			{"replaced", http.MethodPost, table, snapshot(3, "", "append")},
			{"replaced", http.MethodPost, "/v1/transactions/commit", `{"table-changes": [` + with(snapshot(3, "", "append"), `"identifier": `+identifier("finance.ledger")) + `]}`},
			{"replaced", http.MethodPost, table, `{"requirements": [], "updates": [{"action": "remove-snapshot-ref", "ref-name": "main"}]}`},
			{"replaced", http.MethodPost, view, `{"updates": [{"action": "add-view-version", ` + viewVersion("SELECT 2") + `}, {"action": "set-current-view-version", "view-version-id": -1}]}`},
			{"replaced", http.MethodPost, "/v1/namespaces/finance/register", `{"name": "ledger", "overwrite": true, "metadata-location": "` + created.MetadataFile + `"}`},
		} {
			told = servertest.Decode[web.ErrorBody](t, s.Expect(http.StatusForbidden, r[1], r[2], r[3]).Body).Error.Message
			assert.Contains(t, told, "is protected by the rule for --namespace 'finance' --name '*', and cannot be "+r[0], r)
		}
	}
	finance.Expect(http.StatusForbidden, http.MethodDelete, table, "", "Idempotency-Key", "late")
	plan := finance.Expect(http.StatusOK, http.MethodPost, "/api/v1/restore-plan", `{"deletion_ids": ["`+earlier+`"], "replace": true}`).Body
	assert.Regexp(t, `"outcome":"failed".*is protected`, plan)

	_, lift, _ := strings.Cut(told, "runs: reprieve ")
	ops.CLI(strings.Fields(strings.ReplaceAll(lift, "'", ""))...)
	finance.Expect(http.StatusForbidden, http.MethodDelete, table, "", "Idempotency-Key", "late")
	r := ops.Deletion(finance.Drop(table))
	assert.Equal(t, 90*24*time.Hour, r.RetentionExpiresAt.Sub(r.DeletedAt), "lifting it keeps the rule's other terms")
}

func TestProtectionByTheServersDefault(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{Args: []string{"--protect", "on"}})
	s.CreateNamespace("sales")
	s.CreateTable("sales", "orders")
	s.CreateTable("sales", "items")
	told := servertest.Decode[web.ErrorBody](t, s.Expect(http.StatusForbidden, http.MethodDelete, servertest.TableRoute("sales", "orders"), "").Body).Error.Message
	_, lift, _ := strings.Cut(told, "the server's --protect on, and cannot be dropped; to lift that, a catalog admin runs: reprieve ")
	s.CLI(strings.Fields(strings.ReplaceAll(lift, "'", ""))...)
	s.Drop(servertest.TableRoute("sales", "orders"))
	s.Expect(http.StatusForbidden, http.MethodDelete, servertest.TableRoute("sales", "items"), "")
}

func TestWorkThatNamesNoCallerIsRefused(t *testing.T) {
	t.Parallel()
	db, err := server.Database{URL: testserver.Database(t, "sqlite")}.Connect(t.Context())
	require.NoError(t, err)
	defer db.Close()
	require.NoError(t, db.Migrate(t.Context(), server.Schemas...))
	l := ledger.New(db, ledger.Config{})
	c := catalog.New(db, l, nil, slog.New(slog.DiscardHandler))
	assert.ErrorIs(t, c.CreateNamespace(t.Context(), []string{"sales"}, nil), problem.Forbidden)
	_, _, err = l.List(ledger.WithCaller(t.Context(), ledger.Caller{}), ledger.Filter{})
	assert.ErrorIs(t, err, problem.Forbidden, "an empty list would be taken for the truth")
	assert.NoError(t, c.CreateNamespace(ledger.Background(t.Context(), ""), []string{"sales"}, nil))
}
