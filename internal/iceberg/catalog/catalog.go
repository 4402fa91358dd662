// Package catalog keeps Iceberg namespaces, tables and views as rows, and makes
// them entity types of the ledger. It knows nothing of HTTP.
//
// A change writes its metadata file first, under a name that nobody else knows,
// and then points the row at it. No file is touched inside a transaction.
package catalog

import (
	"context"
	"embed"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/cache"
	"github.com/reprieve-project/reprieve/internal/iceberg/fileindex"
	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/journal"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

//go:embed migrations
var migrations embed.FS

// Schema is the catalog's tables. It is migrated after [ledger.Schema].
var Schema = sqldb.Schema{Name: "catalog", Files: migrations}

// NamespaceType is the entity type of namespaces. Those of tables and views are their [metadata.Kind].
const NamespaceType = history.NamespaceType

// EntityTypes lists the catalog's entity types.
var EntityTypes = []string{NamespaceType, string(metadata.Table), string(metadata.View), VacuumType}

// HasFiles reports whether an entity type has files, whose fate an admin can choose.
func HasFiles(entityType string) bool {
	return entityType == string(metadata.Table) || entityType == string(metadata.View)
}

// tableScope is the names that tables and views compete for.
const tableScope = "table"

// cachedBytes bounds the metadata files in memory. A parsed one takes a few times its bytes.
const cachedBytes = 32 << 20

// A Catalog is the namespaces, tables and views in one database. Any number of processes may share it.
type Catalog struct {
	// PurgeVersions, if set before [Catalog.Run], has purges remove old versions from a bucket too.
	PurgeVersions bool
	// Delegate, if set before the routes are made, gives clients their access to S3.
	Delegate storage.Delegate

	db                   *sqldb.DB
	ledger               *ledger.Ledger
	files                *storage.Warehouse
	log                  *slog.Logger
	documents            *cache.Cache[*metadata.Document] // by table and file; the database says which file is current
	commitLocks          commitLocks
	lookups, dropLookups *sqldb.Lookup[row] // by name key
	history              *history.Log
	index                *fileindex.Index
	journal              *journal.Journal
	examinations         examinations
	pace                 *tablefiles.Pace
}

// New returns the catalog in db, and registers its entity types with l.
func New(db *sqldb.DB, l *ledger.Ledger, files *storage.Warehouse, log *slog.Logger) *Catalog {
	c := &Catalog{
		db: db, ledger: l, files: files, log: log,
		documents: cache.New(cachedBytes, func(d *metadata.Document) int { return len(d.Bytes()) }),
		lookups:   sqldb.NewLookup(db, liveTables), dropLookups: sqldb.NewLookup(db, tablesToDrop), pace: tablefiles.NewPace(),
	}
	c.examinations.byRoot = map[storage.Location]*examination{}
	c.index = fileindex.New(db, l, files, c.pace, indexedTables{c})
	c.journal = journal.New(db, l, files, journalledTables{c})
	c.history = history.New(db, l)
	store := &ledger.Store{
		Name:      "warehouse",
		ReadMark:  func(ctx context.Context) ([]byte, error) { return files.Read(ctx, files.Mark()) },
		WriteMark: func(ctx context.Context, mark []byte) error { return files.Replace(ctx, files.Mark(), mark) },
	}
	l.Warn(c.unreadableTables)
	l.DefineSettings(Settings...)
	l.Register(ledger.Type{Name: NamespaceType, Store: store, Rows: &ledger.Rows{
		Root: ledger.Table{Name: "namespace_meta", Key: "namespace_id"}, Version: "version", Tree: namespaceTree{c}, Probes: probes,
	}})
	rows := &ledger.Rows{Root: ledger.Table{Name: "table_meta", Key: "table_id"}, Version: "version", Tree: tableTree{c}}
	for _, owned := range []string{"table_version", "table_column", "table_owner", "table_tag"} {
		rows.Owned = append(rows.Owned, ledger.Table{Name: owned, Key: "table_id"})
	}
	for _, kind := range []metadata.Kind{metadata.Table, metadata.View} {
		l.Register(ledger.Type{Name: string(kind), Store: store, Rows: rows, Data: tableData{c}})
	}
	l.Register(ledger.Type{Name: VacuumType, Store: store, Steps: &ledger.Steps{}, Data: vacuumData{c}})
	l.AddChore(ledger.Chore{Name: releaseChore, Destroys: true, Do: c.releaseChore})
	l.AddChore(ledger.Chore{Name: deferredChore, Destroys: true, Do: c.deferredChore})
	l.AddChore(ledger.Chore{Name: watchChore, Do: c.watch})
	return c
}

// ClientConfig returns the properties with which a client reaches the warehouse.
func (c *Catalog) ClientConfig() map[string]string { return c.files.ClientConfig() }

// Run does the background work until ctx ends: it syncs metadata files, keeps the file index and the safety
// copies up to date, expires snapshots by rule, and removes old idempotency keys and staged creates.
func (c *Catalog) Run(ctx context.Context) {
	ctx = ledger.Background(ctx, "")
	var work sync.WaitGroup
	defer work.Wait()
	work.Go(func() { c.index.Run(ctx) })
	if c.files.HasLocalRoot() {
		work.Go(func() { c.journal.Run(ctx) })
	}
	work.Go(func() { c.followRules(ctx) })
	work.Go(func() { c.weighCopies(ctx) })
	if err := c.includeStrays(ctx); err != nil && ctx.Err() == nil {
		c.log.WarnContext(ctx, "cannot look for tables that the file index lacks", "error", err)
	}
	tick := time.NewTicker(time.Minute)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		if err := errors.Join(c.expireOutcomes(ctx), c.expireStaged(ctx)); err != nil && ctx.Err() == nil {
			c.log.WarnContext(ctx, "cannot remove old idempotency keys and staged creates", "error", err)
		}
	}
}
