package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

const (
	// quiet is the least time between two looks at a table. If the second finds nothing gone, the deleting has stopped.
	quiet = time.Second
	// maxDeleting is how long files are brought back while a client goes on deleting them.
	maxDeleting = 15 * time.Second
)

// ErrStillDeleting is the kind of error for a table whose files go as fast as they come back.
var ErrStillDeleting = problem.Conflict.Narrow("still deleting")

// Recovery returns what brings back a table's deleted files or, with dryRun, finds out that it could.
func (c *Catalog) Recovery(tableID string, dryRun bool) *storage.Recovery {
	return &storage.Recovery{Owner: tableID, DryRun: dryRun, Others: func(ctx context.Context, files []storage.Location) ([]string, error) {
		return c.index.Holders(c.db.Read(ctx), files, tableID)
	}}
}

// UntilWhole calls look, with a warehouse that brings missing files back, until a call has found nothing to bring back.
// It returns how many files came back.
func (c *Catalog) UntilWhole(ctx context.Context, r *storage.Recovery, name string, look func(*storage.Warehouse) error) (files int64, err error) {
	var giveUp time.Time
	for {
		start := time.Now()
		_, before := r.Count()
		err := look(c.files.Recovering(r))
		files, times := r.Count()
		switch {
		case err != nil || r.DryRun || times == before:
			return files, err
		case giveUp.IsZero():
			giveUp = time.Now().Add(maxDeleting)
		case time.Now().After(giveUp):
			return files, ErrStillDeleting.Errorf("%s is not whole: %s brought back, but a client is still deleting them; stop that job or wait for it, and try again",
				name, countFiles(files, "was", "were"))
		}
		select {
		case <-ctx.Done():
			return files, ctx.Err()
		case <-time.After(time.Until(start.Add(quiet))):
		}
	}
}

func countFiles(n int64, one, many string) string {
	if n == 1 {
		return "1 file " + one
	}
	return fmt.Sprintf("%d files %s", n, many)
}

// Verify refuses the restore of a table whose current snapshot lacks files that cannot be brought back.
func (c tableData) Verify(ctx context.Context, r ledger.Record) error {
	recovery := c.Recovery(r.EntityID, true)
	err := verifyDropped(ctx, c.files.Recovering(recovery), r)
	if n, _ := recovery.Count(); err == nil && n > 0 {
		return ledger.ErrWillRecover.Errorf("a client has deleted %s, which the restore will bring back", ledger.Counted(n, "file"))
	}
	return err
}

// Recover implements [ledger.Recoverer].
func (c tableData) Recover(ctx context.Context, r ledger.Record) (int64, error) {
	d, err := detailsOf(r)
	if err != nil {
		return 0, err
	}
	var verdict error
	recovery := c.Recovery(r.EntityID, false)
	files, err := c.UntilWhole(ctx, recovery, r.Dotted(), func(w *storage.Warehouse) error {
		verdict = verifyDropped(ctx, w, r)
		if n, _ := recovery.Count(); n == 0 {
			return nil
		}
		// Whoever deleted these has not spared the older snapshots.
		_, err := tablefiles.VerifyAll(ctx, w, storage.Location(d.MetadataFile))
		return err
	})
	if files > 0 { // If a purge has won meanwhile, what came back must not outlast it.
		err = cmp.Or(err, c.db.Update(context.WithoutCancel(ctx), func(tx *sqldb.Tx) error {
			c.ledger.RecheckKept(tx, r.ID, time.Minute)
			return nil
		}))
	}
	return files, cmp.Or(err, verdict)
}

func verifyDropped(ctx context.Context, w *storage.Warehouse, r ledger.Record) error {
	d, err := detailsOf(r)
	if err != nil {
		return err
	}
	file, err := storage.Parse(d.MetadataFile)
	if err != nil {
		return err
	}
	missing, err := tablefiles.Verify(ctx, w, file)
	switch {
	case err != nil:
		return err
	case missing.Count > 0:
		return problem.Conflict.Errorf("%s would not come back whole: %s. Reprieve has no copy of %s. Put back what is missing, or force the restore",
			r.Dotted(), missing.Describe(), strings.Join(missing.Examples, ", "))
	case missing.Unchecked > 0:
		return ledger.ErrUnverified.Errorf("%d of its files could not be looked at: they are encrypted, behind a symlink, or outside the warehouse and every --allow-location",
			missing.Unchecked)
	}
	return nil
}

// A Repaired table is one that lacked files.
type Repaired struct {
	ledger.Path
	// Recovered counts the files that came back, or in a dry run would.
	Recovered int64 `json:"recovered_files"`
	// MissingCount counts those that cannot, and Missing names up to [tablefiles.MaxListed] of them.
	MissingCount int64    `json:"missing_count"`
	Missing      []string `json:"missing"`
	// Unchecked counts the files that are encrypted, behind a symlink or outside every root.
	Unchecked int64 `json:"unchecked"`
	// Error is why the repair could not finish.
	Error string `json:"error,omitempty"`
}

