package history

import (
	"context"
	"time"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// An Expiry is the files of a table's expired snapshots, which are kept so that the expiry can be undone.
type Expiry struct {
	// Bytes is an estimate, from the snapshots' summaries.
	Bytes int64
	// Held says that a hold keeps them. Otherwise they go at FreedAt.
	Held    bool
	FreedAt time.Time
}

// Expiries returns those whose windows are open, earliest first, by table. The caller decides who may see which.
func (l *Log) Expiries(ctx context.Context) (map[string][]Expiry, error) {
	type day struct {
		Expiry
		entityID string
	}
	r := l.db.Read(ctx)
	days, err := sqldb.All(r, func(d *day) []any { return []any{&d.entityID, &d.FreedAt, &d.Bytes} },
		`SELECT entity_id, MAX(expires_at), SUM(expired_bytes) FROM (SELECT entity_id, expires_at, expired_bytes, expires_at - expires_at % 86400000000 AS due_day,
			CASE WHEN expires_at > ? THEN 1 ELSE 0 END AS ahead FROM catalog_change WHERE expired_bytes > 0 AND expires_at IS NOT NULL) expiries
		GROUP BY entity_id, due_day, ahead ORDER BY due_day, ahead`, l.ledger.Now())
	if err != nil {
		return nil, err
	}
	held, open := map[string]bool{}, map[string][]Expiry{}
	for _, d := range days {
		if _, known := held[d.entityID]; !known {
			last, _, err := latest(r, d.entityID)
			if err != nil {
				return nil, err
			}
			if held[d.entityID], err = l.held(r, last); err != nil {
				return nil, err
			}
		}
		if d.Held = held[d.entityID]; d.Held || d.FreedAt.After(l.ledger.Now()) {
			open[d.entityID] = append(open[d.entityID], d.Expiry)
		}
	}
	return open, nil
}
