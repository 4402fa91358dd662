// Package console serves the web console. Its pages are rendered here and work
// without scripts; one script keeps them up to date.
package console

import (
	"context"
	"log/slog"
	"net/http"
	"slices"

	"github.com/reprieve-project/reprieve/internal/auth"
	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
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
		c.like(apiList, "GET /{$}", c.list),
		c.like(apiShow, "GET "+one, c.about(c.show)),
		c.like(apiShow+"/plan", "GET "+one+"/plan", c.about(c.plan)),
		c.like(apiShow+"/recoverability", "GET "+one+"/recoverability", c.about(c.verify)),
		c.like(apiChange+"purge", "GET "+one+"/purge", c.about(c.confirmPurge)),
		c.like(apiList, "GET /console/", c.stray),
		c.like("GET /api/v1/usage", "GET /console/usage", c.usage),
		c.like(apiList, "GET /console/restores/{report}", c.report),
		c.like(apiChange+"restore", "GET /console/restore", c.review),
		c.like(apiChange+"restore", "POST /console/restore", c.restoreMany),
		{Pattern: "POST /console/sign-in", Role: web.Anyone, Handle: c.signIn},
		{Pattern: "POST /console/sign-out", Role: web.Anyone, Handle: c.signOut},
		{Pattern: "GET /console/assets/{name}", Role: web.Anyone, Handle: serveAsset},
	}
	routes = slices.Concat(routes, c.holdRoutes(), c.pauseRoutes(), c.providerRoutes())
	for _, a := range c.actions() {
		routes = append(routes, c.like(apiChange+a.name, "POST "+one+"/"+a.name, c.about(c.perform(a))))
	}
	routes = append(routes, c.catalogRoutes()...)
	for i := range routes {
		routes[i].Site = c
	}
	return routes
}

// counterpart returns a route of the API. One that is not there is for catalog admins.
func (c *console) counterpart(pattern string) web.Route {
	if i := slices.IndexFunc(c.API, func(r web.Route) bool { return r.Pattern == pattern }); i >= 0 {
		return c.API[i]
	}
	return web.Route{Role: web.Admin}
}

// like returns a route that is open to those whom its counterpart in the API is.
func (c *console) like(counterpart, pattern string, handle func(http.ResponseWriter, *http.Request) error) web.Route {
	r := c.counterpart(counterpart)
	r.Pattern, r.Handle = pattern, handle
	return r
}

// admits reports whether a route of the API is open to the caller, if only in part of the catalog.
func (c *console) admits(ctx context.Context, pattern string) bool {
	return c.counterpart(pattern).Admits(web.PrincipalOf(ctx))
}

// needs returns what the caller must be allowed where a deletion lies, for an action on it.
func (c *console) needs(action string) access.Action {
	if c.counterpart(apiChange+action).Role == web.Writer {
		return access.Write
	}
	return access.Manage
}

// may reports whether the caller's rights allow an action on a deletion.
func (c *console) may(ctx context.Context, action string, e entry) bool {
	return c.Ledger.May(ctx, c.needs(action), e.EntityType, e.Path)
}

// seesStatus reports whether the caller may be told what is wrong with the server, which can name any table.
func (c *console) seesStatus(ctx context.Context) bool { return c.admits(ctx, "GET /api/v1/status") }
