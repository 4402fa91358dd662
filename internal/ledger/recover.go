package ledger

import (
	"context"
	"errors"
)

// A Recoverer is [Data] that can get back what was deleted behind the ledger's back.
type Recoverer interface {
	// Recover is [Data.Verify] for a restore. It first brings back what it can, and returns how many things that was.
	Recover(context.Context, Record) (int64, error)
}

// makeWhole readies the data of r for a restore. Unless that is forced, it refuses data that is not whole.
func (t *Type) makeWhole(ctx context.Context, r Record, forced bool) (recovered int64, err error) {
	if data, ok := t.Data.(Recoverer); ok {
		recovered, err = data.Recover(ctx, r)
	} else if t.Data != nil && !forced {
		err = t.Data.Verify(ctx, r)
	}
	if forced || errors.Is(err, ErrUnverified) {
		err = nil
	}
	return recovered, err
}
