package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// Refusals counts the attempts to take a name that a deletion reserves. An engine
// may hide the refusal: Spark's CREATE … IF NOT EXISTS reports success, and creates nothing.
type Refusals struct {
	Count  int64     `json:"count"`
	LastAt time.Time `json:"last_at"`
	LastBy string    `json:"last_by"`
}

// NoteRefusal counts err on a deletion, if it says that the deletion's reservation refused a name.
// That changes no revision, so a job that tries every second cannot keep a person's form from going through.
func (l *Ledger) NoteRefusal(ctx context.Context, err error) {
	var taken *NameTakenError
	if !errors.As(err, &taken) || taken.Holder.DeletionID == "" {
		return
	}
	err = l.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.Exec("UPDATE entity_deletion SET refusals = COALESCE(refusals, 0) + 1, refused_at = ?, refused_by = ? WHERE deletion_id = ?",
			l.now(), CallerOf(ctx).Actor, taken.Holder.DeletionID)
		return nil
	})
	if err != nil {
		l.log.WarnContext(ctx, "cannot count a refused create", "deletion_id", taken.Holder.DeletionID, "error", err)
	}
}
