// Package auth says who makes a request. A bearer is one of three things: a
// token that Reprieve made, a session that stands in for one for a while, or a
// JWT from an OpenID Connect provider.
package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

//go:embed migrations
var migrations embed.FS

// Schema is the tables of tokens, sessions and grants.
var Schema = sqldb.Schema{Name: "auth", Files: migrations}

// cacheTTL is how long a replica accepts a bearer without verifying it again,
// counted from before it asked. [Tokens.Revoke] waits that long, so once it has
// returned no replica accepts the token. That costs one query a second for each
// bearer in use.
const cacheTTL = time.Second

// The prefixes tell the kinds of secret apart, for us and for secret scanners.
const (
	tokenPrefix   = "rpv_"
	sessionPrefix = "rpvs_"
)

// maxBearer is the length of the longest bearer, in bytes. A JWT with 200 groups has about 12,000.
const maxBearer = 32 << 10

// An Authenticator verifies bearers.
type Authenticator struct {
	db     *sqldb.DB
	tokens bool
	issuer *issuer
	cache  *lru.Cache[string, verdict]
	grants *grantCache
}

// A grant is what a bearer stands for.
type grant struct {
	web.Principal
	// tokenID is empty if the identity provider vouches for the principal.
	tokenID string
	// expires is zero for never.
	expires time.Time
}

type verdict struct {
	grant
	asked time.Time
}

// New returns the authenticator of a valid [Config].
func New(db *sqldb.DB, c Config, log *slog.Logger) *Authenticator {
	a := &Authenticator{db: db, tokens: c.Methods.Tokens, grants: newGrantCache(db)}
	a.cache, _ = lru.New[string, verdict](4096) // fails only for a size below 1
	if c.Methods.OIDC {
		a.issuer = newIssuer(c.OIDC, db.Now, log)
	}
	return a
}

// Authenticate returns the principal of a request's Authorization header.
func (a *Authenticator) Authenticate(r *http.Request) (web.Principal, error) {
	scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// PyIceberg sends "Bearer None" when it has been given no token.
	if !strings.EqualFold(scheme, "Bearer") || bearer == "" || bearer == "None" {
		return web.Principal{}, problem.Unauthenticated.Errorf("this server needs a bearer token: set REPRIEVE_TOKEN, or your Iceberg client's token or credential")
	}
	return a.Verify(r.Context(), bearer)
}

// Verify returns the principal of a token, a session or a JWT. It refuses one
// with an error of kind [problem.Unauthenticated], which never quotes it.
func (a *Authenticator) Verify(ctx context.Context, bearer string) (web.Principal, error) {
	g, err := a.verify(ctx, bearer)
	if err == nil {
		g.Grants, err = a.grants.of(ctx, g)
	}
	return g.Principal, err
}

func (a *Authenticator) verify(ctx context.Context, bearer string) (grant, error) {
	if bearer = strings.TrimSpace(bearer); len(bearer) > maxBearer {
		return grant{}, problem.Unauthenticated.Errorf("the token is longer than the limit of %d KiB", maxBearer>>10)
	}
	key := digest(bearer)
	v, known := a.cache.Get(key)
	if !known || time.Since(v.asked) >= cacheTTL {
		var err error
		v.asked = time.Now()
		if v.grant, err = a.resolve(ctx, bearer); err != nil {
			return grant{}, err
		}
		a.cache.Add(key, v)
	}
	if !v.expires.IsZero() && !a.db.Now().Before(v.expires) {
		return grant{}, errExpired(v.expires)
	}
	return v.grant, nil
}

// resolve asks the database or the identity provider what a bearer stands for.
func (a *Authenticator) resolve(ctx context.Context, bearer string) (g grant, err error) {
	switch {
	case strings.HasPrefix(bearer, sessionPrefix):
		g, err = a.findSession(ctx, bearer)
	case strings.HasPrefix(bearer, tokenPrefix):
		g, err = a.findToken(ctx, bearer)
	case strings.Contains(bearer, ":"+tokenPrefix):
		err = problem.Unauthenticated.Errorf("that is a credential, NAME:TOKEN: as a bearer token, give only the part after the colon")
	case a.issuer != nil:
		g, err = a.issuer.verify(ctx, bearer)
	default:
		err = problem.Unauthenticated.Errorf("that is not one of this server's tokens, which start with %s", tokenPrefix)
	}
	// A method that is turned off takes its sessions with it.
	if err == nil && (g.tokenID != "" && !a.tokens || g.tokenID == "" && a.issuer == nil) {
		err = problem.Unauthenticated.Errorf("this server's --auth does not accept that kind of token")
	}
	return g, err
}

func errExpired(at time.Time) error {
	return problem.Unauthenticated.Errorf("the token expired at %s", timeparse.Format(at))
}

func errRevoked(at time.Time) error {
	return problem.Unauthenticated.Errorf("the token was revoked at %s", timeparse.Format(at))
}

// newSecret has 130 random bits. Nobody can search that many, so a fast hash without salt is enough.
func newSecret(prefix string) string { return prefix + strings.ToLower(rand.Text()) }

func digest(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// reserved reports whether the audit trail gives a name a meaning of its own.
func reserved(name string) bool {
	return strings.EqualFold(name, ledger.Anonymous) || strings.EqualFold(name, ledger.System)
}

// errNoDatabase keeps the cause of an outage, which says where the database is, from a caller who is not yet known.
func errNoDatabase(err error) error {
	if errors.Is(err, problem.Unavailable) {
		return problem.Unavailable.Errorf("the database is unavailable, so the token cannot be verified")
	}
	return err
}
