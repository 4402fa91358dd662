package store

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// A Copy is one message in one mailbox: its index rows, and the views that
// repeat something of them. To write it elsewhere, change Mailbox, UID and ModSeq.
type Copy struct {
	Mailbox keyspace.ID `json:"mailbox"`
	UID     int64       `json:"uid"`
	ModSeq  int64       `json:"modseq"`
	Message keyspace.ID `json:"message"`
	// Size is 0 if the message has no content.
	Size int64 `json:"size"`
	// Cells holds the other columns of all those rows.
	Cells map[string]keyspace.Cell `json:"cells"`
	// Views lists the views by message id that have it. Those by UID follow from its flags.
	Views []string `json:"views,omitempty"`
	// Written is the timestamp of the latest change to its flags.
	Written time.Time `json:"-"`
}

// Flag reads a flag's column, such as "flagseen".
func (c Copy) Flag(column string) bool { return slices.Equal(c.Cells[column], keyspace.Cell{1}) }

func (c Copy) row() values {
	row := values{}
	for column, cell := range c.Cells {
		row[column] = cell
	}
	maps.Copy(row, values{"mailboxid": c.Mailbox, "uid": c.UID, "recent_mesage_uid": c.UID, "modseq": c.ModSeq, "messageid": c.Message})
	return row
}

// Copy reads the message that has a UID. A half-written row is no message.
func (s Store) Copy(ctx context.Context, mailbox keyspace.ID, uid int64) (Copy, bool, error) {
	c := Copy{Mailbox: mailbox, UID: uid, Cells: map[string]keyspace.Cell{}}
	// imapuidtable is read second, and wins: it is James's source of truth.
	for _, name := range []string{"messageidtable", "imapuidtable"} {
		table := s.Layout.Table(name)
		clause, key := where(table.PrimaryKey(), c.row())
		columns := append(slices.Sorted(maps.Keys(table.Columns)), "writetime(modseq) AS written")
		row, found, err := s.One(ctx, keyspace.CQL("SELECT "+strings.Join(columns, ", ")+" FROM "+name+clause, key...))
		if err != nil || name == "messageidtable" && row.Cell("messageid") == nil {
			return c, false, err
		}
		if !found {
			continue
		}
		c.Message, c.ModSeq, c.Cells = row.ID("messageid"), row.Int("modseq"), overlay(c.Cells, row)
		if row.Cell("userflags") == nil {
			delete(c.Cells, "userflags")
		}
		if written := row.Written("written"); written.After(c.Written) {
			c.Written = written
		}
	}
	contents, err := s.Contents(ctx, []keyspace.ID{c.Message})
	if err != nil {
		return c, false, err
	}
	c.Size = contents[c.Message].Size
	return c, true, s.findViews(ctx, &c)
}

func overlay(cells map[string]keyspace.Cell, row keyspace.Row) map[string]keyspace.Cell {
	maps.Copy(cells, row.Cells())
	delete(cells, "written")
	return cells
}

// findViews goes backwards, since the last view holds the dates that are the keys of others.
func (s Store) findViews(ctx context.Context, c *Copy) error {
	for _, table := range slices.Backward(s.Layout.Owned(keyspace.Mailbox, keyspace.View)) {
		if c.Cells["receivedat"] == nil && c.Cells["internaldate"] != nil {
			c.Cells["receivedat"] = c.Cells["internaldate"]
		}
		key := c.row()
		if !table.Has("messageid") || slices.ContainsFunc(table.PrimaryKey(), func(column string) bool { return key[column] == nil }) {
			continue
		}
		row, found, err := s.One(ctx, table.Get(key))
		if err != nil {
			return err
		}
		if found {
			c.Views, c.Cells = append(c.Views, table.Table), overlay(c.Cells, row)
		}
	}
	return nil
}

// Pin writes only the index rows. Under a mailbox that does not exist they keep
// the content from James's cleanup, and show it to nobody.
func (s Store) Pin(ctx context.Context, c Copy, at time.Time) error {
	for _, table := range s.Layout.Owned(keyspace.Mailbox, keyspace.Index) {
		if err := s.Exec(ctx, table.Insert(c.row()).At(at)); err != nil {
			return err
		}
	}
	return nil
}

// Unpin removes only the index rows. Unlike James, it spares the message's
// other UIDs in the mailbox.
func (s Store) Unpin(ctx context.Context, c Copy, at time.Time) error {
	for _, table := range s.Layout.Owned(keyspace.Mailbox, keyspace.Index) {
		if err := s.Exec(ctx, table.Delete(c.row()).At(at)); err != nil {
			return err
		}
	}
	return nil
}

