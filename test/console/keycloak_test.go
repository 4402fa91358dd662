package console_test

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

func TestKeycloak(t *testing.T) {
	t.Parallel()
	if !testserver.Full() {
		t.Skip("Keycloak is only in make test-full")
	}
	issuer := testserver.Keycloak(t)
	s := servertest.Start(t, servertest.Options{Args: []string{
		"--auth", "oidc", "--oidc-issuer", issuer, "--oidc-audience", "reprieve", "--oidc-client-ids", "campaigns", "--oidc-console-client", "reprieve-console",
		"--oidc-name-claim", "preferred_username", "--oidc-role-claim", "realm_access.roles", "--oidc-admins", "platform",
	}})
	as := func(token *oauth2.Token, err error) *servertest.Server {
		require.NoError(t, err)
		return s.As(token.AccessToken)
	}
	tokens := issuer + "/protocol/openid-connect/token"
	people := oauth2.Config{ClientID: "reprieve-console", Endpoint: oauth2.Endpoint{TokenURL: tokens, AuthStyle: oauth2.AuthStyleInParams}}
	operator := as(people.PasswordCredentialsToken(t.Context(), "operator", "secret"))
	accountant := as(people.PasswordCredentialsToken(t.Context(), "accountant", "secret"))
	// This client's tokens have no audience.
	campaigns := as((&clientcredentials.Config{ClientID: "campaigns", ClientSecret: "secret", TokenURL: tokens}).Token(t.Context()))

	accountant.Expect(http.StatusForbidden, http.MethodPost, "/v1/namespaces", `{"namespace": ["finance"]}`)
	for group, member := range map[string]*servertest.Server{"finance": accountant, "marketing": campaigns} {
		operator.CLI("grant", "group:"+group, "writer", "--namespace", group)
		member.CreateNamespace(group)
		member.CreateTable(group, group+"_report")
	}
	campaigns.Expect(http.StatusForbidden, http.MethodDelete, servertest.TableRoute("finance", "finance_report"), "")
	accountant.Expect(http.StatusForbidden, http.MethodGet, servertest.TableRoute("marketing", "marketing_report"), "")
	campaigns.Drop(servertest.TableRoute("marketing", "marketing_report"))
	dropped := accountant.Drop(servertest.TableRoute("finance", "finance_report"))
	assert.Equal(t, "accountant", operator.Deletion(dropped).DeletedBy)

	b := newBrowser(t)
	require.Equal(t, http.StatusUnauthorized, b.open(s.URL+"/console/deletions/"+dropped))
	b.follow("a.primary")
	b.do(chromedp.SendKeys(chromedp.CSS("#username"), "accountant"))
	require.Equal(t, http.StatusOK, b.submit("#password", "secret"))
	b.sees("header", "accountant")
	b.sees("h1", "finance_report")
	b.open(s.URL + "/")
	b.sees("main", "finance_report")
	assert.NotContains(t, eval[string](b, "document.body.innerText"), "marketing_report")
}
