package survey

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/disksort"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

// rechecks reads findings again by key, concurrently with the stage that made them.
type rechecks struct {
	*errgroup.Group
	ctx context.Context
}

func (*survey) rechecks(ctx context.Context) rechecks {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	return rechecks{group, ctx}
}

func (l rechecks) wait(stage error) error { return cmp.Or(l.Wait(), stage) }

// inspect checks that a live message has its content.
func (s *survey) inspect(checks rechecks, p indexRow, entries []entry) {
	if s.Blobs == nil {
		return
	}
	var content *entry // of the newest table, which James reads first
	for i, e := range entries {
		if s.is(e, keyspace.Content) && (content == nil || e.table > content.table) {
			content = &entries[i]
		}
	}
	if content != nil && !slices.Contains(content.blobs, "") {
		s.needBlobs(p, content.blobs)
		return
	}
	s.confirmDamage(checks, NoContent, p, "", func(ctx context.Context) (bool, error) {
		ids, err := Content(ctx, s.scanner.Session, p.message)
		return ids != nil, err
	})
}

// Content returns the blobs of a message's header and body, or nil if no row names both.
func Content(ctx context.Context, s *keyspace.Session, message keyspace.ID) (ids []string, err error) {
	// Oldest table first: James's migration writes the new row before it removes the old.
	for _, t := range s.Layout.Owned(keyspace.Message, keyspace.Content) {
		row, found, err := s.One(ctx, keyspace.CQL(t.Select(t.Blobs...)+" WHERE messageid = ?", message))
		if err != nil {
			return nil, err
		}
		if found {
			ids = blobsOf(t, row)
		}
	}
	if slices.Contains(ids, "") {
		return nil, nil
	}
	return ids, nil
}

func (s *survey) inspectAttachment(checks rechecks, p indexRow, a attachment) {
	if s.Blobs == nil {
		return
	}
	for _, e := range a.rows {
		s.needBlobs(p, e.blobs)
	}
	if a.content || s.expiring {
		return
	}
	s.confirmDamage(checks, NoAttachment, p, a.key.String(), func(ctx context.Context) (bool, error) {
		return exists(ctx, s.scanner.Session, keyspace.CQL("SELECT idasuuid FROM attachmentv2 WHERE idasuuid = ?", a.key))
	})
}

// A blob's records are its key and the pieces that are stored, or else
// neededBlob, its id and an indexRow.
const neededBlob = 255

func (s *survey) needBlobs(p indexRow, ids []string) {
	for _, id := range ids {
		spelling := id
		if blobs.Key(id) == id {
			spelling = ""
		}
		s.buffer = s.buffer[:0].Text(blobs.Key(id)).Byte(neededBlob).Text(spelling).ID(p.mailbox).ID(p.message).Int(p.uid)
		s.blobs.Add(s.buffer)
	}
}

var errStored = errors.New("a blob is stored")

// refuseEmptyStore tries a few live messages, so that a forgotten --blobs is
// told now and not after a scan of hours.
func (s *survey) refuseEmptyStore(ctx context.Context) error {
	if s.Blobs == nil {
		return nil
	}
	session := s.scanner.Session
	sample, err := session.All(ctx, keyspace.CQL("SELECT messageid, mailboxid FROM "+byMessage+" LIMIT 10"))
	if err != nil {
		return err
	}
	for _, row := range sample {
		ids, err := Content(ctx, session, row.ID("messageid"))
		if err != nil {
			return err
		}
		if ids == nil {
			continue
		}
		if found, err := s.Blobs.Has(ctx, session, ids[0]); err != nil || found {
			return err
		}
		if live, err := exists(ctx, session, keyspace.CQL("SELECT id FROM mailbox WHERE id = ?", row.ID("mailboxid"))); err != nil {
			return err
		} else if !live {
			continue
		}
		err = s.Blobs.List(ctx, session.Scanner(0, nil), func(string, blobs.Pieces) error { return errStored })
		if errors.Is(err, errStored) {
			return nil
		}
		return cmp.Or(err, errEmptyStore(s.Blobs))
	}
	return nil
}

func (s *survey) judgeBlobs(ctx context.Context) error {
	defer s.blobs.Close()
	if s.Blobs == nil {
		return nil
	}
	empty := true
	err := s.Blobs.List(ctx, s.scanner, func(id string, p blobs.Pieces) error {
		empty, s.buffer = false, s.buffer[:0].Text(blobs.Key(id)).Byte(byte(p))
		s.blobs.Add(s.buffer)
		return s.blobs.Err()
	})
	if err != nil {
		return err
	}
	s.scanner.Step("sorting blobs")
	checks := s.rechecks(ctx)
	var current string
	var pieces blobs.Pieces
	err = s.blobs.Each(checks.ctx, func(r disksort.Record) error {
		key, kind := r.NextText(), r.NextByte()
		if key != current {
			current, pieces = key, 0
		}
		switch {
		case kind != neededBlob:
			pieces |= blobs.Pieces(kind)
		case empty:
			return errEmptyStore(s.Blobs)
		case pieces != blobs.Whole:
			id, p := cmp.Or(r.NextText(), key), indexRow{r.NextID(), r.NextID(), r.NextInt()}
			s.confirmDamage(checks, NoBlob, p, id, func(ctx context.Context) (bool, error) { return s.Blobs.Has(ctx, s.scanner.Session, id) })
		}
		return nil
	})
	return checks.wait(err)
}

// confirmDamage reports a message if something of it is still missing, and its
// mailbox then still holds it. James removes them in the other order.
func (s *survey) confirmDamage(checks rechecks, problem Problem, p indexRow, missing string, present func(context.Context) (bool, error)) {
	checks.Go(func() error {
		ctx, session := checks.ctx, s.scanner.Session
		if fine, err := present(ctx); err != nil || fine {
			return err
		}
		held, err := exists(ctx, session,
			keyspace.CQL("SELECT uid FROM "+byMailbox+" WHERE mailboxid = ? AND uid = ?", p.mailbox, p.uid),
			keyspace.CQL("SELECT uid FROM "+byMessage+" WHERE messageid = ? AND mailboxid = ?", p.message, p.mailbox))
		if err != nil || !held {
			return err
		}
		mailbox, live, err := session.One(ctx, keyspace.CQL("SELECT mailboxbase, name FROM mailbox WHERE id = ?", p.mailbox))
		if err != nil || !live {
			return err
		}
		var base struct {
			User string `cql:"user"`
		}
		err = mailbox.Decode("mailboxbase", &base)
		s.damaged(problem, Example{User: base.User, Mailbox: mailbox.Text("name"), MailboxID: p.mailbox, UID: p.uid, MessageID: p.message, Missing: missing})
		return err
	})
}

// confirmRowless reports a mailbox that can be opened by name but has no row.
func (s *survey) confirmRowless(ctx context.Context, mailbox keyspace.ID, paths []Row) error {
	if s.Blobs == nil {
		return nil
	}
	state, err := Leftover{Subject: Subject{Kind: Mailbox, ID: mailbox}, Rows: paths}.mailboxState(ctx, s.scanner.Session)
	if state == rowless {
		key := paths[0].Key
		s.damaged(NoMailboxRow, Example{User: string(key[1]), Mailbox: string(key[2]), MailboxID: mailbox})
	}
	return err
}

func (s *survey) damaged(problem Problem, example Example) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report.damage(problem, example)
}
