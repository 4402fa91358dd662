package ledger

import (
	"context"
	"time"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A Holding is bytes that stay in a store for the sake of some deletions in one namespace.
type Holding struct {
	Namespace []string
	// Kept says that their purges have ended, and left these bytes.
	Kept bool
	// Count is the number of deletions, and Unmeasured those of them whose size is not known.
	Count, Unmeasured int64
	Bytes             int64
	// Held says that a hold keeps the bytes. Otherwise FreedAt is when the last of them
	// go, which is on the same day in UTC as the first, or zero if no purge will remove them.
	Held    bool
	FreedAt time.Time
}

// Holdings returns what the deletions that f picks hold, from their records alone.
func (l *Ledger) Holdings(ctx context.Context, f Filter) ([]Holding, error) {
	type group struct {
		Holding
		// like is as much of each record as decides whether a hold covers it.
		like           Record
		measured, held int64
	}
	w, err := l.where(ctx, f)
	if err != nil {
		return nil, err
	}
	r := l.db.Read(ctx)
	w.add(active)
	groups, err := sqldb.All(r, func(g *group) []any {
		return []any{
			sqldb.AsJSON(&g.like.Namespace), &g.like.EntityType, &g.like.ParentID, &g.like.State, &g.like.PurgeData,
			&g.held, &g.FreedAt, &g.Count, &g.measured, &g.Bytes,
		}
	}, `SELECT namespace, entity_type, parent_id, state, purge_files, held, MAX(due_at), COUNT(*), COUNT(byte_count), SUM(byte_count)
		FROM (SELECT namespace, entity_type, parent_id, state, purge_files, byte_count, CASE WHEN hold_reason IS NULL THEN 0 ELSE 1 END AS held,
			retention_expires_at AS due_at, retention_expires_at - retention_expires_at % 86400000000 AS due_day FROM entity_deletion`+w.String()+`) picked
		GROUP BY namespace, entity_type, parent_id, state, purge_files, held, due_day`, w.args...)
	if err != nil {
		return nil, err
	}
	c, err := l.coverage(r)
	for i := 0; i < len(groups) && err == nil; i++ {
		err = c.show(&groups[i].like)
	}
	if err != nil {
		return nil, err
	}
	if w, err = l.where(ctx, f); err != nil {
		return nil, err
	}
	w.add("kept_files > 0 AND followed_by IS NULL")
	all, err := sqldb.All(r, func(h *Holding) []any {
		h.Kept = true
		return []any{sqldb.AsJSON(&h.Namespace), &h.Count, &h.Bytes}
	}, "SELECT namespace, COUNT(*), SUM(kept_bytes) FROM entity_deletion"+w.String()+" GROUP BY namespace", w.args...)
	for _, g := range groups {
		g.Namespace, g.Unmeasured, g.Held = g.like.Namespace, g.Count-g.measured, g.held > 0 || g.like.HeldBy != nil
		switch {
		case g.Held || !g.like.PurgeData:
			g.FreedAt = time.Time{}
		case g.like.State == Purging || g.FreedAt.Before(l.now()):
			g.FreedAt = l.now()
		}
		all = append(all, g.Holding)
	}
	return all, err
}
