package ledger

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// Rows declares where an entity lives in SQL. Each table has a nullable column
// deletion_id, and whatever changes an owned row locks the live root row first.
type Rows struct {
	Root Table
	// Version, if set, is the root's column that holds [Subject.Version].
	Version string
	// Owned lists the other tables, lower levels first.
	Owned []Table
	// Tree is set if the entities have parents, and names that the ledger keeps.
	Tree Tree
	// Probes look for damage that only this type can see.
	Probes []Probe
}

// A Tree places the entities of a type among parents and names.
type Tree interface {
	// NameScope is shared by the types that compete for names.
	NameScope() string
	// Container reports whether an entity's path is the namespace of others.
	Container() bool
	// Reattach begins a restore: it locks the parent, moves the still stamped root
	// row if req asks for that, and returns where the entity will be.
	Reattach(tx *sqldb.Tx, r Record, req RestoreRequest) (Path, error)
	// Displace deletes a live entity, through [Ledger.DeleteRows] with
	// [Subject.Displaced], because a restore wants its name.
	Displace(tx *sqldb.Tx, entityID string) (Record, error)
	// Owner returns who, besides whoever deleted the entity, may restore it.
	Owner(sqldb.Reader, Record) (string, error)
}

func (t *Rows) check() error {
	if slices.ContainsFunc(t.all(), func(table Table) bool { return table.Name == "" || table.Key == "" }) {
		return errors.New("each of its tables needs a name and a key")
	}
	return nil
}

// A Table holds an entity's rows, with the entity's id in the column Key.
type Table struct{ Name, Key string }

// stamp writes the deletion's id into the live rows.
func (t *Rows) stamp(tx *sqldb.Tx, r *Record) {
	query, args := t.Root.stamping(), []any{r.ID, r.EntityID}
	if t.Version != "" {
		query, args = query+" AND "+t.Version+" = ?", append(args, r.EntityVersion)
	}
	tx.ExecOne(sqldb.ErrStale, query, args...)
	for _, owned := range t.Owned {
		tx.Exec(owned.stamping(), r.ID, r.EntityID)
	}
}

// unstamp revives the rows that bear the deletion's stamp, and no others (G2).
func (t *Rows) unstamp(tx *sqldb.Tx, r *Record, otherwise error) {
	tx.ExecOne(otherwise, "UPDATE "+t.Root.Name+" SET deletion_id = NULL"+t.Root.stamped(), r.EntityID, r.ID)
	for _, owned := range t.Owned {
		tx.Exec("UPDATE "+owned.Name+" SET deletion_id = NULL"+owned.stamped(), r.EntityID, r.ID)
	}
}

// remove deletes the stamped rows, the root last: it leads to the others. Nobody else writes the
// rows of a deletion that is being purged, so that order cannot deadlock.
func (t *Rows) remove(tx *sqldb.Tx, r *Record) {
	for _, table := range t.all() {
		tx.Exec("DELETE FROM "+table.Name+table.stamped(), r.EntityID, r.ID)
	}
}

// count adds the stamped rows to what a receipt says is removed.
func (t *Rows) count(reader sqldb.Reader, r *Record, receipt *Receipt) error {
	tables := t.all()
	var selects []string
	var args []any
	counts := make([]int64, len(tables))
	var into []any
	for i, table := range tables {
		selects = append(selects, fmt.Sprintf("(SELECT COUNT(*) FROM %s%s)", table.Name, table.stamped()))
		args, into = append(args, r.EntityID, r.ID), append(into, &counts[i])
	}
	if _, _, err := sqldb.One(reader, func(*struct{}) []any { return into }, "SELECT "+strings.Join(selects, ", "), args...); err != nil {
		return err
	}
	for i, table := range tables {
		receipt.Remove(Tally{What: table.Name, Unit: RowUnit, Count: counts[i]})
	}
	return nil
}

func (t *Rows) all() []Table { return append(slices.Clip(t.Owned), t.Root) }

func (t Table) stamping() string {
	return "UPDATE " + t.Name + " SET deletion_id = ? WHERE " + t.Key + " = ? AND deletion_id IS NULL"
}

func (t Table) stamped() string { return " WHERE " + t.Key + " = ? AND deletion_id = ?" }
