package ledger

import (
	"context"

	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// Listen has hear called, at least once, with each subject that [Ledger.Notify]
// is given for a listener. Such a notice is about no deletion, but it is retried,
// and becomes a dead letter, like any other delivery. Call it before the ledger runs.
func (l *Ledger) Listen(listener string, hear func(ctx context.Context, subject string) error) {
	l.queue.Listen(queue.Listener{Name: listener, Handle: func(ctx context.Context, lease *queue.Lease) error { return hear(ctx, lease.Subject) }})
}

// Notify writes a notice, whose subject is an id of the ledger's making.
func (l *Ledger) Notify(tx *sqldb.Tx, listener, subject string) {
	l.queue.Add(tx, queue.Delivery{ID: subject + "-" + listener, Listener: listener, Subject: subject, DueAt: l.now()})
}

// isNotice tells a notice from the delivery of a deletion's event, whose revision starts at 1.
func isNotice(d queue.Delivery) bool { return d.Revision == 0 }

func (l *Ledger) retryNotices(ctx context.Context, seen []queue.Delivery) error {
	return l.db.Update(ctx, func(tx *sqldb.Tx) error {
		dead, err := l.queue.StillDead(tx, seen)
		for _, d := range dead {
			l.queue.Redeliver(tx, d)
		}
		return err
	})
}
