package team_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// everyRoute has a line for each route: the role that it needs, where it needs it, the status that a caller
// who has it gets, the route, and then a query or a body. Each request is about something in the namespace finance.
//
// The places are the fields of a [caller]. A list also shows the table t_payroll to exactly those who may read it.
// The words in capitals stand for things that are made for each request: see [trial.fill].
const everyRoute = `
reader list      200 GET /api/v1/deletions
reader list      200 GET /api/v1/events
reader list      200 GET /api/v1/changes
reader list      200 GET /api/v1/holds
reader list      200 GET /api/v1/policy
reader list      200 GET /{$}
reader list      200 GET /console/
reader list      200 POST /api/v1/restore-plan {"filter": {"search": ["payroll"]}}

anyone catalog   200 GET /healthz
anyone catalog   200 GET /readyz
anyone catalog   200 GET /api/v1/openapi.yaml
anyone catalog   400 POST /v1/oauth/tokens
anyone catalog   0   POST /console/sign-in
anyone catalog   0   POST /console/sign-out
anyone catalog   404 GET /console/assets/{name}
anyone catalog   0   GET /console/oidc/start
anyone catalog   0   GET /console/oidc/callback
none   anywhere  200 GET /api/v1/whoami
none   anywhere  200 GET /api/v1/grants

reader anywhere  200 GET /v1/config
reader anywhere  200 GET /v1/namespaces
reader anywhere  200 GET /console/holds
reader anywhere  200 GET /api/v1/usage
reader anywhere  200 GET /console/usage
reader anywhere  404 GET /console/restores/{report}
reader catalog   200 GET /metrics
reader catalog   200 GET /api/v1/status
reader within    200 GET /v1/namespaces/{namespace}
reader within    204 HEAD /v1/namespaces/{namespace}
reader within    200 GET /v1/namespaces/{namespace}/tables
reader within    200 GET /v1/namespaces/{namespace}/views
reader table     200 GET /v1/namespaces/{namespace}/tables/{table}
reader table     204 HEAD /v1/namespaces/{namespace}/tables/{table}
reader table     204 POST /v1/namespaces/{namespace}/tables/{table}/metrics {"report-type": "scan-report"}
reader table     200 GET /v1/namespaces/{namespace}/views/{view}
reader table     204 HEAD /v1/namespaces/{namespace}/views/{view}
reader table     200 GET /api/v1/namespaces/{namespace}/tables/{table}
reader table     200 GET /api/v1/policy/terms ?namespace=finance&name=FREE
reader table     200 GET /api/v1/deletions/{id}
reader table     200 GET /api/v1/deletions/{id}/events
reader table     200 GET /api/v1/deletions/{id}/plan
reader table     409 GET /api/v1/deletions/{id}/files
reader table     200 GET /api/v1/deletions/{id}/recoverability
reader table     200 GET /console/catalog ?namespace=finance&name=TABLE
reader table     200 GET /console/deletions/{id}
reader table     200 GET /console/deletions/{id}/plan
reader table     200 GET /console/deletions/{id}/recoverability

writer namespace 200 POST /v1/namespaces {"namespace": ["finance", "FREE"]}
writer namespace 409 DELETE /v1/namespaces/{namespace}
writer namespace 200 POST /v1/namespaces/{namespace}/properties {"updates": {"comment": "FREE"}}
writer table     200 POST /v1/namespaces/{namespace}/tables NEW_ENTITY
writer table     200 POST /v1/namespaces/{namespace}/views NEW_ENTITY
writer table     200 POST /v1/namespaces/{namespace}/register {"name": "FREE", "metadata-location": "METADATA"}
writer table     400 POST /v1/namespaces/{namespace}/register-view {"name": "FREE", "metadata-location": "METADATA"}
writer table     200 POST /v1/namespaces/{namespace}/tables/{table} {COMMIT}
writer table     200 POST /v1/namespaces/{namespace}/views/{view} {COMMIT}
writer table     204 POST /v1/transactions/commit {"table-changes": [{"identifier": {"namespace": ["finance"], "name": "TABLE"}, COMMIT}]}
writer table     204 DELETE /v1/namespaces/{namespace}/tables/{table}
writer table     204 DELETE /v1/namespaces/{namespace}/views/{view}
writer table     200 POST /v1/namespaces/{namespace}/tables/{table}/unregister
writer table     204 POST /v1/tables/rename {"source": {"namespace": ["finance"], "name": "TABLE"}, "destination": {"namespace": ["finance"], "name": "FREE"}}
writer table     204 POST /v1/views/rename {"source": {"namespace": ["finance"], "name": "VIEW"}, "destination": {"namespace": ["finance"], "name": "FREE"}}
writer table     200 PATCH /api/v1/namespaces/{namespace}/tables/{table} {"add_tags": ["gold"]}
writer table     200 POST /api/v1/namespaces/{namespace}/tables/{table}/refresh {"metadata_location": "METADATA"}
writer table     200 POST /api/v1/deletions/{id}/restore
writer table     200 POST /api/v1/deletions/{id}/release
writer table     200 POST /api/v1/rewind {"namespace": ["finance"], "name": "TABLE", "to": "NOW"}
writer table     200 POST /api/v1/repair {"namespace": ["finance"], "name": "TABLE"}
writer table     200 GET /console/rewind ?namespace=finance&name=TABLE&to=NOW
writer table     412 POST /console/rewind namespace=finance&name=TABLE&to=NOW&plan=another
writer table     200 GET /console/restore ?id=DELETION
writer table     200 POST /console/restore id=DELETION&revision=1
writer table     200 POST /console/deletions/{id}/restore revision=1
writer table     200 POST /console/deletions/{id}/release revision=1

admin  table     202 POST /api/v1/deletions/{id}/purge
admin  table     200 POST /api/v1/deletions/{id}/hold {"reason": "audit"}
admin  table     200 POST /api/v1/deletions/{id}/unhold
admin  table     200 POST /api/v1/deletions/{id}/extend {"by": "1d"}
admin  table     409 POST /api/v1/deletions/{id}/retry
admin  table     200 POST /api/v1/vacuum {"namespace": ["finance"], "name": "TABLE", "dry_run": true}
admin  table     200 GET /console/deletions/{id}/purge
admin  table     200 POST /console/deletions/{id}/purge revision=1&id=DELETION&confirm=TABLE
admin  table     200 POST /console/deletions/{id}/hold revision=1&reason=audit
admin  table     200 POST /console/deletions/{id}/unhold revision=1
admin  table     200 POST /console/deletions/{id}/extend revision=1&by=1d
admin  table     409 POST /console/deletions/{id}/retry revision=1
admin  namespace 200 POST /api/v1/holds {"namespace": "NESTED", "reason": "audit"}
admin  namespace 404 POST /api/v1/holds/end {"namespace": "NESTED"}
admin  namespace 200 POST /console/holds namespace=NESTED&reason=audit
admin  namespace 404 POST /console/holds/end namespace=NESTED
admin  namespace 200 POST /api/v1/grants {"who": "FREE", "role": "reader", "namespace": "finance"}
admin  namespace 404 POST /api/v1/grants/revoke {"who": "FREE", "namespace": "finance"}

admin  catalog   200 POST /api/v1/pause {"reason": "audit"}
admin  catalog   200 POST /api/v1/resume
admin  catalog   200 GET /console/pause
admin  catalog   200 POST /console/pause reason=audit
admin  catalog   200 POST /console/resume
admin  catalog   200 GET /api/v1/check
admin  catalog   200 POST /api/v1/reconcile {"dry_run": true}
admin  catalog   200 GET /api/v1/dead-letters
admin  catalog   200 POST /api/v1/dead-letters/retry
admin  catalog   200 PUT /api/v1/policy/rules {"namespace": "finance", "retention": "1d"}
admin  catalog   200 DELETE /api/v1/policy/rules ?namespace=finance
admin  catalog   200 POST /api/v1/namespaces/{namespace}/tables/{table}/adopt
admin  catalog   200 POST /api/v1/namespaces/{namespace}/adopt {"dry_run": true}
admin  catalog   200 GET /api/v1/tokens
admin  catalog   201 POST /api/v1/tokens {"name": "FREE", "role": "none"}
admin  catalog   404 DELETE /api/v1/tokens/{token}
admin  catalog   409 GET /api/v1/mail/mailboxes
admin  catalog   409 GET /api/v1/mail/messages
admin  catalog   409 POST /api/v1/mail/delete-mailbox
admin  catalog   409 POST /api/v1/mail/delete-messages
admin  catalog   409 POST /api/v1/mail/delete-user
admin  catalog   409 POST /api/v1/mail/erase-user
admin  catalog   409 POST /api/v1/mail/check
admin  catalog   409 POST /api/v1/mail/sweep
admin  catalog   409 POST /api/v1/mail/gc
`

