package catalog

import (
	"context"
	"slices"

	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// Spark's PURGE is a plain drop, followed by its own deletes. So a purge that keeps a
// table's files only because nobody asked otherwise removes those whose deletes were recorded.

// findDeleted sets p.deleted.
func (p *purge) findDeleted(ctx context.Context) error {
	if p.keepAll != keptUnasked {
		return nil
	}
	files, err := p.deletedByClients(ctx)
	p.deleted = make(map[storage.Location]bool, len(files))
	for _, l := range files {
		p.deleted[l] = true
	}
	return err
}

// deletedByClients returns the files that were deleted since the drop, and those deleted before it that the table did not need when it went.
func (p *purge) deletedByClients(ctx context.Context) ([]storage.Location, error) {
	r := p.db.Read(ctx)
	since, err := deferredFiles(r, p.tableID, "deletion_id = ?", p.record.ID)
	if err != nil {
		return nil, err
	}
	before, err := deferredFiles(r, p.tableID, "deletion_id IS NULL")
	if err != nil || len(before) == 0 {
		return since, err
	}
	needed := map[storage.Location]bool{}
	gaps, err := tablefiles.Trace(ctx, p.files, p.pace, tablefiles.Reach{MetadataFile: p.details.MetadataFile}, func(ref tablefiles.Reference) error {
		needed[ref.Location] = true
		return nil
	})
	if err != nil || gaps != (tablefiles.Gaps{}) {
		return since, err
	}
	return append(since, slices.DeleteFunc(before, func(l storage.Location) bool { return needed[l] })...), nil
}

// beginDeleted is [purge.begin] for a purge that keeps the files, apart from those that clients have deleted.
func (p *purge) beginDeleted(ctx context.Context, job *ledger.Job) error {
	if recorded, err := p.anyDeferred(ctx); err != nil || !recorded || p.keepAll != keptUnasked {
		return err
	}
	err := p.db.Update(ctx, func(tx *sqldb.Tx) error {
		takeDeferred(tx, p.tableID, "taken = 0")
		return nil
	})
	if err != nil {
		return err
	}
	if err := p.findDeleted(ctx); err != nil || len(p.deleted) == 0 {
		return err
	}
	var files []tablefiles.Reference
	for l := range p.deleted {
		files = append(files, tablefiles.Reference{Location: l})
	}
	if err := p.index.Announce(ctx, string(job.Record.ID), files); err != nil {
		return err
	}
	return p.guardAnnounced(ctx, job)
}

// endDeleted ends what [purge.beginDeleted] began, in this run or in one that failed.
func (p *purge) endDeleted(ctx context.Context, job *ledger.Job) error {
	if recorded, err := p.anyDeferred(ctx); err != nil || !recorded {
		return err
	}
	job.AtEnd(func(tx *sqldb.Tx) { p.index.EndPurge(tx, string(job.Record.ID)) })
	return p.index.Remove(ctx, string(job.Record.ID))
}

func (p *purge) anyDeferred(ctx context.Context) (bool, error) {
	files, err := deferredFiles(p.db.Read(ctx), p.tableID, "1 = 1 LIMIT 1")
	return len(files) > 0, err
}
