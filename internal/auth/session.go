package auth

import (
	"context"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A Session is a bearer that stands in for another, so that the lasting secret
// need not travel with each request or lie in a cookie.
type Session struct {
	web.Principal
	Secret    string
	ExpiresAt time.Time
}

// Begin verifies a bearer and opens a session for it, on every replica. The
// session ends after lifetime, or sooner if its token or JWT expires or is revoked.
func (a *Authenticator) Begin(ctx context.Context, bearer string, lifetime time.Duration) (Session, error) {
	g, err := a.verify(ctx, bearer)
	if err != nil {
		return Session{}, err
	}
	return a.open(ctx, g, lifetime)
}

func (a *Authenticator) open(ctx context.Context, g grant, lifetime time.Duration) (Session, error) {
	now := a.db.Now()
	s := Session{Principal: g.Principal, Secret: newSecret(sessionPrefix), ExpiresAt: now.Add(lifetime)}
	err := a.db.Update(ctx, func(tx *sqldb.Tx) (err error) {
		limit := g.expires
		if g.tokenID != "" { // a session may be renewed for as long as its token lasts
			limit, err = sqldb.Value[time.Time](tx, "SELECT expires_at FROM auth_token WHERE token_id = ?", g.tokenID)
		}
		if !limit.IsZero() && limit.Before(s.ExpiresAt) {
			s.ExpiresAt = limit
		}
		tx.Exec("DELETE FROM auth_session WHERE expires_at < ?", now)
		tx.Exec("INSERT INTO auth_session (secret_hash, token_id, name, role_name, expires_at, subject, group_names) VALUES (?, ?, ?, ?, ?, ?, ?)",
			digest(s.Secret), sqldb.Null(g.tokenID), s.Name, s.Role, s.ExpiresAt, sqldb.Null(s.Subject), sqldb.AsJSON(&s.Groups))
		return err
	})
	return s, err
}

// End closes a session, if it is one: here at once, and within a second on other replicas.
func (a *Authenticator) End(ctx context.Context, secret string) error {
	key := digest(strings.TrimSpace(secret))
	defer a.cache.Remove(key)
	return a.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.Exec("DELETE FROM auth_session WHERE secret_hash = ?", key)
		return nil
	})
}

func (a *Authenticator) findSession(ctx context.Context, secret string) (grant, error) {
	var revoked time.Time
	g, found, err := sqldb.One(a.db.Read(ctx), func(g *grant) []any {
		return []any{&g.Name, &g.Role, &g.tokenID, &g.expires, &revoked, &g.Subject, sqldb.AsJSON(&g.Groups)}
	}, `SELECT s.name, s.role_name, s.token_id, s.expires_at, t.revoked_at, s.subject, s.group_names
		FROM auth_session s LEFT JOIN auth_token t ON t.token_id = s.token_id WHERE s.secret_hash = ?`, digest(secret))
	switch {
	case err != nil:
		return grant{}, errNoDatabase(err)
	case !found:
		return grant{}, problem.Unauthenticated.Errorf("the session has ended: sign in again")
	case !revoked.IsZero():
		return grant{}, errRevoked(revoked)
	}
	return g, nil
}