// The routes that --s3-access adds. A route's first line has the least that it needs.
const (
	vendRoutes = `
reader table 200 GET /v1/namespaces/{namespace}/tables/{table}/credentials
`
	signRoutes = `
reader table 200 POST /v1/namespaces/{namespace}/tables/{table}/sign {"method": "GET", "uri": "ENDPOINT/BUCKET/KEY"}
writer table 200 POST /v1/namespaces/{namespace}/tables/{table}/sign {"method": "PUT", "uri": "ENDPOINT/BUCKET/KEY"}
writer table 200 POST /v1/namespaces/{namespace}/tables/{table}/sign {"method": "DELETE", "uri": "ENDPOINT/BUCKET/KEY"}
writer table 204 DELETE /v1/namespaces/{namespace}/tables/{table}/files ?bucket=BUCKET&key=KEY
writer table 200 POST /v1/namespaces/{namespace}/tables/{table}/files ?bucket=BUCKET <Delete><Object><Key>KEY</Key></Object></Delete>
`
)

// A line is one of those in [everyRoute].
type line struct {
	least                   web.Role
	place, pattern, request string
	status                  int
}

func readLines(t *testing.T, table string) (all []line) {
	for text := range strings.Lines(table) {
		if f := strings.Fields(text); len(f) > 0 {
			status, err := strconv.Atoi(f[2])
			require.NoError(t, err)
			all = append(all, line{web.Role(f[0]), f[1], f[3] + " " + f[4], strings.Join(f[3:], " "), status})
		}
	}
	return all
}

