package journal

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

const (
	checkpointEvery = time.Second
	// takeOver is the age at which another process's batch is replayed. If that process was only slow, its files get the bytes that they have.
	takeOver = 15 * time.Second
	// remember is how long after its sync a batch may still gain a row, from a slow transaction. A later one is replayed.
	remember = time.Minute
)

// Run makes checkpoints until ctx ends, and then a last one.
func (j *Journal) Run(ctx context.Context) {
	for tick := time.Tick(checkpointEvery); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-tick:
			if err := j.Checkpoint(ctx); ctx.Err() == nil {
				j.report(err)
			}
		}
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	_ = j.Checkpoint(last) // else the next start replays the batch
}

func (j *Journal) report(err error) {
	if err != nil {
		err = fmt.Errorf("recent metadata files may not be on the warehouse's disk yet. The database keeps them, and the server keeps trying: %w", err)
	}
	j.ledger.Report("storage", "metadata journal", err)
}

// Recover replays every batch. Call it before anything reads a metadata file. If it fails, the checkpoints go on trying.
func (j *Journal) Recover(ctx context.Context) { j.report(j.checkpoint(ctx, 0)) }

// Checkpoint syncs the files that this process has written, and replays the batches that nobody has synced.
func (j *Journal) Checkpoint(ctx context.Context) error { return j.checkpoint(ctx, takeOver) }

func (j *Journal) checkpoint(ctx context.Context, abandonedAfter time.Duration) (failure error) {
	j.checkpointing.Lock()
	defer j.checkpointing.Unlock()
	j.syncOpen(ctx)
	type stored struct {
		id   string
		last time.Time
	}
	batches, err := sqldb.All(j.db.Read(ctx), func(b *stored) []any { return []any{&b.id, &b.last} },
		"SELECT batch_id, MAX(written_at) FROM metadata_journal GROUP BY batch_id")
	if err != nil {
		return err
	}
	for _, b := range batches {
		switch end, own := j.ended[b.id]; {
		case end.synced:
			err = j.db.Update(ctx, func(tx *sqldb.Tx) error {
				tx.Exec("DELETE FROM metadata_journal WHERE batch_id = ? AND replaying IS NULL", b.id)
				return nil
			})
		// A machine that has just started may have its clock wrong either way.
		case own || j.ledger.Now().Sub(b.last).Abs() >= abandonedAfter:
			err = j.replay(ctx, b.id)
		}
		failure = cmp.Or(failure, err)
	}
	maps.DeleteFunc(j.ended, func(_ string, end ending) bool { return time.Since(end.at) > remember })
	return failure
}

// syncOpen ends the open batch. If its sync fails, its replay says what is wrong with the disk.
func (j *Journal) syncOpen(ctx context.Context) {
	j.mu.Lock()
	b := j.open
	j.open = nil
	j.mu.Unlock()
	if b != nil {
		b.writers.Wait()
		synced := b.Sync(context.WithoutCancel(ctx)) == nil
		j.ended[b.id] = ending{time.Now(), synced}
	}
}

// replay writes the files of a batch again, and removes their rows. One file's failure does not stop the others.
func (j *Journal) replay(ctx context.Context, batchID string) error {
	// Written into the folder under a disk that is not mounted yet, the files would be lost.
	if err := j.tables.CheckWarehouse(ctx); err != nil {
		return err
	}
	// From here on the batch's writer leaves the rows, so no purge comes before a file is written again.
	err := j.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.Exec("UPDATE metadata_journal SET replaying = 1 WHERE batch_id = ?", batchID)
		return nil
	})
	if err != nil {
		return err
	}
	rows, err := sqldb.All(j.db.Read(ctx), func(r *row) []any { return []any{&r.entryID, &r.tableID} },
		"SELECT entry_id, table_id FROM metadata_journal WHERE batch_id = ? AND replaying = 1", batchID)
	if err != nil {
		return err
	}
	var g errgroup.Group
	g.SetLimit(8)
	for i := range rows {
		g.Go(func() error {
			err := j.rewrite(ctx, batchID, rows[i].entryID)
			rows[i].failed = err != nil
			return err
		})
	}
	failure := g.Wait()
	return cmp.Or(j.remove(ctx, batchID, slices.DeleteFunc(rows, func(r row) bool { return r.failed })), failure)
}

type row struct {
	entryID, tableID string
	failed           bool
}

func (j *Journal) rewrite(ctx context.Context, batchID, entryID string) error {
	type file struct {
		at      storage.Location
		content string
	}
	f, found, err := sqldb.One(j.db.Read(ctx), func(f *file) []any { return []any{&f.at, &f.content} },
		"SELECT location, content FROM metadata_journal WHERE batch_id = ? AND entry_id = ?", batchID, entryID)
	if !found { // Another replay has been quicker.
		return err
	}
	return j.files.Rewrite(ctx, f.at, []byte(f.content))
}

func (j *Journal) remove(ctx context.Context, batchID string, rewritten []row) error {
	tableIDs := make([]string, len(rewritten))
	for i, r := range rewritten {
		tableIDs[i] = r.tableID
	}
	if err := j.tables.Rewritten(ctx, tableIDs); err != nil {
		return err
	}
	return j.db.Update(ctx, func(tx *sqldb.Tx) error {
		for _, r := range rewritten {
			tx.Exec("DELETE FROM metadata_journal WHERE batch_id = ? AND entry_id = ?", batchID, r.entryID)
		}
		return nil
	})
}
