package ledger

import (
	"context"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// Erase blanks whatever in a record may name a person. An active deletion still
// needs those names, and loses them in the transaction that ends it. The
// receipt's reasons and notes stay, so a type keeps names out of those.
func (l *Ledger) Erase(ctx context.Context, id ID) (Record, error) {
	return l.update(ctx, id, func(tx *sqldb.Tx, r *Record) error {
		if !r.Erased {
			l.transition(tx, r, EventErased, "", func() { r.Erased = true })
		}
		return nil
	})
}

func blank(tx *sqldb.Tx, r *Record) {
	r.Path, r.Details, r.Restoration, r.LastError = Path{Namespace: []string{}}, nil, nil, ""
	if r.Receipt != nil {
		r.Receipt = r.Receipt.complete()
		for i := range r.Receipt.Kept {
			r.Receipt.Kept[i].Examples = nil
		}
	}
	tx.Exec("UPDATE restore_report SET note = NULL WHERE deletion_id = ?", r.ID)
	tx.Exec(`UPDATE entity_deletion SET name = '', namespace = '[]', details = NULL, restoration = NULL, last_error = NULL, receipt = ?,
		name_hash = NULL, root_hash = NULL, lineage = NULL, search_text = NULL WHERE deletion_id = ?`, sqldb.AsJSON(&r.Receipt), r.ID)
}
