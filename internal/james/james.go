// Package james makes the mailboxes, messages and users of an Apache James
// server entity types of the ledger. It works on James's own keyspace while
// James runs.
//
// A deletion hides only the first level: a mailbox's row and name, or a
// message's index rows. The rest stays until the purge.
package james

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// DefaultSettle outlasts the five seconds that James allows a statement.
const DefaultSettle = 6 * time.Second

// Config says how James is set up. Every field may be left zero.
type Config struct {
	// Delimiter separates a mailbox's name from its children's. Empty means ".".
	Delimiter string
	// UIDIncrement is James's uid.modseq.increment.
	UIDIncrement int64
	// Settle is how long a purge waits after a hide, for the commands that had
	// already found the mail.
	Settle time.Duration
	// BlobNote says, for a receipt, until when a blob stays.
	BlobNote func(id string) string
	// Blobs is James's blob store. Without it, no subject or sender is read.
	Blobs blobs.Store
	// MinAge is how long a pin is kept for a deletion that James has not carried out.
	MinAge time.Duration
	Log    *slog.Logger
}

// Check refuses settings that James cannot have.
func (c Config) Check() error {
	switch {
	case utf8.RuneCountInString(c.Delimiter) > 1:
		return problem.Invalid.Errorf("the mailbox delimiter is one character, such as . or /, not %.20q", c.Delimiter)
	case c.UIDIncrement < 0:
		return problem.Invalid.Errorf("the UID increment is %d: give James's uid.modseq.increment, which is 0 or more", c.UIDIncrement)
	}
	return nil
}

// Mail is the mail of one keyspace.
type Mail struct {
	// Store is the keyspace as the ledger knows it, for other types that destroy things there.
	Store *ledger.Store

	ledger  *ledger.Ledger
	db      *sqldb.DB
	cluster *keyspace.Cluster
	config  Config
	// safeguard is what [Mail.Run] last learnt of the extension.
	safeguard atomic.Pointer[ledger.Safeguard]
}

// mailData is deleted mail, as the ledger's [ledger.Data].
type mailData struct{ *Mail }

// New registers the entity types of mail with a ledger, whose database is db.
func New(l *ledger.Ledger, db *sqldb.DB, cluster *keyspace.Cluster, c Config) *Mail {
	c.Delimiter = cmp.Or(c.Delimiter, ".")
	m := &Mail{ledger: l, db: db, cluster: cluster, config: c}
	m.Store = &ledger.Store{Name: "keyspace", ReadMark: m.readMark, WriteMark: m.writeMark}
	for _, name := range Types {
		steps := &ledger.Steps{
			Hide:    ledger.Step{Do: m.hideUnlessAdopted, Undo: m.step(unhideMailboxes)},
			Restore: ledger.Step{Do: m.step(restoreMailboxes), Undo: m.step(unrestoreMailboxes)},
		}
		if name == MessageType {
			steps.Hide = ledger.Step{Do: m.step(hideMessage), Undo: m.step(unhideMessage)}
			steps.Restore = ledger.Step{Do: m.step(restoreMessage), Undo: m.step(unrestoreMessage)}
		}
		l.Register(ledger.Type{Name: name, Steps: steps, Data: mailData{m}, Store: m.Store})
	}
	l.AllowErasures()
	l.DefineAccounts(m.accounts())
	return m
}

// Blobs returns James's blob store, if it was given.
func (m *Mail) Blobs() blobs.Store { return m.config.Blobs }

// open returns a store for work that a caller is waiting for.
func (m *Mail) open(ctx context.Context) (store.Store, error) {
	s, err := m.cluster.Session(ctx)
	return store.New(s), err
}

func (m *Mail) readMark(ctx context.Context) ([]byte, error) {
	s, err := m.open(ctx)
	if err != nil {
		return nil, err
	}
	return s.ReadMark(ctx)
}

func (m *Mail) writeMark(ctx context.Context, mark []byte) error {
	s, err := m.open(ctx)
	if err != nil {
		return err
	}
	return s.WriteMark(ctx, mark)
}

// A step is one run of a hide or a restore, or of its undoing.
type step struct {
	details
	mail  *Mail
	store store.Store
	job   *ledger.Job
	// at is the timestamp of its writes.
	at time.Time
}

func (m *Mail) step(run func(context.Context, step) error) func(context.Context, *ledger.Job) error {
	return func(ctx context.Context, job *ledger.Job) error {
		d, err := detailsOf(job.Record)
		if err != nil {
			return err
		}
		s, err := m.open(ctx)
		if err != nil {
			return err
		}
		return run(ctx, step{d, m, s, job, d.stamp(job.Record)})
	}
}

// hideUnlessAdopted cannot fail for a mailbox that James has deleted: its deletion could not be undone.
func (m *Mail) hideUnlessAdopted(ctx context.Context, job *ledger.Job) error {
	if d, err := detailsOf(job.Record); err != nil || d.Adopted != nil {
		return err
	}
	return m.step(hideMailboxes)(ctx, job)
}

func (s step) id() string { return string(s.job.Record.ID) }

func (s step) recount(ctx context.Context, mailboxes ...keyspace.ID) error {
	return s.store.Recount(ctx, s.id(), s.User, mailboxes...)
}
