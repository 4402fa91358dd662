package ledger

import (
	"context"
	"slices"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// Paths returns where the entities of some events were, as far as their records
// still tell. The events themselves name nothing, since they cannot be erased.
func (l *Ledger) Paths(ctx context.Context, events []Event) (map[ID]Path, error) {
	paths := map[ID]Path{}
	for some := range slices.Chunk(events, 200) {
		ids := make([]any, len(some))
		for i, e := range some {
			ids[i] = e.DeletionID
		}
		records, err := sqldb.All(l.db.Read(ctx), func(r *Record) []any { return []any{&r.ID, sqldb.AsJSON(&r.Namespace), &r.Name} },
			"SELECT deletion_id, namespace, name FROM entity_deletion WHERE erased = 0 AND deletion_id IN ("+sqldb.Params(len(ids))+")", ids...)
		if err != nil {
			return nil, err
		}
		for _, r := range records {
			paths[r.ID] = r.Path
		}
	}
	return paths, nil
}
