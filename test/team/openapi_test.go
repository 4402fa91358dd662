package team_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// A contract makes requests, and holds each and its answer against the server's OpenAPI document.
type contract struct {
	*servertest.Server
	t   *testing.T
	mux *http.ServeMux
	// routes has each operation by its pattern, and untried those that have not yet succeeded.
	routes  map[string]*routers.Route
	untried map[string]bool
}

func newContract(t *testing.T, s *servertest.Server, mail bool) *contract {
	doc, err := openapi3.NewLoader().LoadFromData([]byte(s.Expect(http.StatusOK, http.MethodGet, "/api/v1/openapi.yaml", "").Body))
	require.NoError(t, err)
	require.NoError(t, doc.Validate(t.Context()))
	for _, schema := range doc.Components.Schemas {
		forbidUndocumented(schema.Value)
	}
	c := &contract{s, t, http.NewServeMux(), map[string]*routers.Route{}, map[string]bool{}}
	for path, item := range doc.Paths.Map() {
		for method, op := range item.Operations() {
			pattern := method + " " + path
			c.routes[pattern] = &routers.Route{Spec: doc, Path: path, PathItem: item, Method: method, Operation: op}
			c.mux.HandleFunc(pattern, func(http.ResponseWriter, *http.Request) {})
			if (op.Tags[0] == "mail") == mail {
				c.untried[pattern] = true
			}
		}
	}
	t.Cleanup(func() { assert.Empty(t, c.untried, "operations that the test has not tried") })
	return c
}

func forbidUndocumented(s *openapi3.Schema) {
	if s.Items != nil {
		forbidUndocumented(s.Items.Value)
	}
	for _, property := range s.Properties {
		s.AdditionalProperties.Has = new(false)
		forbidUndocumented(property.Value)
	}
}

// call takes a method and what follows /api/v1 in a path, and returns the answer's body.
func (c *contract) call(status int, line, body string) string {
	c.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	answer := c.Expect(status, method, "/api/v1"+path, body)
	req := httptest.NewRequest(method, "/api/v1"+path, strings.NewReader(body))
	req.Header.Set("Content-Type", "application/json")
	c.mux.ServeHTTP(httptest.NewRecorder(), req)
	require.Contains(c.t, c.routes, req.Pattern, line)
	options := &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, IncludeResponseStatus: true}
	in := &openapi3filter.RequestValidationInput{Request: req, Route: c.routes[req.Pattern], PathParams: map[string]string{}, Options: options}
	for _, name := range placeholder.FindAllString(req.Pattern, -1) {
		name = strings.Trim(name, "{}")
		in.PathParams[name] = req.PathValue(name)
	}
	if status < http.StatusBadRequest {
		assert.NoError(c.t, openapi3filter.ValidateRequest(c.t.Context(), in), line)
		assert.NotNil(c.t, in.Route.Operation.Responses.Status(status), line)
		delete(c.untried, req.Pattern)
	}
	assert.NoError(c.t, openapi3filter.ValidateResponse(c.t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: in, Status: status, Header: answer.Header, Body: io.NopCloser(strings.NewReader(answer.Body)), Options: options,
	}), line)
	return answer.Body
}

