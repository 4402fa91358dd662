package access

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger/policy"
)

// AnyName is the pattern of a grant on a whole namespace.
const AnyName = "*"

// A Grant gives somebody a role in a namespace and in all that is nested in it.
type Grant struct {
	// Who is token:NAME, subject:SUBJECT or group:GROUP.
	Who       string   `json:"who"`
	Role      Role     `json:"role"`
	Namespace []string `json:"namespace"`
	// Name is [AnyName], or else limits the grant to the tables and views that it
	// matches. In it * is any text and ? one character.
	Name      string    `json:"name"`
	GrantedAt time.Time `json:"granted_at"`
	GrantedBy string    `json:"granted_by"`
}

// Place words what the grant covers.
func (g Grant) Place() string {
	if g.Name == AnyName {
		return Namespace(g.Namespace).String()
	}
	return fmt.Sprintf("the names %q in %s", g.Name, Namespace(g.Namespace))
}

// A Tree is some grants, arranged so that a decision costs the same however
// many namespaces they name. It never changes.
type Tree struct {
	grants  []Grant
	highest Role
	root    node
}

// A node is a namespace that has a grant, or leads to one that has.
type node struct {
	whole    Role
	patterns []pattern
	inner    map[string]*node
}

type pattern struct {
	role    Role
	matches func(name string) bool
}

// NewTree arranges grants. It leaves out any that names no namespace, or no role.
func NewTree(grants []Grant) *Tree {
	t := &Tree{grants: slices.DeleteFunc(slices.Clone(grants), func(g Grant) bool { return len(g.Namespace) == 0 || !g.Role.Includes(Reader) })}
	for _, g := range t.grants {
		n := &t.root
		for _, level := range g.Namespace {
			if n.inner == nil {
				n.inner = map[string]*node{}
			}
			n.inner[level] = cmp.Or(n.inner[level], &node{})
			n = n.inner[level]
		}
		if g.Name == AnyName {
			n.whole = higher(n.whole, g.Role)
		} else {
			n.patterns = append(n.patterns, pattern{g.Role, policy.Glob(g.Name)})
		}
		t.highest = higher(t.highest, g.Role)
	}
	return t
}

func higher(a, b Role) Role {
	if a.Includes(b) {
		return a
	}
	return b
}

func (t *Tree) allows(action Action, on Target) bool {
	need, n := action.Role(), &t.root
	for depth, level := range on.levels {
		if n = n.inner[level]; n == nil {
			return false
		}
		if n.whole.Includes(need) {
			return true
		}
		for _, p := range n.patterns {
			switch {
			case !p.role.Includes(need):
			case on.name != "":
				if p.matches(on.name) {
					return true
				}
			case action == Browse, action == Create && depth == len(on.levels)-1:
				return true
			}
		}
	}
	// The way to a grant must be visible, or no client could find it.
	return action == Browse && on.name == "" && len(t.grants) > 0
}
