// Package deletion gives an application's own SQL tables undo and purge.
//
// [Ledger.Delete] stamps an entity's rows, in one transaction with a record of
// the deletion. [Ledger.Restore] takes exactly that stamp off again. At the
// deadline, [Ledger.Run] removes the rows for good. Each step goes to an audit
// trail that the database refuses to change.
//
// The application gives each table a nullable column, deletion_id VARCHAR(26),
// and takes only the rows where it is NULL for live.
package deletion

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// The errors that a caller can act on. Test for them with [errors.Is].
var (
	// ErrNotFound says that there is no such entity or deletion.
	ErrNotFound error = problem.NotFound
	// ErrConflict says that something else has to change first.
	ErrConflict error = problem.Conflict
	// ErrGone says that it is too late: the purge has started.
	ErrGone error = problem.Gone
)

// An Engine is a kind of database.
type Engine string

// The engines.
const (
	SQLite     Engine = "sqlite"
	PostgreSQL Engine = "postgres"
	// MySQL needs clientFoundRows=true and transaction_isolation='READ-COMMITTED' on its connections.
	MySQL Engine = "mysql"
)

// Config says what a ledger deletes.
type Config struct {
	Engine Engine
	Types  []Type
	// Log hears of failures in the background. Nil means [slog.Default].
	Log *slog.Logger
}

// A Ledger is the record of deletions in one database. Any number of goroutines
// and processes may share it.
type Ledger struct {
	db     *sqldb.DB
	ledger *ledger.Ledger
	types  map[string]Type
}

// Open checks the types against db, and creates or upgrades the ledger's own
// tables there. The caller still owns db, and closes it.
func Open(ctx context.Context, db *sql.DB, c Config) (*Ledger, error) {
	dialect := map[Engine]*sqldb.Dialect{SQLite: sqldb.SQLite, PostgreSQL: sqldb.Postgres, MySQL: sqldb.MySQL}[c.Engine]
	if dialect == nil {
		return nil, fmt.Errorf("the engine %q is not SQLite, PostgreSQL or MySQL", c.Engine)
	}
	if c.Engine != SQLite && db.Stats().MaxOpenConnections == 1 {
		return nil, errors.New("the pool must allow two connections: a migration holds its lock on one")
	}
	l := &Ledger{db: sqldb.New(db, dialect, sqldb.Plain{}), types: map[string]Type{}}
	terms := policy.Default
	terms.Retention = 0 // each deletion brings its type's
	l.ledger = ledger.New(l.db, ledger.Config{Defaults: terms, Log: c.Log, Embedded: true})
	for _, t := range c.Types {
		if err := l.register(ctx, t); err != nil {
			return nil, fmt.Errorf("type %q: %w", t.Name, err)
		}
	}
	if err := l.db.Migrate(ctx, ledger.Schema); err != nil {
		return nil, err
	}
	if c.Engine == MySQL {
		if err := l.checkMySQL(ctx); err != nil {
			return nil, err
		}
	}
	if err := l.db.SyncClock(ctx); err != nil {
		return nil, err
	}
	return l, nil
}

// checkMySQL refuses the two defaults under which the ledger's guarded writes would misjudge a race.
func (l *Ledger) checkMySQL(ctx context.Context) error {
	unfit := errors.New("MySQL needs clientFoundRows=true&transaction_isolation=%27READ-COMMITTED%27 in its data source name")
	return l.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.ExecOne(unfit, "UPDATE ledger_state SET singleton = singleton WHERE @@transaction_isolation = 'READ-COMMITTED'")
		return nil
	})
}

// Run purges the deletions that are due, until ctx ends. Nothing is purged
// unless some process calls it; several may.
func (l *Ledger) Run(ctx context.Context) { l.ledger.Run(ctx) }

// WithActor returns a context whose changes are recorded as made by actor.
// Without one they are made by "anonymous".
func WithActor(ctx context.Context, actor string) context.Context {
	return ledger.WithCaller(ctx, ledger.Caller{Actor: actor, Rights: access.All})
}

// Check audits the ledger against itself and against the stamped rows, and
// returns one line for each piece of damage. It changes nothing.
func (l *Ledger) Check(ctx context.Context) ([]string, error) {
	report, err := l.ledger.Check(ctx)
	var lines []string
	for _, f := range report.Findings {
		lines = append(lines, f.Problem+": "+f.Subject)
	}
	return lines, err
}
