// Package rewind takes a table, a view or a namespace back to how it was (G12).
//
// It works out the past from the history, compares that with the present, and
// looks for the files. The catalog then makes the difference in one transaction,
// as ordinary changes: so a rewind obeys their rules, and can itself be rewound.
package rewind

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// A Request says what to take back, and how far.
type Request struct {
	Namespace []string `json:"namespace"`
	// Name is a table or a view. Without it, the namespace goes back with all that is in it.
	Name string `json:"name,omitempty"`
	// To is a time, in UTC unless it has a zone, and Before is the id of a change. Exactly one is set.
	To     string `json:"to,omitempty"`
	Before string `json:"before,omitempty"`
	// As leaves the table alone, and gives its old state this name. Its namespace defaults to the table's.
	As     *ledger.Path `json:"as,omitempty"`
	DryRun bool         `json:"dry_run,omitempty"`
	// Token, if set, is that of the plan which somebody has agreed to. No other plan is carried out.
	Token string `json:"plan_token,omitempty"`
}

// ErrPlanChanged is the kind of error for a rewind whose plan is no longer the one that was agreed to.
var ErrPlanChanged = problem.Outdated.Narrow("the plan has changed")

// maxRuns bounds how often a rewind that nobody has to agree to is planned anew.
const maxRuns = 5

// A Rewinder plans and carries out rewinds.
type Rewinder struct {
	ledger  *ledger.Ledger
	catalog *catalog.Catalog
	log     *history.Log
}

// New returns the rewinder of a catalog.
func New(l *ledger.Ledger, c *catalog.Catalog) *Rewinder { return &Rewinder{l, c, c.History()} }

// Run returns the plan for a request, and has carried it out unless that asks for a dry run.
func (w *Rewinder) Run(ctx context.Context, req Request) (Plan, error) {
	g, err := w.goal(ctx, req)
	if err != nil {
		return Plan{}, err
	}
	var busy []ledger.Path
	for run := 1; ; run++ {
		plan, err := w.try(ctx, g, busy)
		switch {
		case !errors.Is(err, catalog.ErrOvertaken):
			return plan, err
		case req.Token != "" && !req.DryRun:
			return Plan{}, errChanged
		case run == maxRuns:
			return Plan{}, ErrPlanChanged.Errorf("nothing was rewound: other changes came first %d times, so stop the job that is writing and try again", run)
		}
		busy = plan.paths()
	}
}

var errChanged = ErrPlanChanged.Errorf("nothing was rewound: something has changed since the plan was made, so look at the new plan")

// try keeps this replica's commits to busy tables waiting, or a steady writer would always come first.
func (w *Rewinder) try(ctx context.Context, g goal, busy []ledger.Path) (Plan, error) {
	resume, err := w.catalog.DelayCommits(ctx, busy)
	if err != nil {
		return Plan{}, err
	}
	defer resume()
	plan, err := w.plan(ctx, g)
	switch {
	case err != nil || g.DryRun:
		return plan, err
	case g.Token != "" && g.Token != plan.Token:
		return Plan{}, errChanged
	case plan.Changes() == 0:
		return plan, nil
	}
	if err := w.bringBack(ctx, plan); err != nil {
		return Plan{}, fmt.Errorf("nothing was rewound: %w", err)
	}
	guard := func(tx *sqldb.Tx) {
		for _, s := range plan.Steps {
			if s.oldestCommit != "" {
				history.KeepOpen(tx, s.oldestCommit, catalog.ErrOvertaken)
				w.catalog.Watch(tx, s.EntityID)
			}
		}
	}
	if g.As != nil {
		s := plan.Steps[0]
		err = w.catalog.Fork(ctx, s.edit.Document, s.Path, plan.To, *g.As, guard)
	} else {
		err = w.catalog.Rewind(history.Rewinding(ctx, plan.To), plan.edits(), guard)
	}
	plan.Applied = err == nil
	return plan, err
}

// A goal is a request that has been understood.
type goal struct {
	Request
	// to is the last moment whose changes stay.
	to time.Time
	// before is the change that the request named, if it named one.
	before *history.Change
}

func (g goal) path() ledger.Path { return ledger.Path{Namespace: g.Namespace, Name: g.Name} }

func (g goal) String() string {
	if g.Name == "" {
		return "namespace " + strings.Join(g.Namespace, ".")
	}
	return g.path().Dotted()
}

// clockSlack is how far ahead a caller's clock may be when it says "now".
const clockSlack = time.Minute

func (w *Rewinder) goal(ctx context.Context, req Request) (g goal, err error) {
	g.Request = req
	if err := g.check(); err != nil {
		return g, err
	}
	if err := w.allowGoal(ctx, g); err != nil {
		return g, err
	}
	if req.Before != "" {
		c, err := w.change(ctx, req.Before)
		g.to, g.before = c.At.Add(-time.Microsecond), &c
		return g, err
	}
	now := w.ledger.Now()
	if g.to, err = timeparse.ParsePast(req.To, now); err != nil {
		return g, err
	}
	if g.to = g.to.UTC().Truncate(time.Microsecond); g.to.After(now.Add(clockSlack)) {
		return g, problem.Invalid.Errorf("%s is in the future: for a time yesterday, write it as in \"yesterday 17:00\"", exactly(g.to))
	}
	return g, nil
}

func (g *goal) check() error {
	switch {
	case len(g.Namespace) == 0:
		return problem.Invalid.Errorf("say what to rewind: a namespace, and perhaps the name of a table or a view in it")
	case (g.To == "") == (g.Before == ""):
		return problem.Invalid.Errorf("give either a time (to) or the id of a change (before)")
	case g.As != nil && g.Name == "":
		return problem.Invalid.Errorf("only one table or view can be given a new name, and not a namespace")
	case len(g.Namespace) > catalog.MaxDepth:
		return problem.Invalid.Errorf("the namespace has %d levels, more than the limit of %d", len(g.Namespace), catalog.MaxDepth)
	}
	names := g.Namespace
	if g.Name != "" {
		names = g.path().Levels()
	}
	if g.As != nil {
		if g.As = new(*g.As); len(g.As.Namespace) == 0 {
			g.As.Namespace = g.Namespace
		}
		names = append(g.As.Levels(), names...)
	}
	for _, name := range names {
		if err := ledger.CheckName(name); err != nil {
			return err
		}
	}
	return nil
}

// exactly writes a time so that it can be given back as it is.
func exactly(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
