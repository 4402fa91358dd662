// Package console serves the web console. Its pages are rendered here and work
// without scripts; one script keeps them up to date.
package console

import (
	"context"
	"log/slog"
	"slices"

	"github.com/reprieve-project/reprieve/internal/auth"
	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// Config is what the console shows, and to whom.
type Config struct {
	Ledger  *ledger.Ledger
	Catalog *catalog.Catalog
	// API is the routes of /api/v1. A page needs the role that its counterpart there does.
	API []web.Route
	// Auth is nil on a server without authentication.
	Auth *auth.Authenticator
	Log  *slog.Logger
}

type console struct{ Config }

// The API's routes that pages correspond to.
const (
	apiList   = "GET /api/v1/deletions"
	apiShow   = "GET /api/v1/deletions/{id}"
	apiChange = "POST /api/v1/deletions/{id}/"
)

// Routes returns the console's routes.
func Routes(config Config) []web.Route {
	c := &console{config}
	const one = "/console/deletions/{id}"
	routes := []web.Route{
		{Pattern: "GET /{$}", Role: c.role(apiList), Handle: c.list},
		{Pattern: "GET " + one, Role: c.role(apiShow), Handle: c.about(c.show)},
		{Pattern: "GET " + one + "/plan", Role: c.role(apiShow + "/plan"), Handle: c.about(c.plan)},
		{Pattern: "GET " + one + "/recoverability", Role: c.role(apiShow + "/recoverability"), Handle: c.about(c.verify)},
		{Pattern: "GET " + one + "/purge", Role: c.role(apiChange + "purge"), Handle: c.about(c.confirmPurge)},
		{Pattern: "GET /console/", Role: c.role(apiList), Handle: c.stray},
		{Pattern: "GET /console/usage", Role: c.role("GET /api/v1/usage"), Handle: c.usage},
		{Pattern: "GET /console/restores/{report}", Role: c.role(apiList), Handle: c.report},
		{Pattern: "GET /console/restore", Role: c.role(apiChange + "restore"), Handle: c.review},
		{Pattern: "POST /console/restore", Role: c.role(apiChange + "restore"), Handle: c.restoreMany},
		{Pattern: "POST /console/sign-in", Role: web.Anyone, Handle: c.signIn},
		{Pattern: "POST /console/sign-out", Role: web.Anyone, Handle: c.signOut},
		{Pattern: "GET /console/assets/{name}", Role: web.Anyone, Handle: serveAsset},
	}
	routes = slices.Concat(routes, c.holdRoutes(), c.pauseRoutes(), c.providerRoutes())
	for _, a := range c.actions() {
		routes = append(routes, web.Route{Pattern: "POST " + one + "/" + a.name, Role: c.role(apiChange + a.name), Handle: c.about(c.perform(a))})
	}
	routes = append(routes, c.catalogRoutes()...)
	for i := range routes {
		routes[i].Site = c
	}
	return routes
}

// role returns the role that a route of the API needs.
func (c *console) role(pattern string) web.Role {
	if i := slices.IndexFunc(c.API, func(r web.Route) bool { return r.Pattern == pattern }); i >= 0 {
		return c.API[i].Role
	}
	return web.Admin
}

// may reports whether the caller's role allows an action on deletions.
func (c *console) may(ctx context.Context, action string) bool {
	return web.PrincipalOf(ctx).Role.Includes(c.role(apiChange + action))
}
