package ledger

import (
	"context"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A Status is the ledger at a glance.
type Status struct {
	Now    time.Time `json:"now"`
	Paused bool      `json:"paused"`
	// Pause says why, if Paused.
	Pause     *Pause          `json:"pause,omitempty"`
	Deletions map[State]int64 `json:"deletions"`
	// Backlog counts the purges that are running or due, and OldestOverdue is
	// the earliest time at which one of them became due. Neither includes held
	// deletions, or a container that waits for the deletions inside it.
	Backlog       int64     `json:"backlog"`
	OldestOverdue time.Time `json:"oldest_overdue,omitzero"`
	DeadLetters   int64     `json:"dead_letters"`
	// Problems is what is wrong now, as the replica that answers sees it.
	Problems   []problem.Notice `json:"problems"`
	Safeguards []Safeguard      `json:"safeguards,omitempty"`
}

// When the purge of a deletion d is due, and whether d is in the backlog, given the time now.
const (
	dueAt     = "CASE WHEN d.purge_started_at < d.retention_expires_at THEN d.purge_started_at ELSE d.retention_expires_at END"
	inBacklog = `(d.state = 'PURGING' OR d.state = 'DELETED' AND d.hold_reason IS NULL AND d.retention_expires_at <= ?
		AND NOT EXISTS (SELECT 1 FROM event_delivery j WHERE j.delivery_id = d.purge_job_id AND j.waits_for IS NOT NULL)
		AND NOT EXISTS (SELECT 1 FROM entity_deletion c WHERE c.parent_id = d.entity_id AND c.state IN ('DELETED', 'PURGING')))`
)

// Status returns the ledger at a glance.
func (l *Ledger) Status(ctx context.Context) (Status, error) {
	r := l.db.Read(ctx)
	status := Status{Now: l.now(), Deletions: map[State]int64{}}
	s, err := readState(r)
	if err != nil {
		return status, err
	}
	if !s.At.IsZero() {
		status.Paused, status.Pause = true, &s.Pause
	}
	for _, state := range States {
		if status.Deletions[state], err = sqldb.Value[int64](r, "SELECT COUNT(*) FROM entity_deletion WHERE state = ?", state); err != nil {
			return status, err
		}
	}
	_, _, err = sqldb.One(r, func(*struct{}) []any { return []any{&status.Backlog, &status.OldestOverdue} },
		"SELECT COUNT(*), MIN("+dueAt+") FROM entity_deletion d WHERE "+inBacklog, status.Now)
	if err != nil {
		return status, err
	}
	status.Problems, status.Safeguards = l.Problems(ctx), l.safeguards()
	status.DeadLetters, err = l.queue.CountDeadLetters(r)
	return status, err
}
