package catalog

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/fileindex"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// VacuumType is the entity type under which the ledger records a vacuum: the purge of the files
// that only expired snapshots of a live table named. Its entity is the table, at the version up to which the window was closed.
const VacuumType = "vacuum"

// logEvery is how often a vacuum also reads a table's earlier metadata files. They
// tell of the snapshots that expired before the history began, or that it has been trimmed of.
const logEvery = 24 * time.Hour

// A VacuumRequest says which tables to vacuum.
type VacuumRequest struct {
	Target
	// Now first ends the window of every commit so far, for good.
	Now    bool `json:"now,omitempty"`
	DryRun bool `json:"dry_run,omitempty"`
}

// A Vacuumed table has one of Skipped, Plan and Deletion.
type Vacuumed struct {
	ledger.Path
	Skipped  string          `json:"skipped,omitempty"`
	Plan     *ledger.Receipt `json:"plan,omitempty"`
	Deletion *ledger.Record  `json:"deletion,omitempty"`
}

// Vacuum starts a vacuum of each table, in the background. In a namespace it skips those that it may not touch.
func (c *Catalog) Vacuum(ctx context.Context, req VacuumRequest) ([]Vacuumed, error) {
	tables, err := c.tablesOf(ctx, access.Manage, req.Target)
	if err != nil {
		return nil, err
	}
	all := []Vacuumed{}
	for _, t := range tables {
		v, err := c.vacuum(ctx, t, req)
		switch {
		case req.Name == "" && t.kind == metadata.View:
			continue
		case req.Name == "" && (errors.Is(err, problem.Forbidden) || errors.Is(err, problem.Conflict) && !errors.Is(err, ledger.ErrPaused)):
			v.Skipped = err.Error()
		case err != nil:
			return nil, err
		}
		all = append(all, v)
	}
	return all, nil
}

func mayVacuum(t row) error {
	switch {
	case t.kind != metadata.Table:
		return problem.Conflict.Errorf("%s is a view, which has no snapshots", t.path.Dotted())
	case t.GCDisabled:
		return problem.Conflict.Errorf("%s has gc.enabled=false, so its files may be another table's", t.path.Dotted())
	case t.borrowed():
		return problem.Conflict.Errorf("%s was registered, so its files may be another catalog's: if they are not, run reprieve adopt", t.path.Dotted())
	}
	return nil
}

func (c *Catalog) vacuum(ctx context.Context, t row, req VacuumRequest) (v Vacuumed, err error) {
	v.Path = t.path
	if err := mayVacuum(t); err != nil {
		return v, err
	}
	reach, err := c.history.Reach(c.db.Read(ctx), t.id)
	if err != nil {
		return v, err
	}
	version, reason := reach.Closable, ""
	if req.Now {
		if err := c.mayEndWindow(ctx, t); err != nil {
			return v, err
		}
		version, reason = t.version, "an admin ended the window"
	}
	order, err := c.orderWithDeferred(ctx, t.id, req.Now)
	if err != nil {
		return v, err
	}
	if req.DryRun {
		if err := c.refuseHeldTable(c.db.Read(ctx), t); err != nil {
			return v, err
		}
		plan, err := vacuumData{c}.Plan(ctx, ledger.Record{EntityID: t.id, EntityVersion: version, Details: order.details()})
		plan = *plan.Complete()
		c.ledger.Censor(ctx, &plan)
		v.Plan = &plan
		return v, err
	}
	r, err := c.orderVacuum(ctx, t, version, reason, order)
	if running, ok := errors.AsType[*ledger.AlreadyDeletedError](err); ok {
		return v, problem.Conflict.Errorf("%s is being vacuumed already: see reprieve show %s", t.path.Dotted(), running.Record.ID)
	} else if err == nil {
		v.Deletion = &r
	}
	return v, err
}

func (c *Catalog) refuseHeldTable(r sqldb.Reader, t row) error {
	hold, err := c.ledger.HoldAt(r, string(t.kind), t.path)
	if hold != nil {
		return ledger.ErrHeld.Errorf("%s is under %s, which keeps its window open", t.path.Dotted(), hold)
	}
	return err
}

// orderVacuum closes the window up to a version, in the transaction that starts the vacuum. So a rewind either came first, or fails.
func (c *Catalog) orderVacuum(ctx context.Context, t row, version int64, reason string, o vacuumOrder) (ledger.Record, error) {
	s := ledger.Subject{Type: VacuumType, EntityID: t.id, Version: version, Path: t.path, Reason: reason, Details: o.details()}
	return c.ledger.PurgeAtOnce(ctx, s, func(tx *sqldb.Tx) error {
		if err := c.refuseHeldTable(tx, t); err != nil {
			return err
		}
		if now, err := findTable(tx, t.kind, t.path); err != nil || now.id != t.id {
			return cmp.Or(err, noSuch(t.kind, t.path))
		}
		o.begin(tx, t.id)
		return c.history.CloseWindow(tx, t.id, version)
	})
}

