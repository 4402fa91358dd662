package rewind

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// maxSurveyed bounds the entities that a rewind looks at, those made and dropped since included.
const maxSurveyed = 50_000

// An entity is a table, a view or a namespace, then and now.
type entity struct {
	now catalog.State
	// deletion is zero while the entity is live.
	deletion ledger.Record
	purged   bool
	// changes are those to undo, oldest first.
	changes []history.Change
	// want starts as what it was, and ends as what the rewind makes of it.
	want state
	// leftOut is the reason, if the rewind leaves it as it is.
	leftOut string
}

type state struct {
	live       bool
	path       ledger.Path
	labels     history.Labels
	properties map[string]string
}

func (e *entity) live() bool      { return !e.purged && e.now.DeletionID == "" }
func (e *entity) namespace() bool { return e.now.EntityType == catalog.NamespaceType }

// arrives reports whether the rewind gives e a name that it does not have.
func (e *entity) arrives() bool {
	return e.leftOut == "" && e.want.live && (!e.live() || !samePath(e.now.Path, e.want.path))
}

// ends returns where the rewind leaves e, and whether that is live.
func (e *entity) ends() (ledger.Path, bool) {
	if e.leftOut != "" {
		return e.now.Path, e.live()
	}
	return e.want.path, e.want.live
}

// unborn reports whether e had not been created yet.
func (e *entity) unborn() bool {
	return len(e.changes) > 0 && (e.changes[0].Operation == history.Create || e.changes[0].Operation == history.Register)
}

// undo works out what e was.
func (e *entity) undo() {
	e.want = state{e.live(), e.now.Path, e.now.Labels, e.now.Properties}
	for _, c := range slices.Backward(e.changes) {
		e.want.live, e.want.path = !c.Prior.Absent, c.Path
		if c.Prior.Path != nil {
			e.want.path = *c.Prior.Path
		}
		if c.Prior.Labels != nil {
			e.want.labels = *c.Prior.Labels
		}
		if c.Prior.Properties != nil {
			e.want.properties = c.Prior.Properties
		}
	}
}

func samePath(a, b ledger.Path) bool {
	return a.Name == b.Name && slices.Equal(a.Namespace, b.Namespace)
}

// load returns those of some entities that were live then, or are now.
func (w *Rewinder) load(ctx context.Context, g goal, ids []string) ([]*entity, error) {
	states, err := w.catalog.States(ctx, ids)
	if err != nil {
		return nil, err
	}
	since, err := w.log.Since(ctx, ids, g.to.Add(time.Microsecond))
	if err != nil {
		return nil, err
	}
	var all []*entity
	for _, id := range ids {
		now, exists := states[id]
		e := &entity{now: now, purged: !exists, changes: slices.DeleteFunc(since[id], func(c history.Change) bool {
			// A commit that has landed since the state was read fails the rewind later. And the
			// change before the named one stays, even if its replica's clock was ahead.
			return exists && c.Version > now.Version || g.before != nil && g.before.EntityID == id && c.Version < g.before.Version && !c.At.Equal(g.before.At)
		})}
		if n := len(e.changes); !exists && n > 0 {
			e.now.Subject = e.changes[n-1].Subject
		}
		if e.undo(); !e.want.live && !e.live() {
			continue
		}
		if now.DeletionID != "" {
			if e.deletion, err = w.ledger.Get(ctx, now.DeletionID); err != nil {
				return nil, err
			}
			if e.deletion.State == ledger.Restored {
				return nil, catalog.ErrOvertaken
			}
			e.purged, e.now.Path = e.deletion.State != ledger.Deleted, e.deletion.Path
		}
		all = append(all, e)
	}
	return all, nil
}

// A tooEarlyError says that a rewind cannot go back as far as it was asked to, and what it should try instead.
type tooEarlyError struct {
	cause    string
	earliest time.Time
}

func (e *tooEarlyError) Error() string { return e.cause }

// survey returns the entities that a rewind concerns. If it cannot go back so far, the error names the earliest time that works.
func (w *Rewinder) survey(ctx context.Context, g goal) ([]*entity, error) {
	began, err := w.log.Began(ctx)
	if err != nil {
		return nil, err
	}
	all, err := w.surveyAt(ctx, g, began)
	first, early := errors.AsType[*tooEarlyError](err)
	if !early {
		return all, err
	}
	later := g
	for next := first; early && next.earliest.After(later.to); next, early = errors.AsType[*tooEarlyError](err) {
		later.to, later.before = next.earliest, nil
		_, err = w.surveyAt(ctx, later, began)
	}
	if errors.Is(err, problem.NotFound) {
		return nil, err
	}
	return nil, problem.Gone.Errorf("%s cannot go back to %s: %s; the earliest time that works is %s", g, exactly(g.to), first.cause, exactly(later.to))
}

func (w *Rewinder) surveyAt(ctx context.Context, g goal, began time.Time) ([]*entity, error) {
	if g.to.Before(began) && g.before == nil {
		return nil, &tooEarlyError{"the history had not begun", began}
	}
	pick := w.pickTable
	if g.Name == "" {
		pick = w.pickNamespace
	}
	all, err := pick(ctx, g)
	if err != nil {
		return nil, err
	}
	return all, w.checkWindows(ctx, all)
}

// checkWindows refuses to undo a change whose window has ended. Whether a drop can be undone is for its deletion to say.
func (w *Rewinder) checkWindows(ctx context.Context, all []*entity) error {
	var bar *history.Change
	now := w.ledger.Now()
	for _, e := range all {
		ended := func(held bool) *history.Change { return history.Bar(e.changes, now, held) }
		if e.leftOut != "" || ended(false) == nil {
			continue
		}
		held, err := w.log.IsHeld(ctx, e.changes[len(e.changes)-1])
		if err != nil {
			return err
		}
		if c := ended(held); c != nil && (bar == nil || c.At.After(bar.At)) {
			bar = c
		}
	}
	if bar == nil {
		return nil
	}
	return &tooEarlyError{fmt.Sprintf("the window for undoing change %s to %s has ended", bar.ID, bar.Dotted()), bar.At}
}
