package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// reportDays is for how long a report is kept. The audit trail has each restore for good.
const reportDays = 30

// A Result is what became of one deletion in a restore of many.
type Result struct {
	DeletionID ID
	Outcome    string
	Note       string

	actor string
}

// SaveReport stores the results of a restore of many, and returns the report's id.
func (l *Ledger) SaveReport(ctx context.Context, results []Result) (string, error) {
	id, now := l.newID()
	return id, l.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.Exec("DELETE FROM restore_report WHERE report_id < ?", firstIDAt(now.Add(-reportDays*24*time.Hour)))
		ordinal := 0
		for batch := range slices.Chunk(results, 100) {
			var args []any
			for _, r := range batch {
				ordinal++
				args = append(args, id, ordinal, r.DeletionID, r.Outcome, sqldb.Null(storable(r.Note)), CallerOf(ctx).Actor)
			}
			tx.Exec("INSERT INTO restore_report (report_id, ordinal, deletion_id, outcome, note, actor) VALUES "+sqldb.Tuples(len(batch), 6), args...)
		}
		return nil
	})
}

// ReadReport returns the results in a report whose deletions the caller may see, with those deletions as they are now.
func (l *Ledger) ReadReport(ctx context.Context, typed string) (results []Result, records map[ID]Record, err error) {
	id, _ := ParseID(typed)
	results, err = sqldb.All(l.db.Read(ctx), func(r *Result) []any { return []any{&r.DeletionID, &r.Outcome, &r.Note, &r.actor} },
		"SELECT deletion_id, outcome, note, actor FROM restore_report WHERE report_id = ? ORDER BY report_id, ordinal", id)
	if err != nil {
		return nil, nil, err
	}
	by := l.Caller(ctx)
	for i := range results {
		if r := &results[i]; r.Note != "" && r.actor != by.Actor && !by.May(access.Read, access.Catalog) {
			r.Note = "ask " + r.actor + " for the note, which may have a name outside your grants"
		}
	}
	records = map[ID]Record{}
	for batch := range slices.Chunk(results, 200) {
		var f Filter
		for _, r := range batch {
			f.IDs = append(f.IDs, r.DeletionID)
		}
		for r, err := range l.All(ctx, f) {
			if err != nil {
				return nil, nil, err
			}
			records[r.ID] = r
		}
	}
	if results = slices.DeleteFunc(results, func(r Result) bool { return records[r.DeletionID].ID == "" }); len(results) == 0 {
		return nil, nil, problem.NotFound.Errorf("there is no report %.40q: a report is kept for %d days, and the audit trail has each restore for good", typed, reportDays)
	}
	return results, records, nil
}
