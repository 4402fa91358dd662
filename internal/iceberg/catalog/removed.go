package catalog

import (
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// logRemoved records files before a purge removes them, so that a crash leaves none out.
func (p *purge) logRemoved(ctx context.Context, files []tablefiles.Removed) error {
	var text strings.Builder
	encoded := base64.NewEncoder(base64.StdEncoding, &text)
	packed, _ := gzip.NewWriterLevel(encoded, gzip.BestSpeed) // The level is valid.
	if err := errors.Join(json.NewEncoder(packed).Encode(files), packed.Close(), encoded.Close()); err != nil {
		return err
	}
	return p.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.Exec("INSERT INTO removed_files (deletion_id, batch_id, files) VALUES (?, ?, ?)", p.record.ID, p.ledger.NewEntityID(), text.String())
		return nil
	})
}

// RemovedFiles returns a page of the files that a finished purge or vacuum removed, and the token of the
// next page. A file comes twice if the purge was interrupted.
func (c *Catalog) RemovedFiles(ctx context.Context, id ledger.ID, token string) (files []tablefiles.Removed, next string, err error) {
	r := c.db.Read(ctx)
	after, ok := ledger.ParseID(token)
	if !ok && token != "" {
		return nil, "", problem.Invalid.Errorf("%.100q is not a page token", token)
	}
	if d, err := c.ledger.Get(ctx, id); err != nil {
		return nil, "", err
	} else if d.State != ledger.Purged {
		return nil, "", problem.Conflict.Errorf("deletion %s is %s, and has a receipt only once it is PURGED", id, d.State)
	}
	const page = 10
	type batch struct{ id, text string }
	batches, err := sqldb.All(r, func(b *batch) []any { return []any{&b.id, &b.text} },
		fmt.Sprintf("SELECT batch_id, files FROM removed_files WHERE deletion_id = ? AND batch_id > ? ORDER BY deletion_id, batch_id LIMIT %d", page), id, after)
	files = []tablefiles.Removed{}
	for _, b := range batches {
		packed, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(b.text)))
		var some []tablefiles.Removed
		if err == nil {
			err = json.NewDecoder(packed).Decode(&some)
		}
		if err != nil {
			return nil, "", err
		}
		files = append(files, some...)
	}
	if len(batches) == page {
		next = batches[page-1].id
	}
	return files, next, err
}
