package api

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/reprieve-project/reprieve/internal/server/web"
)

// Refresh asks for a registered table or view to follow the catalog that it came from.
type Refresh struct {
	MetadataFile string `json:"metadata_location"`
}

// AdoptAll asks for every table and view in a namespace to be adopted.
type AdoptAll struct {
	DryRun bool `json:"dry_run,omitempty"`
}

// AdoptRoute returns the path that adopts a namespace's tables and views.
func AdoptRoute(levels []string) string {
	return "/api/v1/namespaces/" + url.PathEscape(strings.Join(levels, levelSeparator)) + "/adopt"
}

func (a *api) refresh(w http.ResponseWriter, r *http.Request) error {
	req, err := web.Options[Refresh](r)
	if err != nil {
		return err
	}
	if err := a.catalog.Refresh(r.Context(), tablePath(r), req.MetadataFile); err != nil {
		return err
	}
	return a.entry(w, r)
}

func (a *api) adoptAll(w http.ResponseWriter, r *http.Request) error {
	req, err := web.Options[AdoptAll](r)
	if err != nil {
		return err
	}
	done, err := a.catalog.AdoptAll(r.Context(), tablePath(r).Namespace, req.DryRun)
	return answer(w, done, err)
}
