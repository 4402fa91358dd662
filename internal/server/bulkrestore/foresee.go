package bulkrestore

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// foresee gives each planned step its request, and fails those that would fail.
func (p Planner) foresee(ctx context.Context, steps []Step, o Order) error {
	// back has the path of each namespace that the plan restores.
	back, planned := map[ledger.ID][]string{}, 0
	for i := range steps {
		s := &steps[i]
		switch {
		case s.Outcome != Planned:
			continue
		case o.Limit > 0 && planned == o.Limit:
			s.Outcome, s.Note = Later, ""
			continue
		case s.After != "" && back[s.After] == nil:
			s.Outcome, s.Note = Skipped, orphaned(s.After)
			continue
		}
		to, err := p.try(ctx, s, o.How, back[s.After], len(steps) == 1)
		if refused(err) {
			s.Outcome, s.Note = Failed, err.Error()
			continue
		} else if err != nil {
			return err
		}
		planned++
		back[s.Deletion.ID] = to.Levels()
	}
	if err := p.noteWhatStays(ctx, steps); err != nil || o.SkipData {
		return err
	}
	var checks errgroup.Group
	checks.SetLimit(parallel)
	for i := range steps {
		if s := &steps[i]; s.Outcome == Planned && s.Deletion.EntityType != catalog.NamespaceType {
			checks.Go(func() error { p.checkData(ctx, s); return ctx.Err() })
		}
	}
	return checks.Wait()
}

// try returns where a step's entity would be, or why it would be refused.
func (p Planner) try(ctx context.Context, s *Step, how How, parent []string, single bool) (to ledger.Path, err error) {
	r := s.Deletion
	if s.Request, err = how.Request(r); err != nil {
		return to, err
	}
	if !inCatalog(&r) {
		// Only tables are replaced, and the mail among them must not fail for that.
		s.Request.Replace, to = s.Request.Replace && single, s.Request.Target(r)
		_, err = p.Ledger.Foresee(ctx, r, s.Request, to)
		return to, err
	}
	f, err := p.Catalog.Foresee(ctx, r, s.Request, parent)
	// What takes a name after the plan was shown is not dropped unseen.
	s.NameTaken, s.Request.Replace = f.NameTaken, how.Replace && f.NameTaken
	if err != nil {
		return to, err
	}
	if f.To.Dotted() != r.Dotted() {
		s.note("it comes back as " + f.To.Dotted())
	}
	if s.Replaces = f.Occupant; f.Occupant != nil {
		s.note(fmt.Sprintf("it drops the live %s, restorably", f.Occupant))
	}
	return f.To, nil
}

func (p Planner) checkData(ctx context.Context, s *Step) {
	switch found, err := p.Ledger.Verify(ctx, s.Deletion.ID); {
	case err != nil:
		s.note("its data could not be checked, so the restore may fail: " + web.Explain(err).Message)
	case found.Recoverable:
		s.note(found.Reason)
	case s.Request.Force:
		s.Incomplete = true
		s.note("it is forced, and does not come back whole")
	default:
		s.Outcome, s.Note, s.Incomplete, s.Replaces = Failed, found.Reason, true, nil
	}
}

// noteWhatStays says of each namespace how much of what was in it the plan does not mention.
func (p Planner) noteWhatStays(ctx context.Context, steps []Step) error {
	mentioned := map[string]int64{}
	for i := range steps {
		if r := &steps[i].Deletion; r.State == ledger.Deleted {
			mentioned[string(r.ParentID)]++
		}
	}
	for i := range steps {
		s := &steps[i]
		if s.Outcome != Planned || s.Deletion.EntityType != catalog.NamespaceType {
			continue
		}
		n, err := p.Ledger.Count(ctx, childrenOf(s.Deletion))
		if err != nil {
			return err
		}
		if left := n - mentioned[s.Deletion.EntityID]; left > 0 {
			s.note("this leaves out " + ledger.Counted(left, "deletion") + " inside it")
		}
	}
	return nil
}
