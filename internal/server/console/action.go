package console

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/bulkrestore"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// An action is a form on a deletion's page. It has the name of its route in the API.
type action struct {
	name string
	// applies says whether to offer the form. It is the ledger that refuses.
	applies func(entry) bool
	do      func(context.Context, order) (ledger.Record, error)
}

// An order is a submitted form. Its ref has the revision that the page showed.
type order struct {
	entry
	ref  ledger.Ref
	form url.Values
}

func (o order) text(name string) string { return strings.TrimSpace(o.form.Get(name)) }

func (c *console) actions() []action {
	l := c.Ledger
	return []action{
		{"restore", entry.Retained, c.restore},
		{"purge", c.purgeable, c.purge},
		{"extend", entry.Retained, c.extend},
		{"hold", func(e entry) bool { return e.Retained() && !e.Held() },
			func(ctx context.Context, o order) (ledger.Record, error) { return l.Hold(ctx, o.ref, o.text("reason")) }},
		{"unhold", func(e entry) bool { return e.Retained() && e.Held() }, c.unhold},
		{"release", func(e entry) bool { return e.Retained() && e.ActiveNameKey != "" },
			func(ctx context.Context, o order) (ledger.Record, error) { return l.Release(ctx, o.ref) }},
		{"retry", entry.Failed,
			func(ctx context.Context, o order) (ledger.Record, error) { return l.Retry(ctx, o.ref) }},
	}
}

var errNoRevision = problem.Invalid.Errorf("the form names no revision of the deletion: load its page again")

func revision(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 1 {
		return 0, errNoRevision
	}
	return n, nil
}

func (c *console) perform(a action) deletionHandler {
	return func(w http.ResponseWriter, r *http.Request, e entry) error {
		if err := readForm(w, r); err != nil {
			return err
		}
		seen, err := revision(r.PostForm.Get("revision"))
		if err != nil {
			return err
		}
		done, err := a.do(r.Context(), order{e, ledger.Ref{ID: e.ID, Revision: seen}, r.PostForm})
		if err == nil {
			http.Redirect(w, r, deletionURL(string(done.ID)), http.StatusSeeOther)
			return nil
		}
		told := web.Explain(err)
		if told.Code >= http.StatusInternalServerError {
			return err
		}
		if e, err = c.get(r.Context(), string(e.ID)); err != nil {
			return err
		}
		refused := refusal{a.name, told.Message, r.PostForm, told.Code}
		if a.name == "purge" && told.Code == http.StatusBadRequest {
			return c.askToPurge(w, r, e, refused)
		}
		return c.showRefusal(w, r, e, refused)
	}
}

func (c *console) restore(ctx context.Context, o order) (ledger.Record, error) {
	how := bulkrestore.How{As: o.text("name"), Into: o.text("namespace"), Only: o.text("only"), Force: o.form.Has("force"), Replace: o.form.Has("replace")}
	req, err := how.Request(o.Record)
	if err != nil {
		return ledger.Record{}, err
	}
	done, err := c.Ledger.Restore(ctx, o.ref, req)
	if err != nil || done.State != ledger.Restored {
		return done, err
	}
	// To repeat a restore succeeds, so only the audit trail tells whose it was.
	events, err := c.Ledger.Events(ctx, o.ID)
	mine := func(e ledger.Event) bool { return string(e.RequestID) == ledger.CallerOf(ctx).RequestID }
	if err != nil || slices.ContainsFunc(events, mine) {
		return done, err
	}
	actor := events[len(events)-1].Actor
	for _, e := range events {
		if e.Type == ledger.EventRestoreStarted || e.Type == ledger.EventRestored && e.Actor != ledger.System {
			actor = e.Actor
		}
	}
	unused := ""
	if how.As+how.Into != "" {
		unused = ", and the name that you typed was not used"
	}
	return done, problem.Conflict.Errorf("this had already been restored by %s, as %s. Your request changed nothing%s", actor, c.entry(done).RestoredAs(), unused)
}

func (c *console) extend(ctx context.Context, o order) (ledger.Record, error) {
	e := ledger.Extension{Reason: o.text("reason")}
	if err := e.By.Set(o.text("by")); err != nil {
		return ledger.Record{}, err
	}
	return c.Ledger.Extend(ctx, o.ref, e)
}
