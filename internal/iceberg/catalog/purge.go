package catalog

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/fileindex"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// tableData is the files of tables and views, as the ledger's [ledger.Data].
type tableData struct{ *Catalog }

// Verify refuses the restore of a table whose current snapshot lacks files.
func (c tableData) Verify(ctx context.Context, r ledger.Record) error {
	d, err := detailsOf(r)
	if err != nil {
		return err
	}
	file, err := storage.Parse(d.MetadataFile)
	if err != nil {
		return err
	}
	missing, err := tablefiles.Verify(ctx, c.files, file)
	switch {
	case err != nil:
		return err
	case missing.Count > 0:
		return problem.Conflict.Errorf("%s would not come back whole: %d of its files are missing or damaged, such as %s; put them back, or force the restore",
			r.Dotted(), missing.Count, strings.Join(missing.Examples, ", "))
	case missing.Unchecked > 0:
		return ledger.ErrUnverified.Errorf("%d of its files could not be looked at: they are encrypted, behind a symlink, or outside the warehouse and every --allow-location",
			missing.Unchecked)
	}
	return nil
}

// Kept implements [ledger.Keepable].
func (tableData) Kept(r ledger.Receipt) (count, bytes int64) { return r.TotalKept(ledger.FileUnit) }

// Ready implements [ledger.Precondition]. A purge that cannot reach the files must not call them gone.
func (c tableData) Ready(ctx context.Context, r ledger.Record) error {
	p, err := c.newPurge(ctx, r)
	if err != nil || p.keepAll != "" {
		return err
	}
	for _, f := range p.folders {
		if !c.files.Covers(f.Location) {
			advice := "start the server with that flag"
			if r.State == ledger.Deleted {
				advice += ", or leave the files with: reprieve purge " + string(r.ID) + " --files=false"
			}
			return ledger.ErrNotReady.Errorf("%s has files in %s, which is outside the warehouse and every --allow-location: %s", r.Dotted(), f.Location, advice)
		}
	}
	return nil
}

func (c tableData) Plan(ctx context.Context, r ledger.Record) (ledger.Receipt, error) {
	p, err := c.newPurge(ctx, r)
	if err != nil {
		return ledger.Receipt{}, err
	}
	return p.plan(ctx)
}

// Recheck implements [ledger.Rechecker].
func (c tableData) Recheck(ctx context.Context, r ledger.Record) (plan ledger.Receipt, waits bool, err error) {
	p, err := c.newPurge(ctx, r)
	if err != nil || p.keepAll != "" {
		return ledger.Receipt{Kept: r.Receipt.Kept}, err == nil && p.awaitsSuccessor, err
	}
	if plan, err = p.plan(ctx); err != nil {
		return plan, false, err
	}
	if len(p.met) == 0 && len(plan.Removed) == 0 {
		if err := c.index.Remove(ctx, p.tableID); err != nil {
			return plan, false, err
		}
	}
	return plan, len(p.met) > 0, c.db.Update(ctx, func(tx *sqldb.Tx) error {
		p.waitFor(tx, r)
		return nil
	})
}

func (c tableData) Purge(ctx context.Context, job *ledger.Job) (sofar ledger.Receipt, err error) {
	if job.Record.Receipt != nil {
		sofar = *job.Record.Receipt
	}
	p, err := c.newPurge(ctx, job.Record)
	if err == nil && p.keepAll == "" {
		err = p.begin(ctx, job)
	}
	if err != nil {
		return sofar, err
	}
	s, err := p.scope(ctx)
	if err != nil {
		return sofar, err
	}
	if sofar, err = tablefiles.Purge(ctx, c.files, s, sofar, func(progress ledger.Receipt) error { return job.Progress(ctx, progress) }); err != nil {
		return sofar, err
	}
	job.AtEnd(p.end)
	job.AtEnd(func(tx *sqldb.Tx) { c.history.Forget(tx, p.tableID) })
	switch {
	case p.keepAll == "" && len(p.met) == 0:
		err = c.index.Remove(ctx, p.tableID)
	// Other tables may lie in its folders, and its metadata may not stay readable to tell its files from theirs.
	case p.keepAll != "" && slices.ContainsFunc(p.folders, func(f folder) bool { return !f.Allocated && !f.dataPath }) && job.Record.Follows == "":
		err = c.index.RecordHome(ctx, p.tableID)
	}
	return sofar, err
}

// A purge is one run of the purge of a table's files, or of its plan.
type purge struct {
	*keepers
	record  ledger.Record
	folders []folder
	// keepAll is the reason why every file stays, if there is one. With
	// awaitsSuccessor they go once a later life of the table has been purged.
	keepAll         string
	awaitsSuccessor bool
}

