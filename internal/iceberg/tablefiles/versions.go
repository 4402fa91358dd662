package tablefiles

import (
	"context"
	"slices"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// VersionUnit counts the deleted keys of a bucket that still have old versions or delete markers.
const VersionUnit ledger.Unit = "versions"

const keptVersioned = "the bucket is versioned: they stay until a lifecycle rule expires them, or purge --files on a server with --purge-versions"

// OldVersions is a second purge of a table, of the versions that its deleted files have left in a bucket.
type OldVersions struct {
	// Scope has only the folders that are in versioned buckets.
	Scope
	// Remove says that they go. Otherwise they are only counted.
	Remove bool
}

// Plan returns receipt with the versions that would be removed or kept. With present, the table's present files would be deleted first.
func (v OldVersions) Plan(ctx context.Context, w *storage.Warehouse, present bool, receipt ledger.Receipt) (ledger.Receipt, error) {
	found, err := Plan(ctx, w.OldVersions(present), v.Scope)
	if !v.Remove && storage.Denied(err) {
		receipt.Note("The server may not list old versions (s3:ListBucketVersions). If the bucket is versioned, they remain.")
		return receipt, nil
	}
	return v.add(receipt, found), err
}

// Purge returns receipt with the versions that it has removed or kept. progress is as for [Purge].
func (v OldVersions) Purge(ctx context.Context, w *storage.Warehouse, receipt ledger.Receipt, progress func(ledger.Receipt) error) (ledger.Receipt, error) {
	if !v.Remove {
		return v.Plan(ctx, w, false, receipt)
	}
	if log := v.Log; log != nil {
		v.Log = func(ctx context.Context, files []Removed) error {
			for i := range files {
				files[i].What = "old version of a " + files[i].What
			}
			return log(ctx, files)
		}
	}
	found, err := Purge(ctx, w.OldVersions(false), v.Scope, ledger.Receipt{}, func(sofar ledger.Receipt) error { return progress(v.add(receipt, sofar)) })
	return v.add(receipt, found), err
}

func (v OldVersions) add(to, found ledger.Receipt) ledger.Receipt {
	to.Removed, to.Kept = slices.Clone(to.Removed), slices.Clone(to.Kept)
	versions := func(t ledger.Tally) ledger.Tally {
		t.What, t.Unit = "old versions of "+t.What, VersionUnit
		return t
	}
	for _, t := range found.Removed {
		if v.Remove {
			to.Remove(versions(t))
		} else {
			to.Keep(versions(t), keptVersioned, "")
		}
	}
	for _, k := range found.Kept {
		// The first purge has told of the files elsewhere, and of other people's.
		if k.Reason != keptOutside && k.Reason != keptForeign && !slices.ContainsFunc(to.Kept, func(old ledger.Kept) bool { return old.Tally == k.Tally }) {
			to.Keep(versions(k.Tally), k.Reason, "")
		}
	}
	return to
}
