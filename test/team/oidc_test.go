package team_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

func newKey(t *testing.T) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	return key
}

func TestOIDC(t *testing.T) {
	t.Parallel()
	key := newKey(t)
	provider := &oidctest.Server{Algorithms: []string{oidc.ES256}, PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "k", Algorithm: oidc.ES256}}}
	site := httptest.NewServer(provider)
	defer site.Close()
	proxy := testserver.Proxy(t, site.Listener.Addr().String())
	issuer := "http://" + proxy.Addr()
	provider.SetIssuer(issuer)

	// A later claim overrides an earlier one of its name.
	claims := func(more string) string {
		return fmt.Sprintf(`{"iss": %q, "aud": "reprieve", "exp": %d, "sub": "etl", "realm": {"groups": ["staff", "data-eng"]}%s}`,
			issuer, time.Now().Add(time.Hour).Unix(), more)
	}
	jwt := func(more string) string { return oidctest.SignIDToken(key, "k", oidc.ES256, claims(more)) }

	proxy.Cut()
	s := servertest.Start(t, servertest.Options{Args: []string{
		"--auth", "tokens,oidc", "--oidc-issuer", issuer, "--oidc-audience", "reprieve", "--oidc-client-ids", "other, nightly",
		"--oidc-role-claim", "realm.groups", "--oidc-writers", "data-eng", "--oidc-admins", "platform",
	}})
	s.As(jwt("")).Expect(http.StatusServiceUnavailable, http.MethodGet, "/v1/config", "")
	assert.Equal(t, "ops (admin)\n", s.As(s.NewToken("ops", "admin")).CLI("whoami"), "tokens work while the provider is down")
	proxy.Mend()

	etl := s.As(jwt(""))
	assert.Equal(t, "etl (writer)\n", etl.CLI("whoami"))
	etl.CreateNamespace("sales")
	assert.Equal(t, "etl", etl.Deletion(etl.Drop("/v1/namespaces/sales")).DeletedBy)
	assert.Equal(t, "etl (admin)\n", s.As(jwt(`, "realm": {"groups": "platform"}`)).CLI("whoami"))
	s.As(jwt(`, "realm": {"groups": ["admin", "not platform"]}`)).Expect(http.StatusForbidden, http.MethodGet, "/v1/config", "")

	assert.Equal(t, "etl (writer)\n", s.As(jwt(`, "aud": [], "client_id": "nightly"`)).CLI("whoami"))

	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	parts := strings.Split(jwt(""), ".")
	for _, bad := range []struct{ token, cause string }{
		{jwt(`, "exp": 1000000000`), "expired at 2001"},
		{jwt(`, "aud": "another"`), "audience"},
		{jwt(`, "aud": "another", "client_id": "nightly"`), "audience"},
		{jwt(`, "aud": [], "client_id": "stranger"`), "--oidc-client-ids"},
		{jwt(`, "aud": []`), "no audience"},
		{jwt(`, "iss": "https://issuer.example"`), "different provider"},
		{jwt(`, "nbf": 4000000000`), "nbf"},
		{jwt(`, "sub": "anonymous"`), "cannot name an actor"},
		{oidctest.SignIDToken(newKey(t), "k", oidc.ES256, claims("")), "signature"},
		{parts[0] + "." + encode(claims(`, "sub": "ops"`)) + "." + parts[2], "signature"},
		{encode(`{"alg": "none"}`) + "." + parts[1] + ".", "refused"},
		{"opaque", "not a JWT"},
	} {
		assert.Contains(t, refusal(s, bad.token), bad.cause)
	}
}

func TestSettingsThatWouldLeaveAServerOpenAreRefused(t *testing.T) {
	t.Parallel()
	for cause, args := range map[string]string{
		"need --auth oidc":        "--oidc-issuer https://127.0.0.1:1 --oidc-audience a",
		"needs --oidc-issuer":     "--auth oidc --oidc-issuer https://127.0.0.1:1",
		"must be an https://":     "--auth oidc --oidc-issuer ftp://127.0.0.1:1 --oidc-audience a",
		"is not a way to sign in": "--auth token",
		"go together":             "--tls-cert cert.pem",
	} {
		r := servertest.Run(t, nil, append([]string{"serve", "--listen", "127.0.0.1:0", "--data", t.TempDir()}, strings.Fields(args)...)...)
		assert.Contains(t, r.Stderr, cause)
	}
}
