package catalog

import (
	"context"
	"slices"
	"strings"
	"time"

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

// keepAll returns the reason why a purge leaves every file, if there is one.
func keepAll(r ledger.Record, d details) string {
	switch {
	case d.Unregistered:
		return "the table was unregistered, so its files may be another catalog's"
	case d.GCDisabled:
		return "the table has gc.enabled=false"
	case r.PurgeData:
		return ""
	case r.DataOrdered:
		return "an admin said to keep the files"
	case d.borrowed():
		return "the table was registered and not adopted, so its files may be another catalog's"
	}
	return "the drop did not ask for a purge"
}

func (c tableData) Plan(ctx context.Context, r ledger.Record) (ledger.Receipt, error) {
	s, _, err := c.scope(c.db.Read(ctx), r)
	if err != nil {
		return ledger.Receipt{}, err
	}
	return tablefiles.Plan(ctx, c.files, s)
}

func (c tableData) Purge(ctx context.Context, job *ledger.Job) (sofar ledger.Receipt, err error) {
	r := job.Record
	if r.Receipt != nil {
		sofar = *r.Receipt
	}
	d, err := detailsOf(r)
	if err != nil {
		return sofar, err
	}
	job.AtEnd(func(tx *sqldb.Tx) { c.settleClaims(tx, r, d) })
	if keepAll(r, d) == "" { // before the other claims are read: see [claimState]
		err := c.db.Update(ctx, func(tx *sqldb.Tx) error {
			setClaims(tx, r.EntityID, claimPurging, c.ledger.Now())
			job.Fence(tx)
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
		return sofar, c.awaitClaims(ctx, pending)
	}
	return tablefiles.Purge(ctx, c.files, s, sofar, func(progress ledger.Receipt) error { return job.Progress(ctx, progress) })
}

// awaitClaims postpones a purge until the bids for its locations are decided.
func (c *Catalog) awaitClaims(ctx context.Context, pending []claim) error {
	for _, cl := range pending {
		if c.ledger.Now().Sub(cl.changedAt) > pendingLifetime {
			if err := c.dropPending(ctx, cl.tableID); err != nil {
				return err
			}
		}
	}
	return queue.Postpone(time.Second)
}

// scope returns what the purge of r may touch, and the bids for it that are still open.
func (c *Catalog) scope(reader sqldb.Reader, r ledger.Record) (s tablefiles.Scope, pending []claim, err error) {
	d, err := detailsOf(r)
	if err != nil {
		return s, nil, err
	}
	if s.MetadataFile, err = storage.Parse(d.MetadataFile); err != nil {
		return s, nil, err
	}
	if s.Folders, err = foldersOf(reader, r.EntityID); err != nil {
		return s, nil, err
	}
	if s.KeepAll = keepAll(r, d); s.KeepAll != "" {
		return s, nil, nil
	}
	rivals, err := rivalClaims(reader, r.EntityID, s.Folders)
	if err != nil {
		return s, nil, err
	}
	for _, rival := range rivals {
		switch reason := rival.spares(r, d, s.Folders); {
		case rival.state == claimPending:
			pending = append(pending, rival)
		case reason != "":
			s.Spared = append(s.Spared, tablefiles.Spared{Location: rival.Location, Reason: reason})
		case rival.state != claimPurged && rival.state != claimPurging:
			// An admin has spoken for this table's files, and not for those that the other one left.
			for i, p := range s.Folders {
				s.Folders[i].Allocated = p.Allocated && !rival.Location.Contains(p.Location)
			}
		}
	}
	s.Pace = c.pace
	s.Borrowers, err = borrowers(reader, r.EntityID, d.UUID)
	return s, pending, err
}

// spares returns the reason why another table's claim keeps the purge of r out of its location, if it does (G8).
func (cl *claim) spares(r ledger.Record, d details, own []tablefiles.Folder) string {
	// An admin who adopts a table, or orders its files purged, speaks for the table's
	// own locations, but not for those of other tables that lie inside them.
	around := slices.ContainsFunc(own, func(p tablefiles.Folder) bool { return cl.Location.Contains(p.Location) })
	adoptedSince := around && d.AdoptedAt.After(cl.changedAt)
	switch {
	case cl.state == claimUsed:
		return "another live or restorable table uses the location"
	case cl.state == claimUnregistered && !adoptedSince:
		return "a table at the location was unregistered, so the files may be another catalog's"
	case cl.state == claimKept && !adoptedSince && (!around || !r.DataOrdered):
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
		type table struct {
			file  string
			stamp ledger.ID
		}
		tables, err := sqldb.All(r, func(t *table) []any { return []any{&t.file, &t.stamp} },
			"SELECT t.metadata_location, t.deletion_id FROM table_meta t WHERE "+condition, args...)
		for _, t := range tables {
			if t.stamp != "" {
				if d, err := ledger.Read(r, t.stamp); err != nil {
					return err
				} else if d.State == ledger.Purging || d.State == ledger.Purged {
					continue
				}
			}
			l, err := storage.Parse(t.file)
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
