package team_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

func order(s *servertest.Server, status int, id, action, body string) string {
	return s.Expect(status, http.MethodPost, "/api/v1/deletions/"+id+"/"+action, body).Body
}

func vacuumNow(s *servertest.Server, status int, table string) string {
	return s.Expect(status, http.MethodPost, "/api/v1/vacuum", with(identifier(table), `"now": true, "dry_run": true`)).Body
}

func TestAWriterCannotPurgeATableByMovingItWhereTheyAreAdmin(t *testing.T) {
	t.Parallel()
	ops, finance, marketing := twoTeams(t, servertest.Options{})
	ops.CLI("grant", "mkt", "writer", "--namespace", "finance")
	ops.CLI("grant", "mkt", "admin", "--namespace", "finance", "--name", "mkt_*")
	job := granted(ops, "job", "writer", "finance")
	ops.CLI("grant", "job", "writer", "--namespace", "marketing")
	for _, name := range []string{"renamed", "restored", "matched", "fetched", "stays"} {
		finance.CreateTable("finance", name)
	}
	move(marketing, http.StatusNoContent, "finance.renamed", "marketing.once")
	move(marketing, http.StatusNoContent, "marketing.once", "marketing.renamed")
	marketing.CLI("restore", marketing.Drop(servertest.TableRoute("finance", "restored")), "--into", "marketing")
	move(marketing, http.StatusNoContent, "finance.matched", "finance.mkt_matched")
	move(job, http.StatusNoContent, "finance.fetched", "marketing.fetched")
	for _, table := range []string{"marketing.renamed", "marketing.restored", "finance.mkt_matched", "marketing.fetched"} {
		namespace, name, _ := strings.Cut(table, ".")
		vacuumNow(marketing, http.StatusForbidden, table)
		assert.Contains(t, order(marketing, http.StatusForbidden, marketing.Drop(servertest.TableRoute(namespace, name)), "purge", `{"files": true}`), "earlier name")
	}

	move(job, http.StatusNoContent, "finance.stays", "finance.stayed")
	order(finance, http.StatusAccepted, job.Drop(servertest.TableRoute("finance", "stayed")), "purge", "")
}

func TestARestoreDoesNotOpenAnExtendedTableToAVacuum(t *testing.T) {
	t.Parallel()
	ops, finance, _ := twoTeams(t, servertest.Options{})
	for name, by := range map[string]*servertest.Server{"theirs": ops, "own": finance} {
		finance.CreateTable("finance", name)
		id := finance.Drop(servertest.TableRoute("finance", name))
		by.CLI("extend", id, "--by", "100d")
		finance.CLI("restore", id)
	}
	assert.Contains(t, vacuumNow(finance, http.StatusForbidden, "finance.theirs"), "extension")
	vacuumNow(finance, http.StatusOK, "finance.own")
	vacuumNow(ops, http.StatusOK, "finance.theirs")
}

func TestFilesThatACatalogAdminKeptAreTheirsToPurge(t *testing.T) {
	t.Parallel()
	ops, finance, _ := twoTeams(t, servertest.Options{})
	keptBy := func(s *servertest.Server, name string) string {
		finance.CreateFilled("finance", name, 3)
		id := finance.Drop(servertest.TableRoute("finance", name))
		order(s, http.StatusAccepted, id, "purge", `{"files": false}`)
		ops.Await(id, ledger.Purged)
		return id
	}
	id := keptBy(ops, "theirs")
	assert.Contains(t, order(finance, http.StatusForbidden, id, "purge", `{"files": true}`), "a catalog admin said to keep")
	order(ops, http.StatusAccepted, id, "purge", `{"files": true}`)
	order(finance, http.StatusAccepted, keptBy(finance, "own"), "purge", `{"files": true}`)
}

func TestACatalogAdminsHoldPassesOnToADeletionThatHasALesserOne(t *testing.T) {
	t.Parallel()
	ops, finance, _ := twoTeams(t, servertest.Options{})
	finance.CreateTable("finance", "ledger")
	table, namespace := finance.Drop(servertest.TableRoute("finance", "ledger")), finance.Drop("/v1/namespaces/finance")
	ops.CLI("hold", namespace, "--reason", "audit")
	finance.CLI("hold", table, "--reason", "mine")
	ops.CLI("restore", namespace)
	assert.Contains(t, order(finance, http.StatusForbidden, table, "unhold", ""), "placed by a catalog admin")
}

func createAt(s *servertest.Server, status int, namespace, name, members, location string) {
	s.Expect(status, http.MethodPost, "/v1/namespaces/"+namespace+"/tables", with(servertest.NewTable(name), fmt.Sprintf(`%s"location": %q`, members, location)))
}

