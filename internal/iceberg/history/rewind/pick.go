package rewind

import (
	"context"
	"slices"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// named reports whether the request named a change that was made together with one of e's for which is holds.
func (g goal) named(e *entity, is func(history.Account) bool) bool {
	return g.before != nil && slices.ContainsFunc(e.changes, func(c history.Change) bool { return c.At.Equal(g.before.At) && is(c.Account) })
}

// pickTable follows the name: if another table had it then, that one comes back.
// Otherwise the table that has it now keeps it, unless the request names its rename.
func (w *Rewinder) pickTable(ctx context.Context, g goal) ([]*entity, error) {
	ids, err := w.log.Named(ctx, g.path(), g.to)
	if err != nil {
		return nil, err
	}
	holder, err := w.catalog.Holder(ctx, false, g.path())
	if err != nil {
		return nil, err
	}
	if holder != "" && !slices.Contains(ids, holder) {
		ids = append(ids, holder)
	}
	if g.before != nil && !slices.Contains(ids, g.before.EntityID) {
		return nil, problem.Invalid.Errorf("change %s was made to %s %s, not to %s", g.before.ID, g.before.EntityType, g.before.Dotted(), g)
	}
	all, err := w.load(ctx, g, ids)
	if err != nil {
		return nil, err
	}
	current := find(all, func(e *entity) bool { return e.now.EntityID == holder })
	former := find(all, func(e *entity) bool { return e.want.live && samePath(e.want.path, g.path()) })
	switch {
	case former == nil && current == nil:
		return nil, problem.NotFound.Errorf("there is no table or view %s, and there was none at %s", g, exactly(g.to))
	case former != nil && former.purged:
		return nil, problem.Gone.Errorf("the %s that was %s at %s has been purged, and cannot come back", former.now.EntityType, g, exactly(g.to))
	case former != nil && (g.As != nil || current == nil || current == former):
		all = []*entity{former}
	case former != nil:
		all = []*entity{current, former}
	case current.unborn() && (g.As != nil || !g.named(current, history.Account.Moves)):
		return nil, &tooEarlyError{"it had not been created", current.changes[0].At}
	default:
		if all = []*entity{current}; !g.named(current, history.Account.Moves) {
			current.want.path = current.now.Path
		}
	}
	if err := w.allowAll(ctx, all); err != nil || g.As != nil {
		return all, err
	}
	if err := w.arrange(ctx, all); err != nil {
		return nil, err
	}
	if e := find(all, func(e *entity) bool { return e.leftOut != "" }); e != nil {
		return nil, problem.Conflict.Errorf("%s cannot be put back: %s", e.now.Dotted(), e.leftOut)
	}
	return all, nil
}

func (w *Rewinder) pickNamespace(ctx context.Context, g goal) ([]*entity, error) {
	ids, err := w.log.ChangedIn(ctx, g.Namespace, g.to, maxSurveyed)
	if err != nil {
		return nil, err
	}
	if len(ids) > maxSurveyed {
		return nil, problem.TooLarge.Errorf("more than %d tables have changed in %s since then: choose a later time", maxSurveyed, g)
	}
	root := pathOf(g.Namespace)
	holder, err := w.catalog.Holder(ctx, true, root)
	if err != nil {
		return nil, err
	}
	all, err := w.load(ctx, g, ids)
	if err != nil {
		return nil, err
	}
	var then, now int
	all = slices.DeleteFunc(all, func(e *entity) bool {
		was, is := e.want.live && e.inside(g.Namespace, e.want.path), e.live() && e.inside(g.Namespace, e.now.Path)
		if was && !e.namespace() {
			then++
		}
		if is && !e.namespace() {
			now++
		}
		return !was && !is || len(e.changes) == 0
	})
	if n := max(then, now); n > catalog.MaxTransaction {
		return nil, problem.TooLarge.Errorf("%d tables and views have changed in %s since then, and one rewind takes at most %d: rewind the namespaces inside it, or its tables, one by one",
			n, g, catalog.MaxTransaction)
	}
	current := find(all, func(e *entity) bool { return e.now.EntityID == holder })
	switch former := find(all, func(e *entity) bool { return e.namespace() && e.want.live && samePath(e.want.path, root) }); {
	case former == nil && holder == "":
		return nil, problem.NotFound.Errorf("there is no %s, and there was none at %s", g, exactly(g.to))
	case former == nil && current != nil && current.unborn() && !g.named(current, history.Account.Moves):
		return nil, &tooEarlyError{"it had not been created", current.changes[0].At}
	}
	if err := w.allowAll(ctx, all); err != nil {
		return nil, err
	}
	return all, w.arrange(ctx, all)
}

// inside reports whether e, at a path, is a namespace or lies in it.
func (e *entity) inside(namespace []string, at ledger.Path) bool {
	if e.namespace() {
		return history.Within(namespace, at.Levels())
	}
	return history.Within(namespace, at.Namespace)
}

func pathOf(levels []string) ledger.Path {
	return ledger.Path{Namespace: levels[:len(levels)-1], Name: levels[len(levels)-1]}
}

func find(all []*entity, is func(*entity) bool) *entity {
	if i := slices.IndexFunc(all, is); i >= 0 {
		return all[i]
	}
	return nil
}
