package ledger

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// An Interval is one step of the ledger's recent past.
type Interval struct {
	End time.Time
	// Deletions counts those made in the interval.
	Deletions int64
	// Backlog is [Status.Backlog] at the end of the interval, less the overdue
	// deletions that have since been restored, held or given a later deadline.
	Backlog int64
}

// Activity returns the n intervals that end now, oldest first. It counts the deletions that the caller may read.
func (l *Ledger) Activity(ctx context.Context, step time.Duration, n int) ([]Interval, error) {
	r, now := l.db.Read(ctx), l.now()
	start := now.Add(-time.Duration(n) * step)
	intervals := make([]Interval, n)
	for i := range intervals {
		intervals[i].End = start.Add(time.Duration(i+1) * step)
	}
	// The engines disagree on division, and agree on the remainder.
	floor := func(column string) string {
		return fmt.Sprintf("%[1]s - (%[1]s - %[2]d) %% %[3]d", column, start.UnixMicro(), step.Microseconds())
	}

	type bucket struct {
		start time.Time
		count int64
	}
	w, err := l.where(ctx, Filter{Since: start})
	if err != nil {
		return nil, err
	}
	buckets, err := sqldb.All(r, func(b *bucket) []any { return []any{&b.start, &b.count} },
		"SELECT "+floor("deleted_at")+" AS bucket, COUNT(*) FROM entity_deletion"+w.String()+" GROUP BY bucket", w.args...)
	if err != nil {
		return nil, err
	}
	for _, b := range buckets {
		intervals[min(int(b.start.Sub(start)/step), n-1)].Deletions += b.count
	}

	var open, ended where
	open.add(inBacklog, now)
	// Most purges start and end within one interval, and are not even read.
	ended.add("d.deletion_id IN (SELECT deletion_id FROM entity_deletion_audit WHERE event_id >= ? AND event_type = ?)", firstIDAt(start), EventPurged)
	ended.add(floor("d.ended_at") + " >= " + dueAt)
	for _, w := range []where{open, ended} {
		if err := l.readable(ctx, &w, "d."); err != nil {
			return nil, err
		}
		waits, err := sqldb.All(r, (*wait).fields, selectWaits+w.String(), w.args...)
		if err != nil {
			return nil, err
		}
		for _, wait := range waits {
			from := slices.MaxFunc([]time.Time{wait.due, wait.unheld, wait.emptied}, time.Time.Compare)
			for i, interval := range intervals {
				if !from.After(interval.End) && (wait.ended.IsZero() || wait.ended.After(interval.End)) {
					intervals[i].Backlog++
				}
			}
		}
	}
	return intervals, nil
}

// A wait is a deletion's time in the backlog. It begins once the purge is due,
// the last hold has ended, and so has the last deletion inside.
type wait struct{ due, unheld, emptied, ended time.Time }

const selectWaits = "SELECT " + dueAt + `,
	(SELECT MAX(a.occurred_at) FROM entity_deletion_audit a WHERE a.deletion_id = d.deletion_id AND a.event_type = 'UNHELD'),
	(SELECT MAX(c.ended_at) FROM entity_deletion c WHERE c.parent_id = d.entity_id),
	d.ended_at FROM entity_deletion d`

func (w *wait) fields() []any { return []any{&w.due, &w.unheld, &w.emptied, &w.ended} }
