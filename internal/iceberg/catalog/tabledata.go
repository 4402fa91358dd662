package catalog

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// tableData is the files of tables and views, as the ledger's [ledger.Data].
type tableData struct{ *Catalog }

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
	if settled, err := c.journal.Settled(ctx, job.Record.EntityID); !settled {
		return sofar, cmp.Or(err, queue.Postpone(time.Second))
	}
	p, err := c.newPurge(ctx, job.Record)
	if err == nil && p.keepAll == "" {
		err = p.begin(ctx, job)
	} else if err == nil {
		err = p.beginDeleted(ctx, job)
	}
	if err != nil {
		return sofar, err
	}
	if err := p.removeCopies(ctx, job, &sofar); err != nil {
		return sofar, err
	}
	s, err := p.scope(ctx, p.removes())
	if err != nil {
		return sofar, err
	}
	versions, err := p.ownVersions(ctx, s)
	if err != nil {
		return sofar, err
	}
	if sofar, err = p.purgeScope(ctx, job, s, sofar, versions); err != nil {
		return sofar, err
	}
	if err := p.endDeleted(ctx, job); err != nil {
		return sofar, err
	}
	job.AtEnd(p.end)
	job.AtEnd(func(tx *sqldb.Tx) { c.history.DropUndo(tx, p.tableID) })
	switch {
	case p.keepAll == "" && len(p.met) == 0:
		err = c.index.Remove(ctx, p.tableID)
	// Other tables may lie in its folders, and its metadata may not stay readable to tell its files from theirs.
	case p.keepAll != "" && slices.ContainsFunc(p.folders, func(f folder) bool { return !f.Allocated && !f.dataPath }) && job.Record.Follows == "":
		err = c.index.RecordHome(ctx, p.tableID)
	}
	return sofar, err
}
