package ledger

import (
	"cmp"
	"context"
	"strings"

	"github.com/reprieve-project/reprieve/internal/ledger/access"
)

// The actors that are nobody's account.
const (
	Anonymous = "anonymous" // a caller who has not signed in
	System    = "reprieve"  // background work
)

// A Caller is who asks for a change. It is written to the audit trail.
type Caller struct {
	Actor         string
	RequestID     string
	CorrelationID string
	// Subject and Groups are what an identity provider says of the caller.
	Subject string
	Groups  []string
	// Rights are what the caller may do. Left zero, they allow nothing.
	access.Rights
}

type callerKey struct{}

// WithCaller returns a context whose changes are made by c.
func WithCaller(ctx context.Context, c Caller) context.Context {
	c.Actor, c.RequestID, c.CorrelationID = storable(c.Actor), storable(c.RequestID), storable(c.CorrelationID)
	return context.WithValue(ctx, callerKey{}, c)
}

// CallerOf returns a context's caller.
func CallerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	c.Actor = cmp.Or(c.Actor, Anonymous)
	return c
}

// Background returns the context of the server's own work, which may do everything.
func Background(ctx context.Context, requestID string) context.Context {
	return WithCaller(ctx, Caller{Actor: System, RequestID: requestID, Rights: access.All})
}

// asSystem returns the context of a deletion's job, unless ctx already has a caller who is more than [Background].
func asSystem(ctx context.Context, r Record) context.Context {
	if c, named := ctx.Value(callerKey{}).(Caller); named && (c.Actor != System || c.RequestID != "") {
		return ctx
	}
	return WithCaller(ctx, Caller{Actor: System, RequestID: string(r.PurgeJobID), CorrelationID: string(r.CorrelationID), Rights: access.All})
}

// storable returns s in a form that every engine stores.
func storable(s string) string { return strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", ""), "?") }
