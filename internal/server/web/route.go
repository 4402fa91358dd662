// Package web is what the server's HTTP interfaces share: routes with their
// roles, JSON bodies, the shape of an error, and the identity of a request.
package web

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// A Route is one operation.
type Route struct {
	// Pattern is a method and a path, as [http.ServeMux] takes them.
	Pattern string
	// Role is the least that a caller needs. A route that gives none is for admins.
	Role Role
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

// A Role says what a caller may do. Each may do all that those after it may.
type Role string

// The roles.
const (
	Admin  Role = "admin"
	Writer Role = "writer"
	Reader Role = "reader"
	Anyone Role = "anyone" // even a caller who has not signed in
)

var roles = []Role{Admin, Writer, Reader, Anyone}

// Includes reports whether r may do what other may. A role that is not known
// may do nothing, and only an admin may do what it may.
func (r Role) Includes(other Role) bool {
	rank := slices.Index(roles, r)
	return rank >= 0 && rank <= max(slices.Index(roles, other), 0)
}

// ParseRole reads the role of a principal, in any case.
func ParseRole(s string) (Role, error) {
	r := Role(strings.ToLower(strings.TrimSpace(s)))
	if !r.Includes(Reader) {
		return "", problem.Invalid.Errorf("%q is not a role: use reader, writer or admin", s)
	}
	return r, nil
}

// A Principal is a caller who has signed in.
type Principal struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
}

type principalKey struct{}

// PrincipalOf returns who makes a request. On a route for [Anyone] it is zero.
func PrincipalOf(ctx context.Context) Principal {
	p, _ := ctx.Value(principalKey{}).(Principal)
	return p
}
