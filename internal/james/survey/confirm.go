package survey

import (
	"context"
	"fmt"

	"github.com/reprieve-project/reprieve/internal/james/disksort"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

const (
	// maxRows bounds the rows' keys that one leftover carries. The rows beyond it
	// are found again by the survey after its purge.
	maxRows = 20_000
	// recheckBatch is about how many rows' keys are gathered before they are read again.
	recheckBatch = 1000
)

// confirmLeftovers assembles the leftovers, and reports those that still dangle.
func (s *survey) confirmLeftovers(ctx context.Context) error {
	var batch []Leftover
	var held, done int
	flush := func() error {
		s.scanner.Step(fmt.Sprintf("confirming (%d leftovers so far)", done))
		err := s.confirm(ctx, batch)
		batch, held, done = nil, 0, done+len(batch)
		return err
	}
	err := s.leftovers.Each(ctx, func(r disksort.Record) error {
		subject, e := Subject{Kind(r.NextByte()), r.NextID(), r.NextID()}, readEntry(r)
		if len(batch) == 0 || batch[len(batch)-1].Subject != subject {
			if held >= recheckBatch {
				if err := flush(); err != nil {
					return err
				}
			}
			batch, held = append(batch, Leftover{Subject: subject}), held+1
		}
		s.extend(&batch[len(batch)-1], e)
		if e.tag != counted {
			held++
		}
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}

// extend adds an entry to a leftover. Equal entries arrive together.
func (s *survey) extend(l *Leftover, e entry) {
	switch t := s.tables[e.table]; e.tag {
	case neighbour:
		l.Neighbours = appendNew(l.Neighbours, e.other)
	case shared:
		l.Shared = appendNew(l.Shared, e.other)
	case threaded:
		if len(l.Users) < 2 {
			l.Users = appendNew(l.Users, e.key[0])
		}
	default:
		l.Tables.Add(Count{t.Table, 1, e.bytes})
		if received := e.other.Time(); received.After(l.Newest) {
			l.Newest = received
		}
		// A path decides whether the mailbox is dead, so none is left out.
		if e.tag != counted && (len(l.Rows) < maxRows || t.Role == keyspace.Path) {
			l.Rows = append(l.Rows, s.row(e))
		}
	}
}

func appendNew[T comparable](list []T, v T) []T {
	if len(list) > 0 && list[len(list)-1] == v {
		return list
	}
	return append(list, v)
}

func (s *survey) confirm(ctx context.Context, batch []Leftover) error {
	if len(batch) == 0 {
		return nil
	}
	if err := s.settle(ctx); err != nil {
		return err
	}
	confirmed := make([]bool, len(batch))
	checks := s.rechecks(ctx)
	for i, l := range batch {
		checks.Go(func() (err error) {
			confirmed[i], err = s.remains(checks.ctx, l)
			return err
		})
	}
	if err := checks.Wait(); err != nil {
		return err
	}
	for i, l := range batch {
		if !confirmed[i] {
			continue
		}
		s.report.dangling(l)
		if s.Found != nil {
			if err := s.Found(ctx, l); err != nil {
				return err
			}
		}
	}
	return nil
}

// remains reports whether a leftover still dangles, and has not been removed meanwhile.
func (s *survey) remains(ctx context.Context, l Leftover) (bool, error) {
	if dangles, err := l.Dangles(ctx, s.scanner.Session); !dangles {
		return false, err
	}
	for _, c := range l.Tables {
		if t := s.scanner.Layout.Table(c.Table); l.Kind == Mailbox && t.Owner == keyspace.Mailbox && t.Reach == keyspace.ByKey {
			query := keyspace.CQL(t.Select(t.Column)+" WHERE "+t.Column+" = ? LIMIT 1", t.Value(l.ID))
			if found, err := exists(ctx, s.scanner.Session, query); err != nil || found {
				return found, err
			}
		}
	}
	for _, r := range l.Rows {
		if _, found, err := r.Read(ctx, s.scanner.Session); err != nil || found {
			return found, err
		}
	}
	return false, nil
}
