package sweep

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/james/survey"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

const (
	byMessage  = "imapuidtable"
	attemptKey = "sweep/rescue"
	// backdate puts a rescue's writes before any that James makes to the new
	// mailbox, whatever the clocks say. A rescue that is resumed then undoes none.
	backdate = time.Hour
)

// A rescue copies the messages that survive in a dead mailbox into a new one.
// The old id is never revived: James may still hold a cleanup event for it, and
// its listener does not ask whether the mailbox exists.
type rescue struct {
	store.Store
	dead survey.Leftover
	// loose says that it takes orphans instead: messages that James has expunged and not cleaned up.
	loose   bool
	orphans []keyspace.ID
	// blobs is nil if a message need not have them.
	blobs blobs.Store
}

func (s *Sweeper) openRescue(ctx context.Context, r ledger.Record) (*rescue, error) {
	session, err := s.cluster.Session(ctx)
	if err != nil {
		return nil, err
	}
	leftovers, err := s.leftoversOf(ctx, r)
	if err != nil {
		return nil, err
	}
	return &rescue{store.New(session.Background()), leftovers[0], r.EntityType == LooseRowsType, orphans(leftovers), s.config.Blobs}, nil
}

var errFound = errors.New("a message survives")

// Verify reads the dead mailbox to find out whether there is anything to rescue.
// Nothing is called recoverable without such a check (G10).
func (s leftoverData) Verify(ctx context.Context, record ledger.Record) error {
	r, err := s.openRescue(ctx, record)
	if err != nil {
		return err
	}
	if !r.loose {
		if obstacle, err := s.revived(ctx, r.Session, record, r.dead); err != nil {
			return err
		} else if obstacle != "" {
			return problem.Conflict.Errorf("mailbox %s needs no rescue: %s", r.dead.ID, obstacle)
		}
	}
	_, err = r.walk(ctx, func(ctx context.Context, c store.Copy) (bool, error) {
		whole, err := r.survives(ctx, c.Message)
		if whole {
			err = errFound
		}
		return false, err
	})
	switch {
	case errors.Is(err, errFound):
		return nil
	case err != nil:
		return err
	}
	return r.nothingSurvives()
}

func (r *rescue) nothingSurvives() error {
	if r.loose {
		return problem.Conflict.Errorf("these loose rows cannot be restored: no whole message is among them")
	}
	if r.blobs == nil {
		return problem.Conflict.Errorf("no message survives in mailbox %s", r.dead.ID)
	}
	return problem.Conflict.Errorf("no message survives in mailbox %s with its content in the blob store (%s)", r.dead.ID, r.blobs)
}

// survives reports whether James could read a message. Its cleanup removes blobs before their row.
func (r *rescue) survives(ctx context.Context, message keyspace.ID) (bool, error) {
	ids, err := survey.Content(ctx, r.Session, message)
	if err != nil || r.blobs == nil {
		return ids != nil, err
	}
	for _, id := range ids {
		if found, err := r.blobs.Has(ctx, r.Session, id); err != nil || !found {
			return false, err
		}
	}
	return ids != nil, nil
}

// A tally sums up the copies that a walk's visitor took, and counts the others.
type tally struct{ taken, left, uid, modSeq int64 }

// walk calls visit, from several goroutines, with each copy in either index of the dead mailbox.
func (r *rescue) walk(ctx context.Context, visit func(context.Context, store.Copy) (bool, error)) (t tally, err error) {
	if r.loose {
		return r.walkOrphans(ctx, visit)
	}
	strays := map[int64]survey.Row{}
	for _, row := range r.dead.Rows {
		if row.Table == byMessage {
			strays[int64(binary.BigEndian.Uint64(row.Key[2]))] = row
		}
	}
	visitAll := func(uids []int64) error {
		tallies, err := each(ctx, uids, func(ctx context.Context, uid int64) (tally, error) {
			c, found, err := r.Copy(ctx, r.dead.ID, uid)
			if stray, ok := strays[uid]; ok && !found && err == nil {
				var row keyspace.Row
				row, found, err = stray.Read(ctx, r.Session)
				c.Message, c.ModSeq, c.Cells = row.ID("messageid"), row.Int("modseq"), row.Cells()
			}
			if err != nil || !found {
				return tally{}, err
			}
			if taken, err := visit(ctx, c); !taken {
				return tally{left: 1}, err
			}
			return tally{taken: 1, uid: uid, modSeq: c.ModSeq}, nil
		})
		for i, one := range tallies {
			t = tally{t.taken + one.taken, t.left + one.left, max(t.uid, one.uid), max(t.modSeq, one.modSeq)}
			delete(strays, uids[i])
		}
		return err
	}
	for page, err := range r.Index(ctx, r.dead.ID, 0) {
		if err != nil {
			return t, err
		}
		uids := make([]int64, len(page))
		for i, row := range page {
			uids[i] = row.Int("uid")
		}
		if err := visitAll(uids); err != nil {
			return t, err
		}
	}
	var rest []int64
	for uid := range strays {
		rest = append(rest, uid)
	}
	err = visitAll(rest)
	return t, err
}

// rescue fills the new mailbox before it gives it a name, so nobody sees half of it.
func (s *Sweeper) rescue(ctx context.Context, job *ledger.Job) error {
	r, err := s.openRescue(ctx, job.Record)
	if err != nil {
		return err
	}
	if job.Restoration.Forced {
		r.blobs = nil
	}
	m, a, err := r.begin(ctx, job, s.mail)
	if err != nil {
		return err
	}
	at := a.stamp()
	t, err := r.walk(ctx, func(ctx context.Context, c store.Copy) (bool, error) {
		c.Mailbox = m.ID
		if err := r.Insert(ctx, c, at); err != nil {
			return false, err
		}
		// Only now does James's cleanup see a reason to spare the message.
		if whole, err := r.survives(ctx, c.Message); err != nil || whole {
			return whole, err
		}
		return false, r.Remove(ctx, c, at)
	})
	if err != nil {
		return err
	}
	if t.taken == 0 {
		return r.nothingSurvives()
	}
	err = r.ExecAll(ctx, keyspace.At(at, []keyspace.Statement{
		keyspace.CQL("INSERT INTO messagecounter (mailboxid, nextuid) VALUES (?, ?)", m.ID, t.uid),
		keyspace.CQL("INSERT INTO modseq (mailboxid, nextmodseq) VALUES (?, ?)", m.ID, t.modSeq),
	}))
	if err != nil {
		return err
	}
	if err := r.Link(ctx, m, at); err != nil {
		return err
	}
	job.Restoration.Path = ledger.Path{Namespace: []string{m.User}, Name: m.Name}
	job.Restoration.Note = fmt.Sprintf("Messages copied into the new mailbox %s: %d. Left out for lack of content: %d. The next sweep takes the rows that are left.", m.ID, t.taken, t.left)
	if err := r.Recount(ctx, string(job.Record.ID), m.User, m.ID); err != nil {
		return err
	}
	if err := james.NoteQuota(ctx, r.Store, m.User, &job.Restoration); err != nil {
		return err
	}
	return r.Announce(ctx, m.User, store.Change{Mailbox: m.ID, Name: m.Name})
}
