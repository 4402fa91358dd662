package web

import (
	"context"
	"log/slog"

	"github.com/reprieve-project/reprieve/internal/ledger"
)

// WithRequestIDs returns a log handler that adds the ids of the request, or of the job, in whose context a record is made.
func WithRequestIDs(h slog.Handler) slog.Handler { return requestIDs{h} }

type requestIDs struct{ slog.Handler }

func (h requestIDs) Handle(ctx context.Context, r slog.Record) error {
	by := ledger.CallerOf(ctx)
	if by.RequestID != "" {
		r.AddAttrs(slog.String("request_id", by.RequestID))
	}
	if by.CorrelationID != "" {
		r.AddAttrs(slog.String("correlation_id", by.CorrelationID))
	}
	return h.Handler.Handle(ctx, r)
}

func (h requestIDs) WithAttrs(attrs []slog.Attr) slog.Handler {
	return requestIDs{h.Handler.WithAttrs(attrs)}
}

func (h requestIDs) WithGroup(name string) slog.Handler { return requestIDs{h.Handler.WithGroup(name)} }
