package ledger

import (
	"context"
	"errors"
	"fmt"
)

// Foresee returns why the ledger would refuse to restore r to a path now, without looking at its data.
// Otherwise it returns who has the name, if the restore has to take it from them. It changes nothing.
func (l *Ledger) Foresee(ctx context.Context, r Record, req RestoreRequest, to Path) (Holder, error) {
	reader := l.db.Read(ctx)
	if err := l.mayRestore(reader, &r, Ref{}, req); err != nil {
		return Holder{}, err
	}
	if err := l.allowArrival(ctx, &r, to); err != nil {
		return Holder{}, err
	}
	t := l.types[r.EntityType]
	if err := l.staysHeld(reader, &r, req, to); err != nil || t.tree() == nil {
		return Holder{}, err
	}
	holder, held, err := HolderOf(reader, t.nameKey(to))
	if err != nil || !held || holder.DeletionID == r.ID {
		return Holder{}, err
	}
	var taken *NameTakenError
	switch err := l.CheckHolder(reader, holder, to); {
	case !errors.As(err, &taken):
		return Holder{}, err
	case req.Replace:
		return holder, nil
	case holder.DeletionID == "":
		return holder, fmt.Errorf("%w: restore under another name, or replace it", taken)
	}
	return holder, taken
}

// LastRestoreTo returns the restore that gave a name to the live entity that has it, if one did.
func (l *Ledger) LastRestoreTo(ctx context.Context, entityType string, p Path) (last Record, found bool, err error) {
	t := l.types[entityType]
	if t == nil || t.tree() == nil {
		return last, false, nil
	}
	holder, held, err := HolderOf(l.db.Read(ctx), t.nameKey(p))
	if err != nil || !held || holder.DeletionID != "" {
		return last, false, err
	}
	records, _, err := l.List(ctx, Filter{EntityID: holder.EntityID, EntityTypes: []string{holder.EntityType}, Page: Page{Size: 1}})
	if err != nil || len(records) == 0 || records[0].Restoration == nil {
		return last, false, err
	}
	return records[0], true, nil
}
