package rewind

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// A Plan is what a rewind does.
type Plan struct {
	// To is the moment to which it goes back.
	To    time.Time `json:"to"`
	Steps []Step    `json:"steps"`
	// Token stands for exactly this plan. See [Request].
	Token   string `json:"plan_token"`
	Applied bool   `json:"applied"`
}

// An Action is the chief thing that a rewind does to an entity.
type Action string

// The actions.
const (
	Change   Action = "rewind"  // it stays live, and changes
	Restore  Action = "restore" // it comes back, perhaps in an earlier state than it was dropped in
	Drop     Action = "drop"    // it is dropped, restorably
	Create   Action = "create"  // its old state becomes a new table or view
	LeaveOut Action = "leave_out"
)

// shownChanges is how many of the changes to one entity a plan lists.
const shownChanges = 20

// A Step is what a rewind does to one table, view or namespace.
type Step struct {
	history.Subject
	Action Action `json:"action"`
	// Summary words what changes, or why it is left out.
	Summary string `json:"summary"`
	// Becomes is set if it ends up under another name.
	Becomes *ledger.Path `json:"becomes,omitempty"`
	// The rows are nil where no writer has counted them. A column is a name and a type.
	RowsNow      *int64   `json:"rows_now"`
	RowsAfter    *int64   `json:"rows_after"`
	ColumnsNow   []string `json:"columns_now"`
	ColumnsAfter []string `json:"columns_after"`
	// Undone lists the latest of UndoneCount changes, newest first. Authors made them all.
	Undone      []history.Change `json:"undone"`
	UndoneCount int              `json:"undone_count"`
	Authors     []string         `json:"authors"`
	Notes       []string         `json:"notes"`

	// Recovered counts the files that a client has deleted, and that the rewind brings back.
	Recovered int64 `json:"recovered_files"`

	bringBack func(context.Context, *storage.Warehouse) error
	edit      catalog.Edit
	// oldestCommit is the id of the oldest commit that it undoes, if any.
	oldestCommit string
}

// Changes counts the steps that change something.
func (p Plan) Changes() int { return len(p.edits()) }

func (p Plan) edits() (all []catalog.Edit) {
	for _, s := range p.Steps {
		if s.Action != LeaveOut {
			all = append(all, s.edit)
		}
	}
	return all
}

func (p Plan) paths() (all []ledger.Path) {
	for _, s := range p.Steps {
		all = append(all, s.Path)
	}
	return all
}

// planners is how many tables are looked at together.
const planners = 8

func (w *Rewinder) plan(ctx context.Context, g goal) (Plan, error) {
	all, err := w.survey(ctx, g)
	if err != nil {
		return Plan{}, err
	}
	steps, lacking := make([]Step, len(all)), make([]error, len(all))
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(planners)
	for i, e := range all {
		group.Go(func() (err error) {
			if steps[i], err = w.step(inner, g, e); errors.Is(err, errMissing) {
				lacking[i], err = err, nil
			}
			return err
		})
	}
	if err := cmp.Or(group.Wait(), refuseMissing(lacking)); err != nil {
		return Plan{}, err
	}
	if err := w.refuseProtected(ctx, steps); err != nil {
		return Plan{}, err
	}
	p := Plan{To: g.to, Steps: slices.DeleteFunc(steps, func(s Step) bool { return s.Action == "" })}
	slices.SortStableFunc(p.Steps, func(a, b Step) int { return slices.Compare(a.Levels(), b.Levels()) })
	sum := sha256.New()
	for _, s := range p.Steps {
		fmt.Fprintf(sum, "%s %s %d %s %d %q %q\n", s.EntityID, s.Action, s.Version, s.edit.Now.DeletionID, s.UndoneCount, s.Summary, s.Notes)
	}
	p.Token = fmt.Sprintf("%x", sum.Sum(nil)[:16])
	return p, nil
}

