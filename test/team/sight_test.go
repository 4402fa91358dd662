package team_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

func get(s *servertest.Server, path string) string {
	return s.Expect(http.StatusOK, http.MethodGet, path, "").Body
}

func TestUsageSearchesAndReportsHaveOnlyWhatTheCallerMayRead(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, o servertest.Options) {
		ops, finance, marketing := twoTeams(t, o)
		ops.CreateFilled("finance", "secret", 2000)
		ops.CreateFilled("marketing", "leads", 3)
		theirs, own := finance.Drop(servertest.TableRoute("finance", "secret")), marketing.Drop(servertest.TableRoute("marketing", "leads"))

		usage := servertest.Decode[catalog.Usage](t, marketing.CLI("usage", "--json"))
		assert.Equal(t, catalog.Amounts{Deletions: 1, DeletionBytes: 3 * servertest.BytesPerRow}, usage.Total)
		for path, found := range map[string]string{
			"/console/usage": "finance",
			"/api/v1/deletions?name=SECRET&loose=true": "secret",
			"/api/v1/deletions?name=s*t&loose=true":    "secret",
			"/api/v1/deletions?search=" + theirs[:20]:  "secret",
			"/api/v1/changes?name=secret":              "finance",
			"/console/restore?all=true":                "secret",
			"/?namespace=FINANCE":                      "namespace=finance",
		} {
			assert.Contains(t, get(finance, path), found, path)
			assert.NotContains(t, get(marketing, path), found, path)
		}
		assert.NotContains(t, refused(t, marketing, "show", theirs[:20]), "secret")
		assert.NotContains(t, refused(t, marketing, "restore", theirs, own, "--dry-run"), "secret")
		assert.NotContains(t, marketing.Expect(http.StatusForbidden, http.MethodGet, servertest.TableRoute("finance", "secret"), "").Body, theirs)
		assert.Contains(t, marketing.Expect(http.StatusNotFound, http.MethodGet, servertest.TableRoute("marketing", "leads"), "").Body, own)

		finance.CreateTable("finance", "leads")
		plan := func(into string) string {
			steps := servertest.Decode[api.RestorePlan](t, marketing.Expect(http.StatusOK, http.MethodPost, "/api/v1/restore-plan",
				`{"deletion_ids": ["`+own+`"], "replace": true, "into": "`+into+`"}`).Body).Steps
			require.Len(t, steps, 1)
			return strings.ReplaceAll(servertest.JSON(steps), into, "elsewhere")
		}
		assert.Contains(t, plan("finance"), `"outcome":"failed"`)
		assert.Equal(t, plan("absent"), plan("finance"), "a plan does not tell what exists")

		// The report of an admin's restore, which takes one of the tables out of its team's sight.
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, ops.URL+"/console/restore",
			strings.NewReader(url.Values{"id": {theirs, own}, "revision": {"1", "1"}, "into": {"vault"}}.Encode()))
		require.NoError(t, err)
		req.Header = http.Header{"Authorization": {"Bearer " + ops.Token}, "Content-Type": {"application/x-www-form-urlencoded"}}
		ops.CreateNamespace("vault")
		answer, err := http.DefaultTransport.RoundTrip(req)
		require.NoError(t, err)
		require.NoError(t, answer.Body.Close())
		report := answer.Header.Get("Location")
		assert.Contains(t, get(ops, report), "secret")
		assert.Contains(t, get(marketing, report), "leads")
		assert.Contains(t, ops.CLI("show", own), "vault")
		seen := get(marketing, report) + get(marketing, "/console/deletions/"+own) + marketing.CLI("show", own, "--json") +
			marketing.CLI("list", "--state", "restored", "--json") + marketing.CLI("history", "--json") +
			marketing.Expect(http.StatusOK, http.MethodPost, "/api/v1/deletions/"+own+"/restore", "").Body
		assert.NotContains(t, seen, "secret")
		assert.NotContains(t, seen, "vault")
	})
}