// A caller has a role in each of some places.
type caller struct {
	name, token string
	// namespace is all of finance, table its tables whose names start with t, and within some part of it.
	catalog, namespace, table, within, anywhere web.Role
}

func (c caller) roleAt(place string) web.Role {
	return map[string]web.Role{"catalog": c.catalog, "namespace": c.namespace, "table": c.table, "within": c.within, "anywhere": c.anywhere, "list": c.anywhere}[place]
}

// everyCaller starts a server, and returns it with one caller of each kind.
func everyCaller(t *testing.T, o servertest.Options) (*servertest.Server, []caller) {
	key := newKey(t)
	provider := &oidctest.Server{Algorithms: []string{oidc.ES256}, PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "k", Algorithm: oidc.ES256}}}
	mux := http.NewServeMux()
	mux.Handle("/", provider)
	mux.HandleFunc("/auth", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<h1>The provider's sign-in</h1>") })
	site := httptest.NewUnstartedServer(mux)
	provider.SetIssuer("http://" + site.Listener.Addr().String())
	site.Start()
	t.Cleanup(site.Close)
	jwt := func(subject, group string) string {
		return oidctest.SignIDToken(key, "k", oidc.ES256, fmt.Sprintf(`{"iss": %q, "aud": "reprieve", "exp": %d, "sub": %q, "groups": ["staff", %q]}`,
			site.URL, time.Now().Add(time.Hour).Unix(), subject, group))
	}
	o.Args = append(o.Args, "--auth", "tokens,oidc", "--oidc-issuer", site.URL, "--oidc-audience", "reprieve", "--oidc-console-client", "console")
	s := servertest.Start(t, o)
	s.Token = s.NewToken("ops", "admin")

	all := []caller{{name: "stranger"}, {name: "idle", token: s.NewToken("idle", "none"), anywhere: web.None}}
	for _, r := range []web.Role{web.Reader, web.Writer, web.Admin} {
		role := string(r)
		all = append(all,
			caller{role, s.NewToken(role, role), r, r, r, r, r},
			caller{"in-" + role, granted(s, "in-"+role, role, "finance").Token, "", r, r, r, r})
	}
	s.CLI("grant", "group:accounts", "writer", "--namespace", "finance")
	s.CLI("grant", "subject:ana", "reader", "--namespace", "finance")
	return s, append(all,
		caller{name: "outside", token: granted(s, "outside", "admin", "marketing").Token, anywhere: web.Admin},
		caller{name: "nested", token: granted(s, "nested", "admin", "finance.eu").Token, within: web.Admin, anywhere: web.Admin},
		caller{name: "mismatch", token: granted(s, "mismatch", "admin", "finance", "--name", "z*").Token, within: web.Admin, anywhere: web.Admin},
		caller{"match", granted(s, "match", "admin", "finance", "--name", "t*").Token, "", "", web.Admin, web.Admin, web.Admin},
		caller{"bo", jwt("bo", "accounts"), "", web.Writer, web.Writer, web.Writer, web.Writer},
		caller{"ana", jwt("ana", "Accounts"), "", web.Reader, web.Reader, web.Reader, web.Reader},
		caller{name: "namesake", token: jwt("in-admin", "in-admin")},
	)
}

