package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// deferredChore carries out the recorded deletes of one table that are due.
const deferredChore = "deferred-delete"

// dueLive is the condition for the deletes that were made in a live table, and are due at a time.
const dueLive = "deletion_id IS NULL AND due_at <= ?"

// errWaits says that a table's deletes cannot be carried out as the table now is.
var errWaits = errors.New("the deletes wait")

func (c *Catalog) deferredChore(ctx context.Context, id string, _ int64) (again time.Duration) {
	wait, err := 10*waitForOthers, c.carryOut(ctx, id)
	switch {
	case errors.Is(err, ledger.ErrPaused), errors.As(err, new(*ledger.AlreadyDeletedError)):
		return 2 * time.Second
	case errors.Is(err, errWaits), errors.Is(err, ledger.ErrHeld), errors.Is(err, ErrNoTable):
		wait, err = waitForOthers, nil
	case err == nil:
		wait = 0
	default:
		err = fmt.Errorf("the deletes that clients made cannot be carried out: %w", err)
	}
	if ctx.Err() != nil {
		return 0
	}
	c.ledger.Report("purge", deferredChore+" "+id, err)
	if wait == 0 || c.db.Update(ctx, func(tx *sqldb.Tx) error {
		c.scheduleDeferred(tx, id, c.ledger.Now().Truncate(wait).Add(wait))
		return nil
	}) == nil {
		return 0
	}
	return wait
}

func (c *Catalog) carryOut(ctx context.Context, id string) error {
	var dropped ledger.ID
	err := c.db.Update(ctx, func(tx *sqldb.Tx) (err error) {
		tx.Exec("UPDATE table_meta SET version = version WHERE table_id = ?", id)
		dropped, err = sqldb.Value[ledger.ID](tx, "SELECT deletion_id FROM table_meta WHERE table_id = ?", id)
		// A restore has undone these.
		tx.Exec("DELETE FROM deferred_delete WHERE table_id = ? AND deletion_id <> ? AND taken = 0", id, dropped)
		return err
	})
	if err != nil {
		return err
	}
	r, now := c.db.Read(ctx), c.ledger.Now()
	due, err := deferredFiles(r, id, dueLive+" LIMIT 1", now)
	if err != nil || len(due) == 0 {
		return err
	}
	t, err := tableByID(r, id)
	switch {
	case errors.Is(err, sqldb.ErrStale):
		return c.carryOutStaged(ctx, id, now)
	case err != nil:
		return err
	case dropped != "" || mayVacuum(t) != nil:
		return errWaits
	}
	reach, err := c.history.Reach(r, id)
	if err == nil {
		_, err = c.orderVacuum(ctx, t, reach.Closable, "the deadline of a client's deletes has come", vacuumOrder{DeferredUntil: now, OnlyDeferred: true})
	}
	return err
}

// carryOutStaged is for a staged create that never became a table. It removes only what lies in
// the folder that the catalog made for it, since nothing tells whose a file is in any other.
func (c *Catalog) carryOutStaged(ctx context.Context, key string, now time.Time) error {
	var id uuid.UUID
	raw, _ := stagedKeys.DecodeString(key) // The id of a table that has been purged gives one that no folder has.
	copy(id[:], raw)
	err := c.db.Update(ctx, func(tx *sqldb.Tx) error {
		c.ledger.LockHolds(tx)
		t, found, err := sqldb.One(tx, func(t *row) []any { return []any{sqldb.AsJSON(&t.path)} },
			"SELECT staged_as FROM deferred_delete WHERE table_id = ? AND staged_as IS NOT NULL LIMIT 1", key)
		if t.kind = metadata.Table; found {
			err = c.refuseHeldTable(tx, t)
		}
		takeDeferred(tx, key, dueLive, now)
		return err
	})
	if err != nil {
		return err
	}
	r := c.db.Read(ctx)
	files, err := deferredFiles(r, key, "taken = 1")
	if err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(l storage.Location) bool { return !strings.Contains(string(l), "-"+id.String()+"/") })
	if err := c.index.CatchUp(ctx); err != nil {
		return err
	}
	for some := range slices.Chunk(files, storage.BatchSize) {
		folder, _, _ := strings.Cut(string(some[0]), id.String()+"/")
		claims, err := c.rivalClaims(r, "", storage.Location(folder+id.String()))
		if err != nil {
			return err
		}
		namers, err := c.index.Namers(r, some, "")
		if err == nil {
			err = c.ledger.MayDestroy(ctx, string(metadata.Table))
		}
		if err == nil && len(claims) == 0 {
			_, err = c.files.Remove(ctx, slices.DeleteFunc(slices.Clone(some), func(l storage.Location) bool { return len(namers[l]) > 0 }))
		}
		if err != nil {
			return err
		}
	}
	return c.db.Update(ctx, func(tx *sqldb.Tx) error {
		endDeferred(tx, key, now)
		return nil
	})
}

