package queue

import (
	"time"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// never is when a parked delivery is due. No time at all would make it a dead letter.
var never = time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC)

// Park ends the lease, and leaves the delivery alone until [Queue.Unpark] is called
// with the same id. Lock whatever that id stands for first, or it may have been called already.
func (l *Lease) Park(tx *sqldb.Tx, waitsFor string) {
	// The attempt rises so that a renewal that is under way cannot make it due again.
	tx.ExecOne(ErrLeaseLost, "UPDATE event_delivery SET due_at = ?, waits_for = ?, attempt = attempt + 1 WHERE delivery_id = ? AND attempt = ?",
		never, waitsFor, l.ID, l.Attempt)
	tx.After(func() { l.finished = true })
}

// Unpark makes the deliveries that wait for an id due.
func (q *Queue) Unpark(tx *sqldb.Tx, id string) {
	tx.Exec("UPDATE event_delivery SET due_at = ?, waits_for = NULL WHERE waits_for = ?", q.now(), id)
}