func TestOpenAPIDescribesTheServer(t *testing.T) {
	t.Parallel()
	c := newContract(t, servertest.StartWithTokens(t, servertest.Options{Args: deadLetters(t)}), false)
	documented, actual := map[string]need{}, map[string]need{}
	for pattern, route := range c.routes {
		documented[pattern] = need{web.Role(route.Operation.Extensions["x-role"].(string)), route.Operation.Extensions["x-grants"] == true}
	}
	for pattern, needed := range served(t, storage.Own) {
		if strings.Contains(pattern, " /api/") {
			actual[pattern] = needed
		}
	}
	assert.Equal(t, actual, documented)

	c.CreateNamespace("sales")
	c.CreateTable("sales", "orders")
	c.call(200, "PATCH /namespaces/sales/tables/orders", `{"owner": "etl", "add_tags": ["gold"], "remove_tags": ["old"]}`)
	c.call(200, "GET /namespaces/sales/tables/orders", "")
	changes := c.call(200, "GET /changes?namespace=sales&name=orders&actor=ops&since=1h&until=2126-01-01&operation=owner&destructive=false&page_size=1", "")
	before := `{"namespace": ["sales"], "name": "orders", "before": "` + servertest.Decode[api.Changes](t, changes).Changes[0].ID + `"`
	c.call(200, "POST /rewind", before+`, "dry_run": true}`)
	c.call(412, "POST /rewind", before+`, "plan_token": "another"}`)
	c.call(200, "POST /rewind", before+`, "as": {"name": "earlier"}}`)
	c.call(410, "POST /rewind", `{"namespace": ["sales"], "to": "30d"}`)
	c.call(200, "POST /namespaces/sales/tables/orders/adopt", "")
	c.call(200, "POST /repair", `{"namespace": ["sales"], "name": "orders", "dry_run": false}`)
	c.call(200, "POST /vacuum", `{"namespace": ["sales"], "dry_run": true}`)
	vacuum := servertest.Decode[api.Vacuums](t, c.call(200, "POST /vacuum", `{"namespace": ["sales"], "name": "orders", "now": true}`))
	c.Await(string(vacuum.Tables[0].Deletion.ID), ledger.Purged)
	c.call(200, "POST /namespaces/sales/adopt", `{"dry_run": true}`)
	orders := servertest.Decode[api.Refresh](t, c.CLI("table", "show", "sales.orders", "--json"))
	c.call(200, "POST /namespaces/sales/tables/orders/refresh", servertest.JSON(orders))
	c.call(200, "PUT /policy/rules", `{"namespace": "sales", "name": "*", "entity_type": "table", "retention": "36h", "purge_files": "requested"}`)
	c.call(200, "GET /policy", "")
	c.call(200, "GET /policy/terms?namespace=sales&name=orders", "")
	c.call(200, "DELETE /policy/rules?namespace=sales&entity_type=table", "")

	first := "/deletions/" + c.Drop(servertest.TableRoute("sales", "orders"))
	for _, part := range []string{"", "/events", "/plan?files=true", "/recoverability"} {
		c.call(200, "GET "+first+part, "")
	}
	c.call(200, "POST "+first+"/hold", `{"reason": "case 17"}`)
	c.call(409, "POST "+first+"/purge", "")
	c.call(200, "POST "+first+"/unhold", "")
	c.call(200, "POST /holds", `{"namespace": "sales", "reason": "case 18"}`)
	c.call(200, "GET /holds", "")
	c.call(200, "GET "+first, "")
	c.call(200, "POST /holds/end", `{"namespace": "sales"}`)
	c.call(200, "POST "+first+"/extend", `{"by": "7d", "reason": "holidays"}`)
	c.call(200, "POST "+first+"/release", "")
	require.Eventually(t, func() bool { return strings.Contains(c.call(200, "GET /dead-letters", ""), "webhook") }, time.Minute, 50*time.Millisecond)
	c.call(200, "POST "+first+"/retry", "")
	c.CreateTable("sales", "orders")
	c.Expect(http.StatusPreconditionFailed, http.MethodPost, "/api/v1"+first+"/restore", "", "If-Match", `"1"`)
	c.call(409, "POST "+first+"/restore", "")
	assert.Contains(t, c.call(200, "POST /restore-plan", `{"filter": {"namespace": ["sales"]}, "pick": "oldest", "replace": true}`), "replaces")
	assert.Contains(t, c.call(200, "GET /deletions?namespace=Sales&loose=true&exclude=tmp*", ""), "suggestions")
	assert.Contains(t, c.call(200, "GET /usage?namespace=sales", ""), "sales")
	c.call(200, "POST "+first+"/restore", `{"name": "orders", "namespace": ["sales"], "force": true, "replace": true}`)

	second := c.Drop(servertest.TableRoute("sales", "orders"))
	c.call(202, "POST /deletions/"+second+"/purge", `{"files": false, "reason": "asked for"}`)
	c.Await(second, ledger.Purged)
	c.call(410, "POST /deletions/"+second+"/restore", "")
	c.call(200, "GET /deletions/"+second+"/files", "")
	c.call(200, "GET /check", "")
	c.call(200, "GET /check?storage=true", "")
	c.CreateTable("sales", "behind")
	file := strings.TrimPrefix(servertest.Decode[catalog.Entry](t, c.call(200, "GET /namespaces/sales/tables/behind", "")).MetadataFile, "file://")
	require.NoError(t, os.Link(file, strings.Replace(file, "/00000-", "/00001-", 1)))
	assert.Contains(t, c.call(200, "POST /reconcile", `{"dry_run": true, "only": []}`), "newer_version")
	c.call(202, "POST /deletions/"+second+"/purge", `{"files": true}`)
	c.call(200, "GET /deletions?state=PURGED&state=RESTORED&entity_type=table&namespace=sales&name=orders&search=ORD&deleted_by=ops&since=1h&until=2126-01-01", "")
	c.call(200, "GET /deletions?page_size=1", "")
	c.call(200, "GET /events?event_type=PURGED&actor=ops&deletion_id="+second, "")
	c.call(200, "GET /events", "")
	c.call(200, "GET /changes", "")
	c.call(400, "GET /deletions/orders", "")

	c.call(200, "POST /pause", `{"reason": "drill"}`)
	c.call(200, "GET /status", "")
	c.call(200, "POST /resume", "")
	c.call(200, "POST /dead-letters/retry", "")
	c.call(200, "GET /openapi.yaml", "")
	c.call(200, "GET /whoami", "")
	c.call(201, "POST /tokens", `{"name": "etl", "role": "writer", "expires_in": "90d"}`)
	c.call(200, "DELETE /tokens/etl", "")
	c.call(200, "GET /tokens", "")
	c.call(201, "POST /tokens", `{"name": "team", "role": "none"}`)
	c.call(200, "POST /grants", `{"who": "team", "role": "reader", "namespace": "sales", "name": "o*"}`)
	assert.Contains(t, c.call(200, "POST /grants", `{"who": "team", "role": "writer", "namespace": "sales", "name": "o*"}`), "replaced_role")
	assert.Contains(t, c.call(200, "GET /grants?who=team&namespace=sales", ""), "token:team")
	c.call(200, "POST /grants/revoke", `{"who": "team", "namespace": "sales", "name": "o*"}`)
	c.call(200, "GET /changes?operation=grant&operation=revoke", "")
	c.call(200, "PUT /policy/rules", `{"namespace": "sales", "protect": "on"}`)
}

