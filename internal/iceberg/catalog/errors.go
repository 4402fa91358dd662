package catalog

import (
	"errors"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// The kinds of error that the protocol tells apart. Their messages begin as
// those of Iceberg's Java catalogs do, because clients match on that.
var (
	ErrNoNamespace = problem.NotFound.Narrow("no such namespace")
	ErrNoTable     = problem.NotFound.Narrow("no such table")
	ErrNoView      = problem.NotFound.Narrow("no such view")
	// ErrNoFile says that a table is in the catalog, but its metadata file is not in the warehouse.
	ErrNoFile   = problem.NotFound.Narrow("no metadata file")
	ErrExists   = problem.Conflict.Narrow("name taken")
	ErrNotEmpty = problem.Conflict.Narrow("namespace not empty")
	// ErrContradiction says that a request both sets and removes a property.
	ErrContradiction = problem.Invalid.Narrow("contradiction")
)

func noNamespace(levels []string) error {
	return ErrNoNamespace.Errorf("Namespace does not exist: %s", strings.Join(levels, "."))
}

func noSuch(kind metadata.Kind, p ledger.Path) error {
	if kind == metadata.View {
		return ErrNoView.Errorf("View does not exist: %s", p.Dotted())
	}
	return ErrNoTable.Errorf("Table does not exist: %s", p.Dotted())
}

func title(entityType string) string { return strings.ToUpper(entityType[:1]) + entityType[1:] }

// refuseName words a [ledger.NameTakenError] for one who wanted the name for a
// new entity. It returns any other error as it is.
func refuseName(entityType string, err error) error {
	var taken *ledger.NameTakenError
	switch {
	case !errors.As(err, &taken):
		return err
	case taken.Holder.DeletionID != "":
		return ErrExists.Errorf("%w", taken)
	case taken.Holder.EntityType != entityType:
		return ErrExists.Errorf("%s with same name already exists: %s", title(taken.Holder.EntityType), taken.Path.Dotted())
	}
	return ErrExists.Errorf("%s already exists: %s", title(entityType), taken.Path.Dotted())
}

// MaxDepth is how deeply namespaces may nest.
const MaxDepth = 32

func checkLevels(levels []string) error {
	switch {
	case len(levels) == 0:
		return problem.Invalid.Errorf("a namespace needs a name")
	case len(levels) > MaxDepth:
		return problem.Invalid.Errorf("the namespace has %d levels, more than the limit of %d", len(levels), MaxDepth)
	}
	for _, name := range levels {
		if err := ledger.CheckName(name); err != nil {
			return err
		}
	}
	return nil
}

func checkPath(p ledger.Path) error {
	if len(p.Namespace) > 0 { // without one the path is well formed, and simply names nothing
		if err := checkLevels(p.Namespace); err != nil {
			return err
		}
	}
	return ledger.CheckName(p.Name)
}
