package history

import (
	"context"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// An Expiry is the files of a table's expired snapshots, which are kept so that the expiry can be undone.
type Expiry struct {
	// Path is where the table was last.
	ledger.Path
	Bytes int64
	// Held says that a hold keeps them. Otherwise they go at FreedAt.
	Held    bool
	FreedAt time.Time
}

// Expiries returns those whose windows are open, for every table. The caller decides who may see which.
func (l *Log) Expiries(ctx context.Context) (open []Expiry, err error) {
	type day struct {
		Expiry
		entityID string
	}
	r := l.db.Read(ctx)
	days, err := sqldb.All(r, func(d *day) []any { return []any{&d.entityID, &d.FreedAt, &d.Bytes} },
		`SELECT entity_id, MAX(expires_at), SUM(expired_bytes) FROM (SELECT entity_id, expires_at, expired_bytes, expires_at - expires_at % 86400000000 AS due_day,
			CASE WHEN expires_at > ? THEN 1 ELSE 0 END AS ahead FROM catalog_change WHERE expired_bytes > 0 AND expires_at IS NOT NULL) expiries
		GROUP BY entity_id, due_day, ahead`, l.ledger.Now())
	if err != nil {
		return nil, err
	}
	tables := map[string]Expiry{}
	for _, d := range days {
		table, known := tables[d.entityID]
		if !known {
			last, _, err := latest(r, d.entityID)
			if err != nil {
				return nil, err
			}
			if table.Held, err = l.held(r, last); err != nil {
				return nil, err
			}
			table.Path = last.Path
			tables[d.entityID] = table
		}
		if d.Path, d.Held = table.Path, table.Held; d.Held || d.FreedAt.After(l.ledger.Now()) {
			open = append(open, d.Expiry)
		}
	}
	return open, nil
}
