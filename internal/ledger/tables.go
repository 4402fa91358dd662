package ledger

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// Tables declares where an entity lives in SQL. Each table has a nullable column
// deletion_id, and whatever changes an owned row locks the live root row first.
type Tables struct {
	Root Table
	// Version, if set, is the root's column that holds [Subject.Version].
	Version string
	// Owned lists the other tables, lower levels first.
	Owned []Table
}

// A Table holds an entity's rows, with the entity's id in the column Key.
type Table struct{ Name, Key string }

// stamp marks the live rows as deleted (G1).
func (t *Tables) stamp(tx *sqldb.Tx, r *Record) {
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
func (t *Tables) unstamp(tx *sqldb.Tx, r *Record, otherwise error) {
	tx.ExecOne(otherwise, "UPDATE "+t.Root.Name+" SET deletion_id = NULL"+t.Root.stamped(), r.EntityID, r.ID)
	for _, owned := range t.Owned {
		tx.Exec("UPDATE "+owned.Name+" SET deletion_id = NULL"+owned.stamped(), r.EntityID, r.ID)
	}
}

// remove deletes the stamped rows, the root last (G6). Nobody else writes the
// rows of a deletion that is being purged, so that order cannot deadlock.
func (t *Tables) remove(tx *sqldb.Tx, r *Record) {
	for _, table := range t.all() {
		tx.Exec("DELETE FROM "+table.Name+table.stamped(), r.EntityID, r.ID)
	}
}

// count adds the stamped rows to what a receipt says is removed.
func (t *Tables) count(reader sqldb.Reader, r *Record, receipt *Receipt) error {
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
		receipt.Remove(Tally{What: table.Name, Unit: Rows, Count: counts[i]})
	}
	return nil
}

func (t *Tables) all() []Table { return append(slices.Clip(t.Owned), t.Root) }

func (t Table) stamping() string {
	return "UPDATE " + t.Name + " SET deletion_id = ? WHERE " + t.Key + " = ? AND deletion_id IS NULL"
}

func (t Table) stamped() string { return " WHERE " + t.Key + " = ? AND deletion_id = ?" }
