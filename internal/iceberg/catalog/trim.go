package catalog

import (
	"context"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// trimMetadata removes the files that a commit has pushed out of the metadata
// log, for a table that asks for that. The commit stands whatever happens here,
// and a file that stays goes with the table's purge.
func (c *Catalog) trimMetadata(ctx context.Context, p *prepared) {
	asked := strings.EqualFold(p.doc.Properties()["write.metadata.delete-after-commit.enabled"], "true")
	if !asked || !p.written || p.base.Document == nil || p.borrowed() {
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
	// Another table may have been registered from one of these files.
	rivals, err := rivalClaims(c.db.Read(ctx), p.id, []tablefiles.Folder{{Location: dir}})
	if err == nil && slices.ContainsFunc(rivals, func(cl claim) bool { return cl.state != claimPurged }) {
		return
	}
	if err == nil {
		err = c.ledger.MayDestroy(ctx, string(p.kind))
	}
	if err == nil {
		_, err = c.files.Remove(ctx, old)
	}
	if err != nil {
		c.log.WarnContext(ctx, "old metadata files stay", "error", err)
	}
}
