// Package sweep turns what James's own deletions leave behind into deletions of
// the ledger, which can be held, rescued and purged like any other.
package sweep

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/james/survey"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// The entity types that a sweep makes.
const (
	DeadMailboxType = james.DeadMailboxType // all that is left of one mailbox
	LooseRowsType   = james.LooseRowsType   // a batch of other leftovers
)

// DefaultMinAge is far more than any delivery takes.
const DefaultMinAge = 24 * time.Hour

// Config says how James is set up, and what a request gets if it does not say.
type Config struct {
	Blobs      blobs.Store
	Generation time.Duration
	MinAge     time.Duration
	// Settle is how long James's commands in flight are given to finish.
	Settle time.Duration
	Log    *slog.Logger
}

// A Sweeper checks, sweeps and collects one keyspace.
type Sweeper struct {
	ledger  *ledger.Ledger
	cluster *keyspace.Cluster
	mail    *james.Mail
	config  Config
}

// New registers the entity types of a sweep with a ledger.
func New(l *ledger.Ledger, cluster *keyspace.Cluster, mail *james.Mail, c Config) *Sweeper {
	s := &Sweeper{l, cluster, mail, c}
	rescue := &ledger.Steps{Restore: ledger.Step{Do: s.rescue, Undo: s.abandon}}
	l.Register(ledger.Type{Name: LooseRowsType, Steps: rescue, Data: leftoverData{s}, Store: mail.Store})
	l.Register(ledger.Type{Name: DeadMailboxType, Steps: rescue, Data: leftoverData{s}, Store: mail.Store})
	return s
}

// leftoverData is what a sweep has found, as the ledger's [ledger.Data].
type leftoverData struct{ *Sweeper }

func (leftoverData) Divisible(r ledger.Record) bool { return r.EntityType == LooseRowsType }

func (s leftoverData) Plan(ctx context.Context, r ledger.Record) (ledger.Receipt, error) {
	return s.purge(ctx, r, nil)
}

func (s leftoverData) Purge(ctx context.Context, j *ledger.Job) (ledger.Receipt, error) {
	return s.purge(ctx, j.Record, j)
}

// A CheckRequest says how to check.
type CheckRequest struct {
	MinAge *timeparse.Duration `json:"min_age,omitempty"`
	// Keyspace, if given, must be the server's.
	Keyspace string `json:"keyspace,omitempty"`
}

// A Request says how to sweep.
type Request struct {
	MinAge *timeparse.Duration `json:"min_age,omitempty"`
	DryRun bool                `json:"dry_run,omitempty"`
}

// A CollectRequest says how to collect blobs. See [blobs.Options].
type CollectRequest struct {
	Request
	Generation   *timeparse.Duration `json:"generation,omitempty"`
	JamesStopped bool                `json:"james_stopped,omitempty"`
	AllowMissing int64               `json:"allow_missing,omitempty"`
	IgnoreTables []string            `json:"ignore_tables,omitempty"`
}

// Or returns the duration that a request asks for, if it asks for one.
func Or(asked *timeparse.Duration, otherwise time.Duration) time.Duration {
	if asked == nil {
		return otherwise
	}
	return time.Duration(*asked)
}

// Check reports what dangles and what is damaged, less what active deletions cover.
func (s *Sweeper) Check(ctx context.Context, req CheckRequest, progress func(keyspace.Progress)) (survey.Report, error) {
	session, err := s.cluster.Session(ctx)
	if err != nil {
		return survey.Report{}, err
	}
	if name := strings.TrimSpace(req.Keyspace); name != "" && !strings.EqualFold(name, session.Keyspace()) {
		return survey.Report{}, problem.Invalid.Errorf("the server works on keyspace %s, not %.60q: leave out --server to check that one", session.Keyspace(), name)
	}
	minAge := Or(req.MinAge, s.config.MinAge)
	return survey.Run(ctx, session, survey.Options{
		MinAge: minAge, Settle: min(s.config.Settle, survey.CheckSettle(minAge)),
		Blobs: s.config.Blobs, Covered: s.covered, Progress: progress,
	})
}

