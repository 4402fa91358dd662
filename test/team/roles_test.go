// Package team_test drives the built server as a team does: signed in, with roles, and watched.
package team_test

import (
	"log/slog"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/server"
	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// needs lists every route under the least role that may call it.
var needs = map[web.Role]string{
	web.Anyone: `
		GET /healthz
		GET /readyz
		GET /api/v1/openapi.yaml
		POST /v1/oauth/tokens
		POST /console/sign-in
		POST /console/sign-out
		GET /console/assets/{name}`,
	web.Reader: `
		GET /metrics
		GET /v1/config
		GET /v1/namespaces
		GET /v1/namespaces/{namespace}
		HEAD /v1/namespaces/{namespace}
		GET /v1/namespaces/{namespace}/tables
		GET /v1/namespaces/{namespace}/tables/{table}
		HEAD /v1/namespaces/{namespace}/tables/{table}
		POST /v1/namespaces/{namespace}/tables/{table}/metrics
		GET /v1/namespaces/{namespace}/views
		GET /v1/namespaces/{namespace}/views/{view}
		HEAD /v1/namespaces/{namespace}/views/{view}
		GET /api/v1/whoami
		GET /api/v1/status
		GET /api/v1/policy
		GET /api/v1/policy/terms
		GET /api/v1/events
		GET /api/v1/changes
		GET /console/catalog
		GET /api/v1/holds
		GET /api/v1/usage
		POST /api/v1/restore-plan
		GET /console/
		GET /console/usage
		GET /console/restores/{report}
		GET /api/v1/deletions
		GET /api/v1/deletions/{id}
		GET /api/v1/deletions/{id}/events
		GET /api/v1/deletions/{id}/files
		GET /api/v1/deletions/{id}/plan
		GET /api/v1/deletions/{id}/recoverability
		GET /api/v1/namespaces/{namespace}/tables/{table}
		GET /{$}
		GET /console/holds
		GET /console/deletions/{id}
		GET /console/deletions/{id}/plan
		GET /console/deletions/{id}/recoverability`,
	web.Writer: `
		POST /v1/namespaces
		DELETE /v1/namespaces/{namespace}
		POST /v1/namespaces/{namespace}/properties
		POST /v1/namespaces/{namespace}/tables
		POST /v1/namespaces/{namespace}/register
		POST /v1/namespaces/{namespace}/tables/{table}
		DELETE /v1/namespaces/{namespace}/tables/{table}
		POST /v1/namespaces/{namespace}/tables/{table}/unregister
		POST /v1/tables/rename
		POST /v1/transactions/commit
		POST /v1/namespaces/{namespace}/views
		POST /v1/namespaces/{namespace}/register-view
		POST /v1/namespaces/{namespace}/views/{view}
		DELETE /v1/namespaces/{namespace}/views/{view}
		POST /v1/views/rename
		POST /api/v1/deletions/{id}/restore
		POST /api/v1/deletions/{id}/release
		POST /api/v1/namespaces/{namespace}/tables/{table}/refresh
		PATCH /api/v1/namespaces/{namespace}/tables/{table}
		POST /api/v1/rewind
		POST /api/v1/repair
		GET /console/rewind
		POST /console/rewind
		GET /console/restore
		POST /console/restore
		POST /console/deletions/{id}/restore
		POST /console/deletions/{id}/release`,
	web.Admin: `
		POST /api/v1/deletions/{id}/purge
		POST /api/v1/deletions/{id}/hold
		POST /api/v1/deletions/{id}/unhold
		POST /api/v1/deletions/{id}/extend
		POST /api/v1/deletions/{id}/retry
		POST /api/v1/holds
		POST /api/v1/holds/end
		POST /api/v1/pause
		POST /api/v1/resume
		GET /api/v1/check
		POST /api/v1/reconcile
		POST /api/v1/vacuum
		GET /api/v1/dead-letters
		POST /api/v1/dead-letters/retry
		PUT /api/v1/policy/rules
		DELETE /api/v1/policy/rules
		POST /api/v1/namespaces/{namespace}/tables/{table}/adopt
		POST /api/v1/namespaces/{namespace}/adopt
		GET /api/v1/tokens
		POST /api/v1/tokens
		DELETE /api/v1/tokens/{token}
		GET /api/v1/mail/mailboxes
		GET /api/v1/mail/messages
		POST /api/v1/mail/delete-mailbox
		POST /api/v1/mail/delete-messages
		POST /api/v1/mail/delete-user
		POST /api/v1/mail/erase-user
		POST /api/v1/mail/check
		POST /api/v1/mail/sweep
		POST /api/v1/mail/gc
		POST /console/holds
		GET /console/pause
		POST /console/pause
		POST /console/resume
		POST /console/holds/end
		GET /console/deletions/{id}/purge
		POST /console/deletions/{id}/purge
		POST /console/deletions/{id}/hold
		POST /console/deletions/{id}/unhold
		POST /console/deletions/{id}/extend
		POST /console/deletions/{id}/retry`,
}

// served returns the roles of the routes that a server has, by their patterns.
func served(t *testing.T) map[string]web.Role {
	s, err := server.Open(t.Context(), server.Config{Listen: "127.0.0.1:0", Database: server.Database{Data: t.TempDir()}, Log: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer s.Close()
	roles := map[string]web.Role{}
	for _, route := range s.Routes {
		roles[route.Pattern] = route.Role
	}
	return roles
}

var placeholder = regexp.MustCompile(`\{\w+\}`)

// request returns a route's method, and a path of it that names nothing.
func request(pattern string) (method, path string) {
	method, path, _ = strings.Cut(pattern, " ")
	return method, placeholder.ReplaceAllString(strings.TrimSuffix(path, "{$}"), "nothing")
}

func TestEveryRouteWithEveryRole(t *testing.T) {
	t.Parallel()
	s := servertest.StartWithTokens(t, servertest.Options{})
	callers := []string{"", s.NewToken("analyst", "reader"), s.NewToken("etl", "writer"), s.Token}
	var walked []string
	for least, role := range []web.Role{web.Anyone, web.Reader, web.Writer, web.Admin} {
		for line := range strings.Lines(strings.TrimSpace(needs[role])) {
			pattern := strings.TrimSpace(line)
			walked = append(walked, pattern)
			method, path := request(pattern)
			for rank, token := range callers {
				r, err := s.As(token).Send(method, path, "")
				require.NoError(t, err)
				switch {
				case pattern == "POST /console/sign-in" || pattern == "POST /console/sign-out":
					assert.Contains(t, r.Body, "<h1>", pattern) // each leads to a page, if only that for signing in
				case rank >= least:
					assert.NotContains(t, []int{401, 403, 405}, r.Status, "%s, caller %d", pattern, rank)
				case token == "":
					assert.Equal(t, http.StatusUnauthorized, r.Status, "%s with no token", pattern)
				default:
					assert.Equal(t, http.StatusForbidden, r.Status, "%s, caller %d", pattern, rank)
				}
			}
		}
	}
	assert.ElementsMatch(t, slices.Collect(maps.Keys(served(t))), walked)
}

func TestWithoutAuthenticationNoWebPageCanDriveTheServer(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{})
	for pattern := range served(t) {
		method, path := request(pattern)
		s.Expect(http.StatusForbidden, method, path, "", "Origin", "https://pages.example")
		s.Expect(http.StatusForbidden, method, path, "", "Host", "rebound.example")
	}
	exposed := servertest.Run(t, nil, "serve", "--listen", "0.0.0.0:0", "--data", t.TempDir(), "--tls-cert", "absent")
	assert.Contains(t, exposed.Stderr, "listens only on loopback")
}