// step returns a step with no action if e is already as it was.
func (w *Rewinder) step(ctx context.Context, g goal, e *entity) (Step, error) {
	s := Step{Subject: e.now.Subject, edit: catalog.Edit{Now: e.now}, ColumnsNow: []string{}, ColumnsAfter: []string{}, Undone: []history.Change{}, Authors: []string{}, Notes: []string{}}
	if e.leftOut != "" {
		s.Action, s.Summary = LeaveOut, e.leftOut
		return s, nil
	}
	var said []string
	switch {
	case g.As != nil:
		if taken, err := w.catalog.Holder(ctx, false, *g.As); err != nil || taken != "" {
			return s, cmp.Or(err, problem.Conflict.Errorf("%s exists already: choose another name", g.As.Dotted()))
		}
		s.Action, s.Becomes, said = Create, g.As, []string{"its old state becomes " + g.As.Dotted() + ", and it stays as it is"}
	case !e.want.live && !e.live():
		return s, nil
	case !e.want.live:
		s.Action, s.edit.Drop, said = Drop, true, []string{"it was not there then; it can be restored"}
	case !e.live():
		if err := w.ledger.MayRestore(ctx, e.deletion); err != nil {
			return s, fmt.Errorf("%s: %w", e.now.Dotted(), err)
		}
		s.Action, s.edit.To, said = Restore, &e.want.path, []string{"restored from deletion " + string(e.deletion.ID)}
		if e.deletion.Held() {
			s.Notes = append(s.Notes, "the restore ends the deletion's hold: "+string(e.deletion.HoldReason))
		}
	}
	if s.Action != Create && e.want.live {
		said = append(said, s.rewindRows(w.ledger.Caller(ctx), e)...)
	}
	if !e.namespace() {
		words, err := w.rewindDocument(ctx, &s, e)
		if err != nil {
			return s, err
		}
		said = append(said, words...)
	}
	if s.Action == "" && len(said) > 0 {
		s.Action = Change
	}
	if s.Summary = strings.Join(said, "; "); s.Action != Create {
		s.list(e.changes)
		w.log.Censor(ctx, s.Undone)
	}
	return s, nil
}

// rewindRows plans what lies in the catalog's own rows, and words it.
func (s *Step) rewindRows(by ledger.Caller, e *entity) (said []string) {
	var accounts []history.Account
	if !samePath(e.now.Path, e.want.path) {
		s.Becomes, s.edit.To = &e.want.path, &e.want.path
		accounts = append(accounts, history.Renamed(e.now.Path, e.want.path))
	}
	labels, owner := e.want.labels, e.now.Labels.Owner
	if labels.Owner != owner && owner != "" && owner != by.Actor && !by.May(access.Manage, target(e.now.EntityType, e.want.path)) {
		labels.Owner, s.Notes = owner, append(s.Notes, "the owner stays "+owner+": only they or an admin may change that")
	}
	if changes := history.Relabelled(e.now.Labels, labels); len(changes) > 0 {
		s.edit.Labels, accounts = &labels, append(accounts, changes...)
	}
	if !maps.Equal(e.now.Properties, e.want.properties) {
		s.edit.Properties, accounts = e.want.properties, append(accounts, history.Reconfigured(e.now.Properties, e.want.properties)...)
	}
	for _, a := range accounts {
		said = append(said, a.Summary)
	}
	return said
}

func (s *Step) list(changes []history.Change) {
	s.UndoneCount = len(changes)
	for _, c := range slices.Backward(changes) {
		if len(s.Undone) < shownChanges {
			s.Undone = append(s.Undone, c)
		}
		if !slices.Contains(s.Authors, c.Actor) {
			s.Authors = append(s.Authors, c.Actor)
		}
	}
}

// show returns the rows and columns of a document, which is nil for a table that is not live.
func show(kind string, doc *metadata.Document) (rows *int64, columns []string) {
	columns = []string{}
	if doc == nil {
		if kind == string(metadata.Table) {
			rows = new(int64)
		}
		return rows, columns
	}
	for _, c := range doc.Columns() {
		columns = append(columns, c.Name+" "+c.Type)
	}
	return doc.RowCount(), columns
}
