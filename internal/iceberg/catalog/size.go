package catalog

import (
	"context"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// measurePatience is how long a drop waits for a size. It goes ahead without one.
const measurePatience = 2 * time.Second

func sizeOf(doc *metadata.Document) ledger.Size {
	return ledger.Size{Rows: doc.RowCount(), Bytes: doc.ByteCount()}
}

// knownSize returns the size of a table, if that takes no reading of storage. An earlier release left none in its row.
func (c *Catalog) knownSize(t *row) (size ledger.Size, known bool) {
	if t.kind == metadata.View || t.measured {
		return t.size, true
	}
	if doc, ok := c.documents.Get(t.id, t.MetadataFile); ok {
		return sizeOf(doc), true
	}
	return size, false
}

// measure returns the size of a table, from its metadata file if need be.
func (c *Catalog) measure(ctx context.Context, t *row) ledger.Size {
	if size, known := c.knownSize(t); known {
		return size
	}
	ctx, cancel := context.WithTimeout(ctx, measurePatience)
	defer cancel()
	if doc, err := c.document(ctx, t); err == nil {
		return sizeOf(doc)
	}
	return ledger.Size{}
}
