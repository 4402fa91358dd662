package storage

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/aws/smithy-go"
)

const probeTimeout = 5 * time.Second

// AllRoots returns the warehouse's root and the allowed ones, each once.
func (w *Warehouse) AllRoots() []Location {
	all := make([]Location, len(w.roots))
	for i, r := range w.roots {
		all[i] = r.Location
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Prober returns a func that reports, within a few seconds, whether files under
// a root can be read. It is for one goroutine.
func (w *Warehouse) Prober(root Location) func(context.Context) error {
	// Nothing interrupts a call to a network file system, so one that hangs is waited for again, not repeated.
	var answer chan error
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		if answer == nil {
			answer = make(chan error, 1)
			go func(answer chan<- error) { answer <- w.probe(ctx, root) }(answer)
		}
		select {
		case err := <-answer:
			answer = nil
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// probe reads the ledger's mark, or learns that there is none.
func (w *Warehouse) probe(ctx context.Context, root Location) error {
	l := root.Join(markName)
	err := w.call(ctx, "read", l, func(s store) error {
		_, err := s.read(ctx, l)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Symptom says in a few words how a probe failed. Unlike the error's own text,
// which may name accounts and hosts, it is fit for every reader.
func Symptom(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return "answers " + refusal.ErrorCode()
	}
	switch {
	case errors.Is(err, ErrNoRoot):
		return "is missing or not mounted"
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, errSilent):
		return "does not answer"
	}
	return "cannot be read"
}

// Denied reports whether err says that the server lacks a permission, which no retry changes.
func Denied(err error) bool { return errors.Is(err, fs.ErrPermission) || hasCode(err, "AccessDenied") }
