package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A Rechecker is [Keepable] data of which a purge may leave some for another entity's sake.
type Rechecker interface {
	// Recheck returns the plan for what the finished purge of r has left, and whether any of that still waits for something.
	Recheck(ctx context.Context, r Record) (plan Receipt, waits bool, err error)
}

const (
	recheckListener = "recheck"
	// recheckEvery is how often data that waits is looked at, should nothing ask sooner.
	recheckEvery = 24 * time.Hour
)

// RecheckKept has the data that a purge kept looked at again after a delay.
// What may go by then is purged as a new deletion, on the old one's terms.
func (l *Ledger) RecheckKept(tx *sqldb.Tx, id ID, after time.Duration) {
	job := string(id) + "-" + recheckListener
	l.queue.Cancel(tx, job)
	l.queue.Add(tx, queue.Delivery{ID: job, Listener: recheckListener, Subject: string(id), DueAt: l.now().Add(after)})
}

func (l *Ledger) recheck(ctx context.Context, lease *queue.Lease) error {
	seen, err := Read(l.db.Read(ctx), ID(lease.Subject))
	// A purge that has not ended yet, or that follows this one, asks for its own recheck.
	if err != nil || seen.State != Purged || seen.FollowedBy != "" || seen.Erased {
		return err
	}
	t, err := l.typeNamed(seen.EntityType)
	if err != nil {
		return err
	}
	data, ok := t.Data.(Rechecker)
	if !ok {
		return nil
	}
	plan, waits, err := data.Recheck(ctx, seen)
	if err != nil {
		return err
	}
	// If the data has gone with the other entity, a new deletion still sets the totals right.
	before, _ := t.kept(seen.Receipt)
	if now, _ := t.kept(&plan); len(plan.Removed) > 0 || before > 0 && now == 0 {
		_, err = l.update(asSystem(ctx, seen), seen.ID, func(tx *sqldb.Tx, r *Record) error {
			l.LockHolds(tx)
			return l.follow(tx, t, r, seen, "nothing needs the files any more")
		})
		if errors.Is(err, problem.Conflict) { // a hold or a pause, or an admin was first
			return queue.Postpone(time.Minute)
		}
		return err
	}
	if waits {
		return queue.Postpone(recheckEvery)
	}
	return nil
}

// mayFollow refuses to purge again where nothing was kept, and nothing has appeared since.
func (t *Type) mayFollow(ctx context.Context, r Record) error {
	if !r.Erased {
		if n, _ := t.kept(r.Receipt); n > 0 {
			return nil
		}
		if plan, err := t.Data.Plan(ctx, r); err != nil || len(plan.Removed) > 0 {
			return err
		}
	}
	return problem.Gone.Errorf("deletion %s is purged, and kept no files", r.ID)
}

// follow replaces r with a new deletion, already purging, of the data that r kept. The fate of that data is as in terms.
func (l *Ledger) follow(tx *sqldb.Tx, t *Type, r *Record, terms Record, reason string) error {
	if r.FollowedBy != "" {
		return problem.Conflict.Errorf("the files of deletion %s are already the subject of deletion %s", r.ID, r.FollowedBy)
	}
	if err := l.purgeable(tx, r); err != nil {
		return err
	}
	_, next, err := l.draft(tx, Subject{Type: t.Name, EntityID: r.EntityID, Version: r.EntityVersion, Path: r.Path, Details: r.Details, Size: r.Size})
	if err != nil {
		return err
	}
	next.Follows, next.RetentionExpiresAt, next.PurgeData, next.DataOrdered = r.ID, next.DeletedAt, terms.PurgeData, terms.DataOrdered
	l.transition(tx, r, EventFilesOrdered, reason, func() { r.FollowedBy = next.ID })
	l.insert(tx, t, &next, "the files that deletion "+string(r.ID)+" kept")
	l.transition(tx, &next, EventPurgeStarted, reason, func() {
		next.schedulePurge()
		next.startPurge(l.now())
	})
	*r = next
	return nil
}