// A trial makes what requests are about.
type trial struct {
	*servertest.Server
	t      *testing.T
	bucket testserver.S3
	made   int
}

// fill replaces the placeholders in a request with new things, of which owner owns the tables.
func (tr *trial) fill(request, owner string) string {
	name := func() string { tr.made++; return fmt.Sprint("t", tr.made) }
	request = strings.NewReplacer("{namespace}", "finance", "{table}", "TABLE", "{view}", "VIEW", "{id}", "DELETION", "{$}", "").Replace(request)
	table, created := name(), ""
	if slices.ContainsFunc([]string{"TABLE", "DELETION", "METADATA"}, func(word string) bool { return strings.Contains(request, word) }) {
		created = tr.CreateTable("finance", table).Body
		tr.Expect(http.StatusOK, http.MethodPatch, "/api/v1/namespaces/finance/tables/"+table, `{"owner": "`+owner+`"}`)
	}
	for word, value := range map[string]func() string{
		"FREE":     name,
		"TABLE":    func() string { return table },
		"DELETION": func() string { return tr.Drop(servertest.TableRoute("finance", table)) },
		"METADATA": func() string { return servertest.Decode[loaded](tr.t, created).MetadataFile },
		"ENDPOINT": func() string { return tr.bucket.Endpoint },
		"BUCKET":   func() string { return tr.bucket.Bucket },
		"KEY": func() string {
			return strings.TrimPrefix(servertest.Decode[loaded](tr.t, created).Metadata.Location, "s3://"+tr.bucket.Bucket+"/") + "/data/a.parquet"
		},
		"NEW_ENTITY": func() string { return newView(name()) },
		"COMMIT":     func() string { return setProperty },
		"NOW":        func() string { return time.Now().Add(time.Second).UTC().Format(time.RFC3339Nano) },
		"NESTED":     func() string { n := name(); tr.CreateNamespace("finance", n); return "finance." + n },
		"VIEW": func() string {
			view := name()
			tr.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces/finance/views", newView(view))
			return view
		},
	} {
		if strings.Contains(request, word) {
			request = strings.ReplaceAll(request, word, value())
		}
	}
	return request
}

