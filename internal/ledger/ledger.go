// Package ledger records deletions, restores them, and purges them at their
// deadline. It knows nothing of tables or mail: each kind of entity describes
// itself with a [Type].
//
// A transaction reads without locks, then writes with guards, and runs again if
// a guard fails. Its writes lock rows in this order:
//
//  1. the holds, all as one: see [Ledger.LockHolds]
//  2. the parent, such as a namespace
//  3. the entity's root row, then its owned rows
//  4. names
//  5. the deletion's record
//  6. deliveries
package ledger

import (
	"cmp"
	"context"
	"embed"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

//go:embed migrations
var migrations embed.FS

// Schema is the ledger's tables.
var Schema = sqldb.Schema{Name: "ledger", Files: migrations}

// Config says how a ledger behaves. Every field may be left zero.
type Config struct {
	// Defaults are the terms that no rule overrides; zero means [policy.Default].
	Defaults    policy.Terms
	Retries     queue.Retries
	Subscribers []Subscriber
	Log         *slog.Logger
	// MarkProof is how long one write by [Ledger.AdvanceMark] serves later calls; zero means a quarter of a second.
	MarkProof time.Duration
	// Now replaces the database's clock.
	Now func() time.Time
	// Embedded is for a program that calls the ledger itself, and serves nobody
	// else. A context that names no [Caller] then has every right, and otherwise none.
	Embedded bool
}

// A Ledger is the record of deletions in one database. Any number of processes may share it.
type Ledger struct {
	db          *sqldb.DB
	queue       *queue.Queue
	log         *slog.Logger
	now         func() time.Time
	markProof   time.Duration
	defaults    policy.Terms
	settings    []policy.Setting
	subscribers []Subscriber
	embedded    bool
	types       map[string]*Type
	marks       map[string]*markKeeper
	treeType    string // the entity type of the namespaces that a [Tree] has
	accounts    Accounts
	warnings    []func(context.Context) ([]Finding, error)

	lastID atomic.Int64
	policy atomic.Pointer[revisedPolicy]
	holds  atomic.Pointer[holdSet]
	purges sync.Map // from each running *Job to its context.CancelCauseFunc
}

// New returns a ledger with no entity types, on a database that has [Schema].
func New(db *sqldb.DB, c Config) *Ledger {
	l := &Ledger{
		db: db, log: cmp.Or(c.Log, slog.Default()), now: c.Now, markProof: cmp.Or(c.MarkProof, defaultMarkProof),
		defaults: c.Defaults, subscribers: c.Subscribers, embedded: c.Embedded,
		types: map[string]*Type{}, marks: map[string]*markKeeper{},
	}
	if c.Defaults.Names == "" {
		l.defaults = policy.Default
	}
	if l.now == nil {
		l.now = db.Now
	}
	l.queue = queue.New(db, l.now, l.log, cmp.Or(c.Retries, queue.DefaultRetries))
	l.queue.Listen(queue.Listener{Name: recheckListener, Handle: l.recheck, Ready: l.unpaused})
	l.Watch("purge", l.waitingPurges)
	for _, s := range c.Subscribers {
		l.queue.Listen(queue.Listener{Name: s.Name, Handle: l.announcer(s)})
	}
	return l
}

// Now returns the time that deadlines are measured by.
func (l *Ledger) Now() time.Time { return l.now() }

// Run does the background work until ctx ends: purges, resumed steps, events
// for subscribers, and the mark in each [Store].
func (l *Ledger) Run(ctx context.Context) {
	ctx = Background(ctx, "")
	var work sync.WaitGroup
	work.Go(func() { l.queue.Run(ctx) })
	work.Go(func() { l.repeat(ctx, "watch for a pause", time.Second, l.obeyPause) })
	work.Go(func() { l.repeat(ctx, "read the database's clock", 30*time.Second, l.db.SyncClock) })
	for _, m := range l.marks {
		work.Go(func() { m.run(ctx) })
	}
	work.Wait()
}

// Step does the background work that is due now, and returns its failures.
func (l *Ledger) Step(ctx context.Context) error {
	ctx = Background(ctx, "")
	if err := l.Mark(ctx); err != nil {
		return err
	}
	return l.queue.Step(ctx)
}

// repeat calls f until ctx ends, and logs the first of each run of failures.
func (l *Ledger) repeat(ctx context.Context, what string, every time.Duration, f func(context.Context) error) {
	tick := time.NewTicker(every)
	defer tick.Stop()
	for failing := false; ; {
		err := f(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			l.log.WarnContext(ctx, "cannot "+what, "error", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
	}
}
