package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/server/bulkrestore"
)

// A bulk is one restore of several deletions.
type bulk struct {
	*client
	restoreOptions
	in io.Reader
	// side takes what must not mix with JSON.
	side io.Writer
}

// recoveryReport is the JSON of a bulk restore.
type recoveryReport struct {
	DryRun bool               `json:"dry_run"`
	Steps  []bulkrestore.Step `json:"results"`
}

func (b bulk) restore(ids []string, f *filter) error {
	steps, err := b.plan(ids, f)
	if err != nil {
		return err
	}
	planned := bulkrestore.Count(steps, bulkrestore.Planned)
	if planned > 0 && !b.dryRun {
		if !b.yes {
			if err := b.confirm(steps, planned); err != nil {
				return err
			}
		}
		b.run(steps, planned)
	}
	err = emit(b.client, recoveryReport{b.dryRun, steps}, func(w io.Writer, _ recoveryReport) {
		b.printSteps(w, steps, b.dryRun)
		if b.dryRun {
			say(w, "Nothing was changed. Without --dry-run, %d would be tried.", planned)
		} else {
			say(w, "Restored %d.", bulkrestore.Count(steps, bulkrestore.Restored))
		}
	})
	if left := bulkrestore.Count(steps, bulkrestore.Skipped) + bulkrestore.Count(steps, bulkrestore.Failed); err == nil && left > 0 {
		return fmt.Errorf("%s: %d%s", map[bool]string{true: "would be skipped or fail", false: "skipped or failed"}[b.dryRun], left, b.advice(steps))
	}
	return err
}

func (b bulk) plan(ids []string, f *filter) (_ []bulkrestore.Step, err error) {
	req := api.PlanRequest{IDs: ids, How: b.How, Pick: bulkrestore.Pick(strings.ToLower(strings.TrimSpace(b.pick))), SkipData: b.yes && !b.dryRun}
	if !slices.Contains([]bulkrestore.Pick{"", bulkrestore.Newest, bulkrestore.Oldest}, req.Pick) {
		return nil, fmt.Errorf("--pick is newest or oldest, not %q", b.pick)
	}
	if len(ids) == 0 {
		if req.Filter, err = f.query(); err != nil {
			return nil, err
		}
		// Within a stated time, what is past saving is news. Without one, it is all of history.
		if f.since == "" {
			req.Filter["state"] = []string{string(ledger.Deleted), string(ledger.Restored)}
		}
	}
	plan, err := call[api.RestorePlan](b.client, http.MethodPost, "/api/v1/restore-plan", req)
	if err == nil && len(plan.Steps) == 0 {
		err = b.explainNoMatch(req.Filter)
	}
	return plan.Steps, err
}

// explainNoMatch says what a list would have found. A restore takes only what was asked for.
func (b bulk) explainNoMatch(q url.Values) error {
	q.Set("loose", "true")
	near, _ := b.deletions(q, 1) // only for advice
	switch {
	case len(near.Deletions) > 0:
		r := near.Deletions[0]
		return fmt.Errorf("no deletion matches: here --name is one exact name, without its namespace. Did you mean --namespace %s --name %s, or --search?",
			shellWord(ledger.FormatLevels(r.Namespace)), shellWord(r.Name))
	case len(near.Suggestions) > 0:
		return errors.New("no deletion matches. " + didYouMean(near.Suggestions))
	}
	return errors.New("no deletion matches: reprieve list shows what there is")
}

func (b bulk) confirm(steps []bulkrestore.Step, planned int) error {
	b.printSteps(b.side, steps, true)
	question := fmt.Sprintf("Restore the %d planned", planned)
	var dropped []string
	for _, s := range steps {
		if s.Outcome == bulkrestore.Planned && s.Replaces != nil {
			dropped = append(dropped, s.Replaces.Dotted())
		}
	}
	if len(dropped) > 0 {
		question += ", and drop the live " + printable(strings.Join(dropped, ", "), "")
	}
	return ask(b.ctx, b.in, b.side, question, "nothing was restored")
}

func (b bulk) run(steps []bulkrestore.Step, planned int) {
	bar := progress("restoring", int64(planned))
	defer bar.Close()
	bulkrestore.Run(b.ctx, steps, func(ctx context.Context, s bulkrestore.Step) (ledger.Record, error) {
		defer func() { _ = bar.Add(1) }() // fails only if the terminal has gone
		r := s.Deletion
		// A restore that has been sent is heard out, so that the report is true. It
		// applies only to the deletion as it was shown, not to one held since.
		c := *b.client
		c.ctx, c.revision = context.WithoutCancel(ctx), bulkrestore.Ref(r, r.Revision).Revision
		return call[ledger.Record](&c, http.MethodPost, deletionRoute(string(r.ID))+"/restore", s.Request)
	})
}

func (b bulk) printSteps(w io.Writer, steps []bulkrestore.Step, foretold bool) {
	g := newGrid(w)
	earlier := 0
	g.row("ID", "TYPE", "NAME", "ROWS", "SIZE", "DELETED", "BY", "OUTCOME", "NOTE")
	for _, s := range steps {
		r, name := s.Deletion, nameOf(s.Deletion)
		if s.Outcome == bulkrestore.Unchanged && r.State == ledger.Restored {
			earlier++
			continue
		}
		if now := restoredPath(r); now != name {
			name += " as " + now
		}
		outcome := string(s.Outcome)
		if foretold && s.Outcome == bulkrestore.Failed {
			outcome = "would fail"
		}
		g.row(string(r.ID), r.EntityType, name, r.RowsText(), r.BytesText(), timestamp(r.DeletedAt), r.DeletedBy, outcome, s.Note)
	}
	g.flush()
	if earlier > 0 {
		say(w, "Restored earlier, and not shown: %d.", earlier)
	}
}

// advice names the flags that would get further.
func (b bulk) advice(steps []bulkrestore.Step) (advice string) {
	if slices.ContainsFunc(steps, func(s bulkrestore.Step) bool { return s.Ambiguous }) {
		advice += "\nWhere a name has several generations, restore one by its id, or add --pick newest or --pick oldest."
	}
	if slices.ContainsFunc(steps, func(s bulkrestore.Step) bool {
		return s.Outcome == bulkrestore.Failed && s.NameTaken && !b.Replace && s.Deletion.EntityType != catalog.NamespaceType
	}) {
		advice += "\nWhere a name is taken, --replace drops what has it, restorably."
	}
	if slices.ContainsFunc(steps, func(s bulkrestore.Step) bool { return s.Outcome == bulkrestore.Failed && s.Incomplete }) {
		advice += "\nWhere data is missing, --force restores the rest."
	}
	if slices.ContainsFunc(steps, func(s bulkrestore.Step) bool {
		return s.Outcome == bulkrestore.Failed && s.Deletion.EntityType == catalog.NamespaceType
	}) {
		advice += "\nIf a namespace has been created again, --into NAMESPACE restores the tables into the new one."
	}
	return advice
}
