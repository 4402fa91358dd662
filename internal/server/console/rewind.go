package console

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/history/rewind"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

type rewindView struct {
	spot
	// To, Before and As are the form's, and To is exact once there is a plan.
	To, Before, As string
	// Message is a refusal. Plan is nil if there is none to show.
	Message string
	Plan    *rewind.Plan
	Steps   []rewindStep
}

type rewindStep struct {
	rewind.Step
	Spot  spot
	Badge badge
	Rows  string
	// Gained and Lost are the columns that only one side has.
	Gained, Lost []string
}

// Earlier counts the changes that it undoes and does not list.
func (s rewindStep) Earlier() int { return s.UndoneCount - len(s.Undone) }

var actionBadges = map[rewind.Action]badge{
	rewind.Change: {"Rewind", "busy"}, rewind.Restore: {"Restore", "good"}, rewind.Create: {"New table", "good"},
	rewind.Drop: {"Drop", "warn"}, rewind.LeaveOut: {"Left out", "bad"},
}

func readRewind(form url.Values) (v rewindView, req rewind.Request, err error) {
	v.To, v.Before, v.As = strings.TrimSpace(form.Get("to")), form.Get("before"), strings.TrimSpace(form.Get("as"))
	if v.spot, err = spotIn(form); err != nil {
		return v, req, err
	}
	req = rewind.Request{Namespace: v.Namespace, Name: v.Name, To: v.To, Before: v.Before}
	if v.As != "" {
		levels, err := ledger.ParseLevels(v.As)
		if err != nil {
			return v, req, err
		}
		req.As = &ledger.Path{Namespace: levels[:len(levels)-1], Name: levels[len(levels)-1]}
	}
	return v, req, nil
}

func (c *console) planRewind(w http.ResponseWriter, r *http.Request) error {
	return c.showRewind(w, r, r.URL.Query(), nil)
}

// showRewind shows the plan as it now is, below the reason why the last was not carried out, if there is one.
func (c *console) showRewind(w http.ResponseWriter, r *http.Request, form url.Values, refused error) error {
	v, req, err := readRewind(form)
	if err == nil {
		var plan rewind.Plan
		req.DryRun = true
		if plan, err = rewind.New(c.Ledger, c.Catalog).Run(r.Context(), req); err == nil {
			v.show(plan)
		}
	}
	if err == nil {
		err = refused
	}
	status := http.StatusOK
	if err != nil {
		told := web.Explain(err)
		if told.Code >= http.StatusInternalServerError {
			return err
		}
		status, v.Message = told.Code, told.Message
	}
	return render(c, w, r, status, "rewind", v)
}

func (v *rewindView) show(plan rewind.Plan) {
	if v.Plan = &plan; v.To != "" { // 15m must not slide while somebody reads
		v.To = plan.To.Format(time.RFC3339Nano)
	}
	only := func(some, others []string) []string {
		return slices.DeleteFunc(slices.Clone(some), func(s string) bool { return slices.Contains(others, s) })
	}
	for _, s := range plan.Steps {
		step := rewindStep{Step: s, Spot: spotOf(s.Subject), Badge: actionBadges[s.Action], Rows: history.Rows(s.RowsNow, s.RowsAfter)}
		if len(s.ColumnsNow) > 0 && len(s.ColumnsAfter) > 0 {
			step.Gained, step.Lost = only(s.ColumnsAfter, s.ColumnsNow), only(s.ColumnsNow, s.ColumnsAfter)
		}
		v.Steps = append(v.Steps, step)
	}
}

func (c *console) rewind(w http.ResponseWriter, r *http.Request) error {
	if err := readForm(w, r); err != nil {
		return err
	}
	v, req, err := readRewind(r.PostForm)
	if req.Token = r.PostForm.Get("plan"); err == nil && req.Token == "" {
		err = problem.Invalid.Errorf("the form names no plan: load its page again")
	}
	if err != nil {
		return err
	}
	web.About(r, ledger.Path(v.spot))
	plan, err := rewind.New(c.Ledger, c.Catalog).Run(r.Context(), req)
	switch {
	case errors.Is(err, rewind.ErrPlanChanged):
		return c.showRewind(w, r, r.PostForm, rewind.ErrPlanChanged.Errorf("the plan has changed since you saw it, and nothing was rewound: this is the new one"))
	case err != nil && web.Explain(err).Code < http.StatusInternalServerError:
		return c.showRewind(w, r, r.PostForm, err)
	case err != nil:
		return err
	case req.As != nil:
		v.spot = spot(*plan.Steps[0].Becomes)
	}
	http.Redirect(w, r, v.URL("catalog"), http.StatusSeeOther)
	return nil
}
