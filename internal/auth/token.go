package auth

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// A Token is all that is kept of a credential, less the hash of its secret.
// Several may share a name, which is how one is replaced with no outage.
type Token struct {
	ID        string    `json:"token_id"`
	Name      string    `json:"name"`
	Role      web.Role  `json:"role"`
	CreatedAt time.Time `json:"created_at"`
	CreatedBy string    `json:"created_by"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	RevokedAt time.Time `json:"revoked_at,omitzero"`
	RevokedBy string    `json:"revoked_by,omitempty"`
}

const selectTokens = "SELECT token_id, name, role_name, created_at, created_by, expires_at, revoked_at, revoked_by FROM auth_token"

func (t *Token) fields() []any {
	return []any{&t.ID, &t.Name, &t.Role, &t.CreatedAt, &t.CreatedBy, &t.ExpiresAt, &t.RevokedAt, &t.RevokedBy}
}

// A TokenRequest asks for a token.
type TokenRequest struct {
	Name string `json:"name"`
	Role string `json:"role"`
	// ExpiresIn is nil for a token that lasts until it is revoked.
	ExpiresIn *timeparse.Duration `json:"expires_in,omitempty"`
}

// An Issued token comes with its secret, which cannot be had again.
type Issued struct {
	Token
	Secret string `json:"token"`
}

// A TokenList is tokens, oldest first.
type TokenList struct {
	Tokens []Token `json:"tokens"`
}

// Tokens are the credentials that a database holds.
type Tokens struct{ DB *sqldb.DB }

// tokenName has no colon, at which clients split a credential, and nothing that a path would have to escape.
var tokenName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$`)

// Create makes a token.
func (s Tokens) Create(ctx context.Context, req TokenRequest) (Issued, error) {
	role, err := access.ParseRole(req.Role, access.None)
	id := make([]byte, 6)
	_, _ = rand.Read(id) // never fails
	t := Token{ID: hex.EncodeToString(id), Name: strings.TrimSpace(req.Name), Role: role, CreatedAt: s.DB.Now(), CreatedBy: ledger.CallerOf(ctx).Actor}
	switch {
	case err != nil:
		return Issued{}, err
	case !tokenName.MatchString(t.Name):
		return Issued{}, problem.Invalid.Errorf("%.80q cannot name a token: use up to 64 ASCII letters, digits and . _ @ -, starting with a letter or a digit", t.Name)
	case reserved(t.Name):
		return Issued{}, problem.Invalid.Errorf("the audit trail keeps the name %q for what no account did: choose another", t.Name)
	case req.ExpiresIn != nil && *req.ExpiresIn <= 0:
		return Issued{}, problem.Invalid.Errorf("a token cannot expire at once: for one that never expires, give no expiry")
	case req.ExpiresIn != nil:
		t.ExpiresAt = t.CreatedAt.Add(time.Duration(*req.ExpiresIn)).Truncate(time.Microsecond)
	}
	secret := newSecret(tokenPrefix)
	return Issued{t, secret}, s.DB.Update(ctx, func(tx *sqldb.Tx) error {
		otherSpelling, err := sqldb.Value[string](tx, "SELECT name FROM auth_token WHERE LOWER(name) = ? AND name <> ? AND revoked_at IS NULL", strings.ToLower(t.Name), t.Name)
		if otherSpelling != "" {
			return problem.Conflict.Errorf("there is a token named %s, and %s would be a different actor: use the same spelling, or another name", otherSpelling, t.Name)
		}
		tx.Exec("INSERT INTO auth_token (token_id, secret_hash, name, role_name, created_at, created_by, expires_at) VALUES (?, ?, ?, ?, ?, ?, ?)",
			t.ID, digest(secret), t.Name, t.Role, t.CreatedAt, t.CreatedBy, t.ExpiresAt)
		return err
	})
}

// List returns every token, revoked or not.
func (s Tokens) List(ctx context.Context) (TokenList, error) {
	all, err := allTokens(s.DB.Read(ctx))
	return TokenList{all}, err
}

func allTokens(r sqldb.Reader) ([]Token, error) {
	return sqldb.All(r, (*Token).fields, selectTokens+" ORDER BY created_at, token_id")
}

// Revoke ends the token that has an id, or all that have a name, with their
// sessions. When it returns, no replica accepts them. Repeating it changes nothing.
func (s Tokens) Revoke(ctx context.Context, idOrName string) (revoked TokenList, err error) {
	typed := strings.TrimSpace(idOrName)
	err = s.DB.Update(ctx, func(tx *sqldb.Tx) error {
		all, err := allTokens(tx)
		if err != nil {
			return err
		}
		all = slices.DeleteFunc(all, func(t Token) bool { return !strings.EqualFold(t.ID, typed) && !strings.EqualFold(t.Name, typed) })
		if len(all) == 0 {
			return problem.NotFound.Errorf("no token has that id or name: list the tokens to find it")
		}
		for i := range all {
			if t := &all[i]; t.RevokedAt.IsZero() {
				t.RevokedAt, t.RevokedBy = s.DB.Now(), ledger.CallerOf(ctx).Actor
				tx.ExecOne(sqldb.ErrStale, "UPDATE auth_token SET revoked_at = ?, revoked_by = ? WHERE token_id = ? AND revoked_at IS NULL", t.RevokedAt, t.RevokedBy, t.ID)
			}
		}
		revoked.Tokens = all
		return nil
	})
	if err == nil {
		time.Sleep(cacheTTL)
	}
	return revoked, err
}

func (a *Authenticator) findToken(ctx context.Context, secret string) (grant, error) {
	t, found, err := sqldb.One(a.db.Read(ctx), (*Token).fields, selectTokens+" WHERE secret_hash = ?", digest(secret))
	switch {
	case err != nil:
		return grant{}, errNoDatabase(err)
	case !found:
		return grant{}, problem.Unauthenticated.Errorf("this server does not know the token: it is mistyped, or was made in another database")
	case !t.RevokedAt.IsZero():
		return grant{}, errRevoked(t.RevokedAt)
	}
	return grant{web.Principal{Name: t.Name, Role: t.Role}, t.ID, t.ExpiresAt}, nil
}
