package auth

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// ProviderSessionLength is how long the console goes by what the identity provider
// said at a sign-in. It outlasts the provider's tokens, which may last only minutes.
const ProviderSessionLength = time.Hour

// A Client is the console, as the identity provider knows it.
type Client struct {
	// ID is empty if the console does not sign in through the provider, and Secret for a public client.
	ID, Secret string
	// Scopes are asked for besides openid.
	Scopes []string
}

// An Attempt is a sign-in through the identity provider, by authorization code with PKCE (RFC 7636).
// The browser keeps it, so that any replica can finish it, and only for that browser.
type Attempt struct {
	State    string `json:"state"`
	Nonce    string `json:"nonce"`
	Verifier string `json:"verifier"`
	// Callback is the URL to which the provider sends the browser back.
	Callback string `json:"callback"`
}

// HasProviderSignIn reports whether people can sign in through the identity provider.
func (a *Authenticator) HasProviderSignIn() bool {
	return a != nil && a.issuer != nil && a.issuer.Console.ID != ""
}

func (a *Authenticator) consoleClient(ctx context.Context, callback string) (*oidc.Provider, *oauth2.Config, error) {
	if !a.HasProviderSignIn() {
		return nil, nil, problem.NotFound.Errorf("this server has no --oidc-console-client, so sign in with a token")
	}
	found, err := a.issuer.discover(ctx)
	if err != nil {
		return nil, nil, err
	}
	c := a.issuer.Console
	config := &oauth2.Config{ClientID: c.ID, ClientSecret: strings.TrimSpace(c.Secret), Endpoint: found.Endpoint(), RedirectURL: callback, Scopes: []string{oidc.ScopeOpenID}}
	for _, scope := range strings.Fields(strings.Join(c.Scopes, " ")) {
		if scope != oidc.ScopeOpenID {
			config.Scopes = append(config.Scopes, scope)
		}
	}
	if config.ClientSecret == "" {
		config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	return found.Provider, config, nil
}

// BeginAttempt returns a new attempt, and the provider's page to send the browser to.
func (a *Authenticator) BeginAttempt(ctx context.Context, callback string) (Attempt, string, error) {
	_, config, err := a.consoleClient(ctx, callback)
	if err != nil {
		return Attempt{}, "", err
	}
	t := Attempt{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Callback: callback}
	return t, config.AuthCodeURL(t.State, oidc.Nonce(t.Nonce), oauth2.S256ChallengeOption(t.Verifier)), nil
}

// FinishAttempt trades the provider's code for a session.
func (a *Authenticator) FinishAttempt(ctx context.Context, t Attempt, state, code string) (Session, error) {
	provider, config, err := a.consoleClient(ctx, t.Callback)
	if err != nil {
		return Session{}, err
	}
	if t.State == "" || state != t.State {
		return Session{}, problem.Unauthenticated.Errorf("that sign-in was not started in this browser, or took too long: try again")
	}
	i := a.issuer
	tokens, err := config.Exchange(oidc.ClientContext(ctx, i.client), code, oauth2.VerifierOption(t.Verifier))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refusal.ErrorCode != "" {
		return Session{}, problem.Unauthenticated.Errorf("the identity provider refused the sign-in: %.100s %.300s", refusal.ErrorCode, refusal.ErrorDescription)
	} else if err != nil {
		i.log.ErrorContext(ctx, "cannot trade a code with the identity provider", "issuer", i.Issuer, "error", err)
		return Session{}, errNoIssuer
	}
	raw, _ := tokens.Extra("id_token").(string)
	identity, err := provider.Verifier(&oidc.Config{ClientID: config.ClientID, Now: i.now}).Verify(ctx, raw)
	if err != nil {
		return Session{}, problem.Unauthenticated.Errorf("the identity provider's ID token is refused: %.300s", err.Error())
	} else if identity.Nonce != t.Nonce {
		return Session{}, problem.Unauthenticated.Errorf("the identity provider's ID token is of another sign-in: try again")
	}
	// Keycloak puts roles only in the access token. Other providers' may be opaque, or meant for their own APIs.
	g, err := i.verify(ctx, tokens.AccessToken)
	if errors.Is(err, problem.Unauthenticated) {
		g, err = i.grantOf(identity)
	}
	if err != nil {
		return Session{}, err
	}
	g.expires = time.Time{}
	return a.open(ctx, g, ProviderSessionLength)
}
