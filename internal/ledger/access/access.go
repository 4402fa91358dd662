// Package access decides who may do what, and where. [Rights.May] is the one
// place that does, and [Rights.Filter] says the same in SQL, for lists.
package access

import (
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// A Role says what a caller may do. Each may do all that those after it may.
type Role string

// The roles.
const (
	Admin  Role = "admin"
	Writer Role = "writer"
	Reader Role = "reader"
	None   Role = "none"   // a caller who has only their grants
	Anyone Role = "anyone" // even a caller who has not signed in
)

var roles = []Role{Admin, Writer, Reader, None, Anyone}

// Includes reports whether r may do what other may. A role that is not known
// may do nothing, and only an admin may do what it may.
func (r Role) Includes(other Role) bool {
	rank := slices.Index(roles, r)
	return rank >= 0 && rank <= max(slices.Index(roles, other), 0)
}

// ParseRole reads a role that includes least, in any case.
func ParseRole(typed string, least Role) (Role, error) {
	r := Role(strings.ToLower(strings.TrimSpace(typed)))
	switch {
	case r.Includes(least):
		return r, nil
	case least == None:
		return "", problem.Invalid.Errorf("%.100q is not a role: use reader, writer or admin, or none for a token that has only its grants", typed)
	}
	return "", problem.Invalid.Errorf("%.100q is not a role: use reader, writer or admin", typed)
}

// An Action is what a caller wants to do.
type Action int

// The actions. The zero value is none of them, and only a catalog admin may do it.
const (
	// Browse is to see that a namespace exists, and to list what one may read in it.
	Browse Action = iota + 1
	Read
	// Create differs from Write only for a namespace, which a grant on some of its names may create.
	Create
	Write
	// Manage is to restore anything, hold, extend, purge, vacuum and grant.
	Manage
)

// Role returns the least role that allows the action.
func (a Action) Role() Role {
	switch a {
	case Browse, Read:
		return Reader
	case Create, Write:
		return Writer
	}
	return Admin
}

// A Target is what an action is done to. The zero value lies outside the
// catalog, as mail does: no grant covers it, and only a catalog admin may touch it.
type Target struct {
	inCatalog bool
	levels    []string
	name      string // empty for the namespace itself
}

// Catalog is the target of what concerns every namespace, which no grant covers.
var Catalog = Target{inCatalog: true}

// Namespace returns a namespace, with all that is in it, as a target.
func Namespace(levels []string) Target { return Target{true, levels, ""} }

// Table returns a table or a view as a target.
func Table(namespace []string, name string) Target { return Target{true, namespace, name} }

func (t Target) String() string {
	switch {
	case t.name != "":
		return policy.JoinLevels(append(slices.Clip(t.levels), t.name))
	case len(t.levels) > 0:
		return "namespace " + policy.JoinLevels(t.levels)
	}
	return "the whole catalog"
}

// Rights are all that a caller may do. The zero value allows nothing.
type Rights struct {
	// Role applies to the whole catalog.
	Role Role
	// Grants has a tree for each name under which the caller has any.
	Grants []*Tree
}

// All is the rights of a catalog admin.
var All = Rights{Role: Admin}

// May reports whether the rights allow an action on a target.
func (r Rights) May(action Action, on Target) bool {
	switch {
	case r.Role == Admin:
		return true
	case !on.inCatalog || action < Browse || action > Manage:
		return false
	case r.Role.Includes(action.Role()):
		return true
	}
	return slices.ContainsFunc(r.Grants, func(t *Tree) bool { return t.allows(action, on) })
}

// Anywhere reports whether the rights include a role in some part of the catalog.
func (r Rights) Anywhere(role Role) bool {
	return r.Role.Includes(role) || slices.ContainsFunc(r.Grants, func(t *Tree) bool { return t.highest.Includes(role) })
}

// List returns the grants.
func (r Rights) List() (all []Grant) {
	for _, t := range r.Grants {
		all = append(all, t.grants...)
	}
	return all
}
