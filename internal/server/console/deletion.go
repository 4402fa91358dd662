package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// A deletionHandler answers a request about one deletion.
type deletionHandler func(http.ResponseWriter, *http.Request, entry) error

// about finds the deletion in a request's path, if the caller may see it.
func (c *console) about(handle deletionHandler) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		e, err := c.get(r.Context(), r.PathValue("id"))
		if err != nil {
			return err
		}
		return handle(w, r, e)
	}
}

func (c *console) get(ctx context.Context, typed string) (entry, error) {
	id, err := c.Ledger.Resolve(ctx, typed)
	if err != nil {
		return entry{}, err
	}
	r, err := c.Ledger.Get(ctx, id)
	return c.entry(r), err
}

// A refusal is a form that did not go through. The page shows why, with what was typed.
type refusal struct {
	Action, Message string
	Form            url.Values
	status          int
}

type deletionView struct {
	entry
	Refusal  refusal
	Pause    *pauseBanner
	Notices  []problem.Notice
	Facts    []ledger.Fact
	Contents *catalog.Contents
	Events   []ledger.Event
	HasFiles bool
	// Purging lists the deletions inside a held one for which the hold came too late.
	Purging []ledger.Record
	relatives
	// Overdue counts the deletions that the end of its hold may let be purged.
	Overdue int64
	// May has the actions that are open to the caller now, and NoRestore why a restore is not.
	May       map[string]bool
	NoRestore string
}

// Edition changes whenever more of the page does than its clock and its progress.
func (v deletionView) Edition() string {
	return fmt.Sprint(v.Revision, v.Pause != nil, len(v.Notices), v.Due(), v.Covered(), v.Overdue, v.InsideCount)
}

// PollSeconds says how often the page asks for news.
func (v deletionView) PollSeconds() int {
	switch {
	case !v.State.Active():
		return 0
	case v.Failed(), v.Retained() && (v.Covered() || v.RetentionExpiresAt.Sub(v.now).Minutes() > 1):
		return 5
	}
	return 1
}

func (c *console) show(w http.ResponseWriter, r *http.Request, e entry) error {
	return c.showRefusal(w, r, e, refusal{status: http.StatusOK})
}

func (c *console) showRefusal(w http.ResponseWriter, r *http.Request, e entry, refused refusal) (err error) {
	ctx := r.Context()
	v := deletionView{entry: e, Refusal: refused, Facts: c.Ledger.Describe(e.Record), HasFiles: catalog.HasFiles(e.EntityType), May: map[string]bool{}}
	if v.Pause, err = c.paused(ctx); err != nil {
		return err
	}
	if c.seesStatus(ctx) {
		v.Notices = c.Ledger.Problems(ctx)
	}
	if v.Contents, err = c.Catalog.Contents(ctx, e.Record); err != nil {
		return err
	}
	if v.Events, err = c.Ledger.Events(ctx, e.ID); err != nil {
		return err
	}
	if e.Held() && e.EntityType == catalog.NamespaceType {
		inside := ledger.Filter{States: []ledger.State{ledger.Purging}, EntityTypes: catalog.EntityTypes, Namespace: e.Dotted()}
		if v.Purging, _, err = c.Ledger.List(ctx, inside); err != nil {
			return err
		}
	}
	if v.relatives, err = c.relatives(ctx, e); err != nil {
		return err
	}
	if e.Held() {
		if v.Overdue, err = c.overdueUnder(ctx, e); err != nil {
			return err
		}
	}
	for _, a := range c.actions() {
		if a.applies(e) && c.may(ctx, a.name, e) {
			v.May[a.name] = true
		}
	}
	if v.Pause != nil {
		delete(v.May, "purge")
	}
	if v.May["restore"] {
		if err := c.Ledger.MayRestore(ctx, e.Record); err != nil {
			delete(v.May, "restore")
			v.NoRestore = web.Explain(err).Message
		}
	}
	return render(c, w, r, refused.status, "deletion", v)
}

// The plan and the verdict read the warehouse or the keyspace, which may be
// slow or down. So each has a page of its own, which others load when they can.

type verdictView struct {
	entry
	Verdict badge
	Reason  string
}

func (c *console) verify(w http.ResponseWriter, r *http.Request, e entry) error {
	found, err := c.Ledger.Verify(r.Context(), e.ID)
	v := verdictView{entry: e, Verdict: badge{"Not recoverable", "bad"}, Reason: found.Reason}
	switch {
	case errors.Is(err, problem.Unavailable):
		v.Verdict, v.Reason = badge{"Unknown", "warn"}, "Reprieve could not check whether its data is still there: "+err.Error()
	case err != nil:
		return err
	case !e.Retained():
		v.Verdict = e.Badge()
	case found.Partial:
		v.Verdict = badge{"Partly checked", "warn"}
	case found.Recoverable:
		v.Verdict, v.Reason = badge{"Recoverable", "good"}, cmp.Or(found.Reason, "Reprieve checked its data just now, and found nothing missing")
	}
	return render(c, w, r, http.StatusOK, "verdict", v)
}

type planView struct {
	entry
	Plan ledger.Receipt
}

func (c *console) plan(w http.ResponseWriter, r *http.Request, e entry) error {
	files, err := fateOfFiles(r.URL.Query())
	if err != nil {
		return err
	}
	plan, err := c.Ledger.Plan(r.Context(), e.ID, ledger.PurgeRequest{Files: files})
	if err != nil {
		return err
	}
	return render(c, w, r, http.StatusOK, "plan", planView{e, plan})
}

// fateOfFiles returns nil if the fate that was stored at deletion stands.
func fateOfFiles(form url.Values) (*bool, error) {
	if form.Get("files") == "" {
		return nil, nil
	}
	remove, err := strconv.ParseBool(form.Get("files"))
	if err != nil {
		return nil, problem.Invalid.Errorf("files must be true or false, not %.40q", form.Get("files"))
	}
	return &remove, nil
}
