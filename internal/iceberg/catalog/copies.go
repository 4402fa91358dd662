package catalog

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/reprieve-project/reprieve/internal/iceberg/fileindex"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// CopyUnit counts safety copies in a receipt.
const CopyUnit ledger.Unit = "copies"

func tallyCopies(copies *storage.Copies) ledger.Tally {
	count, bytes := copies.Total()
	return ledger.Tally{What: "safety copies", Unit: CopyUnit, Count: count, Bytes: bytes}
}

func noteUnlisted(r *ledger.Receipt, copies *storage.Copies) {
	for _, folder := range copies.Unlisted {
		r.Note("The server may not look in " + string(folder) + ": any safety copies there remain.")
	}
}

// removeCopies removes all of the table's safety copies, whatever the fate of its files. They go before
// the files, so that a restore which has lost to this purge cannot bring any back behind it.
func (p *purge) removeCopies(ctx context.Context, job *ledger.Job, sofar *ledger.Receipt) error {
	copies, err := p.files.ListCopies(ctx, p.tableID)
	if err != nil {
		return err
	}
	noteUnlisted(sofar, copies)
	tally := tallyCopies(copies)
	if tally.Count > 0 {
		if err := p.partWithAll(ctx, copies); err != nil {
			return err
		}
		// A run that follows a failure here has counted them already.
		if n, _ := sofar.TotalRemoved(CopyUnit); n == 0 {
			sofar.Remove(tally)
		}
		if err := job.Progress(ctx, *sofar); err != nil {
			return err
		}
	}
	return copies.Remove(ctx, true)
}

// partWithAll is [purge.partWith] for all the table's files. It reads them only if another table names any in its folders, or a client has deleted any.
func (p *purge) partWithAll(ctx context.Context, copies *storage.Copies) error {
	if err := p.index.CatchUp(ctx); err != nil {
		return err
	}
	shared := false
	for i := 0; !shared && i < len(p.folders); i++ {
		var err error
		if shared, err = p.index.Shared(p.db.Read(ctx), p.folders[i].Location, p.tableID); err != nil {
			return err
		}
	}
	if !shared && !copies.AnyLast() {
		return nil
	}
	reach, err := p.history.Reach(p.db.Read(ctx), p.tableID)
	if err != nil {
		return err
	}
	needed, _ := past{standing{metadataFile: p.details.MetadataFile}, reach}.divide(0, 0)
	var batch []tablefiles.Reference
	kept := p.files.Recovering(&storage.Recovery{Owner: p.tableID, DryRun: true})
	_, err = tablefiles.Trace(ctx, kept, p.pace, needed, func(ref tablefiles.Reference) (err error) {
		if batch = append(batch, ref); len(batch) == storage.BatchSize {
			batch, err = nil, p.partWith(ctx, copies, batch)
		}
		return err
	})
	return cmp.Or(err, p.partWith(ctx, copies, batch))
}

// partWith comes before the copies of some files are removed. If there is to be a receipt, it lists those whose files no purge will find.
func (p *purge) partWith(ctx context.Context, copies *storage.Copies, refs []tablefiles.Reference) error {
	var last []tablefiles.Removed
	for _, ref := range refs {
		if size, is := copies.TakeLast(ref.Location); is && p.record.ID != "" {
			last = append(last, tablefiles.Removed{Location: ref.Location, What: "safety copy of a " + ref.Kind.String(), Bytes: size})
		}
	}
	for some := range slices.Chunk(last, storage.BatchSize) {
		if err := p.logRemoved(ctx, some); err != nil {
			return err
		}
	}
	return p.handOver(ctx, copies, refs)
}

// handOver gives the copies of some files to the live and restorable tables that name them too.
// Each makes its own, unless the file had been deleted before it came, or a rule told it not to.
func (p *purge) handOver(ctx context.Context, copies *storage.Copies, refs []tablefiles.Reference) error {
	var files []storage.Location
	for _, ref := range refs {
		if copies.Has(ref.Location) {
			files = append(files, ref.Location)
		}
	}
	namers, err := p.index.Namers(p.db.Read(ctx), files, p.tableID)
	if err != nil {
		return err
	}
	byTable := map[string][]storage.Location{}
	for l, ids := range namers {
		for _, id := range ids {
			byTable[id] = append(byTable[id], l)
		}
	}
	copying, err := indexedTables{p.Catalog}.Copying(ctx, slices.Collect(maps.Keys(byTable)))
	for id, files := range byTable {
		if err == nil && copying[id] != fileindex.CopyNever {
			err = copies.Give(ctx, id, files)
		}
	}
	return err
}

// inheritCopies gives tables that were found in storage the safety copies that they had under ids which
// the database has lost, and which nothing would ever remove. It is given their ids by their metadata files.
func (c *Catalog) inheritCopies(ctx context.Context, found map[storage.Location]string) error {
	if len(found) == 0 {
		return nil
	}
	owners, err := c.files.CopyOwners(ctx)
	if err != nil {
		return err
	}
	for _, owner := range owners {
		if claims, err := c.claimsOf(c.db.Read(ctx), owner); err != nil {
			return err
		} else if len(claims) > 0 {
			continue
		}
		copies, err := c.files.ListCopies(ctx, owner)
		for file, id := range found {
			if err == nil && copies.Has(file) {
				err = copies.Move(ctx, id)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// oldVersions returns the purge of the old versions in a scope, or nil if none of the table's folders is in a versioned bucket.
func (p *purge) oldVersions(ctx context.Context, scope func() (tablefiles.Scope, error)) (*tablefiles.OldVersions, error) {
	versioned := map[storage.Location]bool{}
	for _, f := range p.folders {
		if is, err := p.files.Versioned(ctx, f.Location); err != nil {
			return nil, err
		} else if is {
			versioned[f.Location] = true
		}
	}
	if len(versioned) == 0 {
		return nil, nil
	}
	s, err := scope()
	s.KeepAll, s.Folders = "", slices.DeleteFunc(slices.Clone(s.Folders), func(f tablefiles.Folder) bool { return !versioned[f.Location] })
	return &tablefiles.OldVersions{Scope: s, Remove: p.PurgeVersions}, err
}

// ownVersions is [purge.oldVersions] for the purge of a table. Also where the files are kept, those that a client has deleted go for good.
func (p *purge) ownVersions(ctx context.Context, s tablefiles.Scope) (*tablefiles.OldVersions, error) {
	if p.keepAll == "" {
		return p.oldVersions(ctx, func() (tablefiles.Scope, error) { return s, nil })
	}
	if d := p.details; d.Unregistered || d.GCDisabled || d.borrowed() || d.SupersededBy != "" {
		return nil, nil // They are somebody else's way back.
	}
	return p.oldVersions(ctx, func() (tablefiles.Scope, error) {
		if err := p.completeIndex(ctx); err != nil {
			return s, err
		}
		return p.scope(ctx, true)
	})
}
