package sqldb

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/database"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// A SchemaStatus says how far a schema has been migrated.
type SchemaStatus struct {
	Name    string `json:"name"`
	Current int64  `json:"current"`
	Latest  int64  `json:"latest"`
}

// Status reads how far each schema has been migrated, and changes nothing. It
// refuses a schema that is newer than this program.
func (db *DB) Status(ctx context.Context, schemas ...Schema) ([]SchemaStatus, error) {
	var all []SchemaStatus
	for _, s := range schemas {
		migrations, err := s.migrations(db.dialect)
		if err != nil {
			return nil, err
		}
		status := SchemaStatus{Name: s.Name, Latest: int64(len(migrations))}
		exists, err := Value[bool](db.Read(ctx), db.dialect.tableExists, s.versionTable())
		if err == nil && exists {
			status.Current, err = Value[int64](db.Read(ctx), "SELECT MAX(version_id) FROM "+s.versionTable())
		}
		if err != nil {
			return nil, err
		}
		if status.Current > status.Latest {
			return nil, problem.Conflict.Errorf("the database's %s schema is at version %d, newer than version %d, the latest that this release knows: run a newer release",
				s.Name, status.Current, status.Latest)
		}
		all = append(all, status)
	}
	return all, nil
}

// Migrate brings the schemas up to date, in order. Processes that start
// together take turns. When nothing is pending it only reads, so a server whose
// schema a DBA maintains needs no right to change it.
func (db *DB) Migrate(ctx context.Context, schemas ...Schema) error {
	if behind, err := db.behind(ctx, schemas); err != nil || !behind {
		return err
	}
	unlock, err := db.dialect.migrationLock(ctx, db)
	if err != nil {
		return fmt.Errorf("taking the migration lock: %w", err)
	}
	defer unlock()
	if behind, err := db.behind(ctx, schemas); err != nil || !behind {
		return err
	}
	for _, s := range schemas {
		if err := db.migrate(ctx, s); err != nil {
			return fmt.Errorf("migrating the %s schema: %w", s.Name, err)
		}
	}
	return nil
}

func (db *DB) behind(ctx context.Context, schemas []Schema) (bool, error) {
	all, err := db.Status(ctx, schemas...)
	return slices.ContainsFunc(all, func(s SchemaStatus) bool { return s.Current < s.Latest }), err
}

func (db *DB) migrate(ctx context.Context, s Schema) error {
	migrations, err := s.migrations(db.dialect)
	if err != nil {
		return err
	}
	var steps []*goose.Migration
	for _, m := range migrations {
		steps = append(steps, goose.NewGoMigration(m.version, &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
			for _, statement := range m.statements {
				if _, err := tx.ExecContext(ctx, statement); err != nil && db.dialect.classify(err) != applied {
					return fmt.Errorf("%s: %.60q: %w", m.name, statement, err)
				}
			}
			return nil
		}}, nil))
	}
	provider, err := goose.NewProvider(goose.DialectCustom, db.pool, nil, goose.WithGoMigrations(steps...),
		goose.WithStore(versions{s.versionTable(), db.dialect}), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}

// PendingSQL returns a script that does what [DB.Migrate] would.
func (db *DB) PendingSQL(ctx context.Context, schemas ...Schema) (string, error) {
	all, err := db.Status(ctx, schemas...)
	if err != nil {
		return "", err
	}
	var script strings.Builder
	for i, s := range schemas {
		migrations, err := s.migrations(db.dialect)
		if err != nil {
			return "", err
		}
		store := versions{s.versionTable(), db.dialect}
		for _, m := range migrations[all[i].Current:] {
			statements := slices.Concat([]string{store.create()}, m.statements, []string{store.insert(m.version)})
			fmt.Fprintf(&script, "-- %s: %s\n%s;\n\n", s.Name, m.name, strings.Join(statements, ";\n"))
		}
	}
	return script.String(), nil
}

// versions is goose's record of applied migrations, in SQL that all four
// engines take; goose has no store for H2. Version 0, the empty schema, is
// implied, so a process killed just after it created the table leaves it valid.
type versions struct {
	table   string
	dialect *Dialect
}

func (v versions) create() string {
	return "CREATE TABLE IF NOT EXISTS " + v.table + " (version_id BIGINT NOT NULL PRIMARY KEY)"
}

func (v versions) insert(version int64) string {
	return fmt.Sprintf("INSERT INTO %s (version_id) VALUES (%d)", v.table, version)
}

func (v versions) Tablename() string { return v.table }

func (v versions) TableExists(ctx context.Context, db database.DBTxConn) (bool, error) {
	var n int
	err := db.QueryRowContext(ctx, v.dialect.bind(v.dialect.tableExists), v.table).Scan(&n)
	return n > 0, err
}

func (v versions) CreateVersionTable(ctx context.Context, db database.DBTxConn) error {
	_, err := db.ExecContext(ctx, v.create())
	return err
}

func (v versions) Insert(ctx context.Context, db database.DBTxConn, r database.InsertRequest) error {
	if r.Version == 0 {
		return nil
	}
	_, err := db.ExecContext(ctx, v.insert(r.Version))
	return err
}

func (v versions) GetLatestVersion(ctx context.Context, db database.DBTxConn) (version int64, err error) {
	err = db.QueryRowContext(ctx, "SELECT COALESCE(MAX(version_id), 0) FROM "+v.table).Scan(&version)
	return version, err
}

func (v versions) ListMigrations(ctx context.Context, db database.DBTxConn) ([]*database.ListMigrationsResult, error) {
	latest, err := v.GetLatestVersion(ctx, db)
	var all []*database.ListMigrationsResult
	for version := latest; version >= 0; version-- {
		all = append(all, &database.ListMigrationsResult{Version: version, IsApplied: true})
	}
	return all, err
}

func (v versions) GetMigration(ctx context.Context, db database.DBTxConn, version int64) (*database.GetMigrationResult, error) {
	latest, err := v.GetLatestVersion(ctx, db)
	if err == nil && version > latest {
		return nil, database.ErrVersionNotFound
	}
	return &database.GetMigrationResult{IsApplied: true}, err
}

// Delete is refused: migrations only go forward.
func (versions) Delete(context.Context, database.DBTxConn, int64) error {
	return database.ErrNotImplemented
}
