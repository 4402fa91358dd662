package api

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// levelSeparator parts the levels of a namespace in a URL, as in Iceberg's protocol.
const levelSeparator = "\x1f"

// TableRoute returns the path of a table's or a view's entry.
func TableRoute(p ledger.Path) string {
	return "/api/v1/namespaces/" + url.PathEscape(strings.Join(p.Namespace, levelSeparator)) + "/tables/" + url.PathEscape(p.Name)
}

func tablePath(r *http.Request) ledger.Path {
	return ledger.Path{Namespace: strings.Split(r.PathValue("namespace"), levelSeparator), Name: r.PathValue("table")}
}

func (a *api) entry(w http.ResponseWriter, r *http.Request) error {
	e, err := a.catalog.Entry(r.Context(), tablePath(r))
	return answer(w, e, err)
}

func (a *api) label(w http.ResponseWriter, r *http.Request) error {
	labels, err := web.Options[catalog.Labels](r)
	if err != nil {
		return err
	}
	if err := a.catalog.Label(r.Context(), tablePath(r), labels); err != nil {
		return err
	}
	return a.entry(w, r)
}

func (a *api) adopt(w http.ResponseWriter, r *http.Request) error {
	if err := a.catalog.Adopt(r.Context(), tablePath(r)); err != nil {
		return err
	}
	return a.entry(w, r)
}
