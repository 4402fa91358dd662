package ledger

import (
	"context"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

const scrubListener = "scrub"

// AllowErasures has the database's file rewritten after records are blanked, where that can be done. Call it before [Ledger.Run].
func (l *Ledger) AllowErasures() {
	l.queue.Listen(queue.Listener{Name: scrubListener, Handle: l.scrub})
}

// scrubAfter is part of each transaction that blanks a record, which leaves older copies of its row in the file.
func (l *Ledger) scrubAfter(tx *sqldb.Tx, r *Record) {
	if l.db.CanScrub() {
		l.queue.Add(tx, queue.Delivery{ID: l.NewEntityID(), Listener: scrubListener, Subject: string(r.ID), DueAt: l.now()})
	}
}

// scrub rewrites the file once for all the records of an erasure.
func (l *Ledger) scrub(ctx context.Context, lease *queue.Lease) error {
	if later, err := l.queue.Followed(l.db.Read(ctx), lease.Delivery); err != nil || later {
		return err
	}
	// One that waits for a retry may wait long, and must not hold up the rest.
	waiting, err := sqldb.Value[int64](l.db.Read(ctx), "SELECT COUNT(*) FROM entity_deletion WHERE state = ? AND erased = ? AND cleanup_status <> ?",
		Purging, true, CleanupFailed)
	if err != nil {
		return err
	}
	if waiting > 0 {
		return queue.Postpone(time.Second)
	}
	return l.db.Scrub(ctx)
}

// Residue says, for the receipt of an erasure, what the ledger's database still holds of the names that were blanked.
func (l *Ledger) Residue() string {
	if l.db.CanScrub() {
		return "Remains of the ledger: its backups. Its SQLite file is rewritten without the names."
	}
	return "Remains of the ledger: its backups, and the old versions of its rows in the database server's files and logs, until the server overwrites them."
}
