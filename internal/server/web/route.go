// Package web is what the server's HTTP interfaces share: routes with their
// roles, JSON bodies, the shape of an error, and the identity of a request.
package web

import (
	"context"
	"net/http"

	"github.com/reprieve-project/reprieve/internal/ledger/access"
)

// A Route is one operation.
type Route struct {
	// Pattern is a method and a path, as [http.ServeMux] takes them.
	Pattern string
	// Role is the least that a caller needs. A route that gives none is for admins.
	Role Role
	// ByPath says that the handler asks the caller's rights about each path that it touches or
	// shows, so that a grant of Role anywhere is enough to reach it. Otherwise Role is needed catalog-wide.
	ByPath bool
	// Handle writes the response, or else returns an error before it has written anything.
	Handle func(http.ResponseWriter, *http.Request) error
	// Site is set on a route that people reach with a browser.
	Site Site
}

// A Site is what the routes for a browser do differently.
type Site interface {
	// Token returns the token of the session that a request belongs to, if any.
	// It counts as the bearer token of a request that has none.
	Token(*http.Request) string
	// Fail writes the response for an error.
	Fail(http.ResponseWriter, *http.Request, *Error)
}

// A Role says what a caller may do.
type Role = access.Role

// The roles.
const (
	Admin  = access.Admin
	Writer = access.Writer
	Reader = access.Reader
	None   = access.None
	Anyone = access.Anyone
)

// A Principal is a caller who has signed in.
type Principal struct {
	Name string `json:"name"`
	// Role applies to the whole catalog.
	Role Role `json:"role"`
	// Subject and Groups are what an identity provider says of the caller.
	Subject string         `json:"subject,omitempty"`
	Groups  []string       `json:"groups,omitempty"`
	Grants  []*access.Tree `json:"-"`
}

// Rights returns all that the principal may do.
func (p Principal) Rights() access.Rights { return access.Rights{Role: p.Role, Grants: p.Grants} }

// Admits reports whether a principal gets as far as the route's handler.
func (r Route) Admits(p Principal) bool {
	return p.Role.Includes(r.Role) || r.ByPath && p.Rights().Anywhere(r.Role)
}

type principalKey struct{}

// PrincipalOf returns who makes a request. On a route for [Anyone] it is zero.
func PrincipalOf(ctx context.Context) Principal {
	p, _ := ctx.Value(principalKey{}).(Principal)
	return p
}
