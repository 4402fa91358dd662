package sweep

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/james/survey"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

const (
	// batchSize is how many loose leftovers make one deletion.
	batchSize = 1000
	// leftoversKey names the checkpoint that holds a deletion's leftovers, as JSON.
	leftoversKey = "sweep/leftovers"
	batchPrefix  = "batch-"
	// maxListed bounds the deletions that a report names.
	maxListed = 100
)

// details is what a record shows of its leftovers.
type details struct {
	// Surveyed is when the survey that found them began.
	Surveyed time.Time     `json:"surveyed"`
	Tables   survey.Counts `json:"tables"`
	// Newest helps to tell one nameless mailbox from another.
	Newest time.Time `json:"newest_message,omitzero"`
	// Summary goes when the deletion ends.
	Summary *james.Summary `json:"summary,omitempty"`
}

// A Report says what a sweep found, and which deletions it made of that.
type Report struct {
	survey.Report
	DryRun bool `json:"dry_run"`
	// Deletions counts those that were made, or in a dry run would be.
	// DeletionIDs names the first hundred.
	Deletions   int64       `json:"deletions"`
	DeletionIDs []ledger.ID `json:"deletion_ids"`
}

// A recorder turns the leftovers of one survey into deletions.
type recorder struct {
	*Sweeper
	store  store.Store
	began  time.Time
	report Report

	batch []survey.Leftover
	// last is the number of the newest batch that this sweep knows of.
	last int64
}

func (r *recorder) found(ctx context.Context, l survey.Leftover) error {
	if l.Kind == survey.Mailbox {
		return r.record(ctx, ledger.Subject{Type: DeadMailboxType, EntityID: l.ID.String(), Path: r.pathOf(l)}, l)
	}
	// Cleanup finds most rows again from the leftover's id. Only those that it cannot
	// find, or that give it a thread's or an attachment's id, are recorded.
	l.Rows = slices.DeleteFunc(l.Rows, func(row survey.Row) bool { return !row.Stray && !givesID(r.store.Layout.Table(row.Table)) })
	if r.batch = append(r.batch, l); len(r.batch) < batchSize {
		return nil
	}
	return r.flush(ctx)
}

// givesID reports whether a table's key starts with a message's thread, or with an attachment's own id.
func givesID(t *keyspace.Table) bool {
	return t != nil && (t.Reach == keyspace.ByThread || t.Owner == keyspace.Attachment && t.Columns[t.Column] == "text")
}

// pathOf tells whose a dead mailbox was, as far as its rows do. James removes its name first.
func (r *recorder) pathOf(l survey.Leftover) ledger.Path {
	for _, row := range l.Rows {
		if t := r.store.Layout.Table(row.Table); t.Role == keyspace.Path && t.Has("user") {
			if user, name := string(row.Key[1]), string(row.Key[2]); ledger.CheckName(user) == nil && ledger.CheckName(name) == nil {
				return ledger.Path{Namespace: []string{user}, Name: name}
			}
		}
	}
	p := ledger.Path{Name: l.ID.String()}
	if len(l.Users) == 1 && ledger.CheckName(l.Users[0]) == nil {
		p.Namespace = l.Users
	}
	return p
}

var errConcurrentSweep = problem.Conflict.Narrow("another sweep")

// flush records the batch in hand. Batches are numbered, and each must follow the
// last that this sweep knows of: two sweeps must not record the same rows, or a
// hold on one deletion would not keep the other from purging them.
func (r *recorder) flush(ctx context.Context) error {
	if len(r.batch) == 0 {
		return nil
	}
	newest, err := r.newestBatch(ctx)
	if err != nil {
		return err
	}
	id, before := batchPrefix+strconv.FormatInt(r.last+1, 10), r.report.Deletions
	if newest == r.last || r.report.DryRun {
		if err := r.record(ctx, ledger.Subject{Type: LooseRowsType, EntityID: id, Path: ledger.Path{Name: id}}, r.batch...); err != nil {
			return err
		}
	}
	if r.report.Deletions == before {
		return errConcurrentSweep.Errorf("another sweep has recorded loose rows meanwhile: sweep again once it has ended")
	}
	r.batch, r.last = nil, r.last+1
	return nil
}

func (s *Sweeper) newestBatch(ctx context.Context) (newest int64, err error) {
	// Ids follow the clocks of the replicas that made them, so the last may not be the highest.
	records, _, err := s.ledger.List(ctx, ledger.Filter{EntityTypes: []string{LooseRowsType}, Page: ledger.Page{Size: 20}})
	for _, record := range records {
		n, _ := strconv.ParseInt(strings.TrimPrefix(record.EntityID, batchPrefix), 10, 64)
		newest = max(newest, n)
	}
	return newest, err
}

// record makes one deletion, unless another sweep has just made it.
func (r *recorder) record(ctx context.Context, subject ledger.Subject, leftovers ...survey.Leftover) error {
	if r.report.DryRun {
		r.report.Deletions++
		return nil
	}
	// A ledger restored from a backup would take the mail of later deletions for leftovers.
	// A stale ledger must destroy nothing (G11).
	if err := r.ledger.MayDestroy(ctx, subject.Type); err != nil {
		return err
	}
	d := details{Surveyed: r.began, Newest: leftovers[0].Newest}
	for _, l := range leftovers {
		d.Tables.Add(l.Tables...)
	}
	messages, err := sample(ctx, r.store, leftovers)
	if err != nil {
		return err
	}
	d.Summary = r.mail.SummarizeMany(ctx, r.store, messages)
	list, err := json.Marshal(leftovers)
	if err != nil {
		return err
	}
	if subject.Details, err = json.Marshal(d); err != nil {
		return err
	}
	subject.Reason, subject.Checkpoints = "found by a sweep", []ledger.Checkpoint{{Key: leftoversKey, Value: string(list)}}
	record, err := r.ledger.Delete(ctx, subject)
	if _, again := errors.AsType[*ledger.AlreadyDeletedError](err); again {
		return nil
	} else if err != nil {
		return err
	}
	if r.report.Deletions++; len(r.report.DeletionIDs) < maxListed {
		r.report.DeletionIDs = append(r.report.DeletionIDs, record.ID)
	}
	return r.mail.Index(ctx, r.store, record, messages)
}

// load reads a checkpoint. One that does not exist is the zero value.
func load[T []survey.Leftover | attempt](ctx context.Context, checkpoints ledger.Checkpoints, key string) (v T, err error) {
	text, found, err := checkpoints.Load(ctx, key)
	if err == nil && found {
		err = json.Unmarshal([]byte(text), &v)
	}
	return v, err
}

// leftoversOf returns what an active deletion is about.
func (s *Sweeper) leftoversOf(ctx context.Context, r ledger.Record) ([]survey.Leftover, error) {
	leftovers, err := load[[]survey.Leftover](ctx, s.ledger.Checkpoints(r.ID), leftoversKey)
	if err == nil && len(leftovers) == 0 {
		err = problem.Gone.Errorf("deletion %s has ended", r.ID)
	}
	return leftovers, err
}

func detailsOf(r ledger.Record) (d details, err error) {
	if err := json.Unmarshal(r.Details, &d); err != nil {
		return d, fmt.Errorf("reading the details of deletion %s: %w", r.ID, err)
	}
	return d, nil
}
