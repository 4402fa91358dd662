package ledger

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A State is where a deletion stands in its life.
type State string

// The states. The first two are active; the others are terminal.
const (
	Deleted  State = "DELETED"
	Purging  State = "PURGING"
	Restored State = "RESTORED"
	Purged   State = "PURGED"
)

// States lists every state.
var States = []State{Deleted, Purging, Restored, Purged}

// Active reports whether the deletion can still change state.
func (s State) Active() bool { return s == Deleted || s == Purging }

// A Pending step is under way outside SQL, and bars every other transition.
type Pending string

// The pending steps.
const (
	Hiding    Pending = "HIDE"
	Restoring Pending = "RESTORE"
)

// A CleanupStatus says how the purge is going. A restored deletion has none.
type CleanupStatus string

// The statuses of a purge.
const (
	CleanupPending   CleanupStatus = "PENDING"
	CleanupRunning   CleanupStatus = "RUNNING"
	CleanupFailed    CleanupStatus = "FAILED"
	CleanupSucceeded CleanupStatus = "SUCCEEDED"
)

// Optional is text that is null in JSON when it is empty.
type Optional string

// MarshalJSON implements [json.Marshaler].
func (o Optional) MarshalJSON() ([]byte, error) {
	if o == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(o))
}

// MarshalJSON implements [json.Marshaler].
func (s State) MarshalJSON() ([]byte, error) { return Optional(s).MarshalJSON() }

// MarshalJSON implements [json.Marshaler].
func (p Pending) MarshalJSON() ([]byte, error) { return Optional(p).MarshalJSON() }

// MarshalJSON implements [json.Marshaler].
func (c CleanupStatus) MarshalJSON() ([]byte, error) { return Optional(c).MarshalJSON() }

// A Record is one deletion: a row of entity_deletion.
type Record struct {
	ID            ID       `json:"deletion_id"`
	EntityType    string   `json:"entity_type"`
	EntityID      string   `json:"entity_id"`
	EntityVersion int64    `json:"entity_version"`
	ParentID      Optional `json:"parent_id"`
	// Path is where the entity was when it was deleted.
	Path
	// Size is what it held then.
	Size
	// Details is what the entity's type needs in order to restore or purge it.
	Details json.RawMessage `json:"-"`
	// Summary is what a person knows the entity by, such as a subject. Only [Ledger.Summarize] sets it.
	Summary json.RawMessage `json:"summary,omitempty"`

	State         State    `json:"state"`
	Pending       Pending  `json:"pending"`
	Revision      int64    `json:"revision"`
	ActiveNameKey Optional `json:"active_name_key"`

	// Refusals counts the creates and renames that the reserved name has refused.
	Refusals Refusals `json:"refused_creates,omitzero"`

	DeletedAt          time.Time `json:"deleted_at"`
	RetentionExpiresAt time.Time `json:"retention_expires_at"`
	DeletedBy          string    `json:"deleted_by"`
	RequestID          string    `json:"request_id"`
	CorrelationID      Optional  `json:"correlation_id"`
	// HoldReason is set for as long as the deletion has a hold of its own.
	HoldReason Optional `json:"hold_reason"`
	// HeldBy is a hold on something that encloses a restorable deletion. It is not stored, and [Read] does not set it.
	HeldBy *Hold `json:"held_by,omitempty"`
	// AlreadyPurging is set only by [Ledger.Hold]: the deletions inside for which the hold came too late.
	AlreadyPurging []ID `json:"already_purging,omitempty"`

	PurgeRequested bool `json:"purge_requested"`
	// PurgeData says whether the purge removes data that is [Keepable], and DataOrdered says that an admin chose it.
	PurgeData     bool          `json:"purge_files"`
	DataOrdered   bool          `json:"files_ordered"`
	CleanupStatus CleanupStatus `json:"cleanup_status"`
	PurgeJobID    Optional      `json:"purge_job_id"`
	// LastError is why the latest purge or step failed.
	LastError      Optional  `json:"last_error"`
	PurgeStartedAt time.Time `json:"purge_started_at,omitzero"`
	EndedAt        time.Time `json:"ended_at,omitzero"`
	// Receipt is final once the state is PURGED, and progress until then.
	Receipt     *Receipt     `json:"receipt,omitempty"`
	Restoration *Restoration `json:"restoration,omitempty"`
	// Follows and FollowedBy link a deletion to the later one that purges the files it kept.
	Follows    ID `json:"follows,omitempty"`
	FollowedBy ID `json:"followed_by,omitempty"`
	// Erased says that the names are blanked, or will be when the deletion ends.
	Erased bool `json:"erased,omitempty"`

	// Undoing says that the pending step failed, and is being undone.
	Undoing bool `json:"-"`
	// StepAt is when the latest step, or its undoing, began. It rises with each
	// and stays the same when one is resumed, so as a write's timestamp it keeps
	// a stalled step from landing after a later one.
	StepAt time.Time `json:"-"`
	// RestoreRequest is what the pending restore was asked.
	RestoreRequest *RestoreRequest `json:"-"`

	activeEntityKey string
}

// Held reports whether the deletion has a hold of its own.
func (r *Record) Held() bool { return r.HoldReason != "" }

