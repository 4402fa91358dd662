package james

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// pinned returns the message under the mailbox that holds it while it is deleted.
func (d details) pinned() store.Copy {
	c := *d.Copy
	c.Mailbox = d.Pin
	return c
}

// hideMessage pins the message before it removes its rows. Otherwise James
// would destroy the content when the last other copy is expunged.
func hideMessage(ctx context.Context, s step) error {
	if s.Adopted != nil {
		return repin(ctx, s)
	}
	if err := s.takeOut(ctx, *s.Copy); err != nil {
		return err
	}
	return s.announceMessage(ctx, s.From, *s.Copy)
}

// takeOut pins the message and removes it from its mailbox.
//
// Counters cannot be changed twice safely, so only a step's first run adds to
// them. Any later run, and any undoing, counts the messages instead.
func (s step) takeOut(ctx context.Context, c store.Copy) error {
	if err := s.store.Pin(ctx, s.pinned(), s.at); err != nil {
		return err
	}
	_, begun, err := s.job.Load(ctx, hideKey)
	if err != nil {
		return err
	}
	if begun {
		if err := s.store.Remove(ctx, c, s.at); err != nil {
			return err
		}
		return s.recount(ctx, c.Mailbox)
	}
	return s.store.Exclusively(ctx, s.id(), s.User, func(ctx context.Context) error {
		now, found, err := s.store.Copy(ctx, c.Mailbox, c.UID)
		switch {
		case err != nil:
			return err
		case !found:
			return problem.NotFound.Errorf("message %d was expunged through James meanwhile", c.UID)
		case now.ModSeq != c.ModSeq:
			return store.ErrChanged.Errorf("the flags of message %d were changed through James meanwhile: try again", c.UID)
		}
		if err := save(ctx, s.job, hideKey, true); err != nil {
			return err
		}
		if err := s.store.Remove(ctx, c, s.at); err != nil {
			return err
		}
		return s.store.Charge(ctx, s.User, c.Mailbox, c.Usage(-1))
	})
}

func unhideMessage(ctx context.Context, s step) error {
	_, begun, err := s.job.Load(ctx, hideKey)
	if err != nil {
		return err
	}
	if begun {
		c, err := s.store.Refresh(ctx, *s.Copy)
		if err != nil {
			return err
		}
		if err := s.store.Insert(ctx, c, s.at); err != nil {
			return err
		}
	}
	if err := s.store.Unpin(ctx, s.pinned(), s.at); err != nil {
		return err
	}
	if !begun {
		return s.store.Release(ctx, s.id(), s.User)
	}
	if err := s.recount(ctx, s.Copy.Mailbox); err != nil {
		return err
	}
	return s.announceMessage(ctx, s.From, *s.Copy)
}

// A placement is where a restore puts a message.
type placement struct {
	Mailbox keyspace.ID `json:"mailbox"`
	Name    string      `json:"name"`
	UID     int64       `json:"uid"`
	ModSeq  int64       `json:"modseq"`
}

// of returns the message as it is restored. With \Deleted, the next CLOSE would expunge it again.
func (p placement) of(c store.Copy) store.Copy {
	c.Mailbox, c.UID, c.ModSeq, c.Cells = p.Mailbox, p.UID, p.ModSeq, maps.Clone(c.Cells)
	if c.Flag("flagdeleted") {
		c.Cells["flagdeleted"] = keyspace.Cell{0}
	}
	return c
}

// restoreMessage gives the message a new UID, since IMAP's only ascend, and
// takes the pin away last.
func restoreMessage(ctx context.Context, s step) error {
	p, begun, err := load[placement](ctx, s.job, restoreKey)
	if err != nil {
		return err
	}
	if begun {
		err = s.insertAgain(ctx, &p)
	} else {
		err = s.insertFirst(ctx, &p)
	}
	if err != nil {
		return err
	}
	if live, err := s.store.Live(ctx, p.Mailbox); err != nil {
		return err
	} else if len(live) == 0 {
		return problem.Conflict.Errorf("mailbox %q was deleted meanwhile", p.Name)
	}
	s.job.Restoration.Path = messagePath(s.User, p.Name, p.UID)
	s.job.Restoration.Note = fmt.Sprintf("Its new UID is %d.", p.UID)
	if err := NoteQuota(ctx, s.store, s.User, &s.job.Restoration); err != nil {
		return err
	}
	if err := s.store.Unpin(ctx, s.pinned(), s.at); err != nil {
		return err
	}
	return s.announceMessage(ctx, p.Name, p.of(*s.Copy))
}

