package survey

import (
	"context"
	"slices"

	"github.com/reprieve-project/reprieve/internal/james/disksort"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

// judgeMailboxes gives each mailbox a fate, which it passes on to its messages.
// The fates are inLive, inKept and, for a dead one, inLeftover.
func (s *survey) judgeMailboxes(ctx context.Context) error {
	s.scanner.Step("sorting mailboxes")
	var current keyspace.ID
	var fate tag
	return groups(ctx, &s.mailboxes, sectionKeySize, func(key disksort.Record, entries []entry) error {
		mailbox, section, within := keyspace.ID(key.NextID()), Kind(key.NextByte()), keyspace.ID(key.NextID())
		if mailbox != current {
			var about []entry
			if section == aboutMailbox {
				about = entries
			}
			var err error
			if fate, err = s.fateOf(ctx, mailbox, about); err != nil {
				return err
			}
			current = mailbox
		}
		for _, e := range entries {
			if s.is(e, keyspace.Index) && e.message != (keyspace.ID{}) {
				s.add(&s.messages, e.message, entry{tag: fate, indexRow: indexRow{mailbox: mailbox, uid: e.uid}, other: e.other})
			}
		}
		switch {
		case fate == inLeftover:
			s.leaveMailboxRows(mailbox, entries)
		case fate == inLive && (section == UIDViews || section == MessageViews):
			s.judgeViews(Subject{section, mailbox, within}, entries)
		}
		return nil
	})
}

func (s *survey) is(e entry, role keyspace.Role) bool {
	return e.tag == stored && s.tables[e.table].Role == role
}

func has(entries []entry, t tag) bool {
	return slices.ContainsFunc(entries, func(e entry) bool { return e.tag == t })
}

func (s *survey) fateOf(ctx context.Context, mailbox keyspace.ID, about []entry) (tag, error) {
	var exists, named bool
	var paths []Row
	for _, e := range about {
		exists, named = exists || s.is(e, keyspace.Identity), named || s.is(e, keyspace.Path)
		if s.is(e, keyspace.Path) && opens(s.tables[e.table]) {
			paths = append(paths, s.row(e))
		}
	}
	young := has(about, fresh) || mailbox.Time().After(s.cutoff)
	switch {
	case has(about, covered):
		s.report.Retained++
		return inKept, nil
	case exists:
		s.report.Mailboxes++
		if !named && !young {
			s.report.nameless++
		}
		return inLive, nil
	case young:
		s.report.Young++
		return inKept, nil
	case len(paths) > 0 && has(about, occupied):
		return inLive, s.confirmRowless(ctx, mailbox, paths)
	}
	return inLeftover, nil
}

// leaveMailboxRows adds rows to a dead mailbox. It gives the keys of those that
// its id may not lead to.
func (s *survey) leaveMailboxRows(mailbox keyspace.ID, entries []entry) {
	hasACL := slices.ContainsFunc(entries, func(e entry) bool { return s.is(e, keyspace.ACL) })
	for _, e := range entries {
		if e.tag != stored {
			continue
		}
		t, left := s.tables[e.table], entry{tag: counted, table: e.table}
		switch {
		case t.Table == byMessage && !s.inBothIndexes(e, entries):
			e.mailbox = mailbox
			left.tag, left.key = stray, s.indexKey(e)
		case t.Reach == keyspace.ByACL && hasACL:
			left.tag, left.key = stored, e.key
		case t.Reach == keyspace.ByACL, t.Reach == keyspace.ByPath:
			left.tag, left.key = stray, e.key
		case t.Table == byMailbox:
			left.other = e.message
		}
		s.addToLeftover(Subject{Kind: Mailbox, ID: mailbox}, left)
	}
}

// inBothIndexes reports whether the other index table agrees with a row.
func (s *survey) inBothIndexes(e entry, entries []entry) bool {
	return slices.ContainsFunc(entries, func(o entry) bool { return s.is(o, keyspace.Index) && o.table != e.table && o.message == e.message })
}

func (s *survey) indexKey(e entry) (key []string) {
	uid := uidKey(e.uid)
	cells := map[string][]byte{"mailboxid": e.mailbox[:], "messageid": e.message[:], "uid": uid[8:]}
	for _, column := range s.tables[e.table].PrimaryKey() {
		key = append(key, string(cells[column]))
	}
	return key
}

// judgeViews finds the rows that a live mailbox keeps about a message that it no
// longer holds. An index row that names no message is one of them.
func (s *survey) judgeViews(subject Subject, entries []entry) {
	held, young := has(entries, occupied), subject.Kind == MessageViews && subject.Within.Time().After(s.cutoff)
	for _, e := range entries {
		young = young || e.young
		if s.is(e, keyspace.Index) && e.message != (keyspace.ID{}) {
			held = true
			if !e.young && !s.inBothIndexes(e, entries) {
				s.report.oneSided++
			}
		}
	}
	switch {
	case held:
	case has(entries, covered):
		s.report.Retained++
	case young:
		s.report.Young++
	default:
		for _, e := range entries {
			if s.is(e, keyspace.Index) {
				e.mailbox = subject.ID
				e.key = s.indexKey(e)
			}
			s.addToLeftover(subject, entry{tag: stray, table: e.table, key: e.key})
		}
	}
}