// Covered reports whether the deletion is under any hold: its own, or [Record.HeldBy].
func (r *Record) Covered() bool { return r.Held() || r.HeldBy != nil }

const (
	fixedColumns = `deletion_id, entity_type, entity_id, entity_version, parent_id, name, namespace, details,
		deleted_at, deleted_by, request_id, correlation_id, purge_requested, follows, row_count, byte_count`
	changingColumns = `state, revision, active_name_key, active_entity_key, pending, pending_undo, step_at,
		retention_expires_at, hold_reason, purge_files, files_ordered, cleanup_status, purge_job_id, last_error,
		purge_started_at, ended_at, restore_request, restoration, followed_by, erased`
	selectRecords = "SELECT " + fixedColumns + ", " + changingColumns + ", receipt, refusals, refused_at, refused_by FROM entity_deletion"
)

func (r *Record) fields() []any {
	return []any{
		&r.ID, &r.EntityType, &r.EntityID, &r.EntityVersion, &r.ParentID, &r.Name, sqldb.AsJSON(&r.Namespace), sqldb.AsJSON(&r.Details),
		&r.DeletedAt, &r.DeletedBy, &r.RequestID, &r.CorrelationID, &r.PurgeRequested, &r.Follows, sqldb.AsJSON(&r.Rows), sqldb.AsJSON(&r.Bytes),
		&r.State, &r.Revision, &r.ActiveNameKey, &r.activeEntityKey, &r.Pending, &r.Undoing, &r.StepAt,
		&r.RetentionExpiresAt, &r.HoldReason, &r.PurgeData, &r.DataOrdered, &r.CleanupStatus, &r.PurgeJobID, &r.LastError,
		&r.PurgeStartedAt, &r.EndedAt, sqldb.AsJSON(&r.RestoreRequest), sqldb.AsJSON(&r.Restoration), &r.FollowedBy, &r.Erased,
		sqldb.AsJSON(&r.Receipt), &r.Refusals.Count, &r.Refusals.LastAt, &r.Refusals.LastBy,
	}
}

func (r *Record) fixedValues() []any {
	return []any{
		r.ID, r.EntityType, r.EntityID, r.EntityVersion, sqldb.Null(r.ParentID), r.Name, sqldb.AsJSON(&r.Namespace), sqldb.AsJSON(&r.Details),
		r.DeletedAt, r.DeletedBy, r.RequestID, sqldb.Null(r.CorrelationID), r.PurgeRequested, sqldb.Null(r.Follows), r.Rows, r.Bytes,
	}
}

func (r *Record) changingValues() []any {
	return []any{
		r.State, r.Revision, sqldb.Null(r.ActiveNameKey), sqldb.Null(r.activeEntityKey), sqldb.Null(r.Pending), r.Undoing, r.StepAt,
		r.RetentionExpiresAt, sqldb.Null(r.HoldReason), r.PurgeData, r.DataOrdered, sqldb.Null(r.CleanupStatus), sqldb.Null(r.PurgeJobID), sqldb.Null(r.LastError),
		r.PurgeStartedAt, r.EndedAt, sqldb.AsJSON(&r.RestoreRequest), sqldb.AsJSON(&r.Restoration), sqldb.Null(r.FollowedBy), r.Erased,
	}
}

// ErrNoDeletion is the kind of error for an id that the ledger does not have.
var ErrNoDeletion = problem.NotFound.Narrow("no such deletion")

// Get returns a deletion.
func (l *Ledger) Get(ctx context.Context, id ID) (Record, error) {
	db := l.db.Read(ctx)
	found, err := l.withHolds(db, func() ([]Record, error) {
		r, err := Read(db, id)
		if err == nil {
			err = l.allowOn(ctx, access.Read, &r)
		}
		return []Record{r}, err
	})
	if err != nil {
		return Record{}, err
	}
	l.censorRecord(ctx, &found[0])
	return found[0], nil
}

// Read returns a deletion as it is stored.
func Read(r sqldb.Reader, id ID) (Record, error) {
	record, found, err := sqldb.One(r, (*Record).fields, selectRecords+" WHERE deletion_id = ?", id)
	if err == nil && !found {
		err = ErrNoDeletion.Errorf("there is no deletion %s", id)
	}
	return record, err
}

// Generations returns every deletion of an entity, newest first.
func Generations(r sqldb.Reader, entityType, entityID string) ([]Record, error) {
	all, err := sqldb.All(r, (*Record).fields, selectRecords+" WHERE entity_id = ? AND entity_type = ?", entityID, entityType)
	slices.SortFunc(all, func(a, b Record) int { return b.DeletedAt.Compare(a.DeletedAt) })
	return all, err
}

// ActiveFor returns the active deletion of an entity that lives outside SQL, if it has one.
func (l *Ledger) ActiveFor(ctx context.Context, entityType, entityID string) (Record, bool, error) {
	return activeFor(l.db.Read(ctx), entityType, entityID)
}

func activeFor(r sqldb.Reader, entityType, entityID string) (Record, bool, error) {
	return sqldb.One(r, (*Record).fields, selectRecords+" WHERE active_entity_key = ?", hash(entityType, entityID))
}
