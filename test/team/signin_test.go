package team_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"

	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// The console's test against Keycloak has the whole flow. This provider gives the answers that Keycloak never does.
func TestSignInThroughAProvider(t *testing.T) {
	t.Parallel()
	key := newKey(t)
	provider := &oidctest.Server{Algorithms: []string{oidc.ES256}, PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "k", Algorithm: oidc.ES256}}}
	mux := http.NewServeMux()
	site := httptest.NewUnstartedServer(mux)
	provider.SetIssuer("http://" + site.Listener.Addr().String())
	site.Start()
	defer site.Close()
	mux.Handle("/", provider)
	// The test makes the code: it is the query of the request to sign in, and claims that override the ID token's.
	mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		asked, _ := url.ParseQuery(r.FormValue("code"))
		w.Header().Set("Content-Type", "application/json")
		if _, secret, _ := r.BasicAuth(); secret != "hush" || oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) != asked.Get("code_challenge") {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, `{"error": "invalid_grant"}`)
			return
		}
		claims := fmt.Sprintf(`{"iss": %q, "aud": "console", "exp": %d, "sub": "analyst", "roles": ["reader"], "nonce": %q%s}`,
			site.URL, time.Now().Add(time.Minute).Unix(), asked.Get("nonce"), asked.Get("claims"))
		assert.NoError(t, json.NewEncoder(w).Encode(map[string]string{
			"token_type": "Bearer", "access_token": "opaque", "id_token": oidctest.SignIDToken(key, "k", oidc.ES256, claims),
		}))
	})
	s := servertest.Start(t, servertest.Options{Args: []string{
		"--auth", "oidc", "--oidc-issuer", site.URL, "--oidc-audience", "reprieve", "--oidc-console-client", "console", "--oidc-console-secret", "hush",
	}})

	for name, c := range map[string]struct {
		next, lands, refusal string
		change               func(asked, answer url.Values)
	}{
		"a link":           {next: "/console/holds", lands: "/console/holds"},
		"a foreign link":   {next: "//127.0.0.1:1/console/holds/../x", lands: "/"},
		"another state":    {refusal: "not started in this browser", change: func(_, answer url.Values) { answer.Set("state", "x") }},
		"another verifier": {refusal: "invalid_grant", change: func(asked, _ url.Values) { asked.Set("code_challenge", "x") }},
		"another nonce":    {refusal: "of another sign-in", change: func(asked, _ url.Values) { asked.Set("nonce", "x") }},
		"another client":   {refusal: "audience", change: func(asked, _ url.Values) { asked.Set("claims", `, "aud": "x"`) }},
		"declined":         {refusal: "&lt;b&gt;no", change: func(_, answer url.Values) { answer.Set("error", "<b>no") }},
	} {
		t.Run(name, func(t *testing.T) {
			jar, err := cookiejar.New(nil)
			require.NoError(t, err)
			browser := &http.Client{Jar: jar, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
			get := func(path string, status int) (location, page string) {
				resp, err := browser.Get(s.URL + path)
				require.NoError(t, err)
				defer resp.Body.Close()
				body, err := io.ReadAll(resp.Body)
				require.NoError(t, err)
				require.Equal(t, status, resp.StatusCode, "%s", body)
				return resp.Header.Get("Location"), string(body)
			}
			location, _ := get("/console/oidc/start?next="+url.QueryEscape(c.next), http.StatusSeeOther)
			to, err := url.Parse(location)
			require.NoError(t, err)
			asked := to.Query()
			assert.Equal(t, s.URL+"/console/oidc/callback", asked.Get("redirect_uri"))
			answer := url.Values{"state": {asked.Get("state")}}
			if c.change != nil {
				c.change(asked, answer)
			}
			answer.Set("code", asked.Encode())
			callback := "/console/oidc/callback?" + answer.Encode()
			if c.refusal != "" {
				_, page := get(callback, http.StatusUnauthorized)
				assert.Contains(t, page, c.refusal)
				get("/", http.StatusUnauthorized)
				return
			}
			location, _ = get(callback, http.StatusSeeOther)
			assert.Equal(t, c.lands, location)
			_, page := get(location, http.StatusOK)
			assert.Contains(t, page, "analyst")
			get(callback, http.StatusUnauthorized)
		})
	}
	assert.NotContains(t, s.Log(), "hush")
}
