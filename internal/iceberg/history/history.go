// Package history records who changed each table, view and namespace, and keeps
// what it takes to undo the change (G12). The catalog writes to it in the
// transaction of each change, and package rewind reads it.
//
// A change carries what it replaced, and not a whole state. So the past is the
// present with later changes undone, and no old metadata file has to be kept.
package history

import (
	"context"
	"embed"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

//go:embed migrations
var migrations embed.FS

// Schema is the history's tables.
var Schema = sqldb.Schema{Name: "history", Files: migrations}

// NamespaceType is the entity type of namespaces.
const NamespaceType = "namespace"

// An Operation is a sort of change.
type Operation string

// The operations.
const (
	Create     Operation = "create"
	Register   Operation = "register"
	Commit     Operation = "commit"
	Replace    Operation = "replace"
	Properties Operation = "properties"
	Rename     Operation = "rename"
	Drop       Operation = "drop"
	Restore    Operation = "restore"
	Rewind     Operation = "rewind"
	Owner      Operation = "owner"
	Tags       Operation = "tags"
	Grant      Operation = "grant"
	Revoke     Operation = "revoke"
)

// Operations lists every operation.
var Operations = []Operation{Create, Register, Commit, Replace, Properties, Rename, Drop, Restore, Rewind, Owner, Tags, Grant, Revoke}

// A Change is one row of the history.
type Change struct {
	ID string `json:"change_id"`
	// At is the same for all the changes of one transaction.
	At        time.Time `json:"changed_at"`
	Actor     string    `json:"actor"`
	RequestID string    `json:"request_id"`
	Subject
	Account
	// ExpiresAt ends the change's window, unless a hold keeps that open. It is zero once the window has been closed for good.
	ExpiresAt time.Time `json:"window_ends_at,omitzero"`
}

// A Subject is an entity, as a change leaves it.
type Subject struct {
	EntityType string `json:"entity_type"`
	EntityID   string `json:"entity_id"`
	Version    int64  `json:"entity_version"`
	ledger.Path
}

// An Account says what a change did.
type Account struct {
	// ExpiredBytes is the size of the data files that only safety copies need keep, until the window ends.
	ExpiredBytes int64 `json:"-"`

	Operation Operation `json:"operation"`
	Summary   string    `json:"summary"`
	// Destructive says that it took something away.
	Destructive bool `json:"destructive"`
	// RowsBefore and RowsAfter are nil where no writer has counted, and for all but tables.
	RowsBefore *int64 `json:"rows_before"`
	RowsAfter  *int64 `json:"rows_after"`
	// MetadataFile is set if the change gave the entity a new one, and DeletionID if it dropped the entity.
	MetadataFile string    `json:"metadata_location,omitempty"`
	DeletionID   ledger.ID `json:"deletion_id,omitempty"`

	Prior Prior `json:"-"`
	// undo is an encoded [metadata.Undo]. Only [Log.Since] reads it back.
	undo string
	// removes says that it may have taken snapshots or statistics out of the metadata.
	removes bool
	// effect is the summary without the names of writers' operations.
	effect string
}

// Prior is what a change replaced. Its members are zero for what the change left alone.
type Prior struct {
	// Absent says that the entity was not live.
	Absent       bool              `json:"absent,omitempty"`
	Path         *ledger.Path      `json:"path,omitempty"`
	MetadataFile string            `json:"metadata_location,omitempty"`
	Labels       *Labels           `json:"labels,omitempty"`
	Properties   map[string]string `json:"properties,omitzero"` // of a namespace
	// Source is the table or view of whose past the entity was created.
	Source *ledger.Path `json:"source,omitempty"`
}

// Labels are the owner and the sorted tags of a table or a view.
type Labels struct {
	Owner string   `json:"owner"`
	Tags  []string `json:"tags"`
}

// Moves reports whether the change gave the entity a name, or took one from it.
func (a Account) Moves() bool { return a.Prior.Absent || a.Prior.Path != nil || a.DeletionID != "" }

const changeColumns = `c.change_id, c.entity_type, c.entity_id, c.entity_version, c.changed_at, c.expires_at, c.actor, c.request_id,
	c.operation, c.summary, c.destructive, c.rows_before, c.rows_after, c.namespace, c.name, c.metadata_location, c.deletion_id, c.prior_state`

func (c *Change) fields() []any {
	return []any{
		&c.ID, &c.EntityType, &c.EntityID, &c.Version, &c.At, &c.ExpiresAt, &c.Actor, &c.RequestID,
		&c.Operation, &c.Summary, &c.Destructive, sqldb.AsJSON(&c.RowsBefore), sqldb.AsJSON(&c.RowsAfter),
		sqldb.AsJSON(&c.Namespace), &c.Name, &c.MetadataFile, &c.DeletionID, sqldb.AsJSON(&c.Prior),
	}
}

// A Log is the history in one database. Any number of processes may share it.
type Log struct {
	db          *sqldb.DB
	ledger      *ledger.Ledger
	subscribers []Subscriber
	// Observe, if set before the first change, hears of each one that this process has made.
	Observe func(operation string, destructive bool)
}

// New returns the history in db.
func New(db *sqldb.DB, l *ledger.Ledger) *Log { return &Log{db: db, ledger: l} }

// Begin notes that changes are recorded from now on, unless that has been noted before.
func (l *Log) Begin(ctx context.Context) error {
	return l.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.Exec("UPDATE history_state SET began_at = ? WHERE began_at IS NULL", l.ledger.Now())
		return nil
	})
}

// Began returns the time before which nothing is known.
func (l *Log) Began(ctx context.Context) (time.Time, error) {
	began, err := sqldb.Value[time.Time](l.db.Read(ctx), "SELECT began_at FROM history_state")
	if err == nil && began.IsZero() {
		err = problem.Unavailable.Errorf("the history has not begun: restart the server")
	}
	return began, err
}
