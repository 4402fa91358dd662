package deletion

import (
	"context"
	"fmt"
	"strings"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// maxEntityID is the length of the longest entity id, in bytes.
const maxEntityID = 255

// Delete stamps an entity's live rows, and starts its retention. It fails with
// [ErrNotFound] if there is no such entity, and with [ErrConflict] if it is deleted already.
func (l *Ledger) Delete(ctx context.Context, entityType, entityID string) (Record, error) {
	t, known := l.types[entityType]
	switch {
	case !known:
		return Record{}, fmt.Errorf("the ledger was opened without a type %q", entityType)
	case len(entityID) > maxEntityID:
		return Record{}, fmt.Errorf("the id %.40q… is longer than the limit of %d bytes", entityID, maxEntityID)
	}
	var r ledger.Record
	err := l.db.Update(ctx, func(tx *sqldb.Tx) error {
		found, err := readRows(tx, t.Root, t.Root.Key+" = ?", entityID)
		switch {
		case err != nil:
			return err
		// MySQL takes "7 dwarfs" for 7, and any other text for 0.
		case len(found) == 0 || !strings.EqualFold(found[0].key, entityID):
			return problem.NotFound.Errorf("there is no %s %q", t.Name, entityID)
		case len(found) > 1:
			return fmt.Errorf("%s has several rows whose %s is %q, and a root must have one", t.Root.Name, t.Root.Key, entityID)
		case found[0].stamp != "":
			return problem.Conflict.Errorf("%s %q is already the subject of deletion %s", t.Name, entityID, found[0].stamp)
		}
		id := found[0].key
		r, err = l.ledger.DeleteRows(tx, ledger.Subject{Type: t.Name, EntityID: id, Path: ledger.Path{Name: id}, MinRetention: t.Retention})
		return err
	})
	return result(r, err)
}

// Restore brings back the rows that one deletion stamped, and no others.
// Repeating it changes nothing. It fails with [ErrGone] once the purge has
// started, and with [ErrConflict] if a unique index refuses the root row.
func (l *Ledger) Restore(ctx context.Context, id ID) (Record, error) {
	return result(l.ledger.Restore(ctx, id.ref(), ledger.RestoreRequest{}))
}

// Purge ends a deletion's retention now, and leaves the work to [Ledger.Run].
// Given a purge that has [Record.Failed], it starts the attempts again. It
// fails with [ErrConflict] under a hold.
func (l *Ledger) Purge(ctx context.Context, id ID) (Record, error) {
	r, err := l.ledger.Purge(ctx, id.ref(), ledger.PurgeRequest{})
	if err == nil && r.CleanupStatus == ledger.CleanupFailed {
		r, err = l.ledger.Retry(ctx, id.ref())
	}
	return result(r, err)
}

// Hold keeps a deletion from being purged, at its deadline or on request. The
// reason stays in the audit trail for good.
func (l *Ledger) Hold(ctx context.Context, id ID, reason string) (Record, error) {
	return result(l.ledger.Hold(ctx, id.ref(), reason))
}

// Unhold ends a hold. If the deadline has passed, the purge starts at once.
func (l *Ledger) Unhold(ctx context.Context, id ID) (Record, error) {
	return result(l.ledger.Unhold(ctx, id.ref(), ""))
}

func result(r ledger.Record, err error) (Record, error) {
	if err != nil {
		return Record{}, err
	}
	return export(r), nil
}
