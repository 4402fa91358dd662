// Package bulkrestore restores many deletions at once: parents first, and never
// one of several generations of a name unless it is told which.
package bulkrestore

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// An Outcome is what has become of a step.
type Outcome string

// The outcomes.
const (
	Planned   Outcome = "planned"   // it is to be tried
	Restored  Outcome = "restored"  // it is back
	Unchanged Outcome = "unchanged" // it is rightly left alone
	Skipped   Outcome = "skipped"   // it was not tried, and a person has to decide
	Failed    Outcome = "failed"    // it is not back or, in a plan, would not be
	Later     Outcome = "later"     // it is past the limit of one plan
)

// A Step is one deletion in a recovery.
type Step struct {
	Deletion ledger.Record `json:"deletion"`
	Outcome  Outcome       `json:"outcome"`
	// Note says why, or what else a person should know.
	Note string `json:"note,omitempty"`
	// Ambiguous says that it was skipped as one of several generations of its name.
	Ambiguous bool `json:"ambiguous,omitempty"`
	// NameTaken says that its name is another's, and Incomplete that some of its data is missing.
	NameTaken  bool `json:"name_taken,omitempty"`
	Incomplete bool `json:"incomplete,omitempty"`
	// To is where a table, a view or a namespace comes back.
	To *ledger.Path `json:"to,omitempty"`
	// Replaces is what the restore drops to get its name.
	Replaces *catalog.Occupant `json:"replaces,omitempty"`
	// Request is what to ask of the restore.
	Request ledger.RestoreRequest `json:"request,omitzero"`
	// After is the deletion that must be restored first, if it is in the plan.
	After ledger.ID `json:"after,omitempty"`

	// heldBack says that it is skipped for a hold. It still counts among the generations of its name.
	heldBack bool
	// lostTo is the deletion that has been restored to its name since.
	lostTo ledger.ID
}

// A Pick chooses between the generations of a name. The zero value refuses to.
type Pick string

// The picks.
const (
	Newest Pick = "newest"
	Oldest Pick = "oldest"
)

// Options adjust a plan. The zero value suits deletions that a person chose one by one.
type Options struct {
	Pick Pick
	// Filtered says that a filter chose the deletions. Then none is restored that is under
	// a hold, which a restore ends, or whose name an earlier restore has given to another.
	Filtered bool
	// Moved says that all go into one live namespace, so deleted namespaces stay as they are.
	Moved bool
	// Into is that namespace.
	Into []string
	// Others are deletions that were not chosen. A namespace among them joins the
	// plan if it holds a chosen one, another generation of a name is noted, and a restored one may have won a name.
	Others []ledger.Record
}

// Plan returns a step for each chosen deletion, in the order in which to restore them. It changes nothing.
func Plan(chosen []ledger.Record, o Options) []Step {
	p := planner{Options: o, byID: map[ledger.ID]*Step{}, namespaces: map[string]*Step{}, latest: map[string]ledger.Record{}}
	for _, r := range chosen {
		p.add(r)
	}
	for _, r := range o.Others {
		p.noteRestore(r)
	}
	if !o.Moved {
		p.addParents()
	}
	slices.SortFunc(p.steps, func(a, b *Step) int { return compare(&a.Deletion, &b.Deletion) })
	// One depth at a time: if a namespace is passed over for another generation of its
	// name, its tables must not compete for names with those of the chosen one.
	for rest := p.steps; len(rest) > 0; {
		n := 1
		for n < len(rest) && rank(&rest[n].Deletion) == rank(&rest[0].Deletion) {
			n++
		}
		p.decide(rest[:n])
		rest = rest[n:]
	}
	p.noteOthers()
	steps := make([]Step, len(p.steps))
	for i, s := range p.steps {
		steps[i] = *s
	}
	return steps
}

type planner struct {
	Options
	steps []*Step
	byID  map[ledger.ID]*Step
	// namespaces holds the steps of namespaces that are still deleted, by entity id.
	namespaces map[string]*Step
	// latest holds the last deletion to have been restored to each name.
	latest map[string]ledger.Record
}

func (p *planner) add(r ledger.Record) *Step {
	if s := p.byID[r.ID]; s != nil {
		return s
	}
	s := &Step{Deletion: r, Outcome: Planned}
	p.steps, p.byID[r.ID] = append(p.steps, s), s
	switch {
	case r.State == ledger.Restored:
		s.Outcome, s.Note = Unchanged, "already restored"
		p.noteRestore(r)
		return s
	case r.State != ledger.Deleted:
		s.Outcome, s.Note = Skipped, "too late: it is "+strings.ToLower(string(r.State))
	case p.Moved && r.EntityType == catalog.NamespaceType:
		s.Outcome, s.Note = Unchanged, "what it held goes into another namespace"
	case r.Held() && p.Filtered:
		s.Outcome, s.Note, s.heldBack = Skipped, "under a hold, which a restore would end: restore it by its id", true
	case r.Held():
		s.Note = "restoring it ends its hold"
	case r.HeldBy != nil && r.HeldBy.DeletionID != "" && p.Filtered:
		s.Outcome, s.Note, s.heldBack = Skipped, "under "+r.HeldBy.String()+": restore it by its id", true
	case r.HeldBy != nil && r.HeldBy.DeletionID != "":
		s.Note = "restoring it takes it out of " + r.HeldBy.String()
	}
	if r.EntityType == catalog.NamespaceType && !p.Moved {
		p.namespaces[r.EntityID] = s
	}
	return s
}

