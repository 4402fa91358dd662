package catalog

import (
	"context"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/delivery"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/tablefiles"
	"github.com/reprieve-project/reprieve/internal/warehouse"
)

// keepAll returns the reason why a purge leaves every file, if there is one.
func keepAll(r ledger.Record, d details) string {
	switch {
	case d.Unregistered:
		return "the table was unregistered, so its files may be another catalog's"
	case d.GCDisabled:
		return "the table has gc.enabled=false"
	case r.PurgeFiles:
		return ""
	case r.FilesOrdered:
		return "an admin said to keep the files"
	case d.borrowed():
		return "the table was registered and not adopted, so its files may be another catalog's"
	}
	return "the drop did not ask for a purge"
}

func (c *Catalog) plan(ctx context.Context, r ledger.Record) (ledger.Receipt, error) {
	s, _, err := c.scope(c.db.Read(ctx), r)
	if err != nil {
		return ledger.Receipt{}, err
	}
	return tablefiles.Plan(ctx, c.files, s)
}

func (c *Catalog) clean(ctx context.Context, job *ledger.Job) (sofar ledger.Receipt, err error) {
	r := job.Record
	if r.Receipt != nil {
		sofar = *r.Receipt
	}
	d, err := detailsOf(r)
	if err != nil {
		return sofar, err
	}
	if keepAll(r, d) == "" { // before the other claims are read: see [claimState]
		err := c.db.Update(ctx, func(tx *sqldb.Tx) error {
			setClaims(tx, r.EntityID, claimPurging, c.ledger.Now())
			// A worker that has stalled must not reopen the claims of a finished purge.
			tx.ExecOne(delivery.ErrLeaseLost, "UPDATE entity_deletion SET state = state WHERE deletion_id = ? AND state = ?", r.ID, ledger.Purging)
			return nil
		})
		if err != nil {
			return sofar, err
		}
	}
	s, pending, err := c.scope(c.db.Read(ctx), r)
	if err != nil {
		return sofar, err
	}
	if len(pending) > 0 {
		return sofar, c.awaitBids(ctx, pending)
	}
	return tablefiles.Purge(ctx, c.files, s, sofar, func(progress ledger.Receipt) error { return job.Progress(ctx, progress) })
}

// awaitBids postpones a purge until the bids for its locations are decided.
func (c *Catalog) awaitBids(ctx context.Context, pending []claim) error {
	for _, cl := range pending {
		if c.ledger.Now().Sub(cl.changedAt) > pendingLifetime {
			if err := c.dropPending(ctx, cl.tableID); err != nil {
				return err
			}
		}
	}
	return delivery.Postpone(time.Second)
}

// scope returns what the purge of r may touch, and the bids for it that are still open.
func (c *Catalog) scope(reader sqldb.Reader, r ledger.Record) (s tablefiles.Scope, pending []claim, err error) {
	d, err := detailsOf(r)
	if err != nil {
		return s, nil, err
	}
	if s.MetadataFile, err = warehouse.Parse(d.MetadataFile); err != nil {
		return s, nil, err
	}
	if s.Places, err = placesOf(reader, r.EntityID); err != nil {
		return s, nil, err
	}
	if s.KeepAll = keepAll(r, d); s.KeepAll != "" {
		return s, nil, nil
	}
	rivals, err := rivalClaims(reader, r.EntityID, s.Places)
	if err != nil {
		return s, nil, err
	}
	for _, rival := range rivals {
		switch reason := rival.spares(r, d, s.Places); {
		case rival.state == claimPending:
			pending = append(pending, rival)
		case reason != "":
			s.Spared = append(s.Spared, tablefiles.Spared{Location: rival.Location, Reason: reason})
		case rival.state != claimPurged && rival.state != claimPurging:
			// An admin has spoken for this table's files, and not for those that the other one left.
			for i, p := range s.Places {
				s.Places[i].Allocated = p.Allocated && !rival.Location.Contains(p.Location)
			}
		}
	}
	s.Pace = c.pace
	s.Borrowers, err = borrowers(reader, r.EntityID, d.UUID)
	return s, pending, err
}

// spares returns the reason why another table's claim keeps the purge of r out of its location, if it does (G8).
func (cl *claim) spares(r ledger.Record, d details, own []tablefiles.Place) string {
	// An admin who adopts a table, or orders its files purged, speaks for the table's
	// own locations, but not for those of other tables that lie inside them.
	around := slices.ContainsFunc(own, func(p tablefiles.Place) bool { return cl.Location.Contains(p.Location) })
	adoptedSince := around && d.AdoptedAt.After(cl.changedAt)
	switch {
	case cl.state == claimUsed:
		return "another live or restorable table uses the location"
	case cl.state == claimUnregistered && !adoptedSince:
		return "a table at the location was unregistered, so the files may be another catalog's"
	case cl.state == claimKept && !adoptedSince && (!around || !r.FilesOrdered):
		return "the purge of another table at the location kept its files"
	}
	return ""
}

// borrowers returns the other live and restorable tables that may refer to files
// in locations on which they have no claim: those with gc.enabled=false, and
// those with the same UUID, which share the table's past wherever they are now.
func borrowers(r sqldb.Reader, tableID, uuid string) ([]tablefiles.Borrower, error) {
	var all []tablefiles.Borrower
	add := func(reason, condition string, args ...any) error {
		files, err := sqldb.Values[string](r, `SELECT t.metadata_location FROM table_meta t LEFT JOIN entity_deletion d ON d.deletion_id = t.deletion_id
			WHERE (t.deletion_id IS NULL OR d.state = 'DELETED') AND `+condition, args...)
		for _, file := range files {
			l, err := warehouse.Parse(file)
			if err != nil {
				return err
			}
			all = append(all, tablefiles.Borrower{MetadataFile: l, Reason: reason})
		}
		return err
	}
	if err := add("another table with the same UUID refers to them", "t.table_uuid = ? AND t.table_id <> ?", uuid, tableID); err != nil {
		return nil, err
	}
	err := add("a table with gc.enabled=false refers to them", "t.gc_disabled = 1")
	return all, err
}
