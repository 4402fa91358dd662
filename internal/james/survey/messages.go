package survey

import (
	"context"
	"slices"

	"github.com/reprieve-project/reprieve/internal/james/disksort"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

// judgeMessages keeps each message that a row of either index table holds for a
// mailbox that stays. The others go with a dead mailbox, or alone.
func (s *survey) judgeMessages(ctx context.Context) error {
	s.scanner.Step("sorting messages")
	checks := s.rechecks(ctx)
	err := groups(checks.ctx, &s.messages, len(keyspace.ID{}), func(key disksort.Record, entries []entry) error {
		message := keyspace.ID(key.NextID())
		var live, dead *entry
		young := message.Time().After(s.cutoff)
		for i := range entries {
			e := &entries[i]
			e.message, young = message, young || e.young
			switch {
			case e.tag == inLive:
				live = e
			case e.tag == inLeftover && dead == nil:
				dead = e
			}
		}
		if dead != nil {
			s.introduce(entries)
		}
		switch {
		case live != nil:
			s.report.Messages++
			s.keepAttachments(entries, entry{tag: inLive, indexRow: live.indexRow})
			s.inspect(checks, live.indexRow, entries)
		case has(entries, inKept):
			s.keepAttachments(entries, entry{tag: inKept})
		case has(entries, covered):
			s.report.Retained++
			s.keepAttachments(entries, entry{tag: inKept})
		case dead != nil:
			s.leaveMessage(indexRow{mailbox: dead.mailbox, message: message}, entries)
		case young:
			s.report.Young++
			s.keepAttachments(entries, entry{tag: inKept})
		default:
			s.leaveMessage(indexRow{message: message}, entries)
		}
		return nil
	})
	return checks.wait(err)
}

// introduce tells each dead mailbox that holds a message about the others that do.
func (s *survey) introduce(entries []entry) {
	holders := map[keyspace.ID]bool{}
	for _, e := range entries {
		if e.tag == inLive || e.tag == inKept || e.tag == inLeftover {
			holders[e.mailbox] = e.tag == inLeftover
		}
	}
	for mailbox, dead := range holders {
		for other := range holders {
			if dead && other != mailbox {
				s.addToLeftover(Subject{Kind: Mailbox, ID: mailbox}, entry{tag: neighbour, other: other})
			}
		}
	}
}

func (s *survey) keepAttachments(entries []entry, listed entry) {
	for _, part := range parts(entries) {
		s.add(&s.attachments, part, listed)
	}
	for _, e := range entries {
		if e.tag == claims || s.is(e, keyspace.Reference) {
			s.add(&s.attachments, e.other, entry{tag: inKept})
		}
	}
}

// parts returns the attachments that a message lists.
func parts(entries []entry) (keys []keyspace.ID) {
	for _, e := range entries {
		for _, key := range e.parts {
			if !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// leftoverOf returns what a dangling message goes with.
func leftoverOf(p indexRow) Subject {
	if p.mailbox != (keyspace.ID{}) {
		return Subject{Kind: Mailbox, ID: p.mailbox}
	}
	return Subject{Kind: Message, ID: p.message}
}

func (s *survey) leaveMessage(p indexRow, entries []entry) {
	subject, listed := leftoverOf(p), parts(entries)
	for _, part := range listed {
		s.add(&s.attachments, part, entry{tag: inLeftover, indexRow: p})
		if !slices.ContainsFunc(entries, func(e entry) bool { return e.other == part && (e.tag == claims || s.is(e, keyspace.Reference)) }) {
			s.add(&s.attachments, part, entry{tag: unrecorded, indexRow: p})
		}
	}
	sized := false
	for _, e := range entries {
		if e.tag != stored {
			continue
		}
		left := entry{tag: counted, table: e.table}
		if s.is(e, keyspace.Content) && !sized { // a migration leaves one message in two tables
			left.bytes, sized = e.bytes, true
		}
		switch {
		case !s.reachable(e, entries, listed):
			left.tag, left.key, left.message = stray, e.key, p.message
		case subject.Kind == Message:
			left.tag, left.key, left.message = stored, e.key, p.message
		}
		if subject.Kind == Mailbox && s.tables[e.table].Reach == keyspace.ByLookup {
			s.addToLeftover(subject, entry{tag: threaded, key: e.key[:1]})
		}
		s.addToLeftover(subject, left)
	}
}

// reachable reports whether cleanup would find a row of a message. It takes the
// thread from the message's index rows or, if there are none, from the row itself.
func (s *survey) reachable(e entry, entries []entry, listed []keyspace.ID) bool {
	switch t := s.tables[e.table]; {
	case t.Role == keyspace.Reference:
		return slices.Contains(listed, e.other)
	case t.Reach == keyspace.ByThread:
		return !has(entries, inLeftover) || slices.ContainsFunc(entries, func(o entry) bool { return o.tag == inLeftover && o.other == e.other })
	case t.Reach == keyspace.ByLookup:
		return slices.ContainsFunc(entries, func(o entry) bool {
			return o.tag == stored && s.tables[o.table].Table == t.Lookup && s.reachable(o, entries, listed)
		})
	}
	return true
}

// An attachment gathers the entries of one key. Those of its messages are not
// held: before 2018, one attachment served every message with the same content.
type attachment struct {
	key            keyspace.ID
	rows           []entry
	content, owned bool
	young          bool
	kept, covered  bool
	goesWith       Subject
	// unseen has up to two of the leftovers whose use of it cleanup cannot see. One
	// of them may be held or rescued, so no other may take the attachment along.
	unseen []Subject
}

func (s *survey) judgeAttachments(ctx context.Context) error {
	s.scanner.Step("sorting attachments")
	defer s.attachments.Close()
	checks := s.rechecks(ctx)
	var a attachment
	err := s.attachments.Each(checks.ctx, func(r disksort.Record) error {
		key, e := keyspace.ID(r.NextID()), readEntry(r)
		if key != a.key {
			s.leaveAttachment(a)
			a = attachment{key: key}
		}
		switch e.tag {
		case stored:
			a.rows, a.young = append(a.rows, e), a.young || e.young
			a.content, a.owned = a.content || s.is(e, keyspace.Content), a.owned || s.is(e, keyspace.Reference)
		case covered:
			a.covered = true
		case unrecorded:
			if len(a.unseen) < 2 {
				a.unseen = appendNew(a.unseen, leftoverOf(e.indexRow))
			}
		case inLeftover:
			a.goesWith = leftoverOf(e.indexRow)
			if a.kept || slices.ContainsFunc(a.unseen, func(other Subject) bool { return other != a.goesWith }) {
				s.addToLeftover(a.goesWith, entry{tag: shared, other: key})
			}
		case inLive:
			s.inspectAttachment(checks, e.indexRow, a)
			fallthrough
		default:
			a.kept = true
		}
		return nil
	})
	s.leaveAttachment(a)
	return checks.wait(err)
}

func (s *survey) leaveAttachment(a attachment) {
	if a.kept || a.owned && a.content || len(a.rows) == 0 {
		return
	}
	switch {
	case a.covered:
		s.report.Retained++
	case a.goesWith.Kind != 0 && a.content:
		for _, e := range a.rows {
			s.addToLeftover(a.goesWith, entry{tag: counted, table: e.table, bytes: e.bytes})
		}
	case a.young:
		s.report.Young++
	default:
		for _, e := range a.rows {
			left := entry{tag: stored, table: e.table, bytes: e.bytes, key: e.key}
			if !a.content { // cleanup would take the owner for a reason to keep it
				left.tag = stray
			}
			s.addToLeftover(Subject{Kind: Attachment, ID: a.key}, left)
		}
	}
}
