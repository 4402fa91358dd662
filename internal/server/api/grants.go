package api

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/auth"
	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// A Self is what the server knows of the caller.
type Self struct {
	web.Principal
	Grants []access.Grant `json:"grants,omitempty"`
}

// GrantRoutes returns the routes that say who a caller is, and manage grants.
func GrantRoutes(grants auth.Grants, c *catalog.Catalog, log *slog.Logger) []web.Route {
	g := granting{grants, c, log}
	return []web.Route{
		{Pattern: "GET /api/v1/whoami", Role: web.None, ByPath: true, Handle: noInput(whoami)},
		{Pattern: "GET /api/v1/grants", Role: web.None, ByPath: true, Handle: g.list},
		{Pattern: "POST /api/v1/grants", Role: web.Admin, ByPath: true, Handle: g.change("role granted", g.grant)},
		{Pattern: "POST /api/v1/grants/revoke", Role: web.Admin, ByPath: true, Handle: g.change("grant revoked", grants.Revoke)},
	}
}

func whoami(w http.ResponseWriter, r *http.Request) error {
	who := web.PrincipalOf(r.Context())
	if who.Role == "" { // the identity provider gave none
		who.Role = web.None
	}
	return web.Reply(w, http.StatusOK, Self{who, who.Rights().List()})
}

type granting struct {
	grants  auth.Grants
	catalog *catalog.Catalog
	log     *slog.Logger
}

func (g granting) list(w http.ResponseWriter, r *http.Request) error {
	q := readQuery(r)
	who, namespace := q.text("who"), q.text("namespace")
	if err := q.done(); err != nil {
		return err
	}
	all, err := g.grants.List(r.Context(), who, namespace)
	return answer(w, all, err)
}

func (g granting) grant(ctx context.Context, req auth.GrantRequest) (auth.GrantChange, error) {
	done, err := g.grants.Grant(ctx, req)
	if err != nil {
		return done, err
	}
	if _, err := g.catalog.NamespaceProperties(ctx, done.Namespace); errors.Is(err, catalog.ErrNoNamespace) {
		done.Warnings = append(done.Warnings, "there is no namespace "+ledger.FormatLevels(done.Namespace)+" yet; case counts, and grants never cover mail")
	}
	return done, nil
}

func (g granting) change(what string, do func(context.Context, auth.GrantRequest) (auth.GrantChange, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		req, err := web.Options[auth.GrantRequest](r)
		if err != nil {
			return err
		}
		done, err := do(r.Context(), req)
		if err == nil {
			g.log.InfoContext(r.Context(), what, "actor", web.PrincipalOf(r.Context()).Name, "who", done.Who, "role", done.Role, "on", done.Place())
		}
		return answer(w, done, err)
	}
}

// ownRules leaves out the rules that bear on none of a caller's grants: their patterns tell of other teams' names.
func ownRules(by ledger.Caller, p *policy.Policy) *policy.Policy {
	if by.May(access.Read, access.Catalog) {
		return p
	}
	grants := by.List()
	return &policy.Policy{Defaults: p.Defaults, Rules: slices.DeleteFunc(slices.Clone(p.Rules), func(r policy.Rule) bool {
		if r.EntityType != "" && !slices.Contains(catalog.EntityTypes, r.EntityType) {
			return true
		}
		matcher, oneName := r.Matcher(), !strings.ContainsAny(r.Name, "*?")
		return !slices.ContainsFunc(grants, func(g access.Grant) bool {
			inside := strings.HasPrefix(r.Namespace+".", ledger.FormatLevels(g.Namespace)+".")
			if oneName { // In a rule for a namespace above the grant, that is most likely the name of a table up there.
				return inside && policy.Glob(g.Name)(r.Name)
			}
			return inside || matcher.Covers(g.Namespace)
		})
	})}
}
