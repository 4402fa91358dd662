package sweep

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// An attempt is the mailbox that one restore step builds.
type attempt struct {
	Step        time.Time   `json:"step"`
	Mailbox     keyspace.ID `json:"mailbox"`
	User        string      `json:"user"`
	UIDValidity int64       `json:"uid_validity"`
	// Orphans are the messages that were chosen among loose rows.
	Orphans []keyspace.ID `json:"orphans,omitempty"`
}

func (a attempt) stamp() time.Time { return a.Step.Add(-backdate) }

// begin checks the target, and records the new mailbox before anything is written to it.
func (r *rescue) begin(ctx context.Context, job *ledger.Job, mail *james.Mail) (m store.Mailbox, a attempt, err error) {
	target := job.Restoration.Path
	if len(target.Namespace) != 1 || target.Name == job.Record.EntityID {
		return m, a, problem.Invalid.Errorf("the rescue of a mailbox that James deleted needs a user and a name for the new one: reprieve restore %s --into USER --as NAME", job.Record.ID)
	}
	if a, err = load[attempt](ctx, job.Checkpoints, attemptKey); err != nil {
		return m, a, err
	}
	resumed := a.Step.Equal(job.Record.StepAt)
	if !resumed {
		a = attempt{job.Record.StepAt, keyspace.NewID(), strings.ToLower(strings.TrimSpace(target.Namespace[0])), 1 + rand.Int64N(1<<31-1), nil}
	}
	m = store.Mailbox{ID: a.Mailbox, User: a.User, UIDValidity: a.UIDValidity}
	if m.Name, err = mail.NewName(target.Name); err != nil || resumed {
		r.orphans = a.Orphans
		return m, a, err
	}
	// James may have no table of users, so a mistyped one is known by having no mailbox.
	if paths, err := r.Paths(ctx, m.User); err != nil {
		return m, a, err
	} else if len(paths) == 0 && !job.Restoration.Forced {
		return m, a, problem.NotFound.Errorf("user %q has no mailbox: check the name, or give --force", m.User)
	}
	if err := r.CheckName(ctx, m); errors.Is(err, store.ErrNameTaken) {
		return m, a, store.ErrNameTaken.Errorf("%s already has a mailbox named %q: give a new name", m.User, m.Name)
	} else if err != nil {
		return m, a, err
	}
	if r.loose {
		if err := r.choose(ctx, mail, job.Record.RestoreRequest.Only); err != nil {
			return m, a, err
		}
		a.Orphans = r.orphans
	}
	value, err := json.Marshal(a)
	if err != nil {
		return m, a, err
	}
	return m, a, job.Save(ctx, ledger.Checkpoint{Key: attemptKey, Value: string(value)})
}

// abandon takes back a rescue's own writes, by their timestamp. If mail reached
// the new mailbox meanwhile, that stays for a sweep to find.
func (s *Sweeper) abandon(ctx context.Context, job *ledger.Job) error {
	a, err := load[attempt](ctx, job.Checkpoints, attemptKey)
	if err != nil || a.Step.IsZero() {
		return err
	}
	r, err := s.openRescue(ctx, job.Record)
	if err != nil {
		return err
	}
	r.orphans = a.Orphans
	if err := r.Unlink(ctx, a.User, []keyspace.ID{a.Mailbox}, time.Now()); err != nil {
		return err
	}
	_, err = r.walk(ctx, func(ctx context.Context, c store.Copy) (bool, error) {
		return false, r.Exec(ctx, keyspace.CQL("DELETE FROM "+byMessage+" WHERE messageid = ? AND mailboxid = ?", c.Message, a.Mailbox).At(a.stamp()))
	})
	if err != nil {
		return err
	}
	var removals []keyspace.Statement
	for _, t := range r.Layout.Owned(keyspace.Mailbox) {
		removal := keyspace.CQL("DELETE FROM "+t.Table+" WHERE "+t.Column+" = ?", t.Value(a.Mailbox))
		switch {
		case slices.Contains(t.Needs, "count counter"): // which takes no timestamp
			removals = append(removals, removal)
		case t.Reach == keyspace.ByKey:
			removals = append(removals, removal.At(a.stamp()))
		}
	}
	if err := r.ExecAll(ctx, removals); err != nil {
		return err
	}
	if err := r.Recount(ctx, string(job.Record.ID), a.User); err != nil {
		return err
	}
	return job.Discard(ctx, attemptKey)
}
