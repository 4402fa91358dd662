package sqldb

import "context"

type localKey[T any] struct{}

// Local returns the one T of this run of a transaction, which create makes at
// the first call. It lets the parts that write in a transaction share something,
// such as its time, without knowing of each other.
func Local[T any](tx *Tx, create func() *T) *T {
	v, ok := tx.ctx.Value(localKey[T]{}).(*T)
	if !ok {
		v = create()
		tx.ctx = context.WithValue(tx.ctx, localKey[T]{}, v)
	}
	return v
}
