package catalog

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/fileindex"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// A claimState says what a table has to do with a location.
//
// Locations nest, so no one row can decide a race for them. Instead, a table
// that wants a location and a purge that wants to clear it each commit their own
// claim first, and only then read the claims that overlap it. So at least one of
// them sees the other, and gives way.
type claimState string

const (
	claimPending      claimState = "pending"      // a change that wants it is under way
	claimUsed         claimState = "used"         // by a live or restorable table
	claimTrimming     claimState = "trimming"     // it is an old metadata file that is being removed
	claimPurging      claimState = "purging"      // files are being removed
	claimPurged       claimState = "purged"       // files were removed
	claimKept         claimState = "kept"         // the table is gone, and its files were left
	claimUnregistered claimState = "unregistered" // the files went to another catalog
)

// pendingLifetime is when a pending or trimming claim is taken for that of a crashed
// server. If it is not, a change finds its pending claim gone, and fails.
const pendingLifetime = 5 * time.Minute

// A folder is one of a table's locations.
type folder struct {
	tablefiles.Folder
	dataPath bool // it is only where a property sends files
}

// A claim is a row of location_claim.
type claim struct {
	tableID string
	folder
	state     claimState
	changedAt time.Time
}

const selectClaims = "SELECT table_id, location, allocated, owned_since, data_path, state, changed_at FROM location_claim WHERE"

func (cl *claim) fields() []any {
	return []any{&cl.tableID, &cl.Location, &cl.Allocated, &cl.OwnedSince, &cl.dataPath, &cl.state, &cl.changedAt}
}

// claimsOf returns a table's claims, on every location that it has had.
func (c *Catalog) claimsOf(r sqldb.Reader, tableID string) ([]claim, error) {
	all, err := sqldb.All(r, (*claim).fields, selectClaims+" table_id = ? ORDER BY location", tableID)
	for i := range all {
		all[i].Location = c.files.Canonical(all[i].Location)
	}
	return all, err
}

func (c *Catalog) foldersOf(r sqldb.Reader, tableID string) (folders []folder, err error) {
	claims, err := c.claimsOf(r, tableID)
	for _, cl := range claims {
		folders = append(folders, cl.folder)
	}
	return folders, err
}

// rivalClaims returns other tables' claims at, above and below a location.
func (c *Catalog) rivalClaims(r sqldb.Reader, tableID string, l storage.Location) ([]claim, error) {
	all, err := fileindex.Overlapping(r, c.files, l, (*claim).fields, selectClaims, "location")
	for i := range all {
		all[i].Location = c.files.Canonical(all[i].Location)
	}
	return slices.DeleteFunc(all, func(cl claim) bool { return cl.tableID == tableID }), err
}

// pendingClaims are the new locations that one change wants for a table.
type pendingClaims struct {
	folders []folder
	// id, if set, holds them while they are pending. It is the change's own, so
	// that two commits to one table do not cancel each other's claims.
	id string
	// overPurged says that a purge has been at one of the folders.
	overPurged bool
	// trimming are the old metadata files in them that are being removed.
	trimming []storage.Location
}

// beginClaim takes pending claims on folders, unless a purge or a hold forbids one of them.
// The caller must then call [Catalog.confirmClaim] or [Catalog.cancelClaim].
func (c *Catalog) beginClaim(ctx context.Context, folders []folder) (p pendingClaims, err error) {
	if len(folders) == 0 {
		return p, nil
	}
	p = pendingClaims{folders: folders, id: c.ledger.NewEntityID()}
	err = c.db.Update(ctx, func(tx *sqldb.Tx) error {
		c.insertClaims(tx, p.id, folders, claimPending)
		return nil
	})
	if errors.Is(err, problem.Unknown) { // the change itself has not begun
		err = problem.Unavailable.Errorf("the database is unavailable")
	}
	for i := 0; err == nil && i < len(folders); i++ {
		err = c.takeFolder(ctx, &p, &folders[i])
	}
	if err != nil {
		c.cancelClaim(ctx, p)
	}
	return p, err
}