// inheritDeferred gives a new table the deletes that were made while it was staged.
func (c *Catalog) inheritDeferred(tx *sqldb.Tx, tableUUID, tableID string) {
	key := stagedKey(tableUUID)
	deadlines, _ := sqldb.Values[time.Time](tx, "SELECT DISTINCT due_at FROM deferred_delete WHERE table_id = ?", key) // A failure fails tx.
	for i, due := range deadlines {
		if i == 0 {
			tx.Exec("UPDATE deferred_delete SET table_id = ? WHERE table_id = ?", tableID, key)
		}
		c.scheduleDeferred(tx, tableID, due)
	}
}

// A vacuumOrder is the details of a vacuum's record.
type vacuumOrder struct {
	// DeferredUntil, if set, has it carry out the recorded deletes that are due by then.
	DeferredUntil time.Time `json:"deferred_until,omitzero"`
	// OnlyDeferred has it leave the expired files that no client has deleted.
	OnlyDeferred bool `json:"only_deferred,omitempty"`
}

func orderOf(r ledger.Record) (o vacuumOrder) {
	_ = json.Unmarshal(r.Details, &o) // One without details is an ordinary vacuum.
	return o
}

func (o vacuumOrder) details() json.RawMessage {
	if o == (vacuumOrder{}) {
		return nil
	}
	text, _ := json.Marshal(o) // fails only for a year after 9999
	return text
}

// orderWithDeferred returns the order for an admin's vacuum, which also carries out the recorded deletes that are due, or all of them.
func (c *Catalog) orderWithDeferred(ctx context.Context, tableID string, all bool) (o vacuumOrder, err error) {
	o.DeferredUntil, err = sqldb.Value[time.Time](c.db.Read(ctx), "SELECT MAX(due_at) FROM deferred_delete WHERE table_id = ? AND deletion_id IS NULL", tableID)
	if now := c.ledger.Now(); !all && o.DeferredUntil.After(now) {
		o.DeferredUntil = now
	}
	return o, err
}

// removable returns the files that a vacuum is to remove, unless another table names them.
func (k *reckoning) removable(ctx context.Context, o vacuumOrder) ([]tablefiles.Reference, error) {
	if k.census.Damaged != nil && !o.OnlyDeferred {
		return nil, k.census.Damaged
	}
	if o.DeferredUntil.IsZero() {
		return k.census.Expired, nil
	}
	r, condition, args := k.db.Read(ctx), "taken = 1", []any(nil)
	if k.record.ID == "" { // a plan
		condition, args = dueLive, []any{o.DeferredUntil}
	}
	deleted, err := deferredFiles(r, k.tableID, condition, args...)
	if err != nil {
		return nil, err
	}
	// In the folder of a table inside its own, what this one never named may be the other's uncommitted writes.
	inside, err := k.rivals(r)
	inside = slices.DeleteFunc(inside, func(cl claim) bool {
		return cl.state != claimUsed || !covered(k.folders, cl.Location) || among(k.folders, cl.Location)
	})
	unnamed := map[storage.Location]bool{}
	for _, l := range deleted {
		unnamed[l] = !k.census.Needs(l)
	}
	var files []tablefiles.Reference
	for _, ref := range k.census.Expired {
		if unnamed[ref.Location] || !o.OnlyDeferred {
			files, unnamed[ref.Location] = append(files, ref), false
		}
	}
	for _, l := range deleted {
		if unnamed[l] && !slices.ContainsFunc(inside, func(cl claim) bool { return cl.Location.Contains(l) }) {
			files = append(files, tablefiles.Reference{Location: l})
		}
	}
	return files, err
}

func (o vacuumOrder) begin(tx *sqldb.Tx, tableID string) {
	if !o.DeferredUntil.IsZero() {
		takeDeferred(tx, tableID, dueLive, o.DeferredUntil)
	}
}

func (o vacuumOrder) end(tx *sqldb.Tx, tableID string) {
	if !o.DeferredUntil.IsZero() {
		endDeferred(tx, tableID, o.DeferredUntil)
	}
}
