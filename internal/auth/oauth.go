package auth

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

const (
	accessLifetime = time.Hour
	exchangeGrant  = "urn:ietf:params:oauth:grant-type:token-exchange" // RFC 8693
	accessType     = "urn:ietf:params:oauth:token-type:access_token"
)

// An oauthError is a refusal in the shape of RFC 6749, section 5.2.
type oauthError struct {
	Code        string `json:"error"`
	Description string `json:"error_description"`
	status      int
}

func (e *oauthError) Error() string { return e.Description }

func badGrant(code, description string) error {
	return &oauthError{code, description, http.StatusBadRequest}
}

// OAuthRoute returns the endpoint at which Iceberg's clients trade a credential
// for an access token. If a is nil, it tells them that they need none.
func OAuthRoute(a *Authenticator) web.Route {
	type answer struct {
		AccessToken     string `json:"access_token"`
		TokenType       string `json:"token_type"`
		IssuedTokenType string `json:"issued_token_type"`
		ExpiresIn       int64  `json:"expires_in"`
	}
	return web.Route{Pattern: "POST /v1/oauth/tokens", Role: web.Anyone, Handle: func(w http.ResponseWriter, r *http.Request) error {
		w.Header().Set("Cache-Control", "no-store")
		r.Body = http.MaxBytesReader(w, r.Body, 2*maxBearer)
		s, err := a.trade(r)
		if errors.Is(err, problem.Unauthenticated) {
			w.Header().Set("WWW-Authenticate", `Basic realm="Reprieve"`)
			err = &oauthError{"invalid_client", err.Error(), http.StatusUnauthorized}
		}
		if refusal := new(oauthError); errors.As(err, &refusal) {
			return web.Reply(w, refusal.status, refusal)
		} else if err != nil {
			return err
		}
		left := s.ExpiresAt.Sub(a.db.Now()).Round(time.Second)
		return web.Reply(w, http.StatusOK, answer{s.Secret, "bearer", accessType, max(int64(left.Seconds()), 1)})
	}}
}

func (a *Authenticator) trade(r *http.Request) (Session, error) {
	if a == nil || !a.tokens {
		return Session{}, badGrant("invalid_request", "this server runs without --auth tokens: remove the client's credential, or set its oauth2-server-uri to your identity provider")
	}
	if r.ParseForm() != nil {
		return Session{}, badGrant("invalid_request", fmt.Sprintf("the body must be a URL-encoded form of at most %d KiB", 2*maxBearer>>10))
	}
	name, secret := credentialOf(r)
	switch r.PostForm.Get("grant_type") {
	case "client_credentials":
	case exchangeGrant: // how the Java client renews; it adds its credential once the old token has expired
		if r.PostForm.Has("actor_token") {
			return Session{}, badGrant("invalid_request", "a token cannot be exchanged for another principal's")
		}
		if secret == "" {
			return a.Begin(r.Context(), r.PostForm.Get("subject_token"), accessLifetime)
		}
	default:
		return Session{}, badGrant("unsupported_grant_type", "send a form with grant_type=client_credentials")
	}
	if !strings.HasPrefix(secret, tokenPrefix) {
		return Session{}, problem.Unauthenticated.Errorf("a credential is NAME:TOKEN, where the token starts with %s", tokenPrefix)
	}
	g, err := a.verify(r.Context(), secret)
	if err != nil {
		return Session{}, err
	}
	if name != "" && !strings.EqualFold(name, g.Name) && !strings.EqualFold(name, g.tokenID) {
		return Session{}, problem.Unauthenticated.Errorf("the client id is not the name of that token")
	}
	return a.Begin(r.Context(), secret, accessLifetime)
}

// credentialOf returns the client's id and secret, from Basic authentication or else from the form.
func credentialOf(r *http.Request) (id, secret string) {
	id, secret, basic := r.BasicAuth()
	if basic {
		if plain, err := url.QueryUnescape(id); err == nil { // RFC 6749, section 2.3.1
			id = plain
		}
	} else {
		id, secret = r.PostForm.Get("client_id"), r.PostForm.Get("client_secret")
	}
	return strings.TrimSpace(id), strings.TrimSpace(secret)
}