func (p *planner) noteRestore(r ledger.Record) {
	done := r.Restoration
	if done == nil || p.Moved && inCatalog(&r) && !slices.Equal(done.Namespace, p.Into) {
		return
	}
	if key := p.key(r.EntityType, done.Path); r.EndedAt.After(p.latest[key].EndedAt) {
		p.latest[key] = r
	}
}

// supersedes reports whether a restored deletion was preferred to r, which had its name.
func supersedes(won, r *ledger.Record) bool {
	return won.EndedAt.After(r.DeletedAt) || won.Restoration.Replaced == r.ID
}

func sinceRestored(won ledger.ID) string {
	return fmt.Sprintf("deletion %s has since been restored to this name", won)
}

func (p *planner) addParents() {
	deleted := map[string]ledger.Record{}
	for _, r := range p.Others {
		if r.EntityType == catalog.NamespaceType && r.State == ledger.Deleted {
			deleted[r.EntityID] = r
		}
	}
	for i := 0; i < len(p.steps); i++ { //nolint:intrange // The steps grow as it goes.
		child := p.steps[i]
		if r, found := deleted[string(child.Deletion.ParentID)]; found && child.Outcome == Planned && p.byID[r.ID] == nil {
			s := p.add(r)
			s.Note = cmp.Or(s.Note, "added because it holds "+child.Deletion.Dotted())
		}
	}
}

// leaf is the rank of what can hold nothing else.
const leaf = 1 << 20

// rank is lower for a parent than for anything in it.
func rank(r *ledger.Record) int {
	switch r.EntityType {
	case catalog.NamespaceType:
		return len(r.Namespace)
	case james.UserType:
		return 0
	case james.MailboxType:
		return 1
	}
	return leaf
}

// compare undoes the deletions of containers last to first, since a mailbox goes
// after its children. The rest come back first to last, which keeps messages in order.
func compare(a, b *ledger.Record) int {
	if rank(a) == leaf && rank(b) == leaf {
		return cmp.Compare(a.ID, b.ID)
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.ID, a.ID))
}

// key is the same for two entities that cannot both have their name back.
func (p *planner) key(entityType string, at ledger.Path) string {
	if p.Moved {
		at.Namespace = nil
	}
	return nameKey(entityType, at)
}

func nameKey(entityType string, at ledger.Path) string {
	return ledger.NameKey(catalog.Rivals(entityType)[0], at)
}

// decide settles the steps of one rank.
func (p *planner) decide(steps []*Step) {
	rivals := map[string][]*Step{}
	for _, s := range steps {
		if s.Outcome != Planned && !s.heldBack {
			continue
		}
		r := &s.Deletion
		if parent := p.namespaces[string(r.ParentID)]; parent != nil {
			if s.After = parent.Deletion.ID; parent.Outcome != Planned {
				if !s.heldBack {
					s.Outcome, s.Note = parent.Outcome, orphaned(s.After)
				}
				continue
			}
		}
		key := p.key(r.EntityType, r.Path)
		// Without this, the same command run twice would swap two generations.
		if won, found := p.latest[key]; found && p.Filtered && supersedes(&won, r) {
			s.Outcome, s.Note, s.lostTo = Unchanged, sinceRestored(won.ID), won.ID
		} else if r.Name != "" { // an erased one has none
			rivals[key] = append(rivals[key], s)
		}
	}
	for _, generations := range rivals {
		if len(generations) > 1 {
			p.choose(generations)
		}
	}
}

func orphaned(parent ledger.ID) string {
	return fmt.Sprintf("its namespace, deletion %s, is not restored", parent)
}

func (p *planner) choose(generations []*Step) {
	slices.SortFunc(generations, func(a, b *Step) int { return cmp.Compare(a.Deletion.ID, b.Deletion.ID) })
	n := len(generations)
	winner := map[Pick]*Step{Oldest: generations[0], Newest: generations[n-1]}[p.Pick]
	for i, s := range generations {
		which := fmt.Sprintf("generation %d of %d of this name", i+1, n)
		switch winner {
		case nil:
			if !s.heldBack {
				s.Note = ""
			}
			s.Outcome, s.Ambiguous = Skipped, true
			s.note(which + ": choose one")
		case s:
			s.note(which)
		default:
			s.Outcome, s.Note = Unchanged, fmt.Sprintf("%s: you chose the %s", which, p.Pick)
		}
	}
}

func (p *planner) noteOthers() {
	others := map[string][]ledger.Record{}
	for _, r := range p.Others {
		if key := ledger.NameKey(r.EntityType, r.Path); r.State == ledger.Deleted && p.byID[r.ID] == nil &&
			!slices.ContainsFunc(others[key], func(seen ledger.Record) bool { return seen.ID == r.ID }) {
			others[key] = append(others[key], r)
		}
	}
	for _, s := range p.steps {
		all := others[ledger.NameKey(s.Deletion.EntityType, s.Deletion.Path)]
		if s.Outcome != Planned || len(all) == 0 {
			continue
		}
		r := slices.MaxFunc(all, func(a, b ledger.Record) int { return cmp.Compare(a.ID, b.ID) })
		s.note(fmt.Sprintf("this name has %s that you did not choose, the latest being %s of %s",
			ledger.Counted(len(all), "other deletion"), r.ID, timeparse.Format(r.DeletedAt)))
	}
}

func (s *Step) note(more string) {
	if s.Note != "" && more != "" {
		s.Note += "; "
	}
	s.Note += more
}
