package ledger

import (
	"context"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// checkpointsAtOnce is how many checkpoints one statement writes or reads.
const checkpointsAtOnce = 500

// A Checkpoint is something that a deletion's jobs must remember across a crash. Key
// is printable ASCII of up to 255 bytes, and Value is UTF-8 with no NUL.
type Checkpoint struct{ Key, Value string }

// Checkpoints reads a deletion's checkpoints. They are removed when the deletion ends.
type Checkpoints struct {
	db *sqldb.DB
	id ID
}

// Checkpoints returns the checkpoints of a deletion. Only its [Job] can change them.
func (l *Ledger) Checkpoints(id ID) Checkpoints { return Checkpoints{l.db, id} }

// Load returns a checkpoint's value, and whether there is one.
func (s Checkpoints) Load(ctx context.Context, key string) (string, bool, error) {
	return sqldb.One(s.db.Read(ctx), func(v *string) []any { return []any{v} },
		"SELECT item_value FROM deletion_scratch WHERE deletion_id = ? AND item_key = ?", s.id, key)
}

// Each calls visit with the checkpoints whose keys start with prefix, a page at a
// time in the order of their keys. No query is open during a call.
func (s Checkpoints) Each(ctx context.Context, prefix string, visit func([]Checkpoint) error) error {
	for from := prefix; ; {
		checkpoints, err := sqldb.All(s.db.Read(ctx), func(i *Checkpoint) []any { return []any{&i.Key, &i.Value} },
			`SELECT item_key, item_value FROM deletion_scratch WHERE deletion_id = ? AND item_key >= ? AND item_key < ?
			ORDER BY deletion_id, item_key LIMIT 500`, s.id, from, prefix+"\x7f")
		if err != nil || len(checkpoints) == 0 {
			return err
		}
		from = checkpoints[len(checkpoints)-1].Key + "\x01"
		if err := visit(checkpoints); err != nil || len(checkpoints) < checkpointsAtOnce {
			return err
		}
	}
}

// insertCheckpoints keeps the last of the checkpoints that share a key.
func insertCheckpoints(tx *sqldb.Tx, id ID, checkpoints []Checkpoint) {
	checkpoints = slices.Clone(checkpoints)
	slices.Reverse(checkpoints)
	slices.SortStableFunc(checkpoints, func(a, b Checkpoint) int { return strings.Compare(a.Key, b.Key) })
	checkpoints = slices.CompactFunc(checkpoints, func(a, b Checkpoint) bool { return a.Key == b.Key })
	for some := range slices.Chunk(checkpoints, checkpointsAtOnce) {
		var args []any
		for _, checkpoint := range some {
			args = append(args, id, checkpoint.Key, checkpoint.Value)
		}
		tx.Exec("INSERT INTO deletion_scratch (deletion_id, item_key, item_value) VALUES "+sqldb.Tuples(len(some), 3), args...)
	}
}

func deleteCheckpoints(tx *sqldb.Tx, id ID, keys []string) {
	for some := range slices.Chunk(keys, checkpointsAtOnce) {
		args := []any{id}
		for _, key := range some {
			args = append(args, key)
		}
		tx.Exec("DELETE FROM deletion_scratch WHERE deletion_id = ? AND item_key IN ("+sqldb.Params(len(some))+")", args...)
	}
}
