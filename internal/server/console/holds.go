package console

import (
	"net/http"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

const (
	holdsURL  = "/console/holds"
	apiHolds  = "GET /api/v1/holds"
	apiHold   = "POST /api/v1/holds"
	apiUnhold = "POST /api/v1/holds/end"
)

func (c *console) holdRoutes() []web.Route {
	return []web.Route{
		c.like(apiHolds, "GET "+holdsURL, func(w http.ResponseWriter, r *http.Request) error {
			return c.showHolds(w, r, holdsView{})
		}),
		c.like(apiHold, "POST "+holdsURL, c.changeHold("hold")),
		c.like(apiUnhold, "POST "+holdsURL+"/end", c.changeHold("unhold")),
	}
}

type holdsView struct {
	Namespaces []heldNamespace
	Refusal    refusal
	// AlreadyPurging lists the deletions for which the hold that was just placed came too late.
	AlreadyPurging []ledger.ID
	MayChange      bool
}

type heldNamespace struct {
	ledger.Hold
	// Overdue counts the deletions that the end of the hold may let be purged.
	Overdue int64
}

// Label returns what an admin types to confirm.
func (h heldNamespace) Label() string { return plain(h.Typed()) }

// Typed returns the name as the forms take it.
func (h heldNamespace) Typed() string {
	if h.EntityType == catalog.NamespaceType {
		return ledger.FormatLevels(h.Namespace)
	}
	return strings.Join(h.Namespace, ".")
}

func (c *console) showHolds(w http.ResponseWriter, r *http.Request, v holdsView) error {
	holds, err := c.Ledger.Holds(r.Context())
	if err != nil {
		return err
	}
	for _, h := range holds {
		if h.ID != "" {
			held := heldNamespace{Hold: h}
			if held.Overdue, err = c.overdue(r.Context(), ledger.Filter{Namespace: held.Typed(), Typed: true}); err != nil {
				return err
			}
			v.Namespaces = append(v.Namespaces, held)
		}
	}
	v.MayChange = c.admits(r.Context(), apiHold)
	return render(c, w, r, max(v.Refusal.status, http.StatusOK), "holds", v)
}

func (c *console) changeHold(action string) func(http.ResponseWriter, *http.Request) error {
	change := c.Ledger.HoldNamespace
	if action == "unhold" {
		change = c.Ledger.UnholdNamespace
	}
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := readForm(w, r); err != nil {
			return err
		}
		namespace := r.PostForm.Get("namespace")
		if action == "unhold" {
			if n, err := c.overdue(r.Context(), ledger.Filter{Namespace: namespace, Typed: true}); err != nil {
				return err
			} else if err := confirmUnhold(r.PostForm, plain(namespace), n); err != nil {
				return c.showHolds(w, r, holdsView{Refusal: refusal{action, err.Error(), r.PostForm, http.StatusBadRequest}})
			}
		}
		done, err := change(r.Context(), namespace, r.PostForm.Get("reason"))
		v := holdsView{AlreadyPurging: done.AlreadyPurging}
		switch {
		case err != nil:
			told := web.Explain(err)
			if told.Code == http.StatusInternalServerError {
				return err
			}
			v.Refusal = refusal{action, told.Message, r.PostForm, told.Code}
		case len(v.AlreadyPurging) == 0:
			http.Redirect(w, r, holdsURL, http.StatusSeeOther)
			return nil
		}
		return c.showHolds(w, r, v)
	}
}
