package catalog

import (
	"context"
	"fmt"

	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// salvage is for a table whose current metadata file went before it got its safety copy. Through w, it brings back
// the latest earlier version that it can, and returns what to do with that, or "" if there is none.
func (c *Catalog) salvage(ctx context.Context, w *storage.Warehouse, t row) (advice string, err error) {
	asServer := ledger.Background(ctx, ledger.CallerOf(ctx).RequestID) // Nobody has asked for a repair that follows a restore.
	changes, _, err := c.history.List(asServer, history.Filter{EntityIDs: []string{t.id}, Page: ledger.Page{Size: ledger.MaxPageSize}})
	if err != nil {
		return "", err
	}
	for _, change := range changes {
		file, bad := c.files.Resolve(change.Prior.MetadataFile)
		if bad != nil {
			continue
		}
		if there, err := w.Exists(ctx, file); err != nil {
			return "", err
		} else if there {
			_, err := tablefiles.VerifyAll(ctx, w, file)
			return fmt.Sprintf("its current metadata file is lost: to go back to the latest version that is left, register %s with overwrite", file), err
		}
	}
	return "", nil
}
