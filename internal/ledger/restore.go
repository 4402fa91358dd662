package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A RestoreRequest says how to restore. The zero value puts the entity back where it was.
type RestoreRequest struct {
	Name string `json:"name,omitempty"`
	// Namespace is nil for the entity's own parent, and empty for the top level.
	Namespace []string `json:"namespace,omitzero"`
	// Force restores an entity that would not come back whole.
	Force bool `json:"force,omitempty"`
	// Replace deletes, restorably, whatever now has the name.
	Replace bool `json:"replace,omitempty"`
	// ReplaceOnly is the id of the one live entity that Replace may delete: the one that a plan showed.
	ReplaceOnly string `json:"replace_only,omitempty"`
	// Only chooses among the things in a deletion whose data is [Divisible].
	Only string `json:"only,omitempty"`

	recovered int64
}

// Divisible is [Data] of which some deletions can be restored in part.
type Divisible interface{ Divisible(Record) bool }

func (t *Type) divisible(r Record) bool {
	d, ok := t.Data.(Divisible)
	return ok && d.Divisible(r)
}

// Target returns the path that req asks for r.
func (req RestoreRequest) Target(r Record) Path {
	p := Path{Namespace: r.Namespace, Name: cmp.Or(req.Name, r.Name)}
	if req.Namespace != nil {
		p.Namespace = req.Namespace
	}
	return p
}

// A Restoration says how a restore ended.
type Restoration struct {
	Path
	// Replaced is the deletion of the entity that had the name.
	Replaced ID   `json:"replaced,omitempty"`
	Forced   bool `json:"forced,omitempty"`
	// Recovered counts the files that a client had deleted, and that the restore brought back.
	Recovered int64 `json:"recovered_files,omitempty"`
	// Note is anything else that differs from before, such as a message's new UID.
	Note string `json:"note,omitempty"`
	// EndedHold is the reason of the hold that the restore ended. HoldsPassedOn
	// counts the deletions inside that got a hold of their own in its place.
	EndedHold     string `json:"ended_hold,omitempty"`
	HoldsPassedOn int    `json:"holds_passed_on,omitempty"`
}

// Restore brings back exactly what one deletion took (G2). Repeating a finished
// restore changes nothing, and succeeds.
func (l *Ledger) Restore(ctx context.Context, ref Ref, req RestoreRequest) (Record, error) {
	seen, err := Read(l.db.Read(ctx), ref.ID)
	if err == nil {
		err = l.allowOn(ctx, access.Write, &seen)
	}
	if err != nil {
		return Record{}, err
	}
	if seen.State == Restored {
		return l.Get(ctx, ref.ID)
	}
	if err := l.mayRestore(l.db.Read(ctx), &seen, ref, req); err != nil {
		return seen, err
	}
	t := l.types[seen.EntityType]
	recovered, err := t.makeWhole(ctx, seen, req.Force)
	if err != nil {
		return l.explainLoss(ctx, ref, err)
	}
	req.recovered = recovered
	if err := l.AdvanceMark(ctx, t.Name); err != nil {
		return l.explainLoss(ctx, ref, err)
	}
	var (
		r     Record
		lease *queue.Lease
	)
	err = l.db.Update(ctx, func(tx *sqldb.Tx) (err error) {
		if r, lease = seen, nil; tx.Again() { // The transition finds out if the record has changed.
			if r, err = Read(tx, ref.ID); err != nil || r.State == Restored {
				return err
			}
		}
		if err := l.mayRestore(tx, &r, ref, req); err != nil {
			return err
		}
		l.lockHoldsFor(tx, &r, req)
		l.protect(tx)
		if t.Rows != nil {
			return l.restoreRows(tx, t, &r, req)
		}
		if err := l.staysHeld(tx, &r, req, req.Target(r)); err != nil {
			return err
		}
		l.transition(tx, &r, EventRestoreStarted, "", func() {
			r.Pending, r.RestoreRequest, r.LastError = Restoring, &req, ""
			r.beginStep(l.now())
		})
		lease = l.leaseStep(tx, &r)
		return nil
	})
	switch {
	case errors.Is(err, problem.Conflict), errors.Is(err, problem.NotFound), errors.Is(err, problem.Forbidden):
		return l.explainLoss(ctx, ref, err)
	case err != nil || lease == nil:
		l.censorRecord(ctx, &r) // a rival may have restored it elsewhere
		return r, err
	}
	return l.await(ctx, lease, r)
}

