package ledger

import (
	"cmp"
	"context"
	"strings"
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
	// Restricted marks a caller who is not an admin. They restore only what they
	// deleted or own, and cannot shorten a retention or shed a hold.
	Restricted bool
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

// asSystem returns the context of background work, unless ctx already has a caller.
func asSystem(ctx context.Context, r Record) context.Context {
	if ctx.Value(callerKey{}) != nil {
		return ctx
	}
	return WithCaller(ctx, Caller{Actor: System, RequestID: string(r.PurgeJobID), CorrelationID: string(r.CorrelationID)})
}

// storable returns s in a form that every engine stores.
func storable(s string) string { return strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", ""), "?") }
