package rest

import (
	"errors"
	"net/http"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// exceptions are the errors that clients know by type. Package web words the rest.
var exceptions = []struct {
	kind error
	code int
	name string
}{
	{catalog.ErrNoNamespace, http.StatusNotFound, "NoSuchNamespaceException"},
	{catalog.ErrNoTable, http.StatusNotFound, "NoSuchTableException"},
	{catalog.ErrNoView, http.StatusNotFound, "NoSuchViewException"},
	{catalog.ErrExists, http.StatusConflict, "AlreadyExistsException"},
	{catalog.ErrNotEmpty, http.StatusConflict, "NamespaceNotEmptyException"},
	{metadata.ErrRequirement, http.StatusConflict, "CommitFailedException"},
	{metadata.ErrRepeatedDialect, http.StatusBadRequest, "IllegalArgumentException"},
	{catalog.ErrContradiction, http.StatusUnprocessableEntity, "UnprocessableEntityException"},
}

func translated(next handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		err := next(w, r)
		if err == nil {
			return nil
		}
		for _, e := range exceptions {
			if errors.Is(err, e.kind) {
				return &web.Error{Message: err.Error(), Type: e.name, Code: e.code}
			}
		}
		return err
	}
}

// notingRefusals shows on a deletion each request that its reserved name refuses.
func notingRefusals(c *catalog.Catalog, next handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		err := next(w, r)
		c.NoteRefusal(r.Context(), err)
		return err
	}
}
