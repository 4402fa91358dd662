package fileindex

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// fewReferences is the most that a table leaves to a recording, which keeps its transaction short.
const fewReferences = 10

// A recording is references on their way into the index, by table. Those of many small commits share a transaction.
type recording struct {
	mu      sync.Mutex
	byTable map[string][]tablefiles.Reference
}

func (r *recording) add(tableID string, refs []tablefiles.Reference) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(refs) > 0 {
		r.byTable[tableID] = refs
	}
}

// record adds up to [atOnce] references of one table.
func (x *Index) record(ctx context.Context, tableID string, refs []tablefiles.Reference) error {
	if len(refs) == 0 {
		return nil
	}
	return x.recordAll(ctx, map[string][]tablefiles.Reference{tableID: refs})
}

// recordAll adds up to [atOnce] references of each table. It leaves out a table that has been removed meanwhile.
func (x *Index) recordAll(ctx context.Context, byTable map[string][]tablefiles.Reference) error {
	if len(byTable) == 0 {
		return nil
	}
	return x.db.Update(ctx, func(tx *sqldb.Tx) error {
		var ids, rows []any
		for _, id := range slices.Sorted(maps.Keys(byTable)) {
			// The lock keeps two workers from adding the same row.
			tx.Exec("UPDATE indexed_table SET retry_at = retry_at WHERE table_id = ?", id)
			ids = append(ids, id)
		}
		tables, err := sqldb.All(tx, func(t *generation) []any { return []any{&t.tableID, &t.number} },
			"SELECT table_id, generation FROM indexed_table WHERE table_id IN ("+sqldb.Params(len(ids))+")", ids...)
		if err != nil {
			return err
		}
		for _, t := range tables {
			unknown, err := t.renew(tx, byTable[t.tableID])
			if err != nil {
				return err
			}
			rows = append(rows, unknown...)
		}
		for some := range slices.Chunk(rows, 4*atOnce) {
			tx.Exec("INSERT INTO file_reference (location, table_id, kind, generation) VALUES "+sqldb.Tuples(len(some)/4, 4), some...)
		}
		if len(rows) > 0 {
			x.ledger.Changed(tx) // A database that forgot this would let the files be purged.
		}
		return nil
	})
}

// A generation is that of the references that a table records now. See [Index.BeginRelease].
type generation struct {
	tableID string
	number  int64
}

// renew brings the references that are known already into the generation, and returns the rows for the others.
func (g generation) renew(tx *sqldb.Tx, refs []tablefiles.Reference) (rows []any, err error) {
	kinds := map[string]tablefiles.Kind{}
	for _, ref := range refs {
		kinds[keyOf(ref.Location)] = ref.Kind
	}
	args, these := []any{g.tableID}, " table_id = ? AND location IN ("+sqldb.Params(len(kinds))+")"
	for key := range kinds {
		args = append(args, key)
	}
	if g.number > 0 {
		tx.Exec("UPDATE file_reference SET generation = ? WHERE generation < ? AND"+these, append([]any{g.number, g.number}, args...)...)
	}
	known, err := sqldb.Values[string](tx, "SELECT location FROM file_reference WHERE"+these, args...)
	for _, key := range known {
		delete(kinds, key)
	}
	for _, key := range slices.Sorted(maps.Keys(kinds)) {
		rows = append(rows, key, g.tableID, kinds[key], g.number)
	}
	return rows, err
}
