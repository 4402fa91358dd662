// Package survey finds the rows of James's keyspace that dangle, which means that
// no live mailbox leads to them, and the live mail that is damaged. It changes nothing.
//
// A survey scans each table once. It then follows references downward, from
// mailboxes to messages, attachments and blobs, as a chain of sorts on disk:
// each stage reads its rows beside the verdicts of the stage above. A scan is no
// snapshot, so each finding is read again by key before it is reported.
package survey

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/disksort"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

// CheckSettle returns an [Options.Settle] that will do where nothing is removed.
func CheckSettle(minAge time.Duration) time.Duration { return time.Second - minAge }

// workers is how many findings are read again at once.
const workers = 8

// Options say how to survey.
type Options struct {
	// MinAge leaves alone what was created or written more recently.
	MinAge time.Duration
	// Settle is the least time between the end of the scan and the read that confirms
	// a leftover. MinAge does not replace it: a COPY can be under way of an old
	// message that has just been expunged.
	Settle time.Duration
	// Blobs is where to look for the content of live messages. Nil means that
	// damage is not looked for.
	Blobs blobs.Store
	// Covered visits what the ledger's active deletions cover. It is called before
	// the scan, and again between the scan and the confirming reads. Nil means no ledger.
	Covered func(ctx context.Context, visit func(Subject)) error
	// Found is given each leftover, one at a time and dead mailboxes first.
	Found    func(context.Context, Leftover) error
	Progress func(keyspace.Progress)
}

type survey struct {
	Options
	scanner *keyspace.Scanner
	tables  []*keyspace.Table // records name a table by its position here
	cutoff  time.Time
	scanned time.Time // when the scan ended

	// Each stage reads its own sorter, and adds to those after it.
	mailboxes, messages, attachments, blobs, leftovers disksort.Sorter
	buffer                                             disksort.Record
	expiring                                           bool // attachments have a time to live

	mu     sync.Mutex // guards the report while findings are read again
	report Report
}

// Run surveys a keyspace. Any failed read ends it with an error.
func Run(ctx context.Context, session *keyspace.Session, o Options) (Report, error) {
	layout := session.Layout
	// The order is that of James's writes. So if a row is seen, whatever referred
	// to it by then is seen too.
	tables := slices.Concat(layout.Owned(keyspace.Attachment), layout.Owned(keyspace.Message),
		layout.Owned(keyspace.Mailbox, keyspace.View), layout.Owned(keyspace.Mailbox, keyspace.Side, keyspace.ACL),
		layout.Owned(keyspace.Mailbox, keyspace.Index), layout.Owned(keyspace.Mailbox, keyspace.Path, keyspace.Identity))
	s := &survey{
		Options: o, scanner: session.Scanner(len(tables)+2, o.Progress), tables: tables, cutoff: time.Now().Add(-o.MinAge),
		report: newReport(session, o),
	}
	defer func() {
		for _, sorter := range []*disksort.Sorter{&s.mailboxes, &s.messages, &s.attachments, &s.blobs, &s.leftovers} {
			sorter.Close()
		}
	}()
	cover := func(ctx context.Context) error {
		if o.Covered == nil {
			return nil
		}
		return o.Covered(ctx, s.cover)
	}
	stages := []func(context.Context) error{s.refuseEmptyStore, cover, s.read, cover, s.judgeMailboxes, s.judgeMessages, s.judgeAttachments, s.judgeBlobs, s.confirmLeftovers}
	for _, stage := range stages {
		if err := stage(ctx); err != nil {
			return s.report, err
		}
	}
	s.report.finish(s.scanner.Scanned())
	return s.report, nil
}

// settle lets the commands finish that were under way during the scan.
func (s *survey) settle(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(s.Settle - time.Since(s.scanned)):
		return nil
	}
}

func (s *survey) cover(subject Subject) {
	switch subject.Kind {
	case Mailbox:
		s.addToMailbox(subject.ID, aboutMailbox, keyspace.ID{}, entry{tag: covered})
	case UIDViews, MessageViews:
		s.addToMailbox(subject.ID, subject.Kind, subject.Within, entry{tag: covered})
	case Message:
		s.add(&s.messages, subject.ID, entry{tag: covered})
	case Attachment:
		s.add(&s.attachments, subject.ID, entry{tag: covered})
	}
}
