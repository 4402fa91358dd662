package console

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/bulkrestore"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// restoreMany restores what a review showed: those ids, at those revisions, and in place of only what it named.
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
	shown := map[ledger.ID]string{}
	for _, pair := range form["replace"] {
		id, entityID, _ := strings.Cut(pair, "-")
		shown[ledger.ID(id)] = entityID
	}
	steps, err := c.planner().Plan(ctx, chosen, bulkrestore.Order{How: howIn(form), Alone: true, SkipData: true})
	if err != nil {
		return err
	}
	bulkrestore.Run(ctx, steps, func(ctx context.Context, s bulkrestore.Step) (ledger.Record, error) {
		s.Request.ReplaceOnly = shown[s.Deletion.ID]
		s.Request.Replace = s.Request.Replace && s.Request.ReplaceOnly != ""
		r, err := c.Ledger.Restore(ctx, bulkrestore.Ref(s.Deletion, revisions[s.Deletion.ID]), s.Request)
		if err != nil {
			err = c.explain(ctx, err)
		}
		return r, err
	})
	results := make([]ledger.Result, len(steps))
	for i, s := range steps {
		results[i] = ledger.Result{DeletionID: s.Deletion.ID, Outcome: string(s.Outcome), Note: s.Note}
	}
	id, err := c.Ledger.SaveReport(ctx, results)
	again, _ := url.ParseQuery(form.Get("again")) // it only fills in links
	if err != nil {                               // the restores have happened, and must still be told
		c.Log.ErrorContext(ctx, "cannot save the report of a restore", "error", err)
		return c.showReport(w, r, steps, again)
	}
	http.Redirect(w, r, (&url.URL{Path: "/console/restores/" + id, RawQuery: again.Encode()}).String(), http.StatusSeeOther)
	return nil
}

// explain returns what a person is told of one failure among many, and logs a fault of the server's own.
func (c *console) explain(ctx context.Context, err error) error {
	told := web.Explain(err)
	if told.Code >= http.StatusInternalServerError {
		c.Log.ErrorContext(ctx, "cannot restore", "error", err)
	}
	return told
}

type reportView struct {
	manyView
	// Retry is the address of a review of what is not back, and Rest that of the next round.
	Retry, Rest string
	// LeftOut counts the deletions that the review skipped, or said would fail. Rest leads to those too.
	LeftOut int
	// Unfilled has the restored namespaces in which deletions remain.
	Unfilled []entry
}

func (c *console) report(w http.ResponseWriter, r *http.Request) error {
	results, records, err := c.Ledger.ReadReport(r.Context(), r.PathValue("report"))
	if err != nil {
		return err
	}
	steps := make([]bulkrestore.Step, len(results))
	for i, result := range results {
		steps[i] = bulkrestore.Step{Deletion: records[result.DeletionID], Outcome: bulkrestore.Outcome(result.Outcome), Note: result.Note}
	}
	return c.showReport(w, r, steps, r.URL.Query())
}

func (c *console) showReport(w http.ResponseWriter, r *http.Request, steps []bulkrestore.Step, again url.Values) error {
	v, retry := reportView{manyView: c.manyView(steps)}, maps.Clone(again)
	maps.DeleteFunc(retry, func(name string, _ []string) bool { return !slices.Contains(optionNames, name) })
	for i, s := range v.Others {
		switch {
		case s.Outcome.Tone == "quiet":
		case s.State == ledger.Restored:
			v.Others[i].Outcome = badge{"Restored since", "good"}
		case s.Outcome.Tone == "bad":
			v.Others[i].Outcome.Text = "Failed"
		}
		if s.State == ledger.Deleted && s.Outcome.Tone != "quiet" {
			retry.Add("id", string(s.ID))
		}
	}
	for _, s := range v.Ready {
		if s.EntityType != catalog.NamespaceType {
			continue
		}
		if n, err := c.Ledger.CountUpTo(r.Context(), ledger.Filter{ParentID: s.EntityID, States: []ledger.State{ledger.Deleted}}, 1); err != nil {
			return err
		} else if n > 0 {
			v.Unfilled = append(v.Unfilled, s.entry)
		}
	}
	if c.admits(r.Context(), apiChange+"restore") && retry.Has("id") {
		v.Retry = reviewURL + "?" + retry.Encode()
	}
	v.LeftOut, _ = strconv.Atoi(again.Get(leftOut)) // 0 if there is none
	if again.Del(leftOut); again.Has("all") || again.Has("inside") || again.Has("id") {
		v.Rest = reviewURL + "?" + again.Encode()
	}
	return render(c, w, r, http.StatusOK, "report", v)
}
