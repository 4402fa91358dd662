package rewind

import (
	"cmp"
	"context"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// allowGoal refuses a request that names what the caller may not write. A copy under another name
// needs that right too, since it keeps the table's files from being purged.
func (w *Rewinder) allowGoal(ctx context.Context, g goal) error {
	by := w.ledger.Caller(ctx)
	err := by.Allow(access.Write, access.Table(g.Namespace, g.Name))
	if g.As != nil {
		err = cmp.Or(err, by.Allow(access.Write, access.Table(g.As.Namespace, g.As.Name)))
	}
	return err
}

// change returns the change whose id a caller typed, if it was made where they may read.
func (w *Rewinder) change(ctx context.Context, typed string) (history.Change, error) {
	c, err := w.log.Get(ctx, typed)
	if err == nil && !w.ledger.Caller(ctx).May(access.Read, target(c.EntityType, c.Path)) {
		return history.Change{}, problem.Forbidden.Errorf("change %s was made outside your grants", c.ID)
	}
	return c, err
}

func target(entityType string, p ledger.Path) access.Target {
	if entityType == catalog.NamespaceType {
		return access.Namespace(p.Levels())
	}
	return access.Table(p.Namespace, p.Name)
}

// allowAll refuses to rewind what is or was at a name that the caller may not write, or
// has passed through one that they may not read. It comes before any message that names an entity.
func (w *Rewinder) allowAll(ctx context.Context, all []*entity) error {
	by := w.ledger.Caller(ctx)
	for _, e := range all {
		kind := e.now.EntityType
		allowed := by.May(access.Write, target(kind, e.now.Path)) && (!e.want.live || by.May(access.Write, target(kind, e.want.path)))
		for _, c := range e.changes {
			allowed = allowed && by.May(access.Read, target(kind, c.Path)) && by.May(access.Read, target(kind, *cmp.Or(c.Prior.Path, &c.Path)))
		}
		if !allowed {
			return problem.Forbidden.Errorf("since that time a %s has moved between here and a name that %s may not write: choose a later time, rewind the other tables one by one, or ask an admin of both", kind, by.Actor)
		}
	}
	return nil
}

// refuseProtected lets a plan say what its rewind would run into.
func (w *Rewinder) refuseProtected(ctx context.Context, steps []Step) error {
	for _, s := range steps {
		var err error
		switch {
		case s.Action == Drop:
			err = w.catalog.RefuseProtected(ctx, s.EntityType, s.Path, catalog.Dropped)
		case s.Action == Change && s.Becomes != nil:
			err = w.catalog.RefuseProtected(ctx, s.EntityType, s.Path, catalog.Renamed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
