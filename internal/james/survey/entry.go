package survey

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/reprieve-project/reprieve/internal/james/disksort"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

// A tag says what an entry tells about its key. Entries sort by it.
type tag byte

const (
	covered tag = iota // a deletion in the ledger covers it
	stored             // it has a row

	// About a mailbox.
	fresh    // a row under it is younger than the minimum age
	occupied // it lists a message

	// About a message or an attachment.
	inLive     // a live mailbox holds it, at the entry's indexRow
	inKept     // something else that stays holds it
	unrecorded // the leftover message at the entry's indexRow lists it, and no row of its own says so
	inLeftover // it goes with the dead mailbox or the orphan message at the entry's indexRow
	claims     // the attachment entry.other names this message

	// About a leftover.
	stray     // a row that cleanup cannot find by itself
	counted   // a row whose address is not needed; in an index, of the message entry.other
	neighbour // the mailbox entry.other shares a message with it
	shared    // something that stays lists its attachment entry.other
	threaded  // a message of it is in a thread of the user entry.key
)

// An entry is one thing that is known about a key. Fields that its tag has no
// use for are zero, and cost a byte each.
type entry struct {
	tag   tag
	table int64
	young bool
	indexRow
	other keyspace.ID
	bytes int64
	key   []string // the row's primary key
	blobs []string
	parts []keyspace.ID // the keys of a message's attachments
}

// An indexRow is a message's row in a mailbox.
type indexRow struct {
	mailbox, message keyspace.ID
	uid              int64
}

func (e *entry) appendTo(r disksort.Record) disksort.Record {
	var young byte
	if e.young {
		young = 1
	}
	r = r.Byte(byte(e.tag)).Int(e.table).Byte(young).Int(e.uid).Int(e.bytes)
	for _, id := range [...]keyspace.ID{e.mailbox, e.message, e.other} {
		if id == (keyspace.ID{}) {
			r = r.Byte(0)
		} else {
			r = r.Byte(1).ID(id)
		}
	}
	for _, texts := range [...][]string{e.key, e.blobs} {
		r = r.Int(int64(len(texts)))
		for _, text := range texts {
			r = r.Text(text)
		}
	}
	r = r.Int(int64(len(e.parts)))
	for _, part := range e.parts {
		r = r.ID(part)
	}
	return r
}

func readEntry(r disksort.Record) entry {
	e := entry{tag: tag(r.NextByte()), table: r.NextInt(), young: r.NextByte() == 1, indexRow: indexRow{uid: r.NextInt()}, bytes: r.NextInt()}
	for _, id := range [...]*keyspace.ID{&e.mailbox, &e.message, &e.other} {
		if r.NextByte() == 1 {
			*id = r.NextID()
		}
	}
	for _, texts := range [...]*[]string{&e.key, &e.blobs} {
		for range r.NextInt() {
			*texts = append(*texts, r.NextText())
		}
	}
	for range r.NextInt() {
		e.parts = append(e.parts, r.NextID())
	}
	return e
}

func (s *survey) add(to *disksort.Sorter, id keyspace.ID, e entry) {
	s.buffer = e.appendTo(s.buffer[:0].ID(id))
	to.Add(s.buffer)
}

// The sections of a mailbox's entries are these two, UIDViews and MessageViews.
// What is known about the mailbox itself sorts first.
const (
	aboutMailbox Kind = 0
	sideRows     Kind = 255
)

const sectionKeySize = 16 + 1 + 16

func (s *survey) addToMailbox(mailbox keyspace.ID, section Kind, within keyspace.ID, e entry) {
	s.buffer = e.appendTo(s.buffer[:0].ID(mailbox).Byte(byte(section)).ID(within))
	s.mailboxes.Add(s.buffer)
}

func (s *survey) addToLeftover(subject Subject, e entry) {
	s.buffer = e.appendTo(s.buffer[:0].Byte(byte(subject.Kind)).ID(subject.ID).ID(subject.Within))
	s.leftovers.Add(s.buffer)
}

// uidKey fits a UID into [Subject.Within].
func uidKey(uid int64) (key keyspace.ID) {
	binary.BigEndian.PutUint64(key[8:], uint64(uid))
	return key
}

// groups calls visit with the distinct entries of each key, and then closes the
// sorter. It suits keys that have few.
func groups(ctx context.Context, sorter *disksort.Sorter, keySize int, visit func(key disksort.Record, entries []entry) error) error {
	defer sorter.Close()
	var last disksort.Record
	var entries []entry
	err := sorter.Each(ctx, func(r disksort.Record) error {
		if bytes.Equal(r, last) {
			return nil
		}
		if last != nil && !bytes.Equal(r[:keySize], last[:keySize]) {
			if err := visit(last[:keySize], entries); err != nil {
				return err
			}
			entries = entries[:0]
		}
		last, entries = append(last[:0], r...), append(entries, readEntry(r[keySize:]))
		return nil
	})
	if err != nil || last == nil {
		return err
	}
	return visit(last[:keySize], entries)
}
