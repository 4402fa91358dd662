// Package queue hands events to listeners at least once (G7).
//
// A delivery is a row, written in its event's transaction. Any replica may
// claim it once it is due, by raising its attempt number. That number fences
// the claim: a worker that has lost its lease can no longer change the row, or
// commit a transaction that includes [Lease.Fence].
//
// The table is created by the ledger's migrations.
package queue

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A Delivery is one event on its way to one listener.
type Delivery struct {
	ID       string `json:"delivery_id"`
	Listener string `json:"listener"`
	// Subject and Revision name the event.
	Subject  string `json:"deletion_id"`
	Revision int64  `json:"revision"`
	// Attempt counts claims, and Failures those that ended in an error.
	Attempt  int64 `json:"attempt"`
	Failures int   `json:"failures"`
	// DueAt is when it may next be claimed: for a claimed delivery the end of
	// the lease, and for a dead letter never, which is the zero time.
	DueAt     time.Time `json:"-"`
	LastError string    `json:"last_error"`
}

const columns = "delivery_id, listener, deletion_id, revision, attempt, failures, due_at, last_error"

func (d *Delivery) fields() []any {
	return []any{&d.ID, &d.Listener, &d.Subject, &d.Revision, &d.Attempt, &d.Failures, &d.DueAt, &d.LastError}
}

// A Listener receives the deliveries that bear its name.
type Listener struct {
	Name string
	// Handle does the work, and may be called again for the same delivery. Its
	// context ends when the lease is lost or the server stops.
	Handle func(context.Context, *Lease) error
	// Ready, if set, reports whether due deliveries should be claimed now.
	Ready func(context.Context) (bool, error)
	// Failed, if set, joins the transaction that records a failure.
	Failed func(tx *sqldb.Tx, d Delivery, dead bool) error
}

// Retries says how a failed delivery is tried again.
type Retries struct {
	// Attempts is the number of failures that makes a dead letter.
	Attempts int
	// Delay follows the first failure. It doubles with each, up to five minutes.
	Delay time.Duration
}

// DefaultRetries keeps trying for about a quarter of an hour.
var DefaultRetries = Retries{Attempts: 12, Delay: time.Second}

// A Queue writes deliveries and runs their listeners.
type Queue struct {
	// Problems has what is wrong with the background work, and with what it needs.
	Problems problem.Board

	db      *sqldb.DB
	now     func() time.Time
	log     *slog.Logger
	retries Retries
	lanes   map[string]*lane
}

// New returns a queue with no listeners.
func New(db *sqldb.DB, now func() time.Time, log *slog.Logger, retries Retries) *Queue {
	return &Queue{db: db, now: now, log: log, retries: retries, lanes: map[string]*lane{}}
}

// Listen adds a listener. Call it before any other method.
func (q *Queue) Listen(l Listener) {
	q.lanes[l.Name] = &lane{Listener: l, wake: make(chan struct{}, 1)}
}

// Add writes a delivery.
func (q *Queue) Add(tx *sqldb.Tx, d Delivery) {
	tx.ExecOne(sqldb.ErrStale, "INSERT INTO event_delivery ("+columns+") VALUES (?, ?, ?, ?, ?, 0, ?, NULL)",
		d.ID, d.Listener, d.Subject, d.Revision, d.Attempt, d.DueAt)
	if !d.DueAt.After(q.now()) {
		tx.After(func() { q.Wake(d.Listener) })
	}
}

// Cancel removes a delivery, and so ends any lease on it.
func (q *Queue) Cancel(tx *sqldb.Tx, id string) {
	tx.Exec("DELETE FROM event_delivery WHERE delivery_id = ?", id)
}

// Followed reports whether d's listener has a delivery with a greater id that is not a dead letter.
func (q *Queue) Followed(r sqldb.Reader, d Delivery) (bool, error) {
	later, err := sqldb.Value[string](r, "SELECT delivery_id FROM event_delivery WHERE listener = ? AND due_at IS NOT NULL AND delivery_id > ? LIMIT 1", d.Listener, d.ID)
	return later != "", err
}

// Wake makes this process look for a listener's due deliveries now.
func (q *Queue) Wake(listener string) {
	if l := q.lanes[listener]; l != nil {
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
}

// DeadLetters returns the deliveries to this queue's listeners that have run
// out of attempts: those about one subject, or all if it is empty.
func (q *Queue) DeadLetters(r sqldb.Reader, subject string) ([]Delivery, error) {
	from, args := q.dead()
	if subject != "" {
		from, args = from+" AND deletion_id = ?", append(args, subject)
	}
	return sqldb.All(r, (*Delivery).fields, "SELECT "+columns+from+" ORDER BY delivery_id", args...)
}

// StillDead returns those of some dead letters that nobody has redelivered since they were read.
func (q *Queue) StillDead(r sqldb.Reader, seen []Delivery) (dead []Delivery, err error) {
	for _, d := range seen {
		now, err := sqldb.All(r, (*Delivery).fields, "SELECT "+columns+" FROM event_delivery WHERE delivery_id = ? AND due_at IS NULL", d.ID)
		if err != nil {
			return nil, err
		}
		dead = append(dead, now...)
	}
	return dead, nil
}

// CountDeadLetters counts what [Queue.DeadLetters] would return.
func (q *Queue) CountDeadLetters(r sqldb.Reader) (int64, error) {
	from, args := q.dead()
	return sqldb.Value[int64](r, "SELECT COUNT(*)"+from, args...)
}

func (q *Queue) dead() (from string, args []any) {
	for name := range q.lanes {
		args = append(args, name)
	}
	return " FROM event_delivery WHERE due_at IS NULL AND listener IN (" + cmp.Or(sqldb.Params(len(args)), "NULL") + ")", args
}

// Redeliver makes a dead letter due, with all its attempts ahead of it.
func (q *Queue) Redeliver(tx *sqldb.Tx, d Delivery) {
	tx.ExecOne(sqldb.ErrStale, "UPDATE event_delivery SET due_at = ?, failures = 0 WHERE delivery_id = ? AND due_at IS NULL", q.now(), d.ID)
	tx.After(func() { q.Wake(d.Listener) })
}
