package bulkrestore

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// How says where deletions go, as a person typed it, and what a restore may override.
type How struct {
	// As is a name. For a table, a view or a namespace, NAMESPACE.NAME also moves it.
	As string `json:"as,omitempty"`
	// Into is a namespace or, for mail, a user.
	Into    string `json:"into,omitempty"`
	Only    string `json:"only,omitempty"`
	Force   bool   `json:"force,omitempty"`
	Replace bool   `json:"replace,omitempty"`
}

func inCatalog(r *ledger.Record) bool { return slices.Contains(catalog.EntityTypes, r.EntityType) }

// Request returns what h means for one deletion.
func (h How) Request(r ledger.Record) (req ledger.RestoreRequest, err error) {
	req = ledger.RestoreRequest{Name: h.As, Force: h.Force, Replace: h.Replace, Only: h.Only}
	if !inCatalog(&r) { // a dot is part of a mailbox's or a user's name
		if h.Into != "" {
			req.Namespace = []string{h.Into}
		}
		return req, nil
	}
	if h.Into != "" {
		if req.Namespace, err = ledger.ParseLevels(h.Into); err != nil {
			return req, err
		}
	}
	if h.As == "" {
		return req, nil
	}
	levels, err := ledger.ParseLevels(h.As)
	if err != nil {
		return req, err
	}
	last := len(levels) - 1
	if req.Name = levels[last]; last > 0 {
		if h.Into != "" && !slices.Equal(req.Namespace, levels[:last]) {
			return req, problem.Invalid.Errorf("the name %s and the namespace %s both name a namespace: give one, or put a name that has a dot in double quotes", h.As, h.Into)
		}
		req.Namespace = levels[:last]
	}
	return req, nil
}

// An Order is a wish to restore some deletions.
type Order struct {
	How
	Pick Pick
	// Filtered is as in [Options].
	Filtered bool
	// Alone keeps the deleted namespaces that hold the chosen deletions out of the plan.
	Alone bool
	// SkipData is for a plan that nobody reads before it is carried out: each restore checks its data anyway.
	// A forced one does not, so its plan always looks, and its report says what came back with data missing.
	SkipData bool
	// Limit, unless it is 0, is the most restores to plan. The steps after them are [Later].
	Limit int
}

// A Planner says what a restore of many deletions would do, for the command and the console alike.
type Planner struct {
	Ledger  *ledger.Ledger
	Catalog *catalog.Catalog
}

// Plan returns the steps for some deletions that the caller may see, with the
// outcome [Failed] for those that would fail. It changes nothing.
func (p Planner) Plan(ctx context.Context, chosen []ledger.Record, o Order) ([]Step, error) {
	pick := Pick(strings.ToLower(strings.TrimSpace(string(o.Pick))))
	if !slices.Contains([]Pick{"", Newest, Oldest}, pick) {
		return nil, problem.Invalid.Errorf("pick is newest or oldest, not %.40q", o.Pick)
	}
	if len(chosen) > 1 && o.As+o.Only != "" {
		return nil, problem.Invalid.Errorf("as and only are for one deletion")
	}
	others, err := p.others(ctx, chosen, o)
	if err != nil {
		return nil, err
	}
	into, _ := ledger.ParseLevels(o.Into) // what is no namespace is refused where it matters, by [How.Request]
	steps := Plan(chosen, Options{Pick: pick, Filtered: o.Filtered, Moved: o.Into != "" && (len(chosen) > 1 || o.Filtered || !o.Alone), Into: into, Others: others})
	if err := p.foresee(ctx, steps, o); err != nil {
		return nil, err
	}
	for i := range steps {
		p.Ledger.Summarize(&steps[i].Deletion)
	}
	return steps, nil
}

// others returns the deletions that bear on the chosen ones: see [Options.Others].
func (p Planner) others(ctx context.Context, chosen []ledger.Record, o Order) (others []ledger.Record, err error) {
	asked := map[string]bool{"": true}
	first := func(key string) bool {
		defer func() { asked[key] = true }()
		return !asked[key]
	}
	for _, r := range chosen {
		req, err := o.Request(r)
		if err != nil {
			return nil, err
		}
		if r.State != ledger.Deleted || r.EntityType == james.MessageType {
			continue
		}
		for parent := string(r.ParentID); !o.Alone && inCatalog(&r) && first(parent); {
			found, _, err := p.Ledger.List(ctx, ledger.Filter{EntityID: parent, EntityTypes: []string{catalog.NamespaceType}, States: []ledger.State{ledger.Deleted}})
			if err != nil {
				return nil, err
			}
			if others, parent = append(others, found...), ""; len(found) > 0 {
				parent = string(found[0].ParentID)
			}
		}
		if r.EntityType != catalog.NamespaceType && first(ledger.NameKey(r.EntityType, r.Path)) {
			found, err := p.Ledger.Namesakes(ctx, []string{r.EntityType}, r.Path, ledger.Deleted)
			if err != nil {
				return nil, err
			}
			others = append(others, found...)
		}
		if to := req.Target(r); o.Filtered && first("to "+ledger.NameKey(r.EntityType, to)) {
			// Whether or not the filter picks them, so that every filter gives a name the same fate.
			restored, err := p.Ledger.Namesakes(ctx, catalog.Rivals(r.EntityType), to, ledger.Restored)
			if err != nil {
				return nil, err
			}
			others = append(others, restored...)
			if won, found, err := p.Ledger.LastRestoreTo(ctx, r.EntityType, to); err != nil {
				return nil, err
			} else if found {
				others = append(others, won)
			}
		}
	}
	return others, nil
}

// ErrTooMany is the kind of error for a choice that is past its limit.
var ErrTooMany = problem.TooLarge.Narrow("too many deletions")

// Matching returns all that f picks, if that is no more than most.
func (p Planner) Matching(ctx context.Context, f ledger.Filter, most int) (chosen []ledger.Record, err error) {
	n, err := p.Ledger.CountUpTo(ctx, f, int64(most)+1)
	if err == nil && n > int64(most) {
		err = ErrTooMany.Errorf("that is more than the limit of %s for one restore: narrow the filter", ledger.Counted(most, "deletion"))
	}
	if err != nil {
		return nil, err
	}
	for r, err := range p.Ledger.All(ctx, f) {
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, r)
	}
	return chosen, nil
}

// Inside returns the restorable deletions in a namespace that has or had a deletion, however deeply they are nested.
func (p Planner) Inside(ctx context.Context, namespace ledger.Record, most int) (inside []ledger.Record, err error) {
	for parents := []ledger.Record{namespace}; len(parents) > 0; parents = parents[1:] {
		if parents[0].EntityType != catalog.NamespaceType {
			continue
		}
		found, err := p.Matching(ctx, childrenOf(parents[0]), most)
		if err != nil {
			return nil, err
		}
		inside, parents = append(inside, found...), append(parents, found...)
	}
	return inside, nil
}

func childrenOf(namespace ledger.Record) ledger.Filter {
	return ledger.Filter{ParentID: namespace.EntityID, States: []ledger.State{ledger.Deleted}}
}

// refused reports whether err is a restore's own, as opposed to a failure to find out.
func refused(err error) bool {
	return slices.ContainsFunc([]error{problem.Conflict, problem.Forbidden, problem.Invalid, problem.NotFound, problem.Gone},
		func(kind error) bool { return errors.Is(err, kind) })
}
