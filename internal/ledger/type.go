package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// A Type is a kind of entity. It has either Rows or Steps.
type Type struct {
	// Name is 1 to 32 lower-case letters, digits, hyphens and underscores.
	Name string
	// Rows is set if the entity lives in the ledger's database.
	Rows *Rows
	// Steps is set if it lives elsewhere.
	Steps *Steps
	// Data is what the entity has outside SQL. It is nil if there is nothing.
	Data Data
	// Store, if set, is where the data is. Nothing is purged unless it carries the ledger's mark.
	Store *Store
}

// Data is what the entities of a type have outside SQL, such as files or mail.
type Data interface {
	// Verify returns an error of kind [problem.Conflict] if a restore would not
	// bring the entity back whole. A forced restore does not ask.
	Verify(context.Context, Record) error
	// Plan returns what Purge would remove and keep, and changes nothing.
	Plan(context.Context, Record) (Receipt, error)
	// Purge removes what is referenced before what refers to it (G6). It runs
	// again after any failure, so it takes what is missing for done (G7), and it
	// finds its last progress in the record's Receipt. With an error it returns
	// the receipt so far.
	Purge(context.Context, *Job) (Receipt, error)
}

// Keepable is [Data] that may outlive its entity: a purge removes it only if
// [Record.PurgeData] says so, and an admin can order what was kept purged later.
type Keepable interface {
	// Kept returns how much of the data a purge has left.
	Kept(Receipt) (count, bytes int64)
}

// A Describer is [Data] that can tell a person about a deleted entity, from the record alone.
type Describer interface {
	Describe(Record) []Fact
}

// A Fact is one line about a deleted entity.
type Fact struct {
	Label string `json:"label"`
	Value string `json:"value"`
}

// Steps hide and restore an entity that lives outside SQL. One that is already
// out of sight has no Hide, and one that cannot come back has no Restore.
type Steps struct{ Hide, Restore Step }

// A Step is a change outside SQL. Both funcs are idempotent, since a step is
// resumed after a crash. If Do fails, Undo is called until it succeeds, however
// little of Do was done.
type Step struct {
	Do, Undo func(context.Context, *Job) error
}

func (s Step) halved() bool { return (s.Do == nil) != (s.Undo == nil) }

var typeName = regexp.MustCompile(`^[a-z0-9_-]{1,32}$`)

func (l *Ledger) checkType(t *Type) error {
	switch {
	case !typeName.MatchString(t.Name):
		return errors.New("a name is 1 to 32 lower-case letters, digits, hyphens and underscores")
	case l.types[t.Name] != nil:
		return errors.New("it is registered already")
	case (t.Rows == nil) == (t.Steps == nil):
		return errors.New("it needs either Rows or Steps")
	case t.Store != nil && l.marks[t.Store.Name] != nil && l.marks[t.Store.Name].Store != t.Store:
		return fmt.Errorf("another store is named %q", t.Store.Name)
	case t.Rows != nil:
		return t.Rows.check()
	case t.Data == nil:
		return errors.New("it lives outside SQL, so it needs Data to purge it")
	case t.Steps.Hide.halved() || t.Steps.Restore.halved():
		return errors.New("a step needs both Do and Undo")
	}
	return nil
}

// Register adds an entity type. Call it before any other method. Like
// [net/http.Handle], it panics at a mistake that only a programmer can make.
func (l *Ledger) Register(t Type) {
	if err := l.checkType(&t); err != nil {
		panic(fmt.Sprintf("ledger: entity type %q: %v", t.Name, err))
	}
	l.types[t.Name] = &t
	if t.container() {
		l.treeType = t.Name
	}
	if t.Store != nil && l.marks[t.Store.Name] == nil {
		l.marks[t.Store.Name] = &markKeeper{Store: t.Store, ledger: l, turn: make(chan struct{}, 1)}
		l.Watch("mark", l.marks[t.Store.Name].problems)
	}
	l.queue.Listen(queue.Listener{Name: cleanupListener(t.Name), Handle: l.cleanUp, Ready: l.unpaused, Failed: l.cleanupFailed})
	if t.Steps != nil {
		l.queue.Listen(queue.Listener{Name: stepListener(t.Name), Handle: l.step, Failed: l.cleanupFailed})
	}
}

// Types returns the names of the entity types, in order.
func (l *Ledger) Types() []string { return slices.Sorted(maps.Keys(l.types)) }

func (l *Ledger) typeNamed(name string) (*Type, error) {
	if t := l.types[name]; t != nil {
		return t, nil
	}
	return nil, problem.Conflict.Errorf("this server is not configured for entities of type %q", name)
}

// Describe tells a person about a deleted entity.
func (l *Ledger) Describe(r Record) []Fact {
	if t := l.types[r.EntityType]; t != nil && len(r.Details) > 0 {
		if d, ok := t.Data.(Describer); ok {
			return d.Describe(r)
		}
	}
	return nil
}

// tree is nil if the ledger keeps no names for the type.
func (t *Type) tree() Tree {
	if t.Rows == nil {
		return nil
	}
	return t.Rows.Tree
}

func (t *Type) container() bool { return t.tree() != nil && t.tree().Container() }

func (t *Type) nameKey(p Path) string { return NameKey(t.tree().NameScope(), p) }

func (t *Type) keepable() bool {
	_, ok := t.Data.(Keepable)
	return ok
}

// kept returns how much of its data a purge has left to be purged later.
func (t *Type) kept(r *Receipt) (count, bytes int64) {
	if k, ok := t.Data.(Keepable); ok && r != nil {
		return k.Kept(*r)
	}
	return 0, 0
}
