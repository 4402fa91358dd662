package ledger

import (
	"context"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// Watch adds what w finds to [Status.Problems], under a part such as "purge".
// It suits a trouble that is recorded in the database, which every replica then shows.
func (l *Ledger) Watch(part string, w problem.Watch) { l.queue.Problems.Watch(part, w) }

// Report shows cause in this replica's [Status.Problems], until it is called
// with nil for the same part and subject. Every reader sees cause's text.
func (l *Ledger) Report(part, subject string, cause error) {
	l.queue.Problems.Report(part, subject, cause, l.now())
}

// Problems returns what is wrong now. It waits for no store.
func (l *Ledger) Problems(ctx context.Context) []problem.Notice { return l.queue.Problems.Notices(ctx) }

// WatchedParts returns the parts that a problem may belong to.
func (l *Ledger) WatchedParts() []string { return l.queue.Problems.Parts() }
