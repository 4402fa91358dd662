package ledger

import (
	"context"
	"maps"
	"slices"

	"github.com/reprieve-project/reprieve/internal/delivery"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A Type is a kind of entity. It has Tables if it lives in the ledger's database,
// and Hide and Restore steps if it lives elsewhere. Any func may be nil.
type Type struct {
	// Name is lower case, and at most 32 bytes.
	Name string
	// Store is where Clean destroys things. Nothing is purged unless it carries the ledger's mark.
	Store *Store
	// Container marks a type whose path is a namespace of other entities.
	Container bool
	// HasFiles marks a type whose purge removes files only if [Record.PurgeFiles] says so.
	HasFiles bool

	Tables *Tables
	// NameScope is shared by the types that compete for names. Empty means that
	// the ledger keeps no names for this type.
	NameScope string
	// Place begins a restore: it locks the parent, moves the still stamped root
	// row if req asks for that, and returns where the entity will be.
	Place func(tx *sqldb.Tx, r Record, req RestoreRequest) (Path, error)
	// Displace deletes a live entity, through [Ledger.DeleteRows] with
	// [Subject.Displaced], because a restore wants its name.
	Displace func(tx *sqldb.Tx, entityID string) (Record, error)
	// Owner returns who, besides whoever deleted the entity, may restore it.
	Owner func(sqldb.Reader, Record) (string, error)
	// Forget joins the transaction that ends a purge.
	Forget func(tx *sqldb.Tx, r Record) error

	Hide, Restore Step

	// Look returns an error of kind [problem.Conflict] if the entity would not
	// come back whole (G10). A forced restore does not ask.
	Look func(context.Context, Record) error
	// Describe tells a person about the entity, from the record alone.
	Describe func(Record) []Fact
	// Plan returns what Clean would remove and keep, and changes nothing.
	Plan func(context.Context, Record) (Receipt, error)
	// Clean removes what lies outside SQL, lower levels first (G6). It may run
	// again after any failure (G7), and then finds its last progress in the
	// record's Receipt. With an error it returns the receipt so far.
	Clean func(context.Context, *Job) (Receipt, error)
	// Check looks for damage that only this type can see.
	Check func(context.Context) ([]Finding, error)
}

// A Step is a change outside SQL. Both funcs are idempotent, since a step is
// resumed after a crash. If Do fails, Undo is called until it succeeds, however
// little of Do was done.
type Step struct {
	Do, Undo func(context.Context, *Job) error
}

// A Fact is one line about a deleted entity.
type Fact struct {
	Label string `json:"label"`
	Value string `json:"value"`
}

// Register adds an entity type. Call it before any other method.
func (l *Ledger) Register(t Type) {
	l.types[t.Name] = &t
	if t.Store != nil && l.marks[t.Store.Name] == nil {
		l.marks[t.Store.Name] = &marker{Store: t.Store, ledger: l}
	}
	l.queue.Listen(delivery.Listener{Name: cleanupListener(t.Name), Handle: l.cleanUp, Ready: l.unpaused, Failed: l.cleanupFailed})
	if t.Tables == nil {
		l.queue.Listen(delivery.Listener{Name: stepListener(t.Name), Handle: l.step, Failed: l.cleanupFailed})
	}
}

// Types returns the names of the entity types, in order.
func (l *Ledger) Types() []string { return slices.Sorted(maps.Keys(l.types)) }

// HasFiles reports whether an admin can choose the fate of an entity type's files.
func (l *Ledger) HasFiles(entityType string) bool {
	t := l.types[entityType]
	return t != nil && t.HasFiles
}

func (l *Ledger) typeNamed(name string) (*Type, error) {
	if t := l.types[name]; t != nil {
		return t, nil
	}
	return nil, problem.Conflict.Errorf("this server is not configured for entities of type %q", name)
}

// Describe tells a person about a deleted entity.
func (l *Ledger) Describe(r Record) []Fact {
	if t := l.types[r.EntityType]; t != nil && t.Describe != nil && len(r.Details) > 0 {
		return t.Describe(r)
	}
	return nil
}
