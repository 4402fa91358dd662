package deletion

import (
	"context"
	"iter"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger"
)

// An ID names one deletion for good. To delete, restore and delete again gives two.
type ID string

// ref reads an id that a person may have typed, whatever its case and the spaces around it.
func (id ID) ref() ledger.Ref {
	if parsed, ok := ledger.ParseID(string(id)); ok {
		return ledger.Ref{ID: parsed}
	}
	return ledger.Ref{ID: ledger.ID(id)}
}

// A State is where a deletion stands.
type State string

// The states. Restored and Purged are final.
const (
	Deleted  State = "DELETED"
	Purging  State = "PURGING"
	Restored State = "RESTORED"
	Purged   State = "PURGED"
)

// A Record is one deletion. It outlives the entity's rows.
type Record struct {
	ID         ID
	EntityType string
	EntityID   string
	State      State
	DeletedAt  time.Time
	DeletedBy  string
	// Deadline is when the purge starts, unless HoldReason is set.
	Deadline   time.Time
	HoldReason string
	// LastError is why the purge's latest attempt failed. Failed says that it
	// has run out of attempts, and waits for [Ledger.Purge].
	LastError string
	Failed    bool
	// Removed counts the rows that a finished purge took from each table.
	Removed map[string]int64
}

func export(r ledger.Record) Record {
	out := Record{
		ID: ID(r.ID), EntityType: r.EntityType, EntityID: r.EntityID, State: State(r.State),
		DeletedAt: r.DeletedAt, DeletedBy: r.DeletedBy, Deadline: r.RetentionExpiresAt, HoldReason: string(r.HoldReason),
		LastError: string(r.LastError), Failed: r.CleanupStatus == ledger.CleanupFailed,
	}
	if r.State == ledger.Purged && r.Receipt != nil {
		out.Removed = map[string]int64{}
		for _, t := range r.Receipt.Removed {
			out.Removed[t.What] = t.Count
		}
	}
	return out
}

// Get returns a deletion.
func (l *Ledger) Get(ctx context.Context, id ID) (Record, error) {
	return result(l.ledger.Get(ctx, id.ref().ID))
}

// A Filter picks deletions. A field that is zero picks all.
type Filter struct {
	State      State
	EntityType string
	EntityID   string
	DeletedBy  string
	Since      time.Time
}

// List yields the deletions that f picks, newest first, and stops at an error.
// It holds no connection while the loop's body runs.
func (l *Ledger) List(ctx context.Context, f Filter) iter.Seq2[Record, error] {
	inner := ledger.Filter{Name: f.EntityID, DeletedBy: f.DeletedBy, Since: f.Since}
	if f.State != "" {
		inner.States = []ledger.State{ledger.State(f.State)}
	}
	if f.EntityType != "" {
		inner.EntityTypes = []string{f.EntityType}
	}
	return func(yield func(Record, error) bool) {
		for r, err := range l.ledger.All(ctx, inner) {
			if !yield(result(r, err)) {
				return
			}
		}
	}
}

// An Event is one step in the life of a deletion.
type Event struct {
	// Type is DELETED, HELD, UNHELD, RESTORED, PURGE_STARTED, CLEANUP_FAILED, RETRIED or PURGED. More may be added.
	Type   string
	Actor  string
	Reason string
	At     time.Time
}

// History returns a deletion's audit trail, oldest first.
func (l *Ledger) History(ctx context.Context, id ID) ([]Event, error) {
	events, err := l.ledger.Events(ctx, id.ref().ID)
	var history []Event
	for _, e := range events {
		history = append(history, Event{string(e.Type), e.Actor, string(e.Reason), e.OccurredAt})
	}
	return history, err
}
