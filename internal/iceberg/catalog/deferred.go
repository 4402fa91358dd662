package catalog

import (
	"context"
	"encoding/base32"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// A client's delete through the signer is only recorded (G13: it takes effect at the deadline).
// That of a live table's file is carried out by a vacuum, and that of a dropped table's by its purge.
// Neither removes what is needed by then, so a restore or a rewind has nothing to bring back.

// DeferDeletes records that a client deletes some of a table's files, and returns why not for each that
// it may not. With dryRun it only decides.
func (c *Catalog) DeferDeletes(ctx context.Context, p ledger.Path, files []storage.Location, dryRun bool) (refused map[storage.Location]error, err error) {
	v, err := c.visit(ctx, p, access.Write)
	if err != nil {
		return nil, err
	}
	refused = map[storage.Location]error{}
	byTenant := map[*tenant]map[storage.Location]bool{}
	for _, l := range files {
		t, _, err := v.admit(l)
		switch {
		case errors.Is(err, problem.Forbidden):
			refused[l] = err
		case err != nil:
			return nil, err
		case len(l) > maxLocation:
			refused[l] = problem.Invalid.Errorf("the location %.80q… is longer than the limit of %d bytes", l, maxLocation)
		case dryRun:
		case byTenant[t] == nil:
			byTenant[t] = map[storage.Location]bool{l: true}
		default:
			byTenant[t][l] = true
		}
	}
	for t, files := range byTenant {
		err := c.db.Update(ctx, func(tx *sqldb.Tx) error { return c.recordDeferred(tx, t, p, slices.Sorted(maps.Keys(files))) })
		if err != nil {
			return nil, err
		}
	}
	return refused, nil
}

// key is what a tenant's deletes are recorded under.
func (t *tenant) key() string {
	if t.staged {
		return stagedKey(t.id)
	}
	return t.id
}

// stagedKeys spells a UUID in the length of a table's id, which is all that a chore has room for.
var stagedKeys = base32.StdEncoding.WithPadding(base32.NoPadding)

func stagedKey(tableUUID string) string {
	id, _ := uuid.Parse(tableUUID) // The catalog made it.
	return stagedKeys.EncodeToString(id[:])
}

var errMovedOn = problem.Unavailable.Errorf("the table was committed or purged meanwhile: try again")

func (c *Catalog) recordDeferred(tx *sqldb.Tx, t *tenant, p ledger.Path, files []storage.Location) error {
	// The lock keeps two requests from adding the same row, and a drop or a restore from coming between.
	if t.staged {
		tx.ExecOne(errMovedOn, "UPDATE staged_location SET staged_at = staged_at WHERE table_uuid = ? AND location = ?", t.id, t.folders[0].Location)
	} else {
		tx.ExecOne(errMovedOn, "UPDATE table_meta SET version = version WHERE table_id = ?", t.id)
	}
	var (
		dropped ledger.ID
		floor   time.Duration
	)
	_, _, err := sqldb.One(tx, func(*struct{}) []any { return []any{&dropped, &floor} }, "SELECT deletion_id, retention_floor FROM table_meta WHERE table_id = ?", t.id)
	if err != nil {
		return err
	}
	rules, err := c.ledger.Policy(tx)
	if err != nil {
		return err
	}
	// Rounded up, so that one vacuum does the deletes of one job.
	window := max(time.Duration(c.ledger.Terms(rules, string(metadata.Table), p).Retention), floor)
	grain := min(max(window/100, time.Second), time.Minute)
	due := c.ledger.Now().Add(window + grain).Truncate(grain)
	var stagedAs *ledger.Path
	if t.staged {
		stagedAs = &p
	}
	for some := range slices.Chunk(files, 150) {
		these, args := " WHERE table_id = ? AND location IN ("+sqldb.Params(len(some))+")", []any{t.key()}
		for _, l := range some {
			args = append(args, l)
		}
		// An earlier delete of the file gets the new deadline, and stays taken if it is.
		tx.Exec("UPDATE deferred_delete SET deletion_id = ?, due_at = ?"+these, append([]any{sqldb.Null(string(dropped)), due}, args...)...)
		known, err := sqldb.Values[storage.Location](tx, "SELECT location FROM deferred_delete"+these, args...)
		if err != nil {
			return err
		}
		var rows []any
		for _, l := range some {
			if !slices.Contains(known, l) {
				rows = append(rows, t.key(), l, sqldb.Null(string(dropped)), due, sqldb.AsJSON(&stagedAs))
			}
		}
		if len(rows) > 0 {
			tx.Exec("INSERT INTO deferred_delete (table_id, location, deletion_id, due_at, staged_as) VALUES "+sqldb.Tuples(len(rows)/5, 5), rows...)
		}
	}
	c.scheduleDeferred(tx, t.key(), due)
	return nil
}

// scheduleDeferred has the time as its tag, so that the chores of one deadline become one.
func (c *Catalog) scheduleDeferred(tx *sqldb.Tx, id string, at time.Time) {
	c.ledger.Schedule(tx, deferredChore, id, strconv.FormatInt(at.Unix(), 36), at)
}

// cancelDeferred forgets the deletes of a file that is about to be written again, through whichever table they were made.
// It refuses the write if one has been taken. The row decides the race: see [takeDeferred].
func (c *Catalog) cancelDeferred(ctx context.Context, l storage.Location) error {
	const count = "SELECT COUNT(*) FROM deferred_delete WHERE location = ?"
	if recorded, err := sqldb.Value[int64](c.db.Read(ctx), count, l); err != nil || recorded == 0 {
		return err
	}
	return c.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.Exec("DELETE FROM deferred_delete WHERE location = ? AND taken = 0", l)
		if taken, err := sqldb.Value[int64](tx, count+" AND taken = 1", l); err != nil {
			return err
		} else if taken > 0 {
			return problem.Conflict.Errorf("%s was deleted, and is being removed: write it once that vacuum or purge has ended, or under another name", l)
		}
		c.ledger.Changed(tx) // A database that forgot this would remove the new file.
		return nil
	})
}

// takeDeferred comes before the removal of a table's recorded deletes that meet a condition. No write cancels them after it.
func takeDeferred(tx *sqldb.Tx, id, condition string, args ...any) {
	tx.Exec("UPDATE deferred_delete SET taken = 1 WHERE table_id = ? AND "+condition, append([]any{id}, args...)...)
}

// endDeferred forgets the taken deletes that were due by a time. Those that were made again since wait for their new deadline.
func endDeferred(tx *sqldb.Tx, id string, until time.Time) {
	tx.Exec("DELETE FROM deferred_delete WHERE table_id = ? AND taken = 1 AND "+dueLive, id, until)
	tx.Exec("UPDATE deferred_delete SET taken = 0 WHERE table_id = ? AND taken = 1", id)
}

// deferredFiles returns the files of a table's recorded deletes that meet a condition.
func deferredFiles(r sqldb.Reader, id, condition string, args ...any) ([]storage.Location, error) {
	return sqldb.Values[storage.Location](r, "SELECT location FROM deferred_delete WHERE table_id = ? AND "+condition, append([]any{id}, args...)...)
}