func TestOpenAPIDescribesMail(t *testing.T) {
	t.Parallel()
	k, user := jamestest.Open(t, "3.8"), jamestest.NewUser()
	for _, name := range []string{"INBOX", "Work"} {
		k.Fill(k.CreateMailbox(user, name), 2, jamestest.Mail{Attachments: 1})
	}
	dead := k.CreateMailbox(user, "Dead")
	k.Append(dead, jamestest.Mail{})
	k.Unlink(dead)
	s := servertest.StartWithTokens(t, servertest.Options{Args: []string{"--cassandra", k.Host, "--keyspace", k.Name, "--mail-settle", "0"}})
	c, who := newContract(t, s, true), `{"user": "`+user+`"`

	c.call(200, "GET /mail/mailboxes?user="+user, "")
	c.call(200, "GET /mail/messages?mailbox=INBOX&page_size=1&user="+user, "")
	c.call(200, "POST /mail/check", `{"min_age": "0"}`)
	c.call(200, "POST /mail/sweep", `{"min_age": "0"}`)
	c.call(200, "POST /mail/gc", `{"dry_run": true}`)
	c.call(200, "POST /mail/delete-messages", who+`, "mailbox": "INBOX", "uids": [1]}`)
	id := string(servertest.Decode[ledger.Record](t, c.call(200, "POST /mail/delete-mailbox", who+`, "mailbox": "Work"}`)).ID)
	c.call(200, "GET /deletions/"+id, "")

	reader := s.As(s.NewToken("analyst", "reader"))
	reader.Expect(http.StatusForbidden, http.MethodGet, "/api/v1/deletions/"+id, "")
	for _, path := range []string{"/api/v1/deletions", "/api/v1/deletions?entity_type=mailbox", "/api/v1/events", "/"} {
		assert.NotContains(t, reader.Expect(http.StatusOK, http.MethodGet, path, "").Body, id, "only an admin sees mail")
	}

	c.call(200, "POST /mail/delete-user", who+"}")
	c.call(202, "POST /mail/erase-user", who+"}")
	for _, r := range strings.Fields(s.CLI("list", "--quiet", "--type", "mailbox,message,mail_user")) {
		s.Await(r, ledger.Purged)
	}
	c.call(200, "GET /deletions", "")
}

// A parameter that is ignored could turn a dry run into a purge.
func TestUnknownParametersAreRefused(t *testing.T) {
	t.Parallel()
	k := jamestest.Open(t, "3.8")
	s := servertest.Start(t, servertest.Options{Args: []string{"--cassandra", k.Host, "--keyspace", k.Name}})
	s.CreateNamespace("sales")
	id := s.Drop("/v1/namespaces/sales")
	for pattern := range served(t, storage.Own) {
		if strings.Contains(pattern, " /api/") && !strings.HasSuffix(pattern, ".yaml") {
			method, path := request(strings.ReplaceAll(pattern, "{id}", id))
			r, err := s.Send(method, path+"?dry_run=true", "")
			require.NoError(t, err)
			assert.Regexp(t, `dry_run.*"code":400`, r.Body, pattern)
		}
	}
}
