package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

// A Note is what the extension writes when mail is deleted through James. Most
// say that messages of Mailbox are pinned, under the mailbox id that is the note's ID.
type Note struct {
	ID      keyspace.ID
	Mailbox Mailbox
	// Deleted says instead that James has deleted the mailbox, which had this ACL.
	Deleted bool
	ACL     map[string]string
	// Bytes is the size of the messages that James set out to delete.
	Bytes int64
	// Complete is false while the extension is pinning, and for good if it was stopped.
	Complete bool
	Written  time.Time
}

// Notes returns all notes, newest first, and in one order for every reader. Without the extension there are none.
func (s Store) Notes(ctx context.Context) (notes []Note, err error) {
	if found, err := s.hasTable(ctx, keyspace.NoteTable); err != nil || !found {
		return nil, err
	}
	const text = "SELECT id, kind, mailbox, user, name, uidvalidity, bytes, complete, acl, writetime(kind) AS written FROM " + keyspace.NoteTable
	for row, err := range s.Rows(ctx, keyspace.CQL(text)) {
		if err != nil {
			return nil, err
		}
		n := Note{
			ID: row.ID("id"), Deleted: row.Text("kind") == "mailbox", Bytes: row.Int("bytes"), Complete: row.Bool("complete"), Written: row.Written("written"),
			Mailbox: Mailbox{ID: row.ID("mailbox"), User: row.Text("user"), Name: row.Text("name"), UIDValidity: row.Int("uidvalidity")},
		}
		if err := row.Decode("acl", &n.ACL); err != nil {
			return nil, err
		}
		notes = append(notes, n)
	}
	slices.SortFunc(notes, func(a, b Note) int {
		return cmp.Or(b.ID.Time().Compare(a.ID.Time()), slices.Compare(b.ID[:], a.ID[:]))
	})
	return notes, nil
}

// Dismiss removes a note, unless the extension has written it again since it was read.
func (s Store) Dismiss(ctx context.Context, n Note) error {
	return s.Exec(ctx, keyspace.CQL("DELETE FROM "+keyspace.NoteTable+" WHERE id = ?", n.ID).At(n.Written))
}

// Copies returns what messageidtable has in a mailbox, by UID. It reads no other
// table, so Views is empty, and Size is 0 for mail from before James 3.7.
func (s Store) Copies(ctx context.Context, mailbox keyspace.ID) (copies []Copy, err error) {
	columns := slices.Sorted(maps.Keys(s.Layout.Table("messageidtable").Columns))
	text := "SELECT " + strings.Join(columns, ", ") + ", writetime(modseq) AS written FROM messageidtable WHERE mailboxid = ?"
	for row, err := range s.Rows(ctx, keyspace.CQL(text, mailbox)) {
		if err != nil {
			return nil, err
		}
		if row.Cell("messageid") != nil {
			copies = append(copies, Copy{
				Mailbox: mailbox, UID: row.Int("uid"), ModSeq: row.Int("modseq"), Message: row.ID("messageid"), Size: row.Int("fullcontentoctets"),
				Cells: overlay(map[string]keyspace.Cell{}, row), Written: row.Written("written"),
			})
		}
	}
	return copies, nil
}

// Listed returns those of the copies' UIDs under which a mailbox lists a message.
func (s Store) Listed(ctx context.Context, mailbox keyspace.ID, copies ...Copy) (map[int64]bool, error) {
	uids := make([]keyspace.Cell, len(copies))
	for i, c := range copies {
		uids[i] = binary.BigEndian.AppendUint64(nil, uint64(c.UID))
	}
	rows, err := s.Gather(ctx, keyspace.In("SELECT uid, messageid FROM messageidtable WHERE uid IN ? AND mailboxid = ?", uids, mailbox))
	listed := map[int64]bool{}
	for _, row := range rows {
		if row.Cell("messageid") != nil {
			listed[row.Int("uid")] = true
		}
	}
	return listed, err
}

// Kept returns those of the messages that a user still has: both index tables list them in a live mailbox of that user.
func (s Store) Kept(ctx context.Context, user string, messages []keyspace.ID) (map[keyspace.ID]bool, error) {
	rows, err := s.Gather(ctx, keyspace.In("SELECT mailboxid, uid FROM imapuidtable WHERE messageid IN ?", messages))
	if err != nil {
		return nil, err
	}
	mailboxes := map[keyspace.ID]bool{}
	for _, row := range rows {
		mailboxes[row.ID("mailboxid")] = true
	}
	live, err := s.Live(ctx, slices.Collect(maps.Keys(mailboxes))...)
	if err != nil {
		return nil, err
	}
	var queries []keyspace.Statement
	for _, row := range rows {
		if box, exists := live[row.ID("mailboxid")]; exists && box.User == user {
			queries = append(queries, keyspace.CQL("SELECT messageid FROM messageidtable WHERE mailboxid = ? AND uid = ?", box.ID, row.Int("uid")))
		}
	}
	rows, err = s.Gather(ctx, queries)
	kept := map[keyspace.ID]bool{}
	for _, row := range rows {
		kept[row.ID("messageid")] = true
	}
	return kept, err
}
