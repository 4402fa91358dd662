package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// displacedRetention stands in for a retention of 0 where a restore displaces
// an entity, which must itself stay restorable.
const displacedRetention = 24 * time.Hour

// A Subject is an entity to delete.
type Subject struct {
	Type string
	// EntityID has at most 255 bytes. An erasure leaves it and ParentID, so neither may be a name.
	EntityID string
	Version  int64
	// ParentID names an entity that is not purged while this deletion is active.
	ParentID string
	Path
	Details json.RawMessage
	Size    Size
	// Reason goes to the audit trail, so it names no entity.
	Reason string

	PurgeRequested bool
	// PurgeData has the purge remove data that is [Keepable], unless an admin orders otherwise.
	PurgeData bool
	// MinRetention applies if policy gives less.
	MinRetention time.Duration
	// Displaced says that something else takes the name in the same transaction.
	Displaced bool
	// Policy saves a query, if the caller has read it already.
	Policy *policy.Policy
	// Checkpoints are stored with the record, for an entity that lives outside SQL.
	Checkpoints []Checkpoint
}

// DeleteRows deletes an entity that lives in SQL, as part of tx, so all of it or none (G1). If the
// entity is not live as s describes it, tx fails with [sqldb.ErrStale].
func (l *Ledger) DeleteRows(tx *sqldb.Tx, s Subject) (Record, error) {
	t, r, err := l.draft(tx, s)
	if err != nil {
		return r, err
	}
	t.Rows.stamp(tx, &r)
	switch {
	case t.tree() == nil:
	case s.Displaced || !r.RetentionExpiresAt.After(r.DeletedAt):
		l.FreeName(tx, t.Name, r.EntityID, r.Path)
	default:
		reserveName(tx, t, &r)
	}
	r.schedulePurge()
	l.insert(tx, t, &r, s.Reason)
	l.enqueuePurge(tx, &r)
	l.announce(tx, &r)
	return r, nil
}

// An AlreadyDeletedError says that an entity has an active deletion. It is of kind [problem.Conflict].
type AlreadyDeletedError struct{ Record Record }

func (e *AlreadyDeletedError) Error() string {
	return fmt.Sprintf("%s %s is already the subject of deletion %s", e.Record.EntityType, e.Record.Dotted(), e.Record.ID)
}

func (e *AlreadyDeletedError) Unwrap() error { return problem.Conflict }

// Delete deletes an entity that lives outside SQL. It records the deletion, and
// succeeds only once the type's Hide step is done. If the step fails it is
// undone, and the record, which is still returned, ends as RESTORED.
func (l *Ledger) Delete(ctx context.Context, s Subject) (Record, error) {
	var (
		r     Record
		lease *queue.Lease
	)
	err := l.db.Update(ctx, func(tx *sqldb.Tx) error {
		t, drafted, err := l.draftOutside(tx, s)
		if err != nil {
			return err
		}
		r = drafted
		r.StepAt = r.DeletedAt
		insertCheckpoints(tx, r.ID, s.Checkpoints)
		if t.Steps.Hide.Do == nil {
			r.schedulePurge()
			l.insert(tx, t, &r, s.Reason)
			l.enqueuePurge(tx, &r)
			l.announce(tx, &r)
			return nil
		}
		r.Pending = Hiding
		l.insert(tx, t, &r, s.Reason)
		lease = l.leaseStep(tx, &r)
		return nil
	})
	if err != nil {
		return Record{}, err
	}
	if lease == nil {
		return r, nil
	}
	return l.await(ctx, lease, r)
}

// draftOutside is draft for an entity outside SQL. It has no row to stamp, so a key keeps it to one active deletion.
func (l *Ledger) draftOutside(tx *sqldb.Tx, s Subject) (*Type, Record, error) {
	if active, found, err := activeFor(tx, s.Type, s.EntityID); err != nil {
		return nil, Record{}, err
	} else if found {
		return nil, Record{}, &AlreadyDeletedError{active}
	}
	t, r, err := l.draft(tx, s)
	r.activeEntityKey = hash(s.Type, s.EntityID)
	return t, r, err
}

// draft fixes the deadline and the fate of the data. No later change of policy moves them (G5).
func (l *Ledger) draft(tx *sqldb.Tx, s Subject) (*Type, Record, error) {
	t, err := l.typeNamed(s.Type)
	if err != nil {
		return nil, Record{}, err
	}
	if s.Policy == nil {
		if s.Policy, err = l.Policy(tx); err != nil {
			return nil, Record{}, err
		}
	}
	terms := l.Terms(s.Policy, t.Name, s.Path)
	retention := max(time.Duration(terms.Retention), s.MinRetention)
	if retention == 0 && s.Displaced {
		retention = displacedRetention
	}
	id, now := l.newID()
	by := CallerOf(tx.Context())
	r := Record{
		ID: ID(id), EntityType: s.Type, EntityID: s.EntityID, EntityVersion: s.Version, ParentID: Optional(s.ParentID),
		Path: Path{Namespace: append([]string{}, s.Namespace...), Name: s.Name}, Details: s.Details, Size: s.Size,
		State: Deleted, Revision: 1, CleanupStatus: CleanupPending,
		DeletedAt: now, RetentionExpiresAt: now.Add(retention),
		DeletedBy: by.Actor, RequestID: by.RequestID, CorrelationID: Optional(by.CorrelationID),
		PurgeRequested: s.PurgeRequested,
		PurgeData:      s.PurgeData,
	}
	if !l.CatalogAdmin(tx.Context()) { // who must not shorten a retention by restoring and deleting again
		earlier, err := sqldb.Value[time.Time](tx, "SELECT MAX(retention_expires_at) FROM entity_deletion WHERE entity_id = ? AND entity_type = ?", s.EntityID, s.Type)
		if err != nil {
			return nil, Record{}, err
		}
		if earlier.After(r.RetentionExpiresAt) {
			r.RetentionExpiresAt = earlier
		}
	}
	return t, r, nil
}
