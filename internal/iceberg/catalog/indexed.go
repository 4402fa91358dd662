package catalog

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/iceberg/fileindex"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// indexedTables is the catalog, as the file index sees it.
type indexedTables struct{ *Catalog }

// Needs implements [fileindex.Tables].
func (c indexedTables) Needs(ctx context.Context, tableID string) (needs fileindex.Needs, err error) {
	p, err := c.pastOf(c.db.Read(ctx), tableID)
	needs.Reach, _ = p.divide(0, 0)
	// Another catalog may use an unregistered table, and have removed the metadata file that it left with.
	needs.Abandoned = p.state() != claimUsed && p.state() != claimUnregistered
	return needs, err
}

// Copying implements [fileindex.Tables].
func (c indexedTables) Copying(ctx context.Context, tableIDs []string) (map[string]fileindex.Copying, error) {
	all := map[string]fileindex.Copying{}
	if len(tableIDs) == 0 || !c.files.HasLocalRoot() {
		return all, nil
	}
	r, args := c.db.Read(ctx), sqldb.Args(tableIDs)
	tables, err := sqldb.All(r, (*listedTable).fields, selectListed+" t.table_id IN ("+sqldb.Params(len(args))+")", args...)
	for _, t := range tables {
		if t.deletionID != "" {
			if d, err := ledger.Read(r, t.deletionID); err != nil {
				return nil, err
			} else if d.State == ledger.Purging || d.State == ledger.Purged {
				continue
			}
		}
		terms, err := c.terms(r, &t.row)
		if err != nil {
			return nil, err
		}
		if all[t.id] = fileindex.CopyOff; terms.Settings[SafetyCopies] == On {
			all[t.id] = fileindex.CopyOn
		}
	}
	return all, err
}

// Removed implements [fileindex.Tables].
func (c indexedTables) Removed(tx *sqldb.Tx, tableID string) {
	c.ledger.Schedule(tx, releaseChore, tableID, c.ledger.NewEntityID(), c.ledger.Now())
}

// RefusePurged implements [fileindex.Tables].
func (c indexedTables) RefusePurged(ctx context.Context, files []storage.Location, since time.Time) error {
	micros := max(since.UnixMicro(), 0)
	purged, err := c.claimsAbove(c.db.Read(ctx), files, "(state = ? OR state = ? AND changed_at >= ? OR emptied_at >= ?)", claimPurging, claimPurged, micros, micros)
	if err != nil {
		return err
	}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(16)
	for _, file := range files {
		if covered(purged, file) && c.files.Covers(file) {
			g.Go(func() error {
				there, err := c.files.Exists(ctx, file)
				if err == nil && !there {
					err = problem.Conflict.Errorf("the table names %s, which is missing from a location that was purged or vacuumed: write the files again", file)
				}
				return err
			})
		}
	}
	return g.Wait()
}

// Emptied implements [fileindex.Tables].
func (c indexedTables) Emptied(r sqldb.Reader, files []storage.Location, since time.Time) (bool, error) {
	emptied, err := c.claimsAbove(r, files, "emptied_at >= ?", since)
	return len(emptied) > 0, err
}

// claimsAbove returns the folders above some files that have a claim which meets a condition.
func (c *Catalog) claimsAbove(r sqldb.Reader, files []storage.Location, condition string, values ...any) (claimed []folder, err error) {
	above := map[storage.Location]bool{}
	for _, file := range files {
		for _, spelling := range c.files.Spellings(file) {
			for _, l := range spelling.Ancestors() {
				above[l] = true
			}
		}
	}
	for some := range slices.Chunk(slices.Collect(maps.Keys(above)), 500) {
		args := slices.Clone(values)
		for _, l := range some {
			args = append(args, l)
		}
		found, err := sqldb.Values[storage.Location](r, "SELECT DISTINCT location FROM location_claim WHERE "+condition+" AND location IN ("+sqldb.Params(len(some))+")", args...)
		if err != nil {
			return nil, err
		}
		for _, l := range found {
			claimed = append(claimed, folder{Folder: tablefiles.Folder{Location: c.files.Canonical(l)}})
		}
	}
	return claimed, nil
}

// includeStrays puts tables into the index that a replica of an earlier release has added since the migration.
func (c *Catalog) includeStrays(ctx context.Context) error {
	strays, err := sqldb.Values[string](c.db.Read(ctx), `SELECT DISTINCT c.table_id FROM location_claim c
		WHERE c.state IN (?, ?, ?) AND NOT EXISTS (SELECT 1 FROM indexed_table i WHERE i.table_id = c.table_id)`, claimUsed, claimKept, claimUnregistered)
	if err != nil {
		return err
	}
	return c.index.Include(ctx, strays)
}