// Insert puts a copy in its mailbox. Counters and quota are the caller's to change.
func (s Store) Insert(ctx context.Context, c Copy, at time.Time) error {
	if err := s.Pin(ctx, c, at); err != nil {
		return err
	}
	wanted := map[string]bool{"firstunseen": !c.Flag("flagseen"), "mailboxrecents": c.Flag("flagrecent"), "messagedeleted": c.Flag("flagdeleted")}
	var writes []keyspace.Statement
	for _, table := range s.Layout.Owned(keyspace.Mailbox, keyspace.View) {
		if wanted[table.Table] || slices.Contains(c.Views, table.Table) {
			writes = append(writes, table.Insert(c.row()))
		}
	}
	if keywords := c.Cells["userflags"]; keywords != nil && s.Layout.Table("applicableflag") != nil {
		writes = append(writes, keyspace.CQL("UPDATE applicableflag SET userflags = userflags + ? WHERE mailboxid = ?", keywords, c.Mailbox))
	}
	return s.ExecAll(ctx, keyspace.At(at, writes))
}

// Remove takes a copy out of its mailbox. Counters and quota are the caller's to
// change. If James has changed its flags since at, the error is [ErrChanged].
func (s Store) Remove(ctx context.Context, c Copy, at time.Time) error {
	uids, err := s.All(ctx, keyspace.CQL("SELECT uid FROM imapuidtable WHERE messageid = ? AND mailboxid = ?", c.Message, c.Mailbox))
	if err != nil {
		return err
	}
	alone := !slices.ContainsFunc(uids, func(row keyspace.Row) bool { return row.Int("uid") != c.UID })
	var writes, queries []keyspace.Statement
	for _, table := range s.Layout.Owned(keyspace.Mailbox, keyspace.View) {
		if !table.Has("messageid") || alone && slices.Contains(c.Views, table.Table) {
			writes = append(writes, table.Delete(c.row()))
		}
	}
	if err := s.ExecAll(ctx, keyspace.At(at, writes)); err != nil {
		return err
	}
	if err := s.Unpin(ctx, c, at); err != nil {
		return err
	}
	for _, table := range s.Layout.Owned(keyspace.Mailbox, keyspace.Index) {
		queries = append(queries, table.Get(c.row()))
	}
	left, err := s.Gather(ctx, queries)
	if err == nil && len(left) > 0 {
		return ErrChanged.Errorf("the flags of message %d were changed through James meanwhile: try again", c.UID)
	}
	return err
}

// Refresh returns c with whatever James has since written to its row, even if only half of that is left.
func (s Store) Refresh(ctx context.Context, c Copy) (Copy, error) {
	row, _, err := s.One(ctx, s.Layout.Table("messageidtable").Get(c.row()))
	c.Cells, c.ModSeq = overlay(maps.Clone(c.Cells), row), max(c.ModSeq, row.Int("modseq"))
	return c, err
}

// Allocate takes n UIDs and one modification sequence in a mailbox, and returns
// the first UID. Increment is James's setting uid.modseq.increment, which it
// adds to what is stored. Each call takes new values.
func (s Store) Allocate(ctx context.Context, mailbox keyspace.ID, n, increment int64) (uid, modSeq int64, err error) {
	highest, _, err := s.One(ctx, keyspace.CQL("SELECT uid FROM messageidtable WHERE mailboxid = ? ORDER BY uid DESC LIMIT 1", mailbox))
	if err != nil {
		return 0, 0, err
	}
	last, err := s.advance(ctx, "messagecounter", "nextuid", mailbox, n)
	if err != nil {
		return 0, 0, err
	}
	if uid = last - n + 1 + increment; uid <= highest.Int("uid") {
		return 0, 0, problem.Conflict.Errorf("the mailbox's next UID is %d, yet it has UID %d: if James sets uid.modseq.increment, give --mail-uid-increment the same value",
			uid, highest.Int("uid"))
	}
	modSeq, err = s.advance(ctx, "modseq", "nextmodseq", mailbox, 1)
	return uid, modSeq + increment, err
}

// advance is James's compare-and-set on a column that holds the last value handed out.
func (s Store) advance(ctx context.Context, table, column string, mailbox keyspace.ID, n int64) (int64, error) {
	for range 100 {
		row, found, err := s.One(ctx, keyspace.CQL("SELECT "+column+" FROM "+table+" WHERE mailboxid = ?", mailbox).Serial())
		if err != nil {
			return 0, err
		}
		next := row.Int(column) + n
		swap := keyspace.CQL("UPDATE "+table+" SET "+column+" = ? WHERE mailboxid = ? IF "+column+" = ?", next, mailbox, row.Cell(column))
		if !found {
			swap = keyspace.CQL("INSERT INTO "+table+" ("+column+", mailboxid) VALUES (?, ?) IF NOT EXISTS", next, mailbox)
		}
		if applied, err := s.Apply(ctx, swap); err != nil || applied {
			return next, err
		}
	}
	return 0, problem.Unavailable.Errorf("the mailbox is too busy to give a new %s: try again", column)
}
