package ledger

import (
	"context"
	"slices"

	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// Allow returns nil if the caller may do an action on a target, and else a
// refusal of kind [problem.Forbidden], which does not tell whether the target exists.
func (c Caller) Allow(action access.Action, on access.Target) error {
	if c.May(action, on) {
		return nil
	}
	return problem.Forbidden.Errorf("this needs the role %s on %.600s, which %s does not have: an admin gives it with reprieve grant", action.Role(), on, c.Actor)
}

// Caller is [CallerOf], with every right for a context that names no caller if [Config.Embedded] says so.
func (l *Ledger) Caller(ctx context.Context) Caller {
	c := CallerOf(ctx)
	if l.embedded && ctx.Value(callerKey{}) == nil {
		c.Rights = access.All
	}
	return c
}

// Allow is [Caller.Allow] for a context's caller, and the entity of a type at a path.
func (l *Ledger) Allow(ctx context.Context, action access.Action, entityType string, p Path) error {
	return l.Caller(ctx).Allow(action, l.Target(entityType, p))
}

// May reports whether [Ledger.Allow] would.
func (l *Ledger) May(ctx context.Context, action access.Action, entityType string, p Path) bool {
	return l.Caller(ctx).May(action, l.Target(entityType, p))
}

// Target returns the entity of a type at a path, as grants see it. They cover only what lives in the namespaces of a [Tree].
func (l *Ledger) Target(entityType string, p Path) access.Target {
	switch {
	case !l.inTree(entityType):
		return access.Target{}
	case entityType == l.treeType:
		return access.Namespace(p.Levels())
	}
	return access.Table(p.Namespace, p.Name)
}

func (l *Ledger) inTree(entityType string) bool {
	return l.treeType != "" && l.namespaceType(entityType) == l.treeType
}

// readable narrows w to the rows of entity_deletion that the caller may read. Their columns start with alias.
func (l *Ledger) readable(ctx context.Context, w *where, alias string) {
	by := l.Caller(ctx)
	if by.Role == access.Admin {
		return
	}
	// No type has the empty name, so the list is never empty, which would mean all.
	among(w, alias+"entity_type", append(slices.DeleteFunc(l.Types(), func(t string) bool { return !l.inTree(t) }), ""))
	granted := by.Filter(l.db.Dialect(), access.Read, access.Columns{
		Namespace: alias + "namespace", Name: alias + "name", IsNamespace: alias + "entity_type = '" + l.treeType + "'",
	})
	w.add(granted.SQL, granted.Args...)
}
