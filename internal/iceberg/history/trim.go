package history

import (
	"context"
	"log/slog"
	"maps"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// DefaultRetention is for how long changes are listed, unless a server is told otherwise.
const DefaultRetention = 90 * 24 * time.Hour

// Run trims the history, hourly or as often as its retention calls for, until ctx ends.
func (l *Log) Run(ctx context.Context, retention time.Duration, log *slog.Logger) {
	tick := time.NewTicker(min(max(retention, 5*time.Second), time.Hour))
	defer tick.Stop()
	for {
		if err := l.Trim(ctx, retention); err != nil && ctx.Err() == nil {
			log.WarnContext(ctx, "cannot trim the history", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
	}
}

// Trim removes the changes that are older than retention and whose window has
// ended. Until an entity is purged, the newest of them that is no drop stays, with its window closed
// for good: it is how a rewind knows that it cannot go further back, even under a later hold.
func (l *Log) Trim(ctx context.Context, retention time.Duration) error {
	if pause, err := l.ledger.Paused(ctx); err != nil || pause != nil {
		return err
	}
	now, r := l.ledger.Now(), l.db.Read(ctx)
	old := ledger.FirstIDAt(now.Add(-retention))
	type row struct {
		id, entityID string
		expiresAt    time.Time
	}
	for after := ""; ; {
		rows, err := sqldb.All(r, func(c *row) []any { return []any{&c.id, &c.entityID, &c.expiresAt} },
			"SELECT change_id, entity_id, expires_at FROM catalog_change WHERE change_id > ? AND"+oldAndEnded+" ORDER BY change_id LIMIT 500", after, old, now)
		if err != nil || len(rows) == 0 {
			return err
		}
		cuts := map[string]*cut{}
		for _, c := range rows {
			if cuts[c.entityID] == nil {
				if cuts[c.entityID], err = l.cutOf(r, c.entityID, old, now); err != nil {
					return err
				}
			}
			if cut := cuts[c.entityID]; c.id < cut.firstKept {
				cut.gone = append(cut.gone, c.id)
			} else if c.id == cut.firstKept {
				cut.open = !c.expiresAt.IsZero()
			}
			after = c.id
		}
		maps.DeleteFunc(cuts, func(_ string, c *cut) bool { return len(c.gone) == 0 && !c.open })
		if err := l.remove(ctx, cuts); err != nil {
			return err
		}
	}
}

const oldAndEnded = " change_id < ? AND (expires_at IS NULL OR expires_at <= ?)"

// A cut is what a trim does to one entity's changes.
type cut struct {
	latest Change
	// firstKept is the id from which they stay, and open says that a hold would open that change's window again.
	firstKept string
	open      bool
	gone      []any
}

func (l *Log) cutOf(r sqldb.Reader, entityID, old string, now time.Time) (*cut, error) {
	last, found, err := latest(r, entityID)
	c := &cut{latest: last}
	if err != nil || !found {
		return c, err
	}
	if held, err := l.held(r, last); err != nil || held {
		return c, err
	}
	if last.DeletionID != "" {
		if record, err := ledger.Read(r, last.DeletionID); err != nil || record.State == ledger.Purged {
			c.firstKept = old
			return c, err
		}
	}
	// To undo a change that is still open is to undo all later ones.
	if open, err := sqldb.Value[string](r, "SELECT MIN(change_id) FROM catalog_change WHERE entity_id = ? AND expires_at > ? AND"+carries, entityID, now); err != nil {
		return c, err
	} else if open != "" {
		old = min(old, open)
	}
	c.firstKept, err = sqldb.Value[string](r, "SELECT change_id FROM catalog_change WHERE entity_id = ? AND deletion_id IS NULL AND"+
		oldAndEnded+" ORDER BY entity_id DESC, change_id DESC LIMIT 1", entityID, old, now)
	return c, err
}

// remove asks about holds again, now that none can be placed.
func (l *Log) remove(ctx context.Context, cuts map[string]*cut) error {
	if len(cuts) == 0 {
		return nil
	}
	return l.db.Update(ctx, func(tx *sqldb.Tx) error {
		l.ledger.LockHolds(tx)
		var gone, closed []any
		for _, c := range cuts {
			if held, err := l.held(tx, c.latest); err != nil {
				return err
			} else if !held {
				gone, closed = append(gone, c.gone...), append(closed, c.firstKept)
			}
		}
		among := func(statement string, ids []any) {
			if len(ids) > 0 {
				tx.Exec(statement+" WHERE change_id IN ("+sqldb.Params(len(ids))+")", ids...)
			}
		}
		among("UPDATE catalog_change SET expires_at = NULL", closed)
		among("DELETE FROM catalog_move", gone)
		among("DELETE FROM catalog_change", gone)
		return nil
	})
}
