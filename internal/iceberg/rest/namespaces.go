package rest

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

type namespaces struct{ catalog *catalog.Catalog }

type namespaceBody struct {
	Namespace  []string            `json:"namespace"`
	Properties metadata.Properties `json:"properties"`
}

func (n namespaces) list(w http.ResponseWriter, r *http.Request) error {
	query, err := queryOf(r)
	if err != nil {
		return err
	}
	page, err := pageOf(query)
	if err != nil {
		return err
	}
	var all [][]string
	var next string
	list := func(parent string) (err error) {
		var levels []string
		if parent != "" {
			levels = strings.Split(parent, separator)
		}
		all, next, err = n.catalog.ListNamespaces(r.Context(), levels, page)
		return err
	}
	parent := query.Get("parent")
	if err = list(parent); errors.Is(err, catalog.ErrNoNamespace) || errors.Is(err, problem.Invalid) || errors.Is(err, problem.Forbidden) {
		// PyIceberg escapes this parameter twice.
		if again, malformed := url.PathUnescape(parent); malformed == nil && again != parent {
			err = list(again)
		}
	}
	if err != nil {
		return err
	}
	return replyJSON(w, r, struct {
		Namespaces [][]string      `json:"namespaces"`
		Next       ledger.Optional `json:"next-page-token"`
	}{all, ledger.Optional(next)})
}

func (n namespaces) create(w http.ResponseWriter, r *http.Request) error {
	req, err := decode[namespaceBody](r)
	if err != nil {
		return err
	}
	web.About(r, ledger.Path{Namespace: req.Namespace})
	if err := n.catalog.CreateNamespace(r.Context(), req.Namespace, req.Properties); err != nil {
		return err
	}
	return replyJSON(w, r, namespaceBody{req.Namespace, orEmpty(req.Properties)})
}

func (n namespaces) load(w http.ResponseWriter, r *http.Request) error {
	levels := namespaceOf(r)
	properties, err := n.catalog.NamespaceProperties(r.Context(), levels)
	if err != nil {
		return err
	}
	return replyJSON(w, r, namespaceBody{levels, orEmpty(properties)})
}

func (n namespaces) exists(w http.ResponseWriter, r *http.Request) error {
	_, err := n.catalog.NamespaceProperties(r.Context(), namespaceOf(r))
	return noContent(w, err)
}

func (n namespaces) drop(w http.ResponseWriter, r *http.Request) error {
	id, err := n.catalog.DropNamespace(r.Context(), namespaceOf(r))
	tellDeletion(w, id, err)
	return noContent(w, err)
}

func (n namespaces) update(w http.ResponseWriter, r *http.Request) error {
	req, err := decode[struct {
		Updates  metadata.Properties `json:"updates"`
		Removals []string            `json:"removals"`
	}](r)
	if err != nil {
		return err
	}
	change, err := n.catalog.UpdateNamespace(r.Context(), namespaceOf(r), req.Updates, req.Removals)
	if err != nil {
		return err
	}
	return replyJSON(w, r, change)
}
