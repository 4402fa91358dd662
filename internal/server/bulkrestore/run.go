package bulkrestore

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// parallel is how many tables are restored at once. Each restore first checks that its table's files exist.
const parallel = 8

// Run tries each planned step, and writes its outcome there. Each restore stands
// alone: a failure stops only what is inside the namespace that failed. Several
// goroutines call restore at once.
func Run(ctx context.Context, steps []Step, restore func(context.Context, Step) (ledger.Record, error)) {
	var tables errgroup.Group
	tables.SetLimit(parallel)
	back := map[ledger.ID]bool{"": true}
	for i := range steps {
		switch s := &steps[i]; {
		case s.Outcome != Planned:
		case !back[s.After]:
			s.Outcome, s.Note = Skipped, orphaned(s.After)
		case rank(&s.Deletion) == leaf && slices.Contains(catalog.EntityTypes, s.Deletion.EntityType):
			tables.Go(func() error { s.try(ctx, restore); return nil })
		default:
			s.try(ctx, restore)
			back[s.Deletion.ID] = s.Outcome == Restored
		}
	}
	_ = tables.Wait() // each step holds its own error
}

func (s *Step) try(ctx context.Context, restore func(context.Context, Step) (ledger.Record, error)) {
	if ctx.Err() != nil {
		s.Outcome, s.Note = Skipped, "interrupted before its turn"
		return
	}
	r, err := restore(ctx, *s)
	if err != nil {
		s.Outcome, s.Note, s.Replaces = Failed, err.Error(), nil
		return
	}
	// To repeat a restore succeeds, wherever the first one put the entity.
	if done := r.Restoration; done != nil && s.To != nil && !slices.Equal(done.Levels(), s.To.Levels()) {
		s.Deletion, s.Outcome, s.Replaces = r, Failed, nil
		s.Note = "somebody else restored it first, as " + done.Dotted() + " and not as " + s.To.Dotted()
		return
	}
	// What the plan foretold gives way to what happened.
	s.Deletion, s.Outcome, s.Note = r, Restored, ""
	if done := r.Restoration; done != nil {
		if done.Forced && s.Incomplete {
			s.note("it was forced, and data is missing")
		}
		if done.Recovered > 0 {
			s.note("brought back " + ledger.Counted(done.Recovered, "file") + " that a client had deleted")
		}
		if done.EndedHold != "" {
			s.note("that ended its hold (" + done.EndedHold + ")")
		}
		if done.Replaced != "" {
			s.note("what had the name is now deletion " + string(done.Replaced))
		}
		s.note(done.Note)
	}
}

// Ref names a planned deletion at the revision that a person was shown. One inside a held
// deletion is named at any: restoring that deletion passes the hold on to it, as the plan said.
func Ref(r ledger.Record, shown int64) ledger.Ref {
	if r.HeldBy != nil && r.HeldBy.DeletionID != "" && !r.Held() {
		return ledger.Ref{ID: r.ID}
	}
	return ledger.Ref{ID: r.ID, Revision: shown}
}

// Count returns how many steps have an outcome.
func Count(steps []Step, o Outcome) (n int) {
	for i := range steps {
		if steps[i].Outcome == o {
			n++
		}
	}
	return n
}