// takeFolder checks a folder against the other claims, and settles what the table will own there.
func (c *Catalog) takeFolder(ctx context.Context, p *pendingClaims, f *folder) error {
	r := c.db.Read(ctx)
	rivals, err := c.rivalClaims(r, p.id, f.Location)
	if err == nil {
		err = c.refuseTrespass(r, *f, rivals)
	}
	if err != nil {
		return err
	}
	for _, rival := range rivals {
		p.overPurged = p.overPurged || rival.state == claimPurged || rival.state == claimPurging
		switch {
		// In a data path a purge removes only what its table names, so others may come and go.
		case rival.state == claimPurging && !rival.dataPath:
			return problem.Conflict.Errorf("the files under %s are being purged: wait for that to end, or choose another location", rival.Location)
		case rival.state == claimTrimming && c.ledger.Now().Sub(rival.changedAt) < pendingLifetime:
			p.trimming = append(p.trimming, rival.Location)
		case rival.state != claimPending && f.Location.Contains(rival.Location): // what another table has been at is not ours to clear
			f.Allocated = false
		}
	}
	if !f.Allocated && !f.dataPath {
		if err := c.refuseHeld(r, f.Location, rivals); err != nil {
			return err
		}
	}
	if !f.Allocated && f.OwnedSince.IsZero() {
		f.OwnedSince, err = tablefiles.OwnedSince(ctx, c.files, f.Location)
	}
	return err
}

// refuseHeld keeps a table out of a held deletion's folder, whose files its orphan
// cleanup would destroy. A hold also covers the files that a finished purge has kept.
func (c *Catalog) refuseHeld(r sqldb.Reader, l storage.Location, rivals []claim) error {
	for _, rival := range rivals {
		deletion, err := c.deletionOf(r, rival)
		if err != nil {
			return err
		} else if deletion.ID == "" {
			continue
		}
		if hold, err := c.ledger.HoldOn(r, deletion); err != nil {
			return err
		} else if hold != nil {
			return ledger.ErrHeld.Errorf("location %s overlaps %s, which has the files of deletion %s, and that is under a hold: choose another location", l, rival.Location, deletion.ID)
		}
	}
	return nil
}

// deletionOf returns the deletion whose files are at a claim's location, or none.
func (c *Catalog) deletionOf(r sqldb.Reader, cl claim) (none ledger.Record, err error) {
	if cl.state == claimKept || cl.state == claimUnregistered {
		s, err := c.standingOf(r, cl.tableID)
		if s.succeeded {
			return none, err
		}
		return s.latest, err
	}
	if cl.state != claimUsed {
		return none, nil
	}
	stamp, err := sqldb.Value[ledger.ID](r, "SELECT deletion_id FROM table_meta WHERE table_id = ?", cl.tableID)
	if err != nil || stamp == "" {
		return none, err
	}
	return ledger.Read(r, stamp)
}

func (c *Catalog) insertClaims(tx *sqldb.Tx, tableID string, folders []folder, state claimState) {
	for _, f := range folders {
		tx.Exec("INSERT INTO location_claim (table_id, location, state, allocated, owned_since, data_path, changed_at) VALUES (?, ?, ?, ?, ?, ?, ?)",
			tableID, f.Location, state, f.Allocated, f.OwnedSince, f.dataPath, c.ledger.Now())
	}
}

var errClaimExpired = problem.Unavailable.Errorf("the change took too long, and its claim on a location has lapsed: try again")

// confirmClaim makes pending claims a table's, in the transaction that changes the table.
// It also gives the table the folders that it inherits.
func (c *Catalog) confirmClaim(tx *sqldb.Tx, tableID string, p pendingClaims, inherited ...folder) {
	if p.id != "" {
		for _, f := range p.folders {
			tx.ExecOne(errClaimExpired, "DELETE FROM location_claim WHERE table_id = ? AND location = ?", p.id, f.Location)
		}
		c.ledger.Changed(tx) // A database that forgot this claim would purge the files.
	}
	c.insertClaims(tx, tableID, slices.Concat(inherited, uncovered(p.folders, inherited)), claimUsed)
}

// cancelClaim ends the claims of a change that failed. Those that it cannot remove lapse by themselves.
func (c *Catalog) cancelClaim(ctx context.Context, p pendingClaims) {
	if p.id != "" {
		_ = c.dropClaims(context.WithoutCancel(ctx), p.id)
	}
}

// dropClaims removes pending or trimming claims.
func (c *Catalog) dropClaims(ctx context.Context, id string) error {
	return c.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.Exec("DELETE FROM location_claim WHERE table_id = ? AND state IN (?, ?)", id, claimPending, claimTrimming)
		return nil
	})
}

func setClaims(tx *sqldb.Tx, tableID string, state claimState, at time.Time) {
	tx.Exec("UPDATE location_claim SET state = ?, changed_at = ? WHERE table_id = ?", state, at, tableID)
}
