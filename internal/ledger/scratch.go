package ledger

import (
	"context"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// itemsAtOnce is how many items one statement writes or reads.
const itemsAtOnce = 500

// An Item is something that a deletion's jobs must remember across a crash. Key
// is printable ASCII of up to 255 bytes, and Value is UTF-8 with no NUL.
type Item struct{ Key, Value string }

// Scratch reads a deletion's items. They are removed when the deletion ends.
type Scratch struct {
	db *sqldb.DB
	id ID
}

// Scratch returns the items of a deletion. Only its [Job] can change them.
func (l *Ledger) Scratch(id ID) Scratch { return Scratch{l.db, id} }

// Load returns an item's value, and whether there is one.
func (s Scratch) Load(ctx context.Context, key string) (string, bool, error) {
	return sqldb.One(s.db.Read(ctx), func(v *string) []any { return []any{v} },
		"SELECT item_value FROM deletion_scratch WHERE deletion_id = ? AND item_key = ?", s.id, key)
}

// Each calls visit with the items whose keys start with prefix, a page at a
// time in the order of their keys. No query is open during a call.
func (s Scratch) Each(ctx context.Context, prefix string, visit func([]Item) error) error {
	for from := prefix; ; {
		items, err := sqldb.All(s.db.Read(ctx), func(i *Item) []any { return []any{&i.Key, &i.Value} },
			`SELECT item_key, item_value FROM deletion_scratch WHERE deletion_id = ? AND item_key >= ? AND item_key < ?
			ORDER BY deletion_id, item_key LIMIT 500`, s.id, from, prefix+"\x7f")
		if err != nil || len(items) == 0 {
			return err
		}
		from = items[len(items)-1].Key + "\x01"
		if err := visit(items); err != nil || len(items) < itemsAtOnce {
			return err
		}
	}
}

// insertItems keeps the last of the items that share a key.
func insertItems(tx *sqldb.Tx, id ID, items []Item) {
	items = slices.Clone(items)
	slices.Reverse(items)
	slices.SortStableFunc(items, func(a, b Item) int { return strings.Compare(a.Key, b.Key) })
	items = slices.CompactFunc(items, func(a, b Item) bool { return a.Key == b.Key })
	for some := range slices.Chunk(items, itemsAtOnce) {
		var args []any
		for _, item := range some {
			args = append(args, id, item.Key, item.Value)
		}
		tx.Exec("INSERT INTO deletion_scratch (deletion_id, item_key, item_value) VALUES "+sqldb.Tuples(len(some), 3), args...)
	}
}

func deleteItems(tx *sqldb.Tx, id ID, keys []string) {
	for some := range slices.Chunk(keys, itemsAtOnce) {
		args := []any{id}
		for _, key := range some {
			args = append(args, key)
		}
		tx.Exec("DELETE FROM deletion_scratch WHERE deletion_id = ? AND item_key IN ("+sqldb.Params(len(some))+")", args...)
	}
}
