package catalog

import (
	"context"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/fileindex"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// A purge is one run of the purge of a table's files, or of its plan.
type purge struct {
	*keepers
	record  ledger.Record
	folders []folder
	// keepAll is the reason why every file stays, if there is one. With
	// awaitsSuccessor they go once a later life of the table has been purged.
	keepAll         string
	awaitsSuccessor bool
	// deleted go in spite of keepAll, since a client has deleted them through the signer.
	deleted map[storage.Location]bool
}

const keptUnasked = "the drop did not ask for a purge"

func (c *Catalog) newPurge(ctx context.Context, r ledger.Record) (p *purge, err error) {
	p = &purge{record: r, keepers: c.newKeepers(r.EntityID)}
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
		p.keepAll = keptUnasked
	}
	return p, nil
}

func (p *purge) removes() bool { return p.keepAll == "" || len(p.deleted) > 0 }

func (p *purge) plan(ctx context.Context) (ledger.Receipt, error) {
	if err := p.findDeleted(ctx); err != nil {
		return ledger.Receipt{}, err
	}
	if p.removes() {
		if err := p.completeIndex(ctx); err != nil {
			return ledger.Receipt{}, err
		}
	}
	s, err := p.scope(ctx, p.removes())
	if err != nil {
		return ledger.Receipt{}, err
	}
	copies, err := p.files.ListCopies(ctx, p.tableID)
	if err != nil {
		return ledger.Receipt{}, err
	}
	return p.planScope(ctx, s, copies, func() (*tablefiles.OldVersions, error) { return p.ownVersions(ctx, s) })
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
	tx.Exec("DELETE FROM deferred_delete WHERE table_id = ?", p.tableID)
	p.wakeWaiting(tx, p.tableID)
	p.index.DropUncopied(tx, p.tableID)
	tx.After(func() { p.documents.Remove(p.tableID) })
}
