package console

import (
	"context"
	"net/http"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// purgeable reports whether there is anything to purge: the deletion, or the files that its purge kept.
func (c *console) purgeable(e entry) bool {
	if e.State != ledger.Purged || e.Receipt == nil {
		return e.Retained() && !e.Covered()
	}
	kept, _ := e.Receipt.TotalKept(ledger.FileUnit)
	return kept > 0 && catalog.HasFiles(e.EntityType) && e.FollowedBy == "" && !e.Erased
}

type purgeView struct {
	entry
	Refusal  refusal
	HasFiles bool
	// Files is the admin's choice: "true", "false", or empty for what was stored at deletion.
	Files   string
	Removes bool
}

func (c *console) confirmPurge(w http.ResponseWriter, r *http.Request, e entry) error {
	if err := c.Ledger.Allow(r.Context(), c.needs("purge"), e.EntityType, e.Path); err != nil {
		return err
	}
	if pause, err := c.paused(r.Context()); err != nil {
		return err
	} else if pause != nil || !c.purgeable(e) {
		http.Redirect(w, r, deletionURL(string(e.ID)), http.StatusSeeOther)
		return nil
	}
	return c.askToPurge(w, r, e, refusal{Form: r.URL.Query(), status: http.StatusOK})
}

func (c *console) askToPurge(w http.ResponseWriter, r *http.Request, e entry, refused refusal) error {
	v := purgeView{entry: e, Refusal: refused, HasFiles: catalog.HasFiles(e.EntityType), Files: refused.Form.Get("files"), Removes: e.PurgeData}
	files, err := fateOfFiles(refused.Form)
	switch {
	case err != nil:
		return err
	case e.State == ledger.Purged:
		v.Files, v.Removes = "true", true
	case files != nil:
		v.Removes = *files
	}
	return render(c, w, r, refused.status, "purge", v)
}

func (c *console) purge(ctx context.Context, o order) (ledger.Record, error) {
	if !confirmed(o.form, o.Label()) {
		return ledger.Record{}, problem.Invalid.Errorf("type the name %s to confirm the purge", o.Label())
	}
	files, err := fateOfFiles(o.form)
	if err != nil {
		return ledger.Record{}, err
	}
	return c.Ledger.Purge(ctx, o.ref, ledger.PurgeRequest{Files: files, Reason: o.text("reason")})
}