// explainLoss answers for a restore that met an obstacle, which may only be the
// work of a rival restore or purge that has won since the record was read.
func (l *Ledger) explainLoss(ctx context.Context, ref Ref, obstacle error) (Record, error) {
	r, err := l.Get(ctx, ref.ID)
	switch {
	case err != nil || r.State == Restored:
		return r, err
	case r.State != Deleted:
		return r, r.retained(ref)
	}
	return r, obstacle
}

// MayRestore returns why the caller cannot restore r, as far as the record alone tells.
func (l *Ledger) MayRestore(ctx context.Context, r Record) error {
	return l.mayRestore(l.db.Read(ctx), &r, Ref{}, RestoreRequest{})
}

func (l *Ledger) mayRestore(reader sqldb.Reader, r *Record, ref Ref, req RestoreRequest) error {
	names := req.Namespace
	if req.Name != "" {
		names = append(slices.Clip(names), req.Name)
	}
	for _, name := range names {
		if err := CheckName(name); err != nil {
			return err
		}
	}
	ctx := reader.Context()
	if err := cmp.Or(l.allowOn(ctx, access.Write, r), l.Allow(ctx, access.Write, r.EntityType, req.Target(*r)), r.retained(ref)); err != nil {
		return err
	}
	t, err := l.typeNamed(r.EntityType)
	if err != nil {
		return err
	}
	switch by, admin := CallerOf(ctx), l.May(ctx, access.Manage, r.EntityType, r.Path); {
	case t.Steps != nil && t.Steps.Restore.Do == nil:
		return problem.Conflict.Errorf("a deletion of type %s cannot be restored", t.Name)
	case req.Only != "" && !t.divisible(*r):
		return problem.Invalid.Errorf("a %s is restored whole: leave out --only", t.Name)
	case req.Replace && t.tree() == nil:
		return problem.Invalid.Errorf("a restored %s cannot replace another: restore it under another name", t.Name)
	case admin && r.Held():
		return l.mayEndHold(reader, r.ID, r.ownHold())
	case admin:
		return nil
	case r.Held():
		return problem.Forbidden.Errorf("deletion %s is under a hold, which a restore would end: ask an admin", r.ID)
	case r.DeletedBy == by.Actor:
		return nil
	case t.tree() != nil:
		if owner, err := t.tree().Owner(reader, *r); err != nil || owner == by.Actor {
			return err
		}
	}
	return problem.Forbidden.Errorf("only %s, who deleted it, its owner or an admin may restore deletion %s", r.DeletedBy, r.ID)
}

func (l *Ledger) restoreRows(tx *sqldb.Tx, t *Type, r *Record, req RestoreRequest) (err error) {
	done := &Restoration{Path: r.Path, Forced: req.Force, Recovered: req.recovered}
	switch {
	case t.tree() != nil:
		if done.Path, err = t.tree().Reattach(tx, *r, req); err != nil {
			return err
		}
	case !slices.Equal(req.Target(*r).Levels(), r.Levels()):
		return problem.Invalid.Errorf("a %s can be restored only under its own name", t.Name)
	}
	if err := l.allowArrival(tx.Context(), r, done.Path); err != nil {
		return err
	}
	if err := l.staysHeld(tx, r, req, done.Path); err != nil {
		return err
	}
	refused := sqldb.ErrStale
	if t.tree() == nil { // the type's own index keeps its names; explainLoss tells that from a rival
		refused = problem.Conflict.Errorf("a unique index of %s refuses %s %s: a live row has taken one of its values", t.Rows.Root.Name, t.Name, r.Dotted())
	}
	t.Rows.unstamp(tx, r, refused)
	if t.tree() != nil {
		if done.Replaced, err = l.takeName(tx, t, r, done.Path, req); err != nil {
			return err
		}
	}
	var reason string
	if req.Force {
		reason = "forced"
	}
	if err := l.endHold(tx, r, done); err != nil {
		return err
	}
	l.transition(tx, r, EventRestored, reason, func() { r.State, r.Restoration, r.LastError = Restored, done, "" })
	l.announce(tx, r)
	return nil
}

