package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/reprieve-project/reprieve/internal/auth"
	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/webhook"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/sqldb/connect"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// Schemas are all the tables of a server, in the order of their migration.
var Schemas = []sqldb.Schema{ledger.Schema, catalog.Schema, history.Schema, auth.Schema}

// Config is the settings of a server.
type Config struct {
	Database
	Version string
	Listen  string
	TLS     TLS
	Auth    auth.Config
	// Warehouse.Root is empty for a folder in Data.
	Warehouse storage.Config
	// S3Access says how clients reach the files in S3.
	S3Access storage.AccessConfig
	// PurgeVersions has purges remove old versions from a bucket too.
	PurgeVersions bool
	Mail          Mail
	Sweep         Sweep
	Defaults      policy.Terms
	Retries       queue.Retries
	Webhooks      webhook.Config
	// HistoryRetention is for how long changes are listed once their window has ended.
	HistoryRetention timeparse.Duration
	Log              *slog.Logger
}

// Database says where a server's tables are.
type Database struct {
	// Data is the folder of the embedded database and of the default warehouse.
	Data string
	// URL is empty for the embedded database.
	URL string
}

func (d Database) file() string { return filepath.Join(d.Data, "reprieve.db") }

// Connect opens the database, and creates an embedded one if there is none.
func (d Database) Connect(ctx context.Context) (*sqldb.DB, error) {
	db, err := connect.Open(ctx, cmp.Or(d.URL, "sqlite:"+d.file()))
	if err != nil {
		return nil, err
	}
	if err := db.SyncClock(ctx); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// Check audits a database that no server need be running on. It changes nothing.
func (d Database) Check(ctx context.Context) (ledger.Report, error) {
	if _, err := os.Stat(d.file()); d.URL == "" && err != nil {
		return ledger.Report{}, problem.NotFound.Errorf("there is no database to check: %w", err)
	}
	db, err := d.Connect(ctx)
	if err != nil {
		return ledger.Report{}, err
	}
	defer db.Close()
	all, err := db.Status(ctx, Schemas...)
	if err != nil {
		return ledger.Report{}, err
	}
	for _, s := range all {
		if s.Current < s.Latest {
			return ledger.Report{}, problem.Conflict.Errorf("the database's %s schema is at version %d of %d: run reprieve migrate first", s.Name, s.Current, s.Latest)
		}
	}
	l := ledger.New(db, ledger.Config{})
	catalog.New(db, l, new(storage.Warehouse), slog.Default()) // a check reads no files
	return l.Check(ctx)
}
