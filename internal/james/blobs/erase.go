package blobs

import (
	"context"
	"errors"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// A Fate is what [Erase] did with a blob. One that has to wait for a collection has none.
type Fate struct {
	// Shared says that something still refers to it. Otherwise it is gone, and had Size bytes.
	Shared bool
	Size   int64
}

// Erase removes those of some blobs that nothing refers to and that were last
// written before a cutoff, without waiting for their generation to pass.
//
// Generations exist because a delivery may store the same content again while its
// blob is being removed. Only Cassandra can remove just the write that was seen,
// so in any other store, and where references may be unknown, Erase removes nothing.
func Erase(ctx context.Context, s *keyspace.Session, store Store, ids []string, cutoff time.Time) (map[string]Fate, error) {
	fates := map[string]Fate{}
	if store == nil || !store.guarded() || s.Layout.Table("blobs") == nil || len(ids) == 0 {
		return fates, nil
	}
	if err := refuseUnknownSources(ctx, s, nil); errors.Is(err, problem.Conflict) {
		return fates, nil
	} else if err != nil {
		return fates, err
	}
	wanted := make(map[string]bool, len(ids))
	for _, id := range ids {
		wanted[id] = true
	}
	err := references(ctx, s.Scanner(len(sources(s.Layout)), nil), func(id string, _ bool) error {
		if wanted[id] {
			fates[id] = Fate{Shared: true}
		}
		return nil
	})
	for _, id := range ids {
		if err == nil && !fates[id].Shared {
			err = erase(ctx, s, store, id, cutoff, fates)
		}
	}
	return fates, err
}

func erase(ctx context.Context, s *keyspace.Session, store Store, id string, cutoff time.Time, fates map[string]Fate) error {
	// A blob that is not found is in another store than the one that was named, or has gone before.
	b, found, err := store.stat(ctx, s, id)
	if err != nil || !found || b.written.After(cutoff) {
		return err
	}
	if gone, err := store.remove(ctx, s, b, cutoff); err != nil || !gone {
		return err
	}
	fates[id] = Fate{Size: b.size}
	if s.Layout.Table(cache) == nil {
		return nil
	}
	return s.Exec(ctx, keyspace.CQL("DELETE FROM "+cache+" WHERE id = ?", id))
}
