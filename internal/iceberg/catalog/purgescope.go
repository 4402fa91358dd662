package catalog

import (
	"context"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// rivals returns other tables' claims that overlap the table's base locations. Those
// on its data paths do not matter, and thousands of tables may share one.
func (p *purge) rivals(r sqldb.Reader) (all []claim, err error) {
	for _, f := range p.folders {
		if !f.dataPath {
			rivals, err := p.rivalClaims(r, p.tableID, f.Location)
			if err != nil {
				return nil, err
			}
			all = append(all, rivals...)
		}
	}
	return slices.DeleteFunc(all, func(cl claim) bool { return cl.state == claimPurged || cl.state == claimTrimming }), nil
}

// outerFolders leaves out the data paths that lie in one of the table's base locations.
func (p *purge) outerFolders() []folder {
	return slices.DeleteFunc(slices.Clone(p.folders), func(f folder) bool {
		return f.dataPath && slices.ContainsFunc(p.folders, func(base folder) bool { return !base.dataPath && base.Location.Contains(f.Location) })
	})
}

// completeIndex returns once the file index has every reference into the table's folders.
func (p *purge) completeIndex(ctx context.Context) error {
	r := p.db.Read(ctx)
	rivals, err := p.rivals(r)
	if err != nil {
		return err
	}
	for _, f := range p.outerFolders() {
		// The table's own files need no record where no other table commits, or may remove the way to them.
		except := p.tableID
		if f.dataPath || slices.ContainsFunc(rivals, func(cl claim) bool { return !f.Allocated || f.Location.Contains(cl.Location) }) {
			except = ""
		}
		if err := p.index.RecordHomesAt(ctx, f.Location, except); err != nil {
			return err
		}
	}
	if err := p.index.RereadRepaired(ctx); err != nil {
		return err
	}
	return p.index.CatchUp(ctx)
}

// unreadableClaims returns the claims on the table's folders of other tables whose files are not all known.
func (p *purge) unreadableClaims(r sqldb.Reader) (all []claim, err error) {
	if some, err := p.index.AnyUnreadable(r); err != nil || !some {
		return nil, err
	}
	for _, f := range p.outerFolders() {
		rivals, err := p.rivalClaims(r, p.tableID, f.Location)
		if err != nil {
			return nil, err
		}
		for _, cl := range rivals {
			if !f.Location.Contains(cl.Location) {
				if f.Allocated { // A table around it writes nothing there, unless it claims a location inside.
					continue
				}
				cl.Location = f.Location
			}
			if unreadable, err := p.index.IsUnreadable(r, cl.tableID); err != nil {
				return nil, err
			} else if unreadable {
				all = append(all, cl)
			}
		}
	}
	return all, nil
}

// scope returns what the purge may touch. Unless it removes something, it need not know what is spared.
func (p *purge) scope(ctx context.Context, removes bool) (s tablefiles.Scope, err error) {
	r := p.db.Read(ctx)
	s = tablefiles.Scope{
		MetadataFile: storage.Location(p.details.MetadataFile), KeepAll: p.keepAll, Except: p.deleted, Pace: p.pace, NamedByOthers: p.namedByOthers,
		Recorded: func(ctx context.Context, visit func(tablefiles.Reference)) error {
			return p.index.Each(ctx, p.tableID, visit)
		},
	}
	if p.record.ID != "" {
		s.Log = p.logRemoved
	}
	for _, f := range p.folders {
		if f.Shared, err = p.index.Shared(r, f.Location, p.tableID); err != nil {
			return s, err
		}
		if p.record.DataOrdered { // An admin has spoken for the files that the table names, however old.
			f.OwnedSince = time.Time{}
		}
		s.Folders = append(s.Folders, f.Folder)
	}
	rivals, err := p.rivals(r)
	if err != nil {
		return s, err
	}
	inside := slices.DeleteFunc(rivals, func(cl claim) bool { return !covered(p.folders, cl.Location) })
	if s.Neighbours, err = p.spared(r, inside, "nothing names them, but they may be uncommitted writes of another table there: "); err != nil || !removes {
		return s, err
	}
	unreadable, err := p.unreadableClaims(r)
	if err != nil {
		return s, err
	}
	s.Spared, err = p.spared(r, unreadable, "they are in the location of a table that cannot be read, and may need them (see reprieve check): ")
	return s, err
}

// spared returns the locations of those claims whose tables have a say, each with a reason that ends in the table.
func (p *purge) spared(r sqldb.Reader, claims []claim, reason string) (all []tablefiles.Spared, err error) {
	for _, cl := range claims {
		who, err := p.keeper(r, cl.tableID, cl.Location)
		if err != nil {
			return nil, err
		}
		if who != "" {
			all = append(all, tablefiles.Spared{Location: cl.Location, Reason: reason + who})
		}
	}
	return all, nil
}

// planScope returns the receipt that [purge.purgeScope] would give, after the removal of some safety copies.
func (p *purge) planScope(ctx context.Context, s tablefiles.Scope, copies *storage.Copies, oldVersions func() (*tablefiles.OldVersions, error)) (ledger.Receipt, error) {
	var plan ledger.Receipt
	plan.Remove(tallyCopies(copies))
	files, err := tablefiles.Plan(ctx, p.files, s)
	if err != nil {
		return plan, err
	}
	plan.Removed, plan.Kept, plan.Notes = append(plan.Removed, files.Removed...), files.Kept, files.Notes
	noteUnlisted(&plan, copies)
	versions, err := oldVersions()
	if err != nil || versions == nil {
		return plan, err
	}
	return versions.Plan(ctx, p.files, s.KeepAll == "", plan)
}

// purgeScope removes the files of a scope, and then the old versions that they have left, if there can be any.
func (p *purge) purgeScope(ctx context.Context, job *ledger.Job, s tablefiles.Scope, sofar ledger.Receipt, versions *tablefiles.OldVersions) (ledger.Receipt, error) {
	progress := func(r ledger.Receipt) error { return job.Progress(ctx, r) }
	sofar, err := tablefiles.Purge(ctx, p.files, s, sofar, progress)
	if err == nil && s.KeepAll == "" {
		// Before the files leave the index, which has refused commits that name them so far.
		err = p.db.Update(ctx, func(tx *sqldb.Tx) error {
			tx.Exec("UPDATE location_claim SET emptied_at = ? WHERE table_id = ?", p.ledger.Now(), p.tableID)
			return nil
		})
	}
	if err != nil || versions == nil {
		return sofar, err
	}
	return versions.Purge(ctx, p.files, sofar, progress)
}
