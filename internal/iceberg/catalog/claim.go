package catalog

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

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
	claimPurging      claimState = "purging"      // files are being removed
	claimPurged       claimState = "purged"       // files were removed
	claimKept         claimState = "kept"         // the table is gone, and its files were left
	claimUnregistered claimState = "unregistered" // the files went to another catalog
)

// pendingLifetime is when a pending claim is taken for that of a crashed server.
// If it is not, its change finds the claim gone, and fails.
const pendingLifetime = 5 * time.Minute

// A claim is a row of location_claim.
type claim struct {
	tableID string
	tablefiles.Folder
	state     claimState
	changedAt time.Time
}

const selectClaims = "SELECT table_id, location, allocated, state, changed_at FROM location_claim"

func (cl *claim) fields() []any {
	return []any{&cl.tableID, &cl.Location, &cl.Allocated, &cl.state, &cl.changedAt}
}

// foldersOf returns every location that a table has had.
func foldersOf(r sqldb.Reader, tableID string) ([]tablefiles.Folder, error) {
	return sqldb.All(r, func(p *tablefiles.Folder) []any { return []any{&p.Location, &p.Allocated} },
		"SELECT location, allocated FROM location_claim WHERE table_id = ? AND state <> ? ORDER BY location", tableID, claimPending)
}

// rivalClaims returns other tables' claims at, above and below folders.
func rivalClaims(r sqldb.Reader, tableID string, folders []tablefiles.Folder) ([]claim, error) {
	var all []claim
	for _, p := range folders {
		args := []any{p.Location}
		for _, above := range p.Location.Ancestors() {
			args = append(args, above)
		}
		// "0" is the character after "/".
		found, err := sqldb.All(r, (*claim).fields, selectClaims+" WHERE location IN ("+sqldb.Params(len(args))+") UNION ALL "+
			selectClaims+" WHERE location > ? AND location < ?", append(args, p.Location+"/", p.Location+"0")...)
		if err != nil {
			return nil, err
		}
		all = append(all, slices.DeleteFunc(found, func(cl claim) bool { return cl.tableID == tableID })...)
	}
	return all, nil
}

// A bid is the locations that one change wants for a table.
type pendingClaims struct {
	tableID string
	folders []tablefiles.Folder
	// pendingID, if set, holds the pending claims. It is the bid's own, so that two
	// commits to one table do not withdraw each other's claims.
	pendingID string
	// overPurged says that a purge has been at one of the folders.
	overPurged bool
}

// beginClaim takes pending claims on folders, unless a purge is clearing one of them.
// The caller must then call [Catalog.confirmClaim] or [Catalog.cancelClaim].
func (c *Catalog) beginClaim(ctx context.Context, tableID string, folders []tablefiles.Folder) (pendingClaims, error) {
	b := pendingClaims{tableID: tableID, folders: folders}
	if len(folders) == 0 {
		return b, nil
	}
	b.pendingID = c.ledger.NewEntityID()
	err := c.db.Update(ctx, func(tx *sqldb.Tx) error {
		c.insertClaims(tx, b.pendingID, folders, claimPending)
		return nil
	})
	if errors.Is(err, problem.Unknown) { // the change itself has not begun
		err = problem.Unavailable.Errorf("the database is unavailable")
	}
	var rivals []claim
	if err == nil {
		rivals, err = rivalClaims(c.db.Read(ctx), b.pendingID, folders)
	}
	for _, rival := range rivals {
		b.overPurged = b.overPurged || rival.state == claimPurged
		if rival.state == claimPurging {
			err = problem.Conflict.Errorf("the files under %s are being purged: wait for that to end, or choose another location", rival.Location)
		}
		for i, p := range folders { // what another table has been at is not ours to clear
			folders[i].Allocated = p.Allocated && (rival.state == claimPending || !p.Location.Contains(rival.Location))
		}
	}
	if err != nil {
		c.cancelClaim(ctx, b)
	}
	return b, err
}

// outlivedPurge refuses a document that lacks files, if a purge has been at the
// bid's folders. A client reads or writes files before it asks for their location,
// so a whole purge may have come in between.
func (c *Catalog) outlivedPurge(ctx context.Context, b pendingClaims, metadataFile string) error {
	if !b.overPurged {
		return nil
	}
	file, err := storage.Parse(metadataFile)
	if err != nil {
		return err
	}
	missing, err := tablefiles.Verify(ctx, c.files, file)
	if err == nil && missing.Count > 0 {
		err = problem.Conflict.Errorf("the table's location was purged, and it lacks %d files, such as %s", missing.Count, strings.Join(missing.Examples, ", "))
	}
	return err
}

func (c *Catalog) insertClaims(tx *sqldb.Tx, tableID string, folders []tablefiles.Folder, state claimState) {
	for _, p := range folders {
		tx.Exec("INSERT INTO location_claim (table_id, location, state, allocated, changed_at) VALUES (?, ?, ?, ?, ?)",
			tableID, p.Location, state, p.Allocated, c.ledger.Now())
	}
}

var errClaimExpired = problem.Unavailable.Errorf("the change took too long, and its claim on a location has lapsed: try again")

// confirmClaim makes a bid's claims the table's, in the transaction that changes the table.
func (c *Catalog) confirmClaim(tx *sqldb.Tx, b pendingClaims) {
	if b.pendingID != "" {
		for _, p := range b.folders {
			tx.ExecOne(errClaimExpired, "DELETE FROM location_claim WHERE table_id = ? AND location = ?", b.pendingID, p.Location)
		}
		c.ledger.Changed(tx) // a ledger that forgot this claim would purge the files (G11)
	}
	c.insertClaims(tx, b.tableID, b.folders, claimUsed)
}

// cancelClaim ends a bid that failed. Claims that it cannot remove lapse by themselves.
func (c *Catalog) cancelClaim(ctx context.Context, b pendingClaims) {
	if b.pendingID != "" {
		_ = c.dropPending(context.WithoutCancel(ctx), b.pendingID)
	}
}

func (c *Catalog) dropPending(ctx context.Context, pendingID string) error {
	return c.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.Exec("DELETE FROM location_claim WHERE table_id = ? AND state = ?", pendingID, claimPending)
		return nil
	})
}

func setClaims(tx *sqldb.Tx, tableID string, state claimState, at time.Time) {
	tx.Exec("UPDATE location_claim SET state = ?, changed_at = ? WHERE table_id = ?", state, at, tableID)
}

// settleClaims records what became of a purged table's files.
func (c *Catalog) settleClaims(tx *sqldb.Tx, r ledger.Record, d details) {
	state := claimPurged
	switch {
	case d.Unregistered:
		state = claimUnregistered
	case keepAll(r, d) != "":
		state = claimKept
	}
	setClaims(tx, r.EntityID, state, r.DeletedAt)
	tx.After(func() { c.documents.Remove(r.EntityID) })
}

// ownFolder reports whether l is one that [Catalog.allocate] gives the table with a UUID.
func ownFolder(l storage.Location, id string) bool {
	return id != "" && strings.HasSuffix(l.Base(), "-"+id)
}
