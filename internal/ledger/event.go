package ledger

import (
	"context"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// An EventType says what happened to a deletion.
type EventType string

// The event types.
const (
	EventDeleted          EventType = "DELETED"
	EventHidden           EventType = "HIDDEN"
	EventRestoreStarted   EventType = "RESTORE_STARTED"
	EventUndoStarted      EventType = "UNDO_STARTED"
	EventRestoreAbandoned EventType = "RESTORE_ABANDONED"
	EventRestored         EventType = "RESTORED"
	EventNameReleased     EventType = "NAME_RELEASED"
	EventNameYielded      EventType = "NAME_YIELDED"
	EventHeld             EventType = "HELD"
	EventUnheld           EventType = "UNHELD"
	EventExtended         EventType = "EXTENDED"
	EventPurgeStarted     EventType = "PURGE_STARTED"
	EventCleanupFailed    EventType = "CLEANUP_FAILED"
	EventRetried          EventType = "RETRIED"
	EventPurged           EventType = "PURGED"
	EventFilesOrdered     EventType = "FILES_ORDERED"
	EventErased           EventType = "ERASED"

	// These two are about a hold on a namespace. They have its id in place of a deletion's, and [HoldPlaced] or [HoldEnded] as their new state.
	EventNamespaceHeld   EventType = "NAMESPACE_HELD"
	EventNamespaceUnheld EventType = "NAMESPACE_UNHELD"
)

// The states of a hold on a namespace, which only its events have.
const (
	HoldPlaced State = "HELD"
	HoldEnded  State = "UNHELD"
)

// EventTypes lists every event type.
var EventTypes = []EventType{
	EventDeleted, EventHidden, EventRestoreStarted, EventUndoStarted, EventRestoreAbandoned, EventRestored,
	EventNameReleased, EventNameYielded, EventHeld, EventUnheld, EventExtended,
	EventPurgeStarted, EventCleanupFailed, EventRetried, EventPurged, EventFilesOrdered, EventErased,
	EventNamespaceHeld, EventNamespaceUnheld,
}

// An Event is a row of the audit trail. Nothing can change it, so it holds no
// entity's name, and no error's text, which might quote one.
type Event struct {
	ID            string    `json:"event_id"`
	DeletionID    ID        `json:"deletion_id"`
	Revision      int64     `json:"revision"`
	Type          EventType `json:"event_type"`
	EntityType    string    `json:"entity_type"`
	PriorState    State     `json:"prior_state"`
	NewState      State     `json:"new_state"`
	Actor         string    `json:"actor"`
	RequestID     Optional  `json:"request_id"`
	CorrelationID Optional  `json:"correlation_id"`
	Reason        Optional  `json:"reason"`
	OccurredAt    time.Time `json:"occurred_at"`
}

const (
	eventColumns = `event_id, deletion_id, revision, event_type, entity_type, prior_state, new_state,
		actor, request_id, correlation_id, reason, occurred_at`
	selectEvents = "SELECT " + eventColumns + " FROM entity_deletion_audit"
)

func (e *Event) fields() []any {
	return []any{
		&e.ID, &e.DeletionID, &e.Revision, &e.Type, &e.EntityType, &e.PriorState, &e.NewState,
		&e.Actor, &e.RequestID, &e.CorrelationID, &e.Reason, &e.OccurredAt,
	}
}

// appendEvent records how r came to be as it now is (G9).
func (l *Ledger) appendEvent(tx *sqldb.Tx, r *Record, prior State, event EventType, reason string) {
	id, at := l.newID()
	by := CallerOf(tx.Context())
	if event == EventCleanupFailed { // written by the queue, outside the job's own context
		by = CallerOf(asSystem(tx.Context(), *r))
	}
	tx.ExecOne(sqldb.ErrStale, "INSERT INTO entity_deletion_audit ("+eventColumns+", delegated) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		id, r.ID, r.Revision, event, r.EntityType, sqldb.Null(prior), r.State,
		by.Actor, sqldb.Null(by.RequestID), sqldb.Null(by.CorrelationID), sqldb.Null(reason), at, l.delegated(tx.Context()))
	tx.After(l.wakeMarks)
}

// Events returns a deletion's audit trail, oldest first.
func (l *Ledger) Events(ctx context.Context, id ID) ([]Event, error) {
	if err := l.allowID(ctx, access.Read, id); err != nil {
		return nil, err
	}
	events, err := sqldb.All(l.db.Read(ctx), (*Event).fields, selectEvents+" WHERE deletion_id = ? ORDER BY revision", id)
	if err == nil && len(events) == 0 {
		_, err = l.Get(ctx, id)
	}
	return events, err
}

// An EventFilter picks events from the whole audit trail. Zero fields pick all.
type EventFilter struct {
	DeletionID   ID
	Types        []EventType
	EntityTypes  []string
	Actor        string
	Since, Until time.Time
	Page
}

// Audit returns a page of events, oldest first, and the token of the next page.
func (l *Ledger) Audit(ctx context.Context, f EventFilter) (events []Event, next string, err error) {
	w, err := l.readableEvents(ctx)
	if err != nil {
		return nil, "", err
	}
	w.addIf(string(f.DeletionID), "deletion_id = ?")
	among(&w, "event_type", f.Types)
	w.addIf(f.Actor, "actor = ?")
	among(&w, "entity_type", f.EntityTypes)
	w.between("event_id", f.Since, f.Until)
	return page(l.db.Read(ctx), f.Page, w, "event_id > ?", (*Event).fields, func(e Event) string { return e.ID },
		selectEvents+"%s ORDER BY event_id")
}

// maxReason is the length of the longest reason, in bytes.
const maxReason = 2000

// cleanReason returns a reason that a person gave, as it is stored.
func cleanReason(reason string) (string, error) {
	reason = strings.TrimSpace(storable(reason))
	if len(reason) > maxReason {
		return "", problem.Invalid.Errorf("the reason is longer than the limit of %d bytes", maxReason)
	}
	return reason, nil
}
