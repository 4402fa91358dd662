package ledger

import "github.com/reprieve-project/reprieve/internal/sqldb"

// RestoreRows is [Ledger.Restore] as part of tx, for an entity that lives in SQL.
// The caller has verified its data. If the deletion is no longer restorable it returns otherwise.
func (l *Ledger) RestoreRows(tx *sqldb.Tx, id ID, req RestoreRequest, otherwise error) error {
	r, err := Read(tx, id)
	if err != nil {
		return err
	}
	if r.State != Deleted {
		return otherwise
	}
	if err := l.mayRestore(tx, &r, Ref{}, req); err != nil {
		return err
	}
	l.lockHoldsFor(tx, &r, req)
	l.protect(tx)
	return l.restoreRows(tx, l.types[r.EntityType], &r, req)
}

// YieldName frees a name that a deletion other than except reserves, whatever
// policy says. That deletion stays restorable, under another name.
func (l *Ledger) YieldName(tx *sqldb.Tx, entityType string, p Path, except ID) error {
	key := l.types[entityType].nameKey(p)
	holder, _, err := HolderOf(tx, key)
	if err != nil || holder.DeletionID == "" || holder.DeletionID == except {
		return err
	}
	return l.yield(tx, holder.DeletionID, key)
}
