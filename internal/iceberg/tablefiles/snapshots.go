package tablefiles

import (
	"context"
	"slices"
	"sync"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// VerifySnapshots is [Verify] for any snapshots of the table at a location, which no metadata file need list.
func VerifySnapshots(ctx context.Context, w *storage.Warehouse, location string, snapshots []metadata.SnapshotFiles) (Missing, error) {
	l := &verifier{w: w, seen: map[key]bool{}}
	l.listing = sync.OnceValues(func() (map[key]bool, error) { return l.list(ctx, location) })
	k := &walk{w: w, found: l.found, unread: l.unread}
	var next frontier
	for _, s := range snapshots {
		if err := k.snapshot(ctx, s, false, &next); err != nil {
			return Missing{}, err
		}
	}
	if err := k.descend(ctx, &next); err != nil {
		return Missing{}, err
	}
	slices.Sort(l.missing.Examples)
	return l.missing, nil
}