func (s step) insertFirst(ctx context.Context, p *placement) error {
	box, err := s.destination(ctx)
	if err != nil {
		return err
	}
	p.Mailbox, p.Name = box.ID, box.Name
	return s.store.Exclusively(ctx, s.id(), s.User, func(ctx context.Context) error {
		if err := s.place(ctx, p); err != nil {
			return err
		}
		return s.store.Charge(ctx, s.User, p.Mailbox, s.Copy.Usage(1))
	})
}

// insertAgain resumes after a crash. Clients may have seen higher UIDs since, and
// would never fetch the one that was taken then, unless it is already there.
func (s step) insertAgain(ctx context.Context, p *placement) error {
	_, found, err := s.store.Copy(ctx, p.Mailbox, p.UID)
	switch {
	case err != nil:
		return err
	case found:
		var c store.Copy
		if c, err = s.store.Refresh(ctx, p.of(*s.Copy)); err == nil {
			err = s.store.Insert(ctx, c, s.at)
		}
	default:
		if err = s.store.Unpin(ctx, p.of(*s.Copy), s.at); err == nil {
			err = s.place(ctx, p)
		}
	}
	if err != nil {
		return err
	}
	return s.recount(ctx, p.Mailbox)
}

func (s step) place(ctx context.Context, p *placement) (err error) {
	if p.UID, p.ModSeq, err = s.store.Allocate(ctx, p.Mailbox, 1, s.mail.config.UIDIncrement); err != nil {
		return err
	}
	if err := save(ctx, s.job, restoreKey, *p); err != nil {
		return err
	}
	return s.store.Insert(ctx, p.of(*s.Copy), s.at)
}

// destination is the mailbox that the restore names, or else the message's own, whatever its name is now.
func (s step) destination(ctx context.Context) (store.Mailbox, error) {
	as, err := s.as()
	if err != nil {
		return store.Mailbox{}, err
	}
	all, err := s.store.Mailboxes(ctx, s.User)
	if err != nil {
		return store.Mailbox{}, err
	}
	if as != "" {
		box, err := s.mail.pick(ctx, s.User, as, all)
		if errors.Is(err, problem.NotFound) {
			// The deletion is known, so this is an obstacle and not a 404.
			err = problem.Conflict.Errorf("a message is restored into a mailbox that exists, and %s", err.Error())
		}
		return box, err
	}
	// A mailbox that James deleted comes back under a new id, each time.
	for id := s.Copy.Mailbox; id != (keyspace.ID{}); {
		if i := slices.IndexFunc(all, func(box store.Mailbox) bool { return box.ID == id }); i >= 0 {
			return all[i], nil
		}
		if id, err = s.mail.successor(ctx, id, ledger.Restored); err != nil {
			return store.Mailbox{}, err
		}
	}
	return store.Mailbox{}, problem.Conflict.Errorf("the message's mailbox %q is deleted: restore that first, or name another with --as", s.From)
}

func unrestoreMessage(ctx context.Context, s step) error {
	p, begun, err := load[placement](ctx, s.job, restoreKey)
	if err != nil {
		return err
	}
	if !begun {
		return s.store.Release(ctx, s.id(), s.User)
	}
	if err := s.store.Pin(ctx, s.pinned(), s.at); err != nil {
		return err
	}
	c := p.of(*s.Copy)
	err = s.store.Remove(ctx, c, s.at)
	if errors.Is(err, store.ErrChanged) {
		// The user has found it and set a flag: it stays, as one more copy.
		if c, err = s.store.Refresh(ctx, c); err == nil {
			err = s.store.Insert(ctx, c, s.at.Add(time.Microsecond))
		}
	}
	if err != nil {
		return err
	}
	if err := s.recount(ctx, p.Mailbox); err != nil {
		return err
	}
	if err := s.announceMessage(ctx, p.Name, c); err != nil {
		return err
	}
	return s.job.Discard(ctx, restoreKey)
}
