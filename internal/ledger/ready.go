package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// ErrNotReady is the kind of error with which a [Precondition] makes a purge wait.
var ErrNotReady = problem.Conflict.Narrow("not ready")

// A Precondition is [Data] that a server may be unable to purge as it is set up.
type Precondition interface {
	// Ready returns an error of kind [ErrNotReady], which says what to do, if the
	// purge of r must wait. Meanwhile the deletion stays restorable.
	Ready(context.Context, Record) error
}

const (
	// waiting begins the last error of a deletion whose purge is not ready.
	waiting    = "the purge waits: "
	readyEvery = 5 * time.Second
)

func (t *Type) ready(ctx context.Context, r Record) error {
	if p, ok := t.Data.(Precondition); ok {
		return p.Ready(ctx, r)
	}
	return nil
}

// awaitReady postpones a purge that is not ready, and shows why on its record.
func (j *Job) awaitReady(ctx context.Context, t *Type) error {
	cause := t.ready(ctx, j.Record)
	if !errors.Is(cause, ErrNotReady) {
		return cause
	}
	if why := Optional(waiting + queue.Describe(cause)); why != j.Record.LastError {
		err := j.fenced(ctx, func(tx *sqldb.Tx) {
			tx.Exec("UPDATE entity_deletion SET last_error = ? WHERE deletion_id = ?", why, j.id)
		})
		if err != nil {
			return err
		}
	}
	return queue.Postpone(readyEvery)
}

// waitingPurges tells of the first few purges that are not ready.
func (l *Ledger) waitingPurges(ctx context.Context) ([]problem.Notice, error) {
	type purge struct {
		id, why string
		due     time.Time
	}
	all, err := sqldb.All(l.db.Read(ctx), func(p *purge) []any { return []any{&p.id, &p.why, &p.due} },
		"SELECT deletion_id, last_error, retention_expires_at FROM entity_deletion WHERE "+active+" AND last_error LIKE ? LIMIT 5", waiting+"%")
	var notices []problem.Notice
	for _, p := range all {
		notices = append(notices, problem.Notice{Message: fmt.Sprintf("deletion %s: %s", p.id, p.why), Since: p.due})
	}
	return notices, err
}
