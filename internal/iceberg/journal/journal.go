// Package journal lets concurrent commits to a local warehouse share one sync of their metadata files.
//
// A commit syncs its own file, unless another is doing so. Then it opens a batch, which later commits join: each
// puts its file's content into its own transaction, so that the database's commit is the moment of durability.
// Every second a checkpoint syncs the batch, and removes its rows. Rows that no checkpoint removes, as after a
// power cut, are replayed: their files are written again.
//
// The table is created by the catalog's migrations.
package journal

import (
	"context"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// maxContent is the size above which a file costs the database more than its own sync would.
const maxContent = 32 << 10

// Tables is what the journal asks of the catalog.
type Tables interface {
	// CheckWarehouse fails unless the warehouse is the one that belongs to the database.
	CheckWarehouse(ctx context.Context) error
	// Rewritten hears of the tables whose files were written again.
	Rewritten(ctx context.Context, tableIDs []string) error
}

// A Journal is the unsynced metadata files in one database. Any number of processes may share it.
type Journal struct {
	db     *sqldb.DB
	ledger *ledger.Ledger
	files  *storage.Warehouse
	tables Tables

	mu      sync.Mutex
	syncing int    // files that are being synced by themselves
	open    *batch // nil until a file joins it

	// checkpointing guards ended, which has this process's recent batches.
	checkpointing sync.Mutex
	ended         map[string]ending
}

type batch struct {
	*storage.Batch
	id      string
	writers sync.WaitGroup
}

type ending struct {
	at     time.Time
	synced bool
}

// New returns the journal in db.
func New(db *sqldb.DB, l *ledger.Ledger, files *storage.Warehouse, tables Tables) *Journal {
	return &Journal{db: db, ledger: l, files: files, tables: tables, ended: map[string]ending{}}
}

// An Entry is what a file needs to be durable. The zero value stands for one that is so already.
type Entry struct {
	batchID string
	file    storage.Location
	content []byte
}

// Write creates a file. It is durable once a transaction that has been given its entry commits.
func (j *Journal) Write(ctx context.Context, file storage.Location, content []byte) (Entry, error) {
	b := j.begin(len(content) <= maxContent && file.IsLocal() && utf8.Valid(content))
	if b == nil {
		defer j.endOwnSync()
		return Entry{}, j.files.Create(ctx, file, content)
	}
	defer b.writers.Done()
	if unsynced, err := b.Create(ctx, file, content); err != nil || !unsynced {
		return Entry{}, err
	}
	return Entry{b.id, file, content}, nil
}

// begin returns the batch that a file joins, or nil if it is to be synced by itself.
func (j *Journal) begin(mayJoin bool) *batch {
	j.mu.Lock()
	defer j.mu.Unlock()
	if mayJoin && j.open == nil && j.syncing > 0 {
		if files := j.files.NewBatch(); files != nil {
			j.open = &batch{Batch: files, id: j.ledger.NewEntityID()}
		}
	}
	if !mayJoin || j.open == nil {
		j.syncing++
		return nil
	}
	j.open.writers.Add(1)
	return j.open
}

func (j *Journal) endOwnSync() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.syncing--
}

// Add puts an entry into the transaction that points a table at its file.
func (j *Journal) Add(tx *sqldb.Tx, tableID string, e Entry) {
	if e.batchID != "" {
		tx.Exec("INSERT INTO metadata_journal (batch_id, entry_id, table_id, written_at, location, content) VALUES (?, ?, ?, ?, ?, ?)",
			e.batchID, j.ledger.NewEntityID(), tableID, j.ledger.Now(), e.file, string(e.content))
	}
}

// Settled reports whether a table has no file that a replay could write again. Its purge must wait for that.
func (j *Journal) Settled(ctx context.Context, tableID string) (bool, error) {
	settled := func() (bool, error) {
		id, err := sqldb.Value[string](j.db.Read(ctx), "SELECT entry_id FROM metadata_journal WHERE table_id = ? LIMIT 1", tableID)
		return id == "" && err == nil, err
	}
	if ok, err := settled(); ok || err != nil {
		return ok, err
	}
	failure := j.Checkpoint(ctx) // which may be about other tables
	if ok, err := settled(); ok || err != nil {
		return ok, err
	}
	return false, failure
}
