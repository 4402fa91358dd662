package catalog

import (
	"context"

	"github.com/reprieve-project/reprieve/internal/iceberg/journal"
)

// Journal returns the record of metadata files that are not synced yet.
func (c *Catalog) Journal() *journal.Journal { return c.journal }

// journalledTables is the catalog, as the journal sees it.
type journalledTables struct{ *Catalog }

// CheckWarehouse implements [journal.Tables].
func (c journalledTables) CheckWarehouse(ctx context.Context) error {
	return c.ledger.CheckMark(ctx, NamespaceType)
}

// Rewritten implements [journal.Tables]. The power cut may have taken their newest safety copies too.
func (c journalledTables) Rewritten(ctx context.Context, tableIDs []string) error {
	return c.index.Reread(ctx, tableIDs...)
}
