package sweep

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/survey"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

var active = []ledger.State{ledger.Deleted, ledger.Purging}

// covered visits what the active deletions cover. A mailbox that Reprieve has
// hidden looks just like one that James has deleted.
func (s *Sweeper) covered(ctx context.Context, visit func(survey.Subject)) error {
	pinned, err := s.mail.Unadopted(ctx)
	if err != nil {
		return err
	}
	for _, id := range pinned {
		visit(survey.Subject{Kind: survey.Mailbox, ID: id})
	}
	types := slices.Concat(james.Types, []string{DeadMailboxType, LooseRowsType})
	for r, err := range s.ledger.All(ctx, ledger.Filter{States: active, EntityTypes: types}) {
		if err != nil {
			return err
		}
		subjects, err := s.subjectsOf(ctx, r)
		if err != nil {
			return err
		}
		for _, subject := range subjects {
			visit(subject)
		}
	}
	return nil
}

func (s *Sweeper) subjectsOf(ctx context.Context, r ledger.Record) (subjects []survey.Subject, err error) {
	var mailboxes []keyspace.ID
	switch r.EntityType {
	case LooseRowsType:
		var leftovers []survey.Leftover
		if leftovers, err = s.leftoversOf(ctx, r); errors.Is(err, problem.Gone) {
			return nil, nil
		}
		for _, l := range leftovers {
			subjects = append(subjects, l.Subject)
		}
	case DeadMailboxType:
		var id keyspace.ID
		id, err = keyspace.ParseID(r.EntityID)
		mailboxes = []keyspace.ID{id}
	default:
		mailboxes, err = james.Covered(r)
	}
	if err == nil && r.Pending == ledger.Restoring {
		var building attempt // which has no row until it is full
		building, err = load[attempt](ctx, s.ledger.Checkpoints(r.ID), attemptKey)
		mailboxes = append(mailboxes, building.Mailbox)
	}
	for _, id := range mailboxes {
		subjects = append(subjects, survey.Subject{Kind: survey.Mailbox, ID: id})
	}
	return subjects, err
}

// hiddenSince reports whether a mailbox that a survey found dead has since come
// back, by a repair, and been deleted through Reprieve. It is then that deletion's.
func (s *Sweeper) hiddenSince(ctx context.Context, surveyed time.Time, mailbox keyspace.ID) (bool, error) {
	for r, err := range s.ledger.All(ctx, ledger.Filter{States: active, EntityTypes: []string{james.MailboxType, james.UserType}, Since: surveyed}) {
		if err != nil {
			return false, err
		}
		if ids, err := james.Covered(r); err != nil || slices.Contains(ids, mailbox) {
			return err == nil, err
		}
	}
	return false, nil
}
