package ledger

import (
	"context"
	"fmt"

	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A Holder is the entity that has a name: live, or reserved by DeletionID.
type Holder struct {
	EntityType string
	EntityID   string
	DeletionID ID
}

// A NameTakenError says who has a name. It is of kind [problem.Conflict].
type NameTakenError struct {
	Path   Path
	Holder Holder
}

func (e *NameTakenError) Error() string {
	if id := e.Holder.DeletionID; id != "" {
		return fmt.Sprintf("%s is reserved by deletion %s: restore, purge or release it", e.Path.Dotted(), id)
	}
	return fmt.Sprintf("%s is the name of a live %s", e.Path.Dotted(), e.Holder.EntityType)
}

func (e *NameTakenError) Unwrap() error { return problem.Conflict }

// HolderOf returns who has a name, if anyone does.
func HolderOf(r sqldb.Reader, key string) (Holder, bool, error) {
	return sqldb.One(r, func(h *Holder) []any { return []any{&h.EntityType, &h.EntityID, &h.DeletionID} },
		"SELECT entity_type, entity_id, deletion_id FROM entity_name WHERE name_key = ?", key)
}

// CheckHolder returns a [*NameTakenError] unless h would give up the name p.
func (l *Ledger) CheckHolder(r sqldb.Reader, h Holder, p Path) error {
	if t := l.types[h.EntityType]; t != nil && h.DeletionID != "" {
		rules, err := l.Policy(r)
		if err != nil || l.Terms(rules, t.Name, p).Names == policy.Yield {
			return err
		}
	}
	return &NameTakenError{p, h}
}

// ClaimName gives a name to a live entity, or returns a [*NameTakenError]. The
// name table's primary key decides every race (G3): what is read here only
// explains a refusal, or finds a reservation that yields.
func (l *Ledger) ClaimName(tx *sqldb.Tx, entityType, entityID string, p Path) error {
	key := l.types[entityType].nameKey(p)
	holder, held, err := HolderOf(tx, key)
	if held {
		if err = l.CheckHolder(tx, holder, p); err == nil {
			err = l.yield(tx, holder.DeletionID, key)
		}
	}
	if err == nil {
		insertName(tx, key, entityType, entityID)
	}
	return err
}

// ClaimFreeName is [Ledger.ClaimName] for a name that was just seen free. If it is not, tx fails with [sqldb.ErrStale].
func (l *Ledger) ClaimFreeName(tx *sqldb.Tx, entityType, entityID string, p Path) {
	insertName(tx, l.types[entityType].nameKey(p), entityType, entityID)
}

func insertName(tx *sqldb.Tx, key, entityType, entityID string) {
	tx.ExecOne(sqldb.ErrStale, "INSERT INTO entity_name (name_key, entity_type, entity_id) VALUES (?, ?, ?)", key, entityType, entityID)
}

// FreeName takes a name from the live entity that has it.
func (l *Ledger) FreeName(tx *sqldb.Tx, entityType, entityID string, p Path) {
	tx.ExecOne(sqldb.ErrStale, "DELETE FROM entity_name WHERE name_key = ? AND entity_id = ? AND deletion_id IS NULL",
		l.types[entityType].nameKey(p), entityID)
}

// reserveName passes a name from an entity to its deletion.
func reserveName(tx *sqldb.Tx, t *Type, r *Record) {
	r.ActiveNameKey = Optional(t.nameKey(r.Path))
	tx.ExecOne(sqldb.ErrStale, "UPDATE entity_name SET deletion_id = ? WHERE name_key = ? AND entity_id = ? AND deletion_id IS NULL",
		r.ID, r.ActiveNameKey, r.EntityID)
}

// unreserve frees the name that a deletion holds, if it holds one.
func unreserve(tx *sqldb.Tx, r *Record) {
	if r.ActiveNameKey != "" {
		tx.ExecOne(sqldb.ErrStale, "DELETE FROM entity_name WHERE name_key = ? AND deletion_id = ?", r.ActiveNameKey, r.ID)
	}
}

func (l *Ledger) yield(tx *sqldb.Tx, id ID, key string) error {
	r, err := Read(tx, id)
	if err != nil {
		return err
	}
	if string(r.ActiveNameKey) != key {
		return sqldb.ErrStale
	}
	unreserve(tx, &r)
	l.transition(tx, &r, EventNameYielded, "", func() { r.ActiveNameKey = "" })
	return nil
}

// Release frees the name that a deletion reserves. The deletion stays
// restorable, under another name if this one is taken meanwhile.
func (l *Ledger) Release(ctx context.Context, ref Ref) (Record, error) {
	if err := l.allowID(ctx, access.Write, ref.ID); err != nil {
		return Record{}, err
	}
	return l.update(ctx, ref.ID, func(tx *sqldb.Tx, r *Record) error {
		if r.State == Restored {
			return r.retained(ref)
		}
		if r.ActiveNameKey == "" {
			return nil
		}
		if err := r.current(ref); err != nil {
			return err
		}
		unreserve(tx, r)
		l.transition(tx, r, EventNameReleased, "", func() { r.ActiveNameKey = "" })
		return nil
	})
}
