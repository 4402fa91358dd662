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

// ReadableTypes returns the entity types of which the caller may read any deletions.
func (l *Ledger) ReadableTypes(ctx context.Context) []string {
	return slices.DeleteFunc(l.Types(), func(t string) bool { return !l.inTree(t) && !l.CatalogAdmin(ctx) })
}

// ofReadableTypes narrows w by a column of entity types. It refuses a caller who has
// no right at all, who would take an empty list for the truth.
func (l *Ledger) ofReadableTypes(ctx context.Context, w *where, column string) error {
	if !l.CatalogAdmin(ctx) {
		// No type has the empty name, so the list is never empty, which would mean all.
		among(w, column, append(l.ReadableTypes(ctx), ""))
	}
	return l.Caller(ctx).Allow(access.Browse, access.Catalog)
}

// readable narrows w to the rows of entity_deletion that the caller may read. Their columns start with alias.
func (l *Ledger) readable(ctx context.Context, w *where, alias string) error {
	by := l.Caller(ctx)
	if err := l.ofReadableTypes(ctx, w, alias+"entity_type"); err != nil || by.May(access.Read, access.Catalog) {
		return err
	}
	granted := by.Filter(l.db.Dialect(), access.Read, access.Columns{
		Namespace: alias + "namespace", Name: alias + "name", IsNamespace: alias + "entity_type = '" + l.treeType + "'",
	})
	w.add(granted.SQL, granted.Args...)
	return nil
}

// readableEvents picks the rows of entity_deletion_audit that the caller may read. A hold on a namespace
// takes its name with it when it ends, so from then on no grant covers its events.
func (l *Ledger) readableEvents(ctx context.Context) (w where, err error) {
	if err := l.ofReadableTypes(ctx, &w, "entity_type"); err != nil || l.Caller(ctx).May(access.Read, access.Catalog) {
		return w, err
	}
	var deletion, ofDeletions, ofHolds where
	deletion.add("d.deletion_id = entity_deletion_audit.deletion_id")
	if err := l.readable(ctx, &deletion, "d."); err != nil {
		return w, err
	}
	ofDeletions.add("EXISTS (SELECT 1 FROM entity_deletion d"+deletion.String()+")", deletion.args...)
	holds, err := l.readableHolds(ctx)
	ids := make([]ID, len(holds))
	for i, h := range holds {
		ids[i] = h.ID
	}
	among(&ofHolds, "deletion_id", ids)
	w.either(ofDeletions, ofHolds)
	return w, err
}

// readableHolds returns the holds on namespaces that cover something which the caller may read.
func (l *Ledger) readableHolds(ctx context.Context) ([]Hold, error) {
	holds, err := namespaceHolds(l.db.Read(ctx))
	return slices.DeleteFunc(holds, func(h Hold) bool { return !l.Caller(ctx).May(access.Browse, l.heldTarget(h)) }), err
}
