package ledger

import (
	"context"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

const scrubListener = "scrub"

// AllowErasures prepares for [Ledger.ScrubAfter]. Call it before [Ledger.Run].
func (l *Ledger) AllowErasures() {
	l.queue.Listen(queue.Listener{Name: scrubListener, Handle: l.scrub})
}

// ScrubAfter has the database's file rewritten once a deletion, and every other
// that is being erased, has ended. To blank a name in a row leaves older copies of the row in the file.
func (l *Ledger) ScrubAfter(ctx context.Context, id ID) error {
	if !l.db.CanScrub() {
		return nil
	}
	return l.db.Update(ctx, func(tx *sqldb.Tx) error {
		l.queue.Add(tx, queue.Delivery{ID: string(id) + "-scrub", Listener: scrubListener, Subject: string(id), DueAt: l.now()})
		return nil
	})
}

func (l *Ledger) scrub(ctx context.Context, _ *queue.Lease) error {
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
