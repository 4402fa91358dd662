// Package team_test drives the built server as a team does: signed in, with roles, and watched.
package team_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/auth"
	"github.com/reprieve-project/reprieve/internal/server"
	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// A need is the least role for a route, and whether a grant of it will do.
type need struct {
	role   web.Role
	byPath bool
}

// served returns what each route needs, by its pattern, on a server with an identity provider and a bucket.
func served(t *testing.T, access storage.Access) map[string]need {
	unasked := httptest.NewServer(http.NotFoundHandler())
	defer unasked.Close()
	c := server.Config{Listen: "127.0.0.1:0", Database: server.Database{Data: t.TempDir()}, Log: slog.New(slog.DiscardHandler)}
	c.Auth.Methods.OIDC, c.Auth.OIDC = true, auth.OIDC{Issuer: unasked.URL, Audience: "reprieve", NameClaim: "sub", RoleClaim: "roles", Console: auth.Client{ID: "console"}}
	c.S3Access.Access, c.Warehouse.Allowed = access, []string{"s3://lake"}
	c.Warehouse.S3 = storage.S3Config{Endpoint: unasked.URL, Region: "us-east-1", Credentials: credentials.NewStaticCredentialsProvider("key", "secret", "")}
	s, err := server.Open(t.Context(), c)
	require.NoError(t, err)
	defer s.Close()
	needs := map[string]need{}
	for _, route := range s.Routes {
		needs[route.Pattern] = need{route.Role, route.ByPath}
	}
	return needs
}

var placeholder = regexp.MustCompile(`\{\w+\}`)

// request returns a route's method, and a path of it that names nothing.
func request(pattern string) (method, path string) {
	method, path, _ = strings.Cut(pattern, " ")
	return method, placeholder.ReplaceAllString(strings.TrimSuffix(path, "{$}"), "nothing")
}

func TestWithoutAuthenticationNoWebPageCanDriveTheServer(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{})
	for pattern := range served(t, storage.Own) {
		method, path := request(pattern)
		s.Expect(http.StatusForbidden, method, path, "", "Origin", "https://pages.example")
		s.Expect(http.StatusForbidden, method, path, "", "Host", "rebound.example")
	}
	exposed := servertest.Run(t, nil, "serve", "--listen", "0.0.0.0:0", "--data", t.TempDir(), "--tls-cert", "absent")
	assert.Contains(t, exposed.Stderr, "listens only on loopback")
}