func TestTheConsoleOffersWhatAGrantAllows(t *testing.T) {
	t.Parallel()
	ops, finance, marketing := twoTeams(t, servertest.Options{})
	finance.CreateTable("finance", "invoices")
	finance.CLI("grant", "mkt", "reader", "--namespace", "finance")
	id := finance.Drop(servertest.TableRoute("finance", "invoices"))
	for _, action := range []string{"restore", "purge", "hold", "extend", "release"} {
		form := "/console/deletions/" + id + "/" + action
		assert.Contains(t, get(finance, "/console/deletions/"+id), form)
		assert.NotContains(t, get(marketing, "/console/deletions/"+id), form)
	}
	assert.Contains(t, get(ops, "/"), "/console/pause")
	assert.NotContains(t, get(finance, "/"), "/console/pause")

	page := get(finance, "/console/catalog?namespace=finance")
	assert.Regexp(t, `(?s)granted reader to token:mkt.*/console/rewind\?namespace=finance&amp;to=`, page, "a rewind reaches back past a change of grants")
	assert.NotContains(t, get(marketing, "/console/catalog?namespace=finance"), "/console/rewind")
}

func TestANestedGrantAsClientsReachIt(t *testing.T) {
	t.Parallel()
	ops := servertest.StartWithTokens(t, servertest.Options{})
	ops.CreateNamespace("finance", "secret")
	eu := granted(ops, "eu", "writer", "finance.eu")
	eu.CreateNamespace("finance", "eu", "de")
	eu.CreateTable("finance\x1feu\x1fde", "vat")
	assert.JSONEq(t, `{"namespaces": [["finance", "eu"]], "next-page-token": null}`, get(eu, "/v1/namespaces?parent=finance"))
	assert.Contains(t, get(eu, "/v1/namespaces?parent=finance%251Feu"), `"de"`, "as PyIceberg escapes it")
	eu.Expect(http.StatusForbidden, http.MethodGet, "/v1/namespaces?parent=finance%1Fsecret", "")
	eu.Expect(http.StatusForbidden, http.MethodPost, "/v1/namespaces", `{"namespace": ["finance", "europe"]}`)
	eu.Expect(http.StatusForbidden, http.MethodPost, "/v1/namespaces", `{"namespace": ["finance.eu"]}`)
}

func TestGrantsNeverCoverMail(t *testing.T) {
	t.Parallel()
	k, user := jamestest.Open(t, "3.8"), jamestest.NewUser()
	k.Fill(k.CreateMailbox(user, "Work"), 1, jamestest.Mail{})
	ops := servertest.StartWithTokens(t, servertest.Options{Args: []string{"--cassandra", k.Host, "--keyspace", k.Name, "--mail-settle", "0"}})
	namesake := granted(ops, "namesake", "admin", `"`+user+`"`)
	ops.Expect(http.StatusOK, http.MethodPost, "/api/v1/mail/delete-mailbox", `{"user": "`+user+`", "mailbox": "Work"}`)
	id := string(servertest.Decode[api.Deletions](t, get(ops, "/api/v1/deletions")).Deletions[0].ID)

	hold := servertest.JSON(api.HoldRequest{Namespace: `"` + user + `"`, Reason: "audit"})
	namesake.Expect(http.StatusNotFound, http.MethodPost, "/api/v1/holds", hold)
	ops.Expect(http.StatusOK, http.MethodPost, "/api/v1/holds", hold)
	namesake.Expect(http.StatusNotFound, http.MethodPost, "/api/v1/holds/end", hold)
	for _, s := range []*servertest.Server{namesake, ops.As(ops.NewToken("etl", "writer"))} {
		for _, path := range []string{"/api/v1/deletions", "/api/v1/events", "/api/v1/holds", "/", "/console/holds"} {
			assert.Regexp(t, id+"|audit<|\"audit\"", get(ops, path), path)
			assert.NotRegexp(t, id+"|audit<|\"audit\"", get(s, path), path)
		}
		s.Expect(http.StatusForbidden, http.MethodGet, "/api/v1/deletions/"+id, "")
		for _, action := range []string{"restore", "purge", "release"} {
			s.Expect(http.StatusForbidden, http.MethodPost, "/api/v1/deletions/"+id+"/"+action, "")
		}
	}
	assert.Equal(t, ledger.Deleted, ops.Deletion(id).State)
}
