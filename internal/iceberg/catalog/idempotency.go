package catalog

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// KeyLifetime is how long a client may repeat an idempotency key. Keys are kept for twice that.
const KeyLifetime = time.Hour

type (
	idempotencyKey struct{}
	request        struct{ key, operation string }
)

// WithIdempotencyKey returns a context whose one change is made at most once
// for the caller and key: a repeat gets the first outcome, even a refusal. The
// operation, such as a method and a path, must be the same each time.
func WithIdempotencyKey(ctx context.Context, key, operation string) context.Context {
	return context.WithValue(ctx, idempotencyKey{}, request{
		key:       ledger.NameKey(ledger.CallerOf(ctx).Actor, ledger.Path{Name: key}),
		operation: ledger.NameKey("", ledger.Path{Name: operation}),
	})
}

// keyed reports whether there is an outcome to store, even of a change that changes nothing.
func keyed(ctx context.Context) bool { return ctx.Value(idempotencyKey{}) != nil }

// An outcome is a result, or a refusal of one of the kinds in refusals.
type outcome[T any] struct {
	Value   T      `json:"value"`
	Kind    string `json:"kind,omitempty"`
	Message string `json:"message,omitempty"`
}

// refusals are the errors that are final, the narrowest first. A refused DELETE
// must stay refused, or its late retry could hit a table created since.
var refusals = []*problem.Kind{
	ErrNoNamespace, ErrNoTable, ErrNoView, ErrNoFile, ErrExists, ErrNotEmpty, ErrProtected, metadata.ErrRequirement, problem.Conflict, problem.Invalid,
}

var errRepeated = errors.New("the idempotency key has an outcome")

// remember stores an outcome in the transaction that brings it about.
func (c *Catalog) remember(tx *sqldb.Tx, o interface{ json() any }) {
	if req, ok := tx.Context().Value(idempotencyKey{}).(request); ok {
		tx.ExecOne(errRepeated, "INSERT INTO request_outcome (request_key, operation, outcome, created_at) VALUES (?, ?, ?, ?)",
			req.key, req.operation, o.json(), c.ledger.Now())
	}
}

func (o outcome[T]) json() any { return sqldb.AsJSON(&o) }

// once runs change, which calls [Catalog.remember], unless its key has an outcome already.
func once[T any](ctx context.Context, c *Catalog, change func() (T, error)) (T, error) {
	req, ok := ctx.Value(idempotencyKey{}).(request)
	if !ok {
		return change()
	}
	if v, found, err := recall[T](c.db.Read(ctx), req); found || err != nil {
		return v, err
	}
	v, err := change()
	if i := slices.IndexFunc(refusals, func(k *problem.Kind) bool { return errors.Is(err, k) }); i >= 0 {
		if failure := c.db.Update(ctx, func(tx *sqldb.Tx) error {
			c.remember(tx, outcome[T]{Kind: refusals[i].Error(), Message: err.Error()})
			return nil
		}); failure != nil {
			err = failure
		}
	}
	if errors.Is(err, errRepeated) { // a twin request ended first
		v, _, err = recall[T](c.db.Read(ctx), req)
	}
	return v, err
}

func recall[T any](r sqldb.Reader, req request) (v T, found bool, err error) {
	var operation string
	o, found, err := sqldb.One(r, func(o *outcome[T]) []any { return []any{&operation, sqldb.AsJSON(o)} },
		"SELECT operation, outcome FROM request_outcome WHERE request_key = ?", req.key)
	if found && operation != req.operation {
		return v, true, problem.Invalid.Errorf("the Idempotency-Key was already used for another operation")
	}
	for _, kind := range refusals {
		if o.Kind == kind.Error() {
			return v, true, kind.Errorf("%s", o.Message)
		}
	}
	return o.Value, found, err
}

// onceTable is [once] for a change that returns a table.
func (c *Catalog) onceTable(ctx context.Context, kind metadata.Kind, p ledger.Path, change func() (Table, error)) (Table, error) {
	t, err := once(ctx, c, change)
	if err != nil || t.Document != nil {
		return t, err
	}
	// Later commits may have removed the file. The protocol then allows a newer state.
	if t.Document, err = c.readDocument(ctx, kind, t.MetadataFile); errors.Is(err, ErrNoFile) {
		t, err = c.Load(ctx, kind, p)
	}
	if err != nil { // told of a refusal, the client would delete the files that it has committed
		return Table{}, problem.Unknown.Errorf("the change was made, but its result cannot be read: %s", err.Error())
	}
	return t, nil
}

func (c *Catalog) expireOutcomes(ctx context.Context) error {
	return c.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.Exec("DELETE FROM request_outcome WHERE created_at < ?", c.ledger.Now().Add(-2*KeyLifetime))
		return nil
	})
}
