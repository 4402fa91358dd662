package console

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/bulkrestore"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// maxMany is the most deletions that one page restores.
const maxMany = 1000

var (
	errTooMany = problem.Invalid.Errorf("the console restores at most %d deletions at a time: narrow the filters, or use reprieve restore", maxMany)
	errNone    = problem.Invalid.Errorf("there is nothing to restore: select some deletions first")
)

type manyView struct {
	// Ready has the steps that are planned or restored, and Others those that are not.
	Ready, Others []step
	// Pick is the choice between generations, if there is one to make.
	Pick      bulkrestore.Pick
	Ambiguous bool
	// CanReplace says that some of the deletions can take their names from new holders.
	CanReplace bool
	query      url.Values
}

type step struct {
	entry
	Outcome badge
	Note    string
}

// Picking returns the address of the same review, with a choice between generations.
func (v manyView) Picking(pick string) string {
	q := maps.Clone(v.query)
	q.Set("pick", pick)
	return "/console/restore?" + q.Encode()
}

var outcomeBadges = map[bulkrestore.Outcome]badge{
	bulkrestore.Restored: {"Restored", "good"}, bulkrestore.Unchanged: {"Left alone", "quiet"},
	bulkrestore.Skipped: {"Skipped", "warn"}, bulkrestore.Failed: {"Failed", "bad"},
}

func (c *console) manyView(steps []bulkrestore.Step) (v manyView) {
	for _, s := range steps {
		shown := step{c.entry(s.Deletion), outcomeBadges[s.Outcome], s.Note}
		if s.Outcome == bulkrestore.Planned || s.Outcome == bulkrestore.Restored {
			v.Ready, v.CanReplace = append(v.Ready, shown), v.CanReplace || shown.InCatalog()
		} else {
			v.Others = append(v.Others, shown)
		}
		v.Ambiguous = v.Ambiguous || s.Ambiguous
	}
	return v
}

// review shows what a restore of the selected deletions, or of all that a search finds, would do.
func (c *console) review(w http.ResponseWriter, r *http.Request) (err error) {
	ctx, q := r.Context(), r.URL.Query()
	o := bulkrestore.Options{Pick: bulkrestore.Pick(q.Get("pick")), Filtered: q.Has("all")}
	if !slices.Contains([]bulkrestore.Pick{"", bulkrestore.Newest, bulkrestore.Oldest}, o.Pick) {
		return problem.Invalid.Errorf("pick is newest or oldest, not %.40q", o.Pick)
	}
	var chosen []ledger.Record
	if o.Filtered {
		q.Del("all")
		q.Del("pick")
		chosen, err = c.matching(ctx, search(q))
	} else {
		chosen, err = c.selected(ctx, q["id"])
	}
	if err != nil {
		return err
	}
	if o.Others, err = c.related(ctx, chosen); err != nil {
		return err
	}
	steps := bulkrestore.Plan(chosen, o)
	if bulkrestore.Count(steps, bulkrestore.Planned) > maxMany {
		return errTooMany
	}
	for i, s := range steps {
		if s.Outcome != bulkrestore.Planned {
			continue
		}
		if err := c.Ledger.MayRestore(ctx, s.Deletion); err != nil {
			steps[i].Outcome, steps[i].Note = bulkrestore.Skipped, c.explain(ctx, err).Error()
		}
	}
	v := c.manyView(steps)
	v.Pick, v.query = o.Pick, r.URL.Query()
	return render(c, w, r, http.StatusOK, "review", v)
}

func (c *console) matching(ctx context.Context, s search) ([]ledger.Record, error) {
	f, err := c.filter(ctx, s)
	if err != nil {
		return nil, err
	}
	f.States, f.Size = []ledger.State{ledger.Deleted}, maxMany
	records, next, err := c.Ledger.List(ctx, f)
	if next != "" {
		return nil, errTooMany
	}
	return records, err
}

func (c *console) selected(ctx context.Context, ids []string) (records []ledger.Record, err error) {
	switch {
	case len(ids) == 0:
		return nil, errNone
	case len(ids) > maxMany:
		return nil, errTooMany
	}
	for _, id := range ids {
		e, err := c.get(ctx, id)
		if err != nil {
			return nil, err
		}
		records = append(records, e.Record)
	}
	return records, nil
}

// related returns the deleted namespaces, and the other generations of the chosen names.
func (c *console) related(ctx context.Context, chosen []ledger.Record) (all []ledger.Record, err error) {
	filters := []ledger.Filter{{EntityTypes: []string{catalog.NamespaceType}}}
	for _, r := range chosen {
		if r.Name != "" {
			filters = append(filters, ledger.Filter{EntityTypes: []string{r.EntityType}, Namespace: strings.Join(r.Namespace, "."), Name: r.Name})
		}
	}
	for _, f := range filters {
		f.States = []ledger.State{ledger.Deleted}
		for r, err := range c.Ledger.All(ctx, f) {
			if err != nil {
				return nil, err
			}
			all = append(all, r)
		}
	}
	return all, nil
}

// restoreMany restores what a review showed: those ids, at those revisions.
func (c *console) restoreMany(w http.ResponseWriter, r *http.Request) error {
	if err := readForm(w, r); err != nil {
		return err
	}
	// Once it is confirmed, a closed tab does not leave the work half done.
	ctx, form := context.WithoutCancel(r.Context()), r.PostForm
	chosen, err := c.selected(ctx, form["id"])
	if err != nil {
		return err
	}
	if len(form["revision"]) != len(chosen) {
		return errNoRevision
	}
	revisions := map[ledger.ID]int64{}
	for i, r := range chosen {
		if revisions[r.ID], err = revision(form["revision"][i]); err != nil {
			return err
		}
	}
	steps := bulkrestore.Plan(chosen, bulkrestore.Options{})
	bulkrestore.Run(ctx, steps, func(ctx context.Context, r ledger.Record) (ledger.Record, error) {
		req := ledger.RestoreRequest{Replace: form.Has("replace") && c.entry(r).InCatalog()}
		r, err := c.Ledger.Restore(ctx, bulkrestore.Ref(r, revisions[r.ID]), req)
		if err != nil {
			err = c.explain(ctx, err)
		}
		return r, err
	})
	return render(c, w, r, http.StatusOK, "report", c.manyView(steps))
}

// explain returns what a person is told of one failure among many, and logs a fault of the server's own.
func (c *console) explain(ctx context.Context, err error) error {
	told := web.Explain(err)
	if told.Code >= http.StatusInternalServerError {
		c.Log.ErrorContext(ctx, "cannot restore", "error", err)
	}
	return told
}