// Sweep records a deletion for each dead mailbox, and for each batch of loose
// rows. It removes nothing itself, so it may be stopped at any point.
func (s *Sweeper) Sweep(ctx context.Context, req Request, progress func(keyspace.Progress)) (Report, error) {
	session, err := s.cluster.Session(ctx)
	if err == nil && !req.DryRun {
		err = s.ledger.MayDestroy(ctx, DeadMailboxType)
	}
	if err != nil {
		return Report{}, err
	}
	r := &recorder{Sweeper: s, store: store.New(session.Background()), began: s.ledger.Now(), report: Report{DryRun: req.DryRun, DeletionIDs: []ledger.ID{}}}
	covered := func(ctx context.Context, visit func(survey.Subject)) (err error) {
		if r.last, err = s.newestBatch(ctx); err != nil {
			return err
		}
		return s.covered(ctx, visit)
	}
	o := survey.Options{MinAge: Or(req.MinAge, s.config.MinAge), Settle: s.config.Settle, Covered: covered, Found: r.found, Progress: progress}
	if req.DryRun {
		o.Settle = min(o.Settle, survey.CheckSettle(o.MinAge))
	}
	r.report.Report, err = survey.Run(ctx, session, o)
	if err == nil {
		err = r.flush(ctx)
	}
	if !req.DryRun && (err == nil || r.report.Deletions > 0) {
		rows, bytes := r.report.Dangling.Total()
		s.config.Log.InfoContext(ctx, "swept the keyspace", "actor", ledger.CallerOf(ctx).Actor,
			"deletions", r.report.Deletions, "rows", rows, "bytes", bytes, "complete", err == nil)
	}
	if err != nil && !req.DryRun && r.report.Deletions > 0 {
		err = fmt.Errorf("the sweep stopped after recording %d of its deletions: %w", r.report.Deletions, err)
	}
	return r.report, err
}

// Collect removes the blobs that nothing refers to. A retained deletion still has
// its rows, and so keeps its blobs.
func (s *Sweeper) Collect(ctx context.Context, req CollectRequest, progress func(keyspace.Progress)) (blobs.Report, error) {
	generation := Or(req.Generation, s.config.Generation)
	if err := blobs.CheckGeneration(generation); err != nil {
		return blobs.Report{}, err
	}
	if req.AllowMissing < 0 {
		return blobs.Report{}, problem.Invalid.Errorf("the number of blobs that may be missing is %d: give 0 or more", req.AllowMissing)
	}
	session, err := s.cluster.Session(ctx)
	if err != nil {
		return blobs.Report{}, err
	}
	report, err := blobs.Collect(ctx, session, s.config.Blobs, blobs.Options{
		MinAge: Or(req.MinAge, s.config.MinAge), Generation: generation, Settle: s.config.Settle,
		DryRun: req.DryRun, JamesStopped: req.JamesStopped, AllowMissing: req.AllowMissing, IgnoreTables: req.IgnoreTables,
		MayDestroy: func(ctx context.Context) error { return s.ledger.MayDestroy(ctx, LooseRowsType) },
		Progress:   progress,
	})
	removed, bytes := report.TotalRemoved(ledger.FileUnit)
	if !req.DryRun && (err == nil || removed > 0) {
		s.config.Log.InfoContext(ctx, "collected blobs", "actor", ledger.CallerOf(ctx).Actor, "blobs", removed, "bytes", bytes, "complete", err == nil)
	}
	if err != nil && !req.DryRun && removed > 0 {
		err = fmt.Errorf("the collection stopped after removing %d of the blobs: %w", removed, err)
	}
	return report, err
}

// Run sweeps at once, and then each time that an interval has passed since a
// sweep ended, until ctx ends.
func (s *Sweeper) Run(ctx context.Context, interval time.Duration) {
	for {
		if _, err := s.Sweep(ledger.Background(ctx, s.ledger.NewEntityID()), Request{}, nil); err != nil && ctx.Err() == nil {
			s.config.Log.WarnContext(ctx, "cannot sweep the keyspace", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
	}
}

func (leftoverData) Describe(r ledger.Record) (facts []ledger.Fact) {
	d, err := detailsOf(r)
	if err != nil {
		return nil
	}
	later := d.Summary.Facts() // The first release's facts keep their places, for scripts.
	if id, err := keyspace.ParseID(r.EntityID); err == nil {
		later = append(later, ledger.Fact{Label: "User", Value: cmp.Or(strings.Join(r.Namespace, ""), "not known: James has removed every row that would say")})
		facts = append(facts, ledger.Fact{Label: "Mailbox id", Value: id.String()}, ledger.Fact{Label: "Created", Value: id.Time().Format(time.RFC3339)})
	}
	if !d.Newest.IsZero() {
		facts = append(facts, ledger.Fact{Label: "Newest message", Value: d.Newest.Format(time.RFC3339)})
	}
	var tables []string
	for _, c := range d.Tables {
		tables = append(tables, c.Table+" "+strconv.FormatInt(c.Rows, 10))
		if c.Table == "messageidtable" && r.EntityType == DeadMailboxType {
			facts = append(facts, ledger.Fact{Label: "Messages", Value: humanize.Comma(c.Rows)})
		}
	}
	_, bytes := d.Tables.Total()
	facts = append(facts, ledger.Fact{Label: "Pinned", Value: humanize.IBytes(uint64(bytes))}, ledger.Fact{Label: "Rows", Value: strings.Join(tables, ", ")})
	return append(facts, later...)
}