func (c *Catalog) newPurge(ctx context.Context, r ledger.Record) (p *purge, err error) {
	p = &purge{record: r, keepers: &keepers{Catalog: c, tableID: r.EntityID, known: map[string]*standing{}, met: map[string]bool{}}}
	if p.details, err = detailsOf(r); err != nil {
		return nil, err
	}
	if p.folders, err = c.foldersOf(c.db.Read(ctx), r.EntityID); err != nil {
		return nil, err
	}
	d, superseded := p.details, p.details.SupersededBy != "" && !r.DataOrdered
	var own standing
	if d.Unregistered || superseded {
		if own, err = c.standingOf(c.db.Read(ctx), r.EntityID); err != nil {
			return nil, err
		}
		own.succeeded = own.succeeded || own.state() == claimPurged // by an earlier run
	}
	switch {
	case d.Unregistered && (!own.succeeded || !r.PurgeData):
		p.keepAll, p.awaitsSuccessor = "the table was unregistered, so its files may be another catalog's", r.PurgeData
	case d.GCDisabled:
		p.keepAll = "the table has gc.enabled=false"
	case r.PurgeData, superseded && own.succeeded:
	case superseded:
		p.keepAll, p.awaitsSuccessor = "another version of the table was registered over it, and they go when that is purged", true
	case r.DataOrdered:
		p.keepAll = "an admin said to keep the files"
	case d.borrowed():
		p.keepAll = "the table was registered and not adopted, so its files may be another catalog's"
	default:
		p.keepAll = "the drop did not ask for a purge"
	}
	return p, nil
}

func (p *purge) plan(ctx context.Context) (ledger.Receipt, error) {
	if p.keepAll == "" {
		if err := p.completeIndex(ctx); err != nil {
			return ledger.Receipt{}, err
		}
	}
	s, err := p.scope(ctx)
	if err != nil {
		return ledger.Receipt{}, err
	}
	return tablefiles.Plan(ctx, p.files, s)
}

// begin makes sure that no other table comes to use the files, and that the index has all that do.
func (p *purge) begin(ctx context.Context, job *ledger.Job) error {
	err := p.db.Update(ctx, func(tx *sqldb.Tx) error { // before the other claims are read: see [claimState]
		setClaims(tx, p.tableID, claimPurging, p.ledger.Now())
		job.Fence(tx)
		return nil
	})
	if err != nil {
		return err
	}
	if err := p.awaitClaims(ctx); err != nil {
		return err
	}
	if err := p.completeIndex(ctx); err != nil {
		return err
	}
	err = p.db.Update(ctx, func(tx *sqldb.Tx) error {
		var folders []fileindex.Folder
		for _, f := range p.outerFolders() {
			folders = append(folders, fileindex.Folder{Location: f.Location, Base: !f.dataPath})
		}
		p.index.BeginPurge(tx, p.tableID, folders)
		job.Fence(tx)
		return nil
	})
	if err != nil {
		return err
	}
	return p.completeIndex(ctx)
}

// awaitClaims postpones the purge until the pending claims on its locations are decided.
func (p *purge) awaitClaims(ctx context.Context) error {
	rivals, err := p.rivals(p.db.Read(ctx))
	rivals = slices.DeleteFunc(rivals, func(cl claim) bool { return cl.state != claimPending })
	if err != nil || len(rivals) == 0 {
		return err
	}
	for _, cl := range rivals {
		if p.ledger.Now().Sub(cl.changedAt) > pendingLifetime {
			if err := p.dropClaims(ctx, cl.tableID); err != nil {
				return err
			}
		}
	}
	return queue.Postpone(time.Second)
}

// end records what became of the files.
func (p *purge) end(tx *sqldb.Tx) {
	switch {
	case p.keepAll == "":
		setClaims(tx, p.tableID, claimPurged, p.ledger.Now())
		p.index.EndPurge(tx, p.tableID)
		p.waitFor(tx, p.record)
		p.succeed(tx)
	case p.details.Unregistered:
		setClaims(tx, p.tableID, claimUnregistered, p.record.DeletedAt)
	default:
		setClaims(tx, p.tableID, claimKept, p.record.DeletedAt)
	}
	if p.awaitsSuccessor || p.keepAll == "" && len(p.met) > 0 {
		// The keeper may have ended while this purge ran, with nobody to wake yet.
		p.ledger.RecheckKept(tx, p.record.ID, time.Minute)
	}
	p.wakeWaiting(tx, p.tableID)
	tx.After(func() { p.documents.Remove(p.tableID) })
}
