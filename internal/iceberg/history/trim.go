package history

import (
	"context"
	"log/slog"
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
// ended. Until an entity is purged, the newest of them that is no drop stays: it is how a rewind
// knows that it cannot go further back.
func (l *Log) Trim(ctx context.Context, retention time.Duration) error {
	now, r := l.ledger.Now(), l.db.Read(ctx)
	old := ledger.FirstIDAt(now.Add(-retention))
	type row struct{ id, entityID string }
	for after := ""; ; {
		rows, err := sqldb.All(r, func(c *row) []any { return []any{&c.id, &c.entityID} },
			"SELECT change_id, entity_id FROM catalog_change WHERE change_id > ? AND"+oldAndEnded+" ORDER BY change_id LIMIT 500", after, old, now)
		if err != nil || len(rows) == 0 {
			return err
		}
		var gone []any
		keepFrom := map[string]string{}
		for _, c := range rows {
			if _, known := keepFrom[c.entityID]; !known {
				if keepFrom[c.entityID], err = l.firstKept(r, c.entityID, old, now); err != nil {
					return err
				}
			}
			if after = c.id; c.id < keepFrom[c.entityID] {
				gone = append(gone, c.id)
			}
		}
		if err := l.remove(ctx, gone); err != nil {
			return err
		}
	}
}

const oldAndEnded = " change_id < ? AND (expires_at IS NULL OR expires_at <= ?)"

// firstKept returns the id from which an entity's changes stay.
func (l *Log) firstKept(r sqldb.Reader, entityID, old string, now time.Time) (string, error) {
	last, found, err := latest(r, entityID)
	if err != nil || !found {
		return "", err
	}
	if held, err := l.held(r, last); err != nil || held {
		return "", err
	}
	if last.DeletionID != "" {
		if record, err := ledger.Read(r, last.DeletionID); err != nil || record.State == ledger.Purged {
			return old, err
		}
	}
	return sqldb.Value[string](r, "SELECT change_id FROM catalog_change WHERE entity_id = ? AND deletion_id IS NULL AND"+
		oldAndEnded+" ORDER BY entity_id DESC, change_id DESC LIMIT 1", entityID, old, now)
}

func (l *Log) remove(ctx context.Context, ids []any) error {
	if len(ids) == 0 {
		return nil
	}
	return l.db.Update(ctx, func(tx *sqldb.Tx) error {
		for _, table := range []string{"catalog_move", "catalog_change"} {
			tx.Exec("DELETE FROM "+table+" WHERE change_id IN ("+sqldb.Params(len(ids))+")", ids...)
		}
		return nil
	})
}