// vacuumData is the expired files of a table, as the ledger's [ledger.Data].
type vacuumData struct{ *Catalog }

func (vacuumData) Verify(context.Context, ledger.Record) error { return nil }

// reckoningFor reads only what the last vacuum has not dealt with.
func (c vacuumData) reckoningFor(ctx context.Context, r ledger.Record) (*reckoning, error) {
	earlier, _, err := c.ledger.List(ctx, ledger.Filter{EntityID: r.EntityID, EntityTypes: []string{VacuumType}, States: []ledger.State{ledger.Purged}, Page: ledger.Page{Size: 1}})
	if err != nil {
		return nil, err
	}
	if len(earlier) == 0 || len(earlier[0].Receipt.Kept) > 0 || orderOf(earlier[0]).OnlyDeferred || earlier[0].DeletedAt.Before(c.ledger.Now().Truncate(logEvery)) {
		return c.reckon(ctx, r.EntityID, 0, true)
	}
	return c.reckon(ctx, r.EntityID, earlier[0].EntityVersion, false)
}

func (c vacuumData) Plan(ctx context.Context, r ledger.Record) (plan ledger.Receipt, err error) {
	k, err := c.reckoningFor(ctx, r)
	if err == nil {
		err = k.count(ctx, r.EntityVersion)
	}
	if err == nil {
		err = k.completeIndex(ctx)
	}
	if errors.Is(err, errLeft) {
		return plan, nil
	} else if err != nil {
		return plan, err
	}
	files, err := k.removable(ctx, orderOf(r))
	if err != nil {
		return plan, err
	}
	s, err := k.expiredScope(ctx, files)
	if err != nil {
		return plan, err
	}
	return k.planScope(ctx, s, k.copies, func() (*tablefiles.OldVersions, error) {
		return k.oldVersions(ctx, func() (tablefiles.Scope, error) { return s, nil })
	})
}

func (c vacuumData) Purge(ctx context.Context, job *ledger.Job) (sofar ledger.Receipt, err error) {
	r, id := job.Record, string(job.Record.ID)
	if r.Receipt != nil {
		sofar = *r.Receipt
	}
	job.AtEnd(func(tx *sqldb.Tx) { c.index.EndPurge(tx, id) })
	k, err := c.reckoningFor(ctx, r)
	if err != nil {
		return sofar, err
	}
	k.record = r
	files, err := k.beginVacuum(ctx, job, &sofar)
	if errors.Is(err, errLeft) {
		sofar.Note("The table's own purge came first.")
		return sofar, c.index.Remove(ctx, id)
	} else if err != nil {
		return sofar, err
	}
	s, err := k.expiredScope(ctx, files)
	if err != nil {
		return sofar, err
	}
	versions, err := k.oldVersions(ctx, func() (tablefiles.Scope, error) { return s, nil })
	if err != nil {
		return sofar, err
	}
	if sofar, err = k.purgeScope(ctx, job, s, sofar, versions); err != nil {
		return sofar, err
	}
	job.AtEnd(func(tx *sqldb.Tx) { orderOf(r).end(tx, r.EntityID) })
	return sofar, c.index.Remove(ctx, id)
}

// beginVacuum returns the files to remove, once no commit can name one again.
func (k *reckoning) beginVacuum(ctx context.Context, job *ledger.Job, sofar *ledger.Receipt) (files []tablefiles.Reference, err error) {
	id := string(job.Record.ID)
	if err := k.beginRelease(ctx); err != nil {
		return nil, err
	}
	expired, err := k.removable(ctx, orderOf(job.Record))
	if err != nil {
		return nil, err
	}
	// Recorded before the copies go, which may be the only way to these files. A later run starts from the record.
	if err := k.index.Announce(ctx, id, expired); err != nil {
		return nil, err
	}
	sofar.Remove(tallyCopies(k.copies))
	noteUnlisted(sofar, k.copies)
	if err := k.letGo(ctx); err != nil {
		return nil, err
	}
	if err := k.guardAnnounced(ctx, job); err != nil {
		return nil, err
	}
	if changed, err := k.changed(ctx); err != nil {
		return nil, err
	} else if changed {
		if err := k.count(ctx, 0); err != nil {
			return nil, err
		}
	}
	err = k.index.Each(ctx, id, func(ref tablefiles.Reference) {
		if !k.census.Needs(ref.Location) {
			files = append(files, ref)
		}
	})
	return files, err
}

// guardAnnounced makes sure that no commit comes to name the files that a job has announced, and that the index has all that do.
func (p *purge) guardAnnounced(ctx context.Context, job *ledger.Job) error {
	err := p.db.Update(ctx, func(tx *sqldb.Tx) error {
		var folders []fileindex.Folder
		for _, f := range p.outerFolders() {
			folders = append(folders, fileindex.Folder{Location: f.Location})
		}
		p.index.BeginPurge(tx, string(job.Record.ID), folders)
		job.Fence(tx)
		return nil
	})
	if err != nil {
		return err
	}
	return p.completeIndex(ctx)
}
