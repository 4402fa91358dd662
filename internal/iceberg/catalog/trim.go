package catalog

import (
	"context"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

func trimsMetadata(doc *metadata.Document) bool {
	return strings.EqualFold(doc.Properties()["write.metadata.delete-after-commit.enabled"], "true")
}

// trimMetadata removes the files that a commit has pushed out of the metadata
// log, for a table that asks for that. The commit stands whatever happens here,
// and a file that stays goes with the table's purge.
func (c *Catalog) trimMetadata(ctx context.Context, p *prepared) {
	if !trimsMetadata(p.doc) || !p.written || p.base.Document == nil || p.borrowed() {
		return
	}
	dir, err := storage.Parse(metadataDir(p.doc))
	if err != nil {
		return
	}
	var old []storage.Location
	for _, file := range p.base.Document.PreviousFiles() {
		if l, err := storage.Parse(file); err == nil && l.Dir() == dir && !slices.Contains(p.doc.PreviousFiles(), file) {
			old = append(old, l)
		}
	}
	if len(old) == 0 {
		return
	}
	if err := c.removeMetadata(ctx, &p.row, old); err != nil {
		c.log.WarnContext(ctx, "old metadata files stay", "error", err)
	}
}

// removeMetadata removes old metadata files of a table, unless it is held or another table may
// have been registered from one of them. It claims them first: see [claimState].
func (c *Catalog) removeMetadata(ctx context.Context, t *row, files []storage.Location) error {
	id, claims := c.ledger.NewEntityID(), make([]folder, len(files))
	dirs := map[storage.Location]bool{}
	for i, l := range files {
		claims[i].Location = c.files.Canonical(l)
		dirs[claims[i].Location.Dir()] = true
	}
	defer c.cancelClaim(ctx, pendingClaims{id: id})
	var hold *ledger.Hold
	err := c.db.Update(ctx, func(tx *sqldb.Tx) (err error) {
		c.ledger.LockHolds(tx)
		if hold, err = c.ledger.HoldAt(tx, string(t.kind), t.path); hold == nil {
			c.insertClaims(tx, id, claims, claimTrimming)
		}
		return err
	})
	if err != nil || hold != nil {
		return err
	}
	for dir := range dirs {
		rivals, err := c.rivalClaims(c.db.Read(ctx), t.id, dir)
		if err != nil || slices.ContainsFunc(rivals, func(cl claim) bool { return cl.state != claimPurged && cl.state != claimTrimming }) {
			return err
		}
	}
	if err := c.ledger.MayDestroy(ctx, string(t.kind)); err != nil {
		return err
	}
	_, err = c.files.Remove(ctx, files)
	return err
}