// send makes a request that is a method, a path, and perhaps a query, a body or both.
func (tr *trial) send(token, request string) servertest.Response {
	parts, headers := append(strings.SplitN(request, " ", 3), ""), []string{}
	method, path, body := parts[0], placeholder.ReplaceAllString(parts[1], "nothing"), parts[2]
	if strings.HasPrefix(body, "?") {
		path, body, _ = strings.Cut(path+body, " ")
	} else if strings.HasPrefix(path, "/console/") {
		headers = []string{"Content-Type", "application/x-www-form-urlencoded"}
	}
	r, err := tr.As(token).Send(method, path, body, headers...)
	require.NoError(tr.t, err)
	return r
}

func TestEveryRouteIsListed(t *testing.T) {
	t.Parallel()
	for access, more := range map[storage.Access]string{storage.Own: "", storage.Vend: vendRoutes, storage.Sign: signRoutes} {
		listed := map[string]need{}
		for _, l := range slices.Backward(readLines(t, everyRoute+more)) {
			listed[l.pattern] = need{l.least, l.place != "catalog"}
		}
		routes := served(t, access)
		require.ElementsMatch(t, slices.Collect(maps.Keys(routes)), slices.Collect(maps.Keys(listed)), "list every route in everyRoute")
		assert.Equal(t, routes, listed)
	}
}

func TestEveryRouteAsEveryCaller(t *testing.T) {
	t.Parallel()
	inBucket := func(t *testing.T, b testserver.S3, access, table string) {
		tryRoutes(t, table, b, servertest.Options{Env: b.Env(), Args: []string{
			"--warehouse", "s3://" + b.Bucket + "/lake", "--s3-endpoint", b.Endpoint, "--s3-path-style", "--s3-access", access,
		}})
	}
	t.Run("own", func(t *testing.T) { tryRoutes(t, everyRoute, testserver.S3{}, servertest.Options{}) })
	t.Run("vend", func(t *testing.T) { inBucket(t, testserver.BucketWithSTS(t), "vend", vendRoutes) })
	t.Run("sign", func(t *testing.T) { inBucket(t, testserver.Bucket(t), "sign", signRoutes) })
}

func tryRoutes(t *testing.T, table string, b testserver.S3, o servertest.Options) {
	s, callers := everyCaller(t, o)
	tr := &trial{Server: s, t: t, bucket: b}
	s.CreateNamespace("finance")
	s.CreateTable("finance", "t_payroll")
	s.CLI("hold", s.Drop(servertest.TableRoute("finance", "t_payroll")), "--reason", "audit")
	s.CLI("policy", "set", "--namespace", "finance", "--name", "t_payroll", "--retention", "30d")

	for _, l := range readLines(t, table) {
		forbidden := tr.fill(l.request, "ops")
		for _, c := range callers {
			var r servertest.Response
			about := fmt.Sprintf("%s as %s", l.request, c.name)
			switch {
			case l.status == 0: // each leads to a page, if only that for signing in
				r = tr.send(c.token, l.request)
				assert.Contains(t, r.Body, "<h1>", about)
				continue
			case l.least == web.Anyone || c.roleAt(l.place).Includes(l.least):
				r = tr.send(c.token, tr.fill(l.request, c.name))
				assert.Equal(t, l.status, r.Status, "%s: %.300s", about, r.Body)
			case c.token == "":
				r = tr.send(c.token, forbidden)
				assert.Equal(t, http.StatusUnauthorized, r.Status, about)
			default:
				r = tr.send(c.token, forbidden)
				assert.Equal(t, http.StatusForbidden, r.Status, "%s: %.300s", about, r.Body)
			}
			if reads := c.table.Includes(web.Reader); l.place == "list" || !reads {
				assert.Equal(t, reads, strings.Contains(r.Body, "t_payroll"), "whether %s shows t_payroll", about)
			}
		}
	}
}