// A RepairReport lists the tables that were not found whole.
type RepairReport struct {
	Checked int        `json:"tables_checked"`
	Tables  []Repaired `json:"tables"`
	DryRun  bool       `json:"dry_run"`
}

// Whole reports whether every table now has all its files, or in a dry run would.
func (r RepairReport) Whole() bool {
	return !slices.ContainsFunc(r.Tables, func(t Repaired) bool { return t.MissingCount > 0 || t.Error != "" })
}

// Repair brings back what clients have deleted from live tables, in any of their snapshots.
func (c *Catalog) Repair(ctx context.Context, target Target, dryRun bool) (RepairReport, error) {
	tables, err := c.tablesOf(ctx, access.Write, target)
	if err != nil {
		return RepairReport{}, err
	}
	report := RepairReport{Checked: len(tables), Tables: make([]Repaired, len(tables)), DryRun: dryRun}
	var g errgroup.Group
	g.SetLimit(8)
	for i, t := range tables {
		g.Go(func() (err error) {
			if report.Tables[i], err = c.repair(ctx, t, dryRun); err != nil && (errors.Is(err, ErrStillDeleting) || len(tables) > 1) {
				report.Tables[i].Error, err = err.Error(), nil
			}
			return err
		})
	}
	err = g.Wait()
	report.Tables = slices.DeleteFunc(report.Tables, func(t Repaired) bool { return t.Recovered+t.MissingCount+t.Unchecked == 0 && t.Error == "" })
	return report, err
}

func (c *Catalog) repair(ctx context.Context, t row, dryRun bool) (done Repaired, err error) {
	var missing tablefiles.Missing
	done.Path = t.path
	done.Recovered, err = c.UntilWhole(ctx, c.Recovery(t.id, dryRun), t.path.Dotted(), func(w *storage.Warehouse) error {
		if missing, err = tablefiles.VerifyAll(ctx, w, storage.Location(t.MetadataFile)); err != nil || missing.Count == 0 {
			return err
		}
		// A commit may have come meanwhile, and what it expired may rightly be gone.
		now, err := findTable(c.db.Read(ctx), t.kind, t.path)
		if err == nil && now.id == t.id && now.MetadataFile != t.MetadataFile {
			t = now
			missing, err = tablefiles.VerifyAll(ctx, w, storage.Location(t.MetadataFile))
		}
		if err == nil && slices.Contains(missing.Examples, t.MetadataFile) {
			done.Error, err = c.salvage(ctx, w, t)
		}
		return err
	})
	done.MissingCount, done.Missing, done.Unchecked = missing.Count, append([]string{}, missing.Examples...), missing.Unchecked
	if done.Recovered > 0 && !dryRun {
		c.log.InfoContext(ctx, "deleted files were brought back", "actor", ledger.CallerOf(ctx).Actor, "table", t.path.Dotted(), "files", done.Recovered)
		err = cmp.Or(err, c.index.Reread(ctx, t.id)) // They may have come from another table's copies.
	}
	return done, err
}

// A client may begin to delete only after its table has been restored or rewound. So the
// table is repaired again at growing intervals, for about an hour.
const (
	watchChore = "repair"
	firstWatch = 3 * time.Second
	watchRuns  = 7
	watchFor   = time.Hour
)

// Watch has a table repaired in the background for a while.
func (c *Catalog) Watch(tx *sqldb.Tx, tableID string) {
	c.ledger.Schedule(tx, watchChore, tableID, "", c.ledger.Now().Add(firstWatch))
}

func (c *Catalog) watch(ctx context.Context, tableID string, run int64) (again time.Duration) {
	t, live, err := sqldb.One(c.db.Read(ctx), (*listedTable).fields, selectListed+" t.table_id = ? AND t.deletion_id IS NULL", tableID)
	if err == nil && !live {
		return 0
	}
	if file, bad := storage.Parse(t.MetadataFile); err == nil && bad == nil && !file.IsLocal() {
		if live, err = c.files.Versioned(ctx, file); err == nil && !live {
			return 0
		}
	}
	if err == nil {
		_, err = c.repair(ctx, t.row, false)
	}
	if err != nil && ctx.Err() == nil {
		c.log.WarnContext(ctx, "cannot repair a table that was restored or rewound", "table", t.path.Dotted(), "error", err)
	}
	if run >= watchRuns {
		return 0
	}
	return firstWatch * time.Duration(math.Pow(3, float64(run)))
}
