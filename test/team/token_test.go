package team_test

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

func refusal(s *servertest.Server, token string) string {
	return s.As(token).Expect(http.StatusUnauthorized, http.MethodGet, "/v1/config", "").Body
}

// trade sends a form to the OAuth2 endpoint, and returns the access token or the error's code.
func trade(t *testing.T, s *servertest.Server, status int, form url.Values) string {
	t.Helper()
	answer := servertest.Decode[struct {
		Token string `json:"access_token"`
		Error string
	}](t, s.As("").Expect(status, http.MethodPost, "/v1/oauth/tokens", form.Encode(), "Content-Type", "application/x-www-form-urlencoded").Body)
	return answer.Token + answer.Error
}

func credential(name, secret string) url.Values {
	return url.Values{"grant_type": {"client_credentials"}, "client_id": {name}, "client_secret": {secret}}
}

func TestRevokedTokenIsRefusedByEveryReplica(t *testing.T) {
	for _, engine := range testserver.Engines {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			s := servertest.StartWithTokens(t, servertest.Options{DB: testserver.Database(t, engine)})
			replica := servertest.Start(t, s.Options)
			token := strings.TrimSpace(s.CLI("token", "create", "etl", "--role", " Writer"))
			session := trade(t, s, http.StatusOK, credential("etl", token))
			renewed := trade(t, replica, http.StatusOK, url.Values{
				"grant_type": {"urn:ietf:params:oauth:grant-type:token-exchange"}, "subject_token": {session},
			})
			bearers := []string{token, session, renewed}
			for _, bearer := range bearers {
				assert.Equal(t, "etl (writer)\n", replica.As(bearer).CLI("whoami"))
			}

			s.CLI("token", "revoke", "etl")
			for _, bearer := range bearers {
				assert.Contains(t, refusal(replica, bearer), "revoked")
			}
			assert.Equal(t, "invalid_client", trade(t, replica, http.StatusUnauthorized, credential("etl", token)))
			assert.Regexp(t, `etl +writer .*revoked .* by ops`, s.CLI("token", "list"))
		})
	}
}

func TestBadTokensAreRefused(t *testing.T) {
	t.Parallel()
	s := servertest.StartWithTokens(t, servertest.Options{})
	assert.Contains(t, refusal(s, ""), "needs a bearer token")
	assert.Contains(t, refusal(s, "ops:"+s.Token), "only the part after the colon")
	assert.Contains(t, refusal(s, strings.Repeat("x", 40_000)), "limit")
	refusal(s, s.Token[:len(s.Token)-1])
	assert.Equal(t, "invalid_client", trade(t, s, http.StatusUnauthorized, credential("somebody", s.Token)))
	assert.Equal(t, "unsupported_grant_type", trade(t, s, http.StatusBadRequest, url.Values{"grant_type": {"password"}}))
	assert.Contains(t, s.Try("token", "create", "etl", "--role", "boss").Stderr, "is not a role")
	assert.Equal(t, 1, s.Try("token", "create", "Anonymous", "--role", "reader").Status)

	brief := strings.TrimSpace(s.CLI("token", "create", "brief", "--role", "reader", "--expires", "1s"))
	require.Eventually(t, func() bool { return s.As(brief).Try("whoami").Status != 0 }, time.Minute, 100*time.Millisecond)
	assert.Contains(t, refusal(s, brief), "expired")
}

func TestSecretsAreNeitherStoredNorLogged(t *testing.T) {
	t.Parallel()
	s := servertest.StartWithTokens(t, servertest.Options{Args: []string{"--log-level", "debug"}})
	session := trade(t, s, http.StatusOK, credential("ops", s.Token))
	s.As(session).CreateNamespace("sales")
	refusal(s, s.Token+"x")
	kept := s.CLI("token", "list", "--json") + s.Log()
	files, err := filepath.Glob(filepath.Join(s.Data, "reprieve.db*"))
	require.NoError(t, err)
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		kept += string(content)
	}
	require.Contains(t, kept, "auth_token")
	assert.False(t, strings.Contains(kept, s.Token) || strings.Contains(kept, session))
}
