package console

import (
	"context"
	"net/http"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

const (
	pauseURL  = "/console/pause"
	apiPause  = "POST /api/v1/pause"
	apiResume = "POST /api/v1/resume"
)

func (c *console) pauseRoutes() []web.Route {
	return []web.Route{
		c.like(apiPause, "GET "+pauseURL, func(w http.ResponseWriter, r *http.Request) error {
			return c.showPause(w, r, refusal{status: http.StatusOK})
		}),
		c.like(apiPause, "POST "+pauseURL, c.changePause(c.Ledger.Pause)),
		c.like(apiResume, "POST /console/resume", c.changePause(func(ctx context.Context, _ string) error { return c.Ledger.Resume(ctx) })),
	}
}

// A pauseBanner is the pause in force, as one caller is told of it.
type pauseBanner struct {
	ledger.Pause
	MayResume bool
}

// Automatic reports whether the server paused itself, because its database and a store disagree.
func (p pauseBanner) Automatic() bool { return p.By == ledger.System }

// Why is empty if whoever paused gave no reason.
func (p pauseBanner) Why() string {
	if p.Reason == "paused by "+p.By {
		return ""
	}
	return p.Reason
}

// paused returns nil unless destruction is paused.
func (c *console) paused(ctx context.Context) (*pauseBanner, error) {
	p, err := c.Ledger.Paused(ctx)
	if p == nil {
		return nil, err
	}
	return &pauseBanner{*p, c.admits(ctx, apiResume)}, err
}

type pauseView struct {
	Pause   *pauseBanner
	Backlog int64
	Refusal refusal
}

func (c *console) showPause(w http.ResponseWriter, r *http.Request, refused refusal) error {
	status, err := c.Ledger.Status(r.Context())
	if err != nil {
		return err
	}
	v := pauseView{Backlog: status.Backlog, Refusal: refused}
	if status.Pause != nil {
		v.Pause = &pauseBanner{Pause: *status.Pause}
	}
	return render(c, w, r, refused.status, "pause", v)
}

func (c *console) changePause(change func(ctx context.Context, reason string) error) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := readForm(w, r); err != nil {
			return err
		}
		err := change(r.Context(), r.PostForm.Get("reason"))
		if err == nil {
			http.Redirect(w, r, "/console/back", http.StatusSeeOther)
			return nil
		}
		told := web.Explain(err)
		if told.Code == http.StatusInternalServerError {
			return err
		}
		return c.showPause(w, r, refusal{Message: told.Message, Form: r.PostForm, status: told.Code})
	}
}
