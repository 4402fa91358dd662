package auth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

var errNoIssuer = problem.Unavailable.Errorf("the identity provider cannot be reached, so the token cannot be verified; the server's log has the cause")

// An issuer verifies the JWTs of an identity provider. It finds the provider
// when it first can: a server must start, and take its own tokens, while that is down.
type issuer struct {
	OIDC
	now        func() time.Time
	log        *slog.Logger
	client     *http.Client
	discovery  singleflight.Group
	discovered atomic.Pointer[provider]
}

// A provider is an identity provider that has been found.
type provider struct {
	*oidc.Provider
	// bearers verifies all but the audience.
	bearers *oidc.IDTokenVerifier
}

func newIssuer(c OIDC, now func() time.Time, log *slog.Logger) *issuer {
	if v := &c.Values; len(v.Admin)+len(v.Writer)+len(v.Reader) == 0 {
		v.Admin, v.Writer, v.Reader = []string{string(web.Admin)}, []string{string(web.Writer)}, []string{string(web.Reader)}
	}
	return &issuer{OIDC: c, now: now, log: log, client: &http.Client{Timeout: 10 * time.Second, Transport: paced{rate.NewLimiter(2, 10)}}}
}

// paced spaces out requests to the provider. Each bad signature makes the
// verifier look for new keys, and anyone can send a bad signature.
type paced struct{ limit *rate.Limiter }

func (p paced) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := p.limit.Wait(r.Context()); err != nil {
		return nil, err
	}
	return http.DefaultTransport.RoundTrip(r)
}

// Discover looks for the identity provider, if there is one, so that a wrong address is in the log from the start.
func (a *Authenticator) Discover(ctx context.Context) {
	if a.issuer != nil {
		_, _ = a.issuer.discover(ctx) // which logs its failure
	}
}

func (i *issuer) discover(ctx context.Context) (*provider, error) {
	if v := i.discovered.Load(); v != nil {
		return v, nil
	}
	done := i.discovery.DoChan("", func() (any, error) {
		found, err := oidc.NewProvider(oidc.ClientContext(context.WithoutCancel(ctx), i.client), i.Issuer)
		if err != nil {
			i.log.ErrorContext(ctx, "cannot discover the identity provider", "issuer", i.Issuer, "error", err)
			return nil, errNoIssuer
		}
		i.discovered.Store(&provider{found, found.Verifier(&oidc.Config{SkipClientIDCheck: true, Now: i.now})})
		return nil, nil
	})
	select {
	case result := <-done:
		return i.discovered.Load(), result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (i *issuer) verify(ctx context.Context, jwt string) (grant, error) {
	if strings.Count(jwt, ".") != 2 {
		return grant{}, problem.Unauthenticated.Errorf("the token is not a JWT: the identity provider must issue those, not opaque tokens")
	}
	found, err := i.discover(ctx)
	if err != nil {
		return grant{}, err
	}
	token, err := found.bearers.Verify(ctx, jwt)
	var expired *oidc.TokenExpiredError
	switch {
	case ctx.Err() != nil:
		return grant{}, ctx.Err()
	case errors.As(err, &expired):
		return grant{}, errExpired(expired.Expiry)
	case err != nil && strings.HasPrefix(err.Error(), "failed to verify signature: fetching keys"): // the library gives it no type
		i.log.ErrorContext(ctx, "cannot fetch the identity provider's keys", "issuer", i.Issuer, "error", err)
		return grant{}, errNoIssuer
	case err != nil:
		return grant{}, problem.Unauthenticated.Errorf("the token is refused: %.300s", err.Error())
	}
	if err := i.checkAudience(token); err != nil {
		return grant{}, err
	}
	return i.grantOf(token)
}

// checkAudience refuses a token that was made for another service, whichever client asked for it.
func (i *issuer) checkAudience(token *oidc.IDToken) error {
	if i.Audience != "" && slices.Contains(token.Audience, i.Audience) {
		return nil
	} else if len(token.Audience) > 0 {
		return problem.Unauthenticated.Errorf("the token is refused: its audience is %.100q, and this server's --oidc-audience is %q", token.Audience, i.Audience)
	}
	var c struct {
		ClientID string `json:"client_id"`
	}
	if token.Claims(&c) != nil || c.ClientID == "" || !slices.ContainsFunc(i.ClientIDs, func(id string) bool { return strings.TrimSpace(id) == c.ClientID }) {
		return problem.Unauthenticated.Errorf("the token is refused: it has no audience, and its client_id %.100q is not among this server's --oidc-client-ids", c.ClientID)
	}
	return nil
}

func (i *issuer) grantOf(token *oidc.IDToken) (grant, error) {
	var c claims
	if err := token.Claims(&c); err != nil {
		return grant{}, problem.Unauthenticated.Errorf("the token's claims are malformed")
	}
	name, err := i.nameOf(c)
	who := web.Principal{Name: name, Role: i.roleOf(c), Subject: token.Subject, Groups: c.values(cmp.Or(i.GroupsClaim, "groups"))}
	return grant{Principal: who, expires: token.Expiry}, err
}

func (i *issuer) nameOf(c claims) (name string, _ error) {
	switch {
	case json.Unmarshal(c.find(i.NameClaim), &name) != nil || ledger.CheckName(name) != nil || reserved(name):
		return "", problem.Unauthenticated.Errorf("the token's claim %q is missing, or cannot name an actor", i.NameClaim)
	case i.NameClaim == "email" && strings.Trim(string(c["email_verified"]), `"`) == "false":
		return "", problem.Unauthenticated.Errorf("the identity provider has not verified the token's email address")
	}
	return name, nil
}

// roleOf returns the highest role that the claims grant, which may be none.
func (i *issuer) roleOf(c claims) web.Role {
	values := c.values(i.RoleClaim)
	has := func(granting []string) bool {
		return slices.ContainsFunc(granting, func(v string) bool { v = strings.TrimSpace(v); return v != "" && slices.Contains(values, v) })
	}
	switch {
	case has(i.Values.Admin):
		return web.Admin
	case has(i.Values.Writer):
		return web.Writer
	case has(i.Values.Reader):
		return web.Reader
	}
	return ""
}

type claims map[string]json.RawMessage

// values returns the strings in a claim, which may be one or a list.
func (c claims) values(name string) (values []string) {
	raw, text := c.find(name), ""
	switch {
	case json.Unmarshal(raw, &text) != nil:
		if json.Unmarshal(raw, &values) != nil {
			return nil
		}
		return values
	case name == "scope" || name == "scp": // Only a scope is a list in a string. A group named "not admin" is no admin.
		return strings.Fields(text)
	case text == "":
		return nil
	}
	return []string{text}
}

// find returns the claim that has a name, which may be a URL, or else the one that it leads to as a dotted path.
func (c claims) find(name string) json.RawMessage {
	if raw, ok := c[name]; ok {
		return raw
	}
	var inner claims
	if first, rest, dotted := strings.Cut(name, "."); dotted && json.Unmarshal(c[first], &inner) == nil {
		return inner.find(rest)
	}
	return nil
}
