package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// Grants are the grants that a database holds. Each method obeys its context's caller.
type Grants struct {
	DB *sqldb.DB
	// Record writes a change to the history, in its transaction. Before is nil for a new grant, and after for a revoked one.
	Record func(tx *sqldb.Tx, before, after *access.Grant) error
}

// A GrantRequest is a grant as a person types it.
type GrantRequest struct {
	// Who is a token's name, subject:SUBJECT or group:GROUP.
	Who string `json:"who"`
	// Role may be left out of a revocation.
	Role string `json:"role,omitempty"`
	// Namespace is written with dots.
	Namespace string `json:"namespace"`
	// Name is nil for the whole namespace.
	Name *string `json:"name,omitempty"`
}

// A GrantChange is a grant that was made or revoked.
type GrantChange struct {
	access.Grant
	// Replaced is the other role that the same grant gave before, if any.
	Replaced access.Role `json:"replaced_role,omitempty"`
	Warnings []string    `json:"warnings"`
}

// A GrantList is grants, by namespace and then by grantee.
type GrantList struct {
	Grants []access.Grant `json:"grants"`
}

func readGrantee(typed string) (string, error) {
	kind, name, marked := strings.Cut(strings.TrimSpace(typed), ":")
	if !marked {
		kind, name = "token", kind
	}
	switch kind, name = strings.ToLower(strings.TrimSpace(kind))+":", strings.TrimSpace(name); {
	case kind == tokenKind && tokenName.MatchString(name):
		return kind + strings.ToLower(name), nil
	case kind != subjectKind && kind != groupKind:
		return "", problem.Invalid.Errorf("%.100q names nobody: write a token's name, or subject:SUBJECT or group:GROUP as your identity provider gives them", typed)
	}
	if err := ledger.CheckName(name); err != nil {
		return "", problem.Invalid.Errorf("bad %s %w", kind, err)
	}
	return kind + name, nil
}

var stars = regexp.MustCompile(`\*+`)

// read returns the grant that a request means, without its role, if the caller may change it.
func (req GrantRequest) read(ctx context.Context) (g access.Grant, err error) {
	if g.Who, err = readGrantee(req.Who); err != nil {
		return g, err
	}
	switch {
	case strings.TrimSpace(req.Namespace) == "":
		return g, problem.Invalid.Errorf("a grant needs a namespace: for the whole catalog, give the token or the person a role")
	case strings.ContainsAny(req.Namespace, "*?") && !strings.Contains(req.Namespace, `"`):
		return g, problem.Invalid.Errorf("a grant names one namespace, and covers all that is nested in it: %.100q is a pattern, unless you put it in double quotes", req.Namespace)
	}
	if g.Namespace, err = ledger.ParseLevels(req.Namespace); err != nil {
		return g, err
	}
	if g.Name = access.AnyName; req.Name != nil {
		g.Name = stars.ReplaceAllString(strings.TrimSpace(*req.Name), "*")
	}
	// An empty pattern is a variable that was never set, and must not stand for everything.
	if err := ledger.CheckName(g.Name); err != nil {
		return g, problem.Invalid.Errorf("bad name pattern: %w", err)
	}
	return g, ledger.CallerOf(ctx).Allow(access.Manage, access.Namespace(g.Namespace))
}

func grantKey(g access.Grant) string {
	return ledger.NameKey(g.Who, ledger.Path{Namespace: g.Namespace, Name: g.Name})
}

// change calls write with the present form of a grant, or nil. When it returns, every replica obeys the result.
func (s Grants) change(ctx context.Context, g access.Grant, write func(tx *sqldb.Tx, before *access.Grant) error) error {
	err := s.DB.Update(ctx, func(tx *sqldb.Tx) error {
		// Random, so that a database restored from a backup cannot reuse a revision. The lock lets one change run at a time.
		tx.Exec("UPDATE auth_grant_state SET revision = ?", rand.Text()[:26])
		before, found, err := sqldb.One(tx, grantFields, selectGrants+" WHERE grant_key = ?", grantKey(g))
		switch {
		case err != nil:
			return err
		case found:
			return write(tx, &before)
		}
		return write(tx, nil)
	})
	if err == nil {
		time.Sleep(grantTTL)
	}
	return err
}

