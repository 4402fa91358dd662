package bulkrestore

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// A rehearsal is what the steps so far would have done.
type rehearsal struct {
	Order
	// back has the path of each entity that is restored, and named the step that gets each name.
	back  map[ledger.ID][]string
	named map[string]ledger.ID
	// dropped has the step that replaces each live entity.
	dropped map[string]ledger.ID
}

// foresee gives each planned step its request, and fails those that would fail.
func (p Planner) foresee(ctx context.Context, steps []Step, o Order) error {
	sofar := rehearsal{o, map[ledger.ID][]string{}, map[string]ledger.ID{}, map[string]ledger.ID{}}
	for i := range steps {
		s := &steps[i]
		var err error
		switch {
		case s.Outcome != Planned:
		case o.Limit > 0 && len(sofar.back) == o.Limit:
			s.Outcome, s.Note = Later, ""
		case s.After != "" && sofar.back[s.After] == nil:
			s.Outcome, s.Note = Skipped, orphaned(s.After)
		case inCatalog(&s.Deletion):
			err = p.tryInCatalog(ctx, s, sofar)
		default:
			err = p.tryMail(ctx, s, sofar, o.Alone && len(steps) == 1)
		}
		if refused(err) {
			s.Outcome, s.Note = Failed, err.Error()
		} else if err != nil {
			return err
		}
	}
	if err := p.checkLosers(ctx, steps, o.How); err != nil {
		return err
	}
	if err := p.noteWhatStays(ctx, steps); err != nil || o.SkipData && !o.Force {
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

// tryMail returns why a step would be refused.
func (p Planner) tryMail(ctx context.Context, s *Step, sofar rehearsal, single bool) (err error) {
	if s.Request, err = sofar.Request(s.Deletion); err != nil {
		return err
	}
	// Only tables are replaced, and the mail among them must not fail for that.
	s.Request.Replace = s.Request.Replace && single
	to := s.Request.Target(s.Deletion)
	if _, err = p.Ledger.Foresee(ctx, s.Deletion, s.Request, to); err == nil {
		sofar.back[s.Deletion.ID] = to.Levels()
	}
	return err
}

// tryInCatalog is tryMail for a table, a view or a namespace. It goes by the name that the
// entity would get, which is not its old one if its namespace has come back under another.
func (p Planner) tryInCatalog(ctx context.Context, s *Step, sofar rehearsal) (err error) {
	r := &s.Deletion
	req, err := sofar.Request(*r)
	if err != nil {
		return err
	}
	f, refusal := p.Catalog.Foresee(ctx, *r, req, sofar.back[s.After])
	var undone ledger.ID
	if f.Occupant != nil {
		if won, found, err := p.Ledger.LastRestoreTo(ctx, r.EntityType, f.To); err != nil {
			return err
		} else if found && supersedes(&won, r) {
			undone = won.ID
		}
	}
	if undone != "" && sofar.Filtered {
		s.Outcome, s.Note = Unchanged, sinceRestored(undone)
		return nil
	}
	key := nameKey(r.EntityType, f.To)
	switch s.NameTaken = f.NameTaken; {
	case refusal != nil:
		return refusal
	case sofar.named[key] != "":
		return problem.Conflict.Errorf("this plan gives the name %s to deletion %s: restore this one under another name", f.To.Dotted(), sofar.named[key])
	case sofar.dropped[string(r.ParentID)] != "":
		return problem.Conflict.Errorf("this plan drops its namespace, to make room for deletion %s: restore everything into the live namespace instead", sofar.dropped[string(r.ParentID)])
	}
	if f.To.Dotted() != r.Dotted() {
		s.note("it comes back as " + f.To.Dotted())
	}
	// What takes a name after the plan was shown is not dropped unseen. A reservation
	// can yield, but no live entity has the id of the one that is to be restored.
	if req.Replace = req.Replace && f.NameTaken; req.Replace {
		req.ReplaceOnly = r.EntityID
	}
	if f.Occupant != nil {
		req.ReplaceOnly, sofar.dropped[f.Occupant.EntityID] = f.Occupant.EntityID, r.ID
		s.note(fmt.Sprintf("it drops the live %s, restorably", f.Occupant))
	}
	if undone != "" {
		s.note("that undoes the restore of deletion " + string(undone))
	}
	s.Request, s.To, s.Replaces = req, &f.To, f.Occupant
	sofar.back[r.ID], sofar.named[key] = f.To.Levels(), r.ID
	return nil
}

// checkLosers leaves to a person each step that lost its name to an earlier restore, if what
// that brought back has gone again, and the plan has nothing else for the name. All is not well then.
func (p Planner) checkLosers(ctx context.Context, steps []Step, how How) error {
	target := func(s *Step) ledger.Path {
		req, _ := how.Request(s.Deletion) // the plan has already failed on an error
		return req.Target(s.Deletion)
	}
	settled := map[string]bool{}
	for i := range steps {
		if s := &steps[i]; s.Outcome != Unchanged && s.Deletion.State == ledger.Deleted {
			settled[nameKey(s.Deletion.EntityType, target(s))] = true
		}
	}
	for i := range steps {
		s := &steps[i]
		if s.lostTo == "" || !inCatalog(&s.Deletion) || settled[nameKey(s.Deletion.EntityType, target(s))] {
			continue
		}
		if _, found, err := p.Ledger.LastRestoreTo(ctx, s.Deletion.EntityType, target(s)); err != nil {
			return err
		} else if !found {
			s.Outcome, s.Note = Skipped, fmt.Sprintf("deletion %s was restored to this name in its place, and no longer has it: if you want this one, restore it by its id", s.lostTo)
		}
	}
	return nil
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