func TestTheFolderOfAStagedCreateIsItsTeams(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, o servertest.Options) {
		const staged = `"stage-create": true, `
		ops, finance, marketing := twoTeams(t, o)
		around := "file://" + ops.Warehouse() + "/reports"
		createAt(finance, http.StatusOK, "finance", "q1", staged, around+"/q1")
		for _, location := range []string{around, around + "/q1", around + "/q1/data"} {
			createAt(marketing, http.StatusForbidden, "marketing", "t", "", location)
			createAt(marketing, http.StatusForbidden, "marketing", "t", staged, location)
		}
		createAt(marketing, http.StatusOK, "marketing", "t", "", around+"/q2")
		createAt(finance, http.StatusOK, "finance", "q1", "", around+"/q1")
	})
}

func TestAPurgedFolderIsItsTeamsWhileItKeepsFilesForAnotherTable(t *testing.T) {
	t.Parallel()
	ops, finance, marketing := twoTeams(t, servertest.Options{})
	purged := func(name string, before func()) (location string) {
		finance.CreateFilled("finance", name, 3)
		route := servertest.TableRoute("finance", name)
		location = servertest.Decode[loaded](t, get(finance, route)).Metadata.Location
		before()
		id := finance.Drop(route + "?purgeRequested=true")
		finance.CLI("purge", id)
		ops.Await(id, ledger.Purged)
		return location
	}
	createAt(marketing, http.StatusOK, "marketing", "a", "", purged("alone", func() {}))
	kept := purged("payroll", func() { finance.CLI("rewind", "finance.payroll", "--to", moment(), "--as", "finance.copy", "--yes") })
	createAt(marketing, http.StatusForbidden, "marketing", "b", "", kept)
}

func TestACopyDoesNotNameASourceOutsideTheCallersGrants(t *testing.T) {
	t.Parallel()
	ops, finance, marketing := twoTeams(t, servertest.Options{})
	finance.CreateTable("finance", "secret")
	before := moment()
	ops.CLI("rewind", "finance.secret", "--to", before, "--as", "marketing.copy", "--yes")
	assert.Contains(t, ops.CLI("history", "marketing.copy"), "created from finance.secret")
	for _, seen := range []string{marketing.CLI("history", "--json"), marketing.CLI("rewind", "--namespace", "marketing", "--to", before, "--dry-run", "--json")} {
		assert.Contains(t, seen, "created from a name outside your grants")
		assert.NotContains(t, seen, "secret")
	}
}

func TestAReportsNotesAreForItsAuthorAndForWhoReadsEverything(t *testing.T) {
	t.Parallel()
	ops, finance, marketing := twoTeams(t, servertest.Options{})
	ops.CreateNamespace("vault")
	ops.CLI("grant", "fin", "admin", "--namespace", "vault")
	ops.CLI("grant", "fin", "admin", "--namespace", "marketing")
	ops.CreateTable("vault", "leads")
	marketing.CreateTable("marketing", "leads")
	id := marketing.Drop(servertest.TableRoute("marketing", "leads"))

	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, ops.URL+"/console/restore",
		strings.NewReader(url.Values{"id": {id}, "revision": {"1"}, "into": {"vault"}}.Encode()))
	require.NoError(t, err)
	req.Header = http.Header{"Authorization": {"Bearer " + finance.Token}, "Content-Type": {"application/x-www-form-urlencoded"}}
	answer, err := http.DefaultTransport.RoundTrip(req)
	require.NoError(t, err)
	require.NoError(t, answer.Body.Close())
	report := answer.Header.Get("Location")
	assert.Contains(t, get(finance, report), "vault")
	assert.Contains(t, get(ops, report), "vault")
	assert.Contains(t, get(marketing, report), "leads")
	assert.False(t, strings.Contains(get(marketing, report), "vault"), "the report names its target")
}

func TestASearchDoesNotMatchARestoredNameThatItHides(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, o servertest.Options) {
		ops, _, marketing := twoTeams(t, o)
		restored := func(name, into, as string) string {
			marketing.CreateTable("marketing", name)
			id := marketing.Drop(servertest.TableRoute("marketing", name))
			order(ops, http.StatusOK, id, "restore", fmt.Sprintf(`{"namespace": [%q], "name": %q}`, into, as))
			return id
		}
		hidden, shown := restored("leads", "finance", "secret"), restored("ads", "marketing", "campaigns")
		const list = "/api/v1/deletions?state=RESTORED&"
		for _, query := range []string{"search=secret", "search=leads+finance", "search=leads*secret"} {
			assert.Contains(t, get(ops, list+query), hidden, query)
			assert.NotContains(t, get(marketing, list+query), hidden, query)
		}
		for query, id := range map[string]string{"search=leads": hidden, "search=" + hidden: hidden, "exclude=*finance.s*": hidden, "search=campaigns": shown} {
			assert.Contains(t, get(marketing, list+query), id, query)
		}
	})
}
