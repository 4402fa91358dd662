package catalog

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// commitTime is how long a change that has written its metadata file is given to reach the
// database. Until then its file looks just like that of a commit that the database has lost.
const commitTime = 3 * time.Second

// A ReconcileRequest says what to take from storage.
type ReconcileRequest struct {
	DryRun bool `json:"dry_run,omitempty"`
	// Only, unless it is nil, lists the metadata files that may be taken: those that a person was shown.
	Only []storage.Location `json:"only,omitzero"`
}

// A Reconciliation is what storage had that the database did not, and what became of each.
type Reconciliation struct {
	DryRun      bool         `json:"dry_run"`
	Differences []Difference `json:"differences"`
}

// Reconcile finds newer metadata files and unknown tables in storage, and takes those that
// need no guess. Each is taken alone, so calling it again finishes the work. It removes nothing.
func (c *Catalog) Reconcile(ctx context.Context, req ReconcileRequest) (done Reconciliation, err error) {
	s, err := c.survey(ctx)
	if err != nil {
		return done, err
	}
	settled := time.After(commitTime)
	done.DryRun = req.DryRun
	if done.Differences, err = s.differences(ctx); err != nil || req.DryRun || len(done.Differences) == 0 {
		return done, err
	}
	select {
	case <-settled:
	case <-ctx.Done():
		return done, ctx.Err()
	}
	registered := map[storage.Location]string{}
	for i := range done.Differences {
		switch d := &done.Differences[i]; {
		case d.Outcome != Planned:
		case req.Only != nil && !slices.Contains(req.Only, d.Files[0]):
			d.skip("it was not among those that were shown: reconcile again")
		default:
			if err := c.take(ctx, d); err != nil {
				d.Outcome, d.Note = Failed, err.Error()
				continue
			}
			if d.Outcome = Taken; d.Found == UnknownTable {
				if t, err := findTable(c.db.Read(ctx), anyKind, d.Path); err == nil {
					registered[c.files.Canonical(d.Files[0])] = t.id
				}
			}
			c.log.InfoContext(ctx, "table reconciled", "actor", ledger.CallerOf(ctx).Actor, "table", d.Dotted(), "metadata_file", d.Files[0])
		}
	}
	if err := c.inheritCopies(ctx, registered); err != nil {
		c.log.WarnContext(ctx, "the earlier safety copies of reconciled tables stay, and no purge will remove them", "error", err)
	}
	return done, nil
}

var errChangedMeanwhile = problem.Conflict.Errorf("the table has changed meanwhile: reconcile again")

func (c *Catalog) take(ctx context.Context, d *Difference) error {
	unlock, err := c.commitLocks.lock(ctx, []Commit{{Path: d.Path}})
	if err != nil {
		return err
	}
	defer unlock()
	// A change that was only slow, and has failed, may be removing the file: see [Catalog.abandon].
	claims, err := c.beginClaim(ctx, []folder{fileClaim(d.Files[0])})
	if err != nil {
		return err
	}
	defer c.cancelClaim(ctx, claims)
	if slices.Contains(claims.trimming, d.Files[0]) {
		return errChangedMeanwhile
	}
	if d.Found == NewerVersion {
		return c.takeVersion(ctx, d.table.row, d.Files[0])
	}
	r := c.db.Read(ctx)
	if id, err := sqldb.Value[string](r, "SELECT table_id FROM table_meta WHERE table_uuid = ? LIMIT 1", d.uuid); err != nil {
		return err
	} else if id != "" {
		return errChangedMeanwhile
	}
	if _, err = findNamespace(r, d.Namespace); errors.Is(err, ErrNoNamespace) {
		err = c.CreateNamespace(ctx, d.Namespace, nil)
	}
	if err == nil {
		_, err = c.Register(ctx, metadata.Kind(d.EntityType), d.Path, string(d.Files[0]), false)
	}
	return err
}

// takeVersion moves a table on to a metadata file that was found in the warehouse.
func (c *Catalog) takeVersion(ctx context.Context, t row, file storage.Location) (err error) {
	next := &newTable{row: t}
	next.MetadataFile = string(file)
	if next.doc, err = c.readDocument(ctx, t.kind, next.MetadataFile); err != nil {
		return err
	}
	if next.claims, err = c.claimNewFolders(ctx, t.id, next.doc); err != nil {
		return err
	}
	if err = c.commitWritten(ctx, t.MetadataFile, next, c.ledger.Changed); err != nil {
		c.cancelClaim(ctx, next.claims)
	}
	if errors.Is(err, ErrOvertaken) {
		return errChangedMeanwhile
	}
	return err
}