// Grant gives a role, in place of any other that the grantee has for the same namespace and pattern.
func (s Grants) Grant(ctx context.Context, req GrantRequest) (done GrantChange, _ error) {
	g, err := req.read(ctx)
	if err != nil {
		return done, err
	}
	if g.Role, err = access.ParseRole(req.Role, access.Reader); err != nil {
		return done, err
	}
	g.GrantedAt, g.GrantedBy = s.DB.Now(), ledger.CallerOf(ctx).Actor
	err = s.change(ctx, g, func(tx *sqldb.Tx, before *access.Grant) (err error) {
		done = GrantChange{Grant: g}
		if done.Warnings, err = s.doubts(tx, g.Who); err != nil {
			return err
		}
		if before != nil {
			if before.Role == g.Role {
				done.Grant = *before
				return nil
			}
			done.Replaced = before.Role
			tx.Exec("DELETE FROM auth_grant WHERE grant_key = ?", grantKey(g))
		}
		tx.Exec("INSERT INTO auth_grant (grant_key, grantee, role_name, namespace, name_pattern, granted_at, granted_by) VALUES (?, ?, ?, ?, ?, ?, ?)",
			grantKey(g), g.Who, g.Role, sqldb.AsJSON(&g.Namespace), g.Name, g.GrantedAt, g.GrantedBy)
		return s.Record(tx, before, &g)
	})
	return done, err
}

// doubts returns the reasons why a grant to a token may not do what was meant.
func (s Grants) doubts(r sqldb.Reader, who string) ([]string, error) {
	name, isToken := strings.CutPrefix(who, tokenKind)
	if !isToken {
		return []string{}, nil
	}
	all, err := allTokens(r)
	all = slices.DeleteFunc(all, func(t Token) bool { return !strings.EqualFold(t.Name, name) || !t.RevokedAt.IsZero() })
	if len(all) == 0 {
		return []string{"no token is named " + name + " yet; for a person or a group of your identity provider, write subject:SUBJECT or group:GROUP"}, err
	}
	if i := slices.IndexFunc(all, func(t Token) bool { return t.Role != access.None }); i >= 0 {
		return []string{"a token named " + name + " is " + string(all[i].Role) + " of the whole catalog, and grants only add to that: use a token made with --role none"}, nil
	}
	return []string{}, nil
}

// Revoke ends a grant.
func (s Grants) Revoke(ctx context.Context, req GrantRequest) (done GrantChange, _ error) {
	g, err := req.read(ctx)
	if err == nil && req.Role != "" {
		g.Role, err = access.ParseRole(req.Role, access.Reader)
	}
	if err != nil {
		return done, err
	}
	err = s.change(ctx, g, func(tx *sqldb.Tx, before *access.Grant) error {
		switch {
		case before == nil:
			return problem.NotFound.Errorf("%s has no grant on exactly %s: reprieve grants lists them", g.Who, g.Place())
		case g.Role != "" && g.Role != before.Role:
			return problem.Conflict.Errorf("%s is %s on %s, not %s: name that role, or none", g.Who, before.Role, g.Place(), g.Role)
		}
		done = GrantChange{Grant: *before, Warnings: []string{}}
		tx.Exec("DELETE FROM auth_grant WHERE grant_key = ?", grantKey(g))
		others, err := sqldb.All(tx, grantFields, selectGrants+" WHERE grantee = ?", g.Who)
		if err != nil {
			return err
		}
		for _, o := range others {
			if len(o.Namespace) <= len(g.Namespace) && slices.Equal(o.Namespace, g.Namespace[:len(o.Namespace)]) && o.Name == access.AnyName {
				done.Warnings = append(done.Warnings, g.Who+" is still "+string(o.Role)+" there, by the grant on "+o.Place())
			}
		}
		return s.Record(tx, before, nil)
	})
	return done, err
}

// List returns the caller's own grants, and those in the namespaces of which they are admin. Unless they are
// empty, who picks one grantee, and namespace the grants on that namespace, above it or nested in it.
func (s Grants) List(ctx context.Context, who, namespace string) (list GrantList, err error) {
	var levels []string
	if who != "" {
		who, err = readGrantee(who)
	}
	if err == nil && namespace != "" {
		levels, err = ledger.ParseLevels(namespace)
	}
	if err != nil {
		return list, err
	}
	by, own := ledger.CallerOf(ctx), map[string]bool{}
	for _, g := range by.List() {
		own[g.Who] = true
	}
	list.Grants, err = sqldb.All(s.DB.Read(ctx), grantFields, selectGrants)
	list.Grants = slices.DeleteFunc(list.Grants, func(g access.Grant) bool {
		depth := min(len(levels), len(g.Namespace))
		return who != "" && g.Who != who || !slices.Equal(levels[:depth], g.Namespace[:depth]) ||
			!own[g.Who] && !by.May(access.Manage, access.Namespace(g.Namespace))
	})
	slices.SortFunc(list.Grants, func(a, b access.Grant) int {
		return cmp.Or(slices.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Who, b.Who), cmp.Compare(a.Name, b.Name))
	})
	return list, err
}
