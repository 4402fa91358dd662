package ledger

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

var (
	insertRecord = "INSERT INTO entity_deletion (" + fixedColumns + ", " + changingColumns + ", name_hash, root_hash, lineage, search_text) VALUES (" +
		sqldb.Params(strings.Count(fixedColumns+","+changingColumns, ",")+5) + ")"
	updateRecord = "UPDATE entity_deletion SET " + strings.ReplaceAll(changingColumns, ",", " = ?,") +
		" = ? WHERE deletion_id = ? AND state = ? AND revision = ?"
)

// insert writes a new record and its first event.
func (l *Ledger) insert(tx *sqldb.Tx, t *Type, r *Record, reason string) {
	keys := filterKeys(r.Path, t.container())
	keys[len(keys)-1] = l.searchText(r, "")
	tx.ExecOne(sqldb.ErrStale, insertRecord, slices.Concat(r.fixedValues(), r.changingValues(), keys)...)
	l.appendEvent(tx, r, "", EventDeleted, reason)
}

// transition is the one way in which a record's state and revision change. It applies change to r,
// and writes the result only if nobody else has changed the record since r was
// read (G4), together with the event (G9). It keeps the purge job in step.
func (l *Ledger) transition(tx *sqldb.Tx, r *Record, event EventType, reason string, change func()) {
	before := *r
	r.Revision++
	change()
	ended := before.State.Active() && !r.State.Active()
	if ended {
		r.EndedAt, r.ActiveNameKey, r.activeEntityKey = l.now(), "", ""
	}
	if r.State == Restored {
		r.CleanupStatus, r.PurgeJobID = "", ""
	}
	tx.ExecOne(sqldb.ErrStale, updateRecord, append(r.changingValues(), r.ID, before.State, before.Revision)...)
	l.appendEvent(tx, r, before.State, event, reason)
	if r.HoldReason != before.HoldReason {
		l.reviseHolds(tx)
	}
	if before.Held() && !r.Held() || ended && r.ParentID != "" {
		l.queue.Unpark(tx, string(r.ID))
	}
	if ended && l.usesCheckpoints(r) {
		tx.Exec("DELETE FROM deletion_scratch WHERE deletion_id = ?", r.ID)
	}
	if r.Erased && !r.State.Active() {
		blank(tx, r)
		l.scrubAfter(tx, r)
	} else if ended {
		l.dropSummary(tx, r)
	}
	if r.PurgeJobID != before.PurgeJobID {
		if before.PurgeJobID != "" {
			l.queue.Cancel(tx, string(before.PurgeJobID))
		}
		l.enqueuePurge(tx, r)
	}
}

// usesCheckpoints is false where no job can have run, which saves most restores a statement.
func (l *Ledger) usesCheckpoints(r *Record) bool { return r.State == Purged || !r.StepAt.IsZero() }

// schedulePurge names a new purge job, in place of any earlier one. A held deletion has none.
func (r *Record) schedulePurge() {
	r.PurgeJobID, r.CleanupStatus, r.LastError = "", CleanupPending, ""
	if !r.Held() {
		r.PurgeJobID = Optional(fmt.Sprintf("%s-%d", r.ID, r.Revision))
	}
}

func (l *Ledger) enqueuePurge(tx *sqldb.Tx, r *Record) {
	if r.PurgeJobID == "" {
		return
	}
	due := r.RetentionExpiresAt
	if r.State == Purging {
		due = l.now()
	}
	l.queue.Add(tx, queue.Delivery{
		ID: string(r.PurgeJobID), Listener: cleanupListener(r.EntityType), Subject: string(r.ID), Revision: r.Revision, DueAt: due,
	})
}

// update runs change on a freshly read record, in a transaction, and returns the record as change left it.
func (l *Ledger) update(ctx context.Context, id ID, change func(*sqldb.Tx, *Record) error) (r Record, err error) {
	err = l.db.Update(ctx, func(tx *sqldb.Tx) error {
		if r, err = Read(tx, id); err != nil {
			return err
		}
		if err := change(tx, &r); err != nil {
			// An obstacle that came after a rival's change to the record is not the reason.
			tx.Confirm("SELECT 1 FROM entity_deletion WHERE deletion_id = ? AND revision = ?", r.ID, r.Revision)
			return err
		}
		return l.showHold(tx, &r)
	})
	l.censorRecord(ctx, &r)
	return r, err
}

// A Ref names a deletion and, unless it is 0, the revision that the caller saw.
type Ref struct {
	ID       ID
	Revision int64
}

// retained refuses a change to a deletion that is not at rest in DELETED.
func (r *Record) retained(ref Ref) error {
	switch {
	case r.State == Restored:
		return problem.Conflict.Errorf("deletion %s was restored at %s", r.ID, timeparse.Format(r.EndedAt))
	case r.State == Purging:
		return problem.Gone.Errorf("deletion %s is being purged", r.ID)
	case r.State == Purged:
		return problem.Gone.Errorf("deletion %s was purged at %s", r.ID, timeparse.Format(r.EndedAt))
	case r.Pending != "":
		return problem.Conflict.Errorf("deletion %s is still being %s: try again when that has ended", r.ID, map[Pending]string{Hiding: "carried out", Restoring: "restored"}[r.Pending])
	}
	return r.current(ref)
}

func (r *Record) current(ref Ref) error {
	if ref.Revision != 0 && ref.Revision != r.Revision {
		return problem.Outdated.Errorf("deletion %s has changed since you looked at it, so nothing was done: look at it again", r.ID)
	}
	return nil
}
