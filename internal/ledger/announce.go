package ledger

import (
	"context"
	"fmt"

	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A Subscriber hears of each finished deletion, restore and purge, at least
// once and in no set order. The event's new state says which it was.
type Subscriber struct {
	// Name identifies it in the delivery table, in at most 64 bytes.
	Name string
	// Hear gets the event, and the record as it is now.
	Hear func(context.Context, Event, Record) error
}

// announce writes a delivery of r's latest event to each subscriber.
func (l *Ledger) announce(tx *sqldb.Tx, r *Record) {
	for _, s := range l.subscribers {
		l.queue.Add(tx, queue.Delivery{
			ID: fmt.Sprintf("%s-%d-%s", r.ID, r.Revision, s.Name), Listener: s.Name, Subject: string(r.ID), Revision: r.Revision, DueAt: l.now(),
		})
	}
}

func (l *Ledger) announcer(s Subscriber) func(context.Context, *queue.Lease) error {
	return func(ctx context.Context, lease *queue.Lease) error {
		r, err := l.Get(ctx, ID(lease.Subject))
		if err != nil {
			return err
		}
		e, _, err := sqldb.One(l.db.Read(ctx), (*Event).fields, selectEvents+" WHERE deletion_id = ? AND revision = ?", r.ID, lease.Revision)
		if err != nil {
			return err
		}
		return s.Hear(ctx, e, r)
	}
}
