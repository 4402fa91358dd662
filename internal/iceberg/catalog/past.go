package catalog

import (
	"context"
	"errors"
	"slices"

	"github.com/reprieve-project/reprieve/internal/iceberg/fileindex"
	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// A past is a table with the commits that have taken snapshots out of it.
type past struct {
	standing
	history.Reach
}

// pastOf reads the table before its history, so that a snapshot which expires meanwhile is in one or both.
func (c *Catalog) pastOf(r sqldb.Reader, tableID string) (p past, err error) {
	if p.standing, err = c.standingOf(r, tableID); err != nil || p.state() != claimUsed {
		return p, err
	}
	p.Reach, err = c.history.Reach(r, tableID)
	return p, err
}

// divide returns what the table needs, and what has ended after the version since. A removal has ended
// only once its window is closed, which no rewind can then pass. A plan takes those up to a version for closed.
func (p past) divide(since, asIfClosed int64) (needed, ended tablefiles.Reach) {
	needed.MetadataFile = p.metadataFile
	for _, removal := range slices.Concat(p.Ended, p.Open) {
		into := &needed
		if removal.ExpiresAt.IsZero() || removal.Version <= asIfClosed {
			if into = &ended; removal.Version <= since {
				continue
			}
		}
		into.Earlier.Snapshots = append(into.Earlier.Snapshots, removal.Removed.Snapshots...)
		into.Earlier.Statistics = append(into.Earlier.Statistics, removal.Removed.Statistics...)
		if removal.Unknown {
			into.EarlierFiles = append(into.EarlierFiles, removal.MetadataFile)
		}
	}
	return needed, ended
}

// lastEnded returns the version of the latest removal whose window has ended, or 0. If that has been forgotten, it may be a later one.
func (p past) lastEnded() int64 {
	if len(p.Ended) == 0 {
		return p.Forgotten
	}
	return max(p.Ended[len(p.Ended)-1].Version, p.Forgotten)
}

// A reckoning finds the files that only a table's past names, and lets go of the table's hold on them.
type reckoning struct {
	*purge
	// since is the version after which removals are read, and withLog adds every earlier metadata file.
	since   int64
	withLog bool

	metadataFile string // the one that census is of
	census       *tablefiles.Census
	copies       *storage.Copies // those that nothing needs
	release      fileindex.Release
}

func (c *Catalog) reckon(ctx context.Context, tableID string, since int64, withLog bool) (k *reckoning, err error) {
	p := &purge{keepers: c.newKeepers(tableID)}
	if p.folders, err = c.foldersOf(c.db.Read(ctx), tableID); err != nil {
		return nil, err
	}
	return &reckoning{purge: p, since: since, withLog: withLog}, nil
}

// count takes the census. It fails with errLeft if the table is no longer live or restorable.
func (k *reckoning) count(ctx context.Context, asIfClosed int64) (err error) {
	// A copy that is made after this listing stays, whatever the census misses.
	if k.copies, err = k.files.ListCopies(ctx, k.tableID); err != nil {
		return err
	}
	p, err := k.pastOf(k.db.Read(ctx), k.tableID)
	if err != nil {
		return err
	}
	if p.state() != claimUsed || p.dropped.State == ledger.Purging {
		return errLeft
	}
	needed, ended := p.divide(k.since, asIfClosed)
	if k.metadataFile = p.metadataFile; k.withLog {
		ended.MetadataFile = p.metadataFile
	}
	k.census, err = tablefiles.TakeCensus(ctx, k.files.Recovering(k.Recovery(k.tableID, true)), k.pace, needed, ended, func(ref tablefiles.Reference) {
		if !ref.Logged {
			k.copies.Spare(ref.Location)
		}
	})
	return err
}

var errLeft = errors.New("the table has left the catalog")

// beginRelease is count for one who goes on to [reckoning.letGo].
func (k *reckoning) beginRelease(ctx context.Context) (err error) {
	if k.release, err = k.index.BeginRelease(ctx, k.tableID); err != nil {
		return err
	}
	return k.count(ctx, 0)
}

// changed reports whether the table has had a commit since the census.
func (k *reckoning) changed(ctx context.Context) (bool, error) {
	file, err := sqldb.Value[string](k.db.Read(ctx), "SELECT metadata_location FROM table_meta WHERE table_id = ?", k.tableID)
	return file != k.metadataFile, err
}

// letGo removes the safety copies and the references that the table no longer needs.
func (k *reckoning) letGo(ctx context.Context) error {
	if err := k.partWith(ctx, k.copies, k.census.Expired); err != nil {
		return err
	}
	if err := k.copies.Remove(ctx, false); err != nil {
		return err
	}
	erased, err := k.release.Erase(ctx, k.census.Needs)
	if err == nil && erased {
		err = k.db.Update(ctx, func(tx *sqldb.Tx) error {
			k.wakeWaiting(tx, k.tableID)
			return nil
		})
	}
	if err != nil {
		return err
	}
	// A commit may have added an expired file again, and found its copy still there.
	changed, err := k.changed(ctx)
	if n, _ := k.copies.Total(); changed && n > 0 {
		err = k.index.Reread(ctx, k.tableID)
	}
	return err
}

// expiredScope returns what a purge of the expired files may touch.
func (k *reckoning) expiredScope(ctx context.Context, files []tablefiles.Reference) (tablefiles.Scope, error) {
	s, err := k.scope(ctx, true)
	s.Only = append([]tablefiles.Reference{}, files...)
	return s, err
}