// takeName gives a restored entity its name, and returns the deletion of the entity that it displaced.
func (l *Ledger) takeName(tx *sqldb.Tx, t *Type, r *Record, p Path, req RestoreRequest) (ID, error) {
	key := t.nameKey(p)
	if key == string(r.ActiveNameKey) {
		tx.ExecOne(sqldb.ErrStale, "UPDATE entity_name SET deletion_id = NULL WHERE name_key = ? AND deletion_id = ?", key, r.ID)
		return "", nil
	}
	unreserve(tx, r)
	if !req.Replace {
		err := l.ClaimName(tx, t.Name, r.EntityID, p)
		if taken := new(NameTakenError); errors.As(err, &taken) && taken.Holder.DeletionID == "" {
			err = fmt.Errorf("%w: restore under another name, or replace it", err)
		}
		return "", err
	}
	var displaced Record
	holder, held, err := HolderOf(tx, key)
	switch {
	case !held:
	case holder.DeletionID != "":
		err = l.yield(tx, holder.DeletionID, key)
	case req.ReplaceOnly != "" && req.ReplaceOnly != holder.EntityID:
		err = problem.Conflict.Errorf("another %s has taken the name %s since the plan was made, and was not dropped: look at a new plan", holder.EntityType, p.Dotted())
	default:
		displaced, err = l.types[holder.EntityType].tree().Displace(tx, holder.EntityID)
	}
	if err == nil {
		insertName(tx, key, t.Name, r.EntityID)
	}
	return displaced.ID, err
}

// A Recoverability says whether a deletion could be restored whole, once its data has been verified.
type Recoverability struct {
	Recoverable bool `json:"recoverable"`
	// Reason says why not or, beside a yes, what could not be verified.
	Reason string `json:"reason,omitempty"`
	// Partial says that not everything could be verified.
	Partial bool `json:"-"`
}

// ErrUnverified is how a [Data.Verify] says that it found nothing missing, but could not reach everything.
var ErrUnverified = problem.Unavailable.Narrow("unverified")

// ErrWillRecover is how it says that the restore will bring back all that is missing.
var ErrWillRecover = ErrUnverified.Narrow("will recover")

// Verify finds out whether a deletion is recoverable. It fails if it cannot tell.
func (l *Ledger) Verify(ctx context.Context, id ID) (Recoverability, error) {
	r, err := l.Get(ctx, id)
	if err != nil {
		return Recoverability{}, err
	}
	t, err := l.typeNamed(r.EntityType)
	if err != nil {
		return Recoverability{}, err
	}
	err = l.mayRestore(l.db.Read(Background(ctx, "")), &r, Ref{}, RestoreRequest{})
	if err == nil && t.Data != nil {
		err = t.Data.Verify(ctx, r)
	}
	if errors.Is(err, ErrUnverified) {
		return Recoverability{Recoverable: true, Reason: err.Error(), Partial: !errors.Is(err, ErrWillRecover)}, nil
	}
	if errors.Is(err, problem.Conflict) || errors.Is(err, problem.Gone) {
		return Recoverability{Reason: err.Error()}, nil
	}
	return Recoverability{Recoverable: err == nil}, err
}
