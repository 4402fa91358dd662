package api

import (
	"net/http"

	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/history/rewind"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// Changes is a page of the history.
type Changes struct {
	Changes       []history.Change `json:"changes"`
	NextPageToken ledger.Optional  `json:"next_page_token"`
}

func (a *api) changes(w http.ResponseWriter, r *http.Request) error {
	q := readQuery(r)
	f := history.Filter{Name: q.text("name"), Actor: q.text("actor"), Operations: oneOf(q, "operation", history.Operations), Page: q.page()}
	f.Since, f.Until = q.period(a.ledger.Now())
	if only := q.flag("destructive"); only != nil {
		f.Destructive = *only
	}
	namespace := q.text("namespace")
	err := q.done()
	if err == nil && namespace != "" {
		f.Namespace, err = ledger.ParseLevels(namespace)
	}
	if err != nil {
		return err
	}
	changes, next, err := a.catalog.Changes(r.Context(), f)
	return answer(w, Changes{changes, ledger.Optional(next)}, err)
}

func (a *api) rewind(w http.ResponseWriter, r *http.Request) error {
	req, err := web.Options[rewind.Request](r)
	if err != nil {
		return err
	}
	web.About(r, ledger.Path{Namespace: req.Namespace, Name: req.Name})
	plan, err := rewind.New(a.ledger, a.catalog).Run(r.Context(), req)
	return answer(w, plan, err)
}
