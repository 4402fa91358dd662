// Package cleanup removes what a deleted mailbox or message leaves in James's
// keyspace, by the rules that package keyspace declares.
//
// It removes lower levels first, so that after a failure the rest is still
// reachable (G6), and it spares whatever something else refers to (G8). A plan
// is the same walk without the writes.
package cleanup

import (
	"context"
	"hash/maphash"
	"slices"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// The units of a mail receipt, besides rows.
const (
	Items ledger.Unit = "items" // mailboxes, messages and attachments
	Blobs ledger.Unit = "blobs"
)

// pageSize is how many messages go through each level together.
const pageSize = 1000

// Options say how to clean.
type Options struct {
	// Job is the purge. Without one nothing is changed, and the receipt is a plan.
	Job *ledger.Job
	// Neighbours are mailboxes that may hold copies. James can lose a copy's row
	// in imapuidtable, and then only the mailbox's own index shows the reference.
	Neighbours []keyspace.ID
	// Shared are attachments that other messages list, though no row of theirs may say so.
	Shared []keyspace.ID
	// BlobNote says why a blob stays and until when. It may be nil.
	BlobNote func(id string) string
	// Thorough always scans imapuidtable for rows that a mailbox's index does not
	// list. Otherwise that happens only when the mailbox's counters suggest some.
	Thorough bool
}

// A Cleaner is one run of one purge or plan. It is not safe for concurrent use.
type Cleaner struct {
	store   store.Store
	options Options
	receipt ledger.Receipt

	// removing holds the mailboxes that are being removed: their rows protect nothing.
	removing map[keyspace.ID]bool
	// gone holds the messages and attachments that this run has removed.
	gone map[keyspace.ID]bool
	// neighbourCopies holds the neighbours' rows for the messages in hand.
	neighbourCopies map[keyspace.ID][]neighbourCopy
	// spared holds the attachments that something else referred to when they were first read.
	spared map[keyspace.ID]Attachment
	// blobs holds a hash of each blob id that the receipt counts.
	blobs    map[uint64]bool
	seed     maphash.Seed
	released []string
}

// New returns a cleaner, which goes on from the job's earlier progress.
func New(s *keyspace.Session, o Options) *Cleaner {
	c := &Cleaner{
		store: store.New(s), options: o, seed: maphash.MakeSeed(),
		removing: map[keyspace.ID]bool{}, gone: map[keyspace.ID]bool{}, spared: map[keyspace.ID]Attachment{}, blobs: map[uint64]bool{},
	}
	if o.Job != nil && o.Job.Record.Receipt != nil {
		sofar := o.Job.Record.Receipt
		c.receipt.Removed, c.receipt.Notes = slices.Clone(sofar.Removed), slices.Clone(sofar.Notes)
		// All else that was kept is still there, and will be counted again.
		c.receipt.Kept = slices.DeleteFunc(slices.Clone(sofar.Kept), func(k ledger.Kept) bool { return k.Unit != Blobs })
	}
	return c
}

// Receipt returns what has been removed and kept so far.
func (c *Cleaner) Receipt() ledger.Receipt {
	r := c.receipt
	if c.planning() {
		r.Expected = 0
	}
	r.Removed, r.Kept, r.Notes = slices.Clone(r.Removed), slices.Clone(r.Kept), slices.Clone(r.Notes)
	r.Note("James's JMAP change log and Deleted Messages Vault may still hold the mail. So may its search index, unless James has Reprieve's extension.")
	r.Note("Backups, snapshots and SSTables that are not yet compacted may still hold the rows.")
	return r
}

// Removed adds rows that the caller has removed to the receipt.
func (c *Cleaner) Removed(table string, rows int64) {
	c.receipt.Remove(ledger.Tally{What: table, Unit: ledger.RowUnit, Count: rows})
}

// Keep adds something that the caller has spared to the receipt.
func (c *Cleaner) Keep(what, reason, example string) {
	c.receipt.Keep(ledger.Tally{What: what, Unit: Items, Count: 1}, reason, example)
}

// Note adds a note to the receipt. It must name nobody.
func (c *Cleaner) Note(note string) { c.receipt.Note(note) }

func (c *Cleaner) planning() bool { return c.options.Job == nil }

// write is the only way by which a cleaner changes the keyspace.
func (c *Cleaner) write(ctx context.Context, writes ...keyspace.Statement) error {
	if c.planning() {
		return nil
	}
	return c.store.ExecAll(ctx, writes)
}

// progress also finds out whether the purge may go on.
func (c *Cleaner) progress(ctx context.Context) error {
	if c.planning() {
		return nil
	}
	return c.options.Job.Progress(ctx, c.receipt)
}

// dropRows removes the partitions in which rows were found, and counts the rows.
func (c *Cleaner) dropRows(ctx context.Context, table *keyspace.Table, rows []keyspace.Row) error {
	var keys []keyspace.Cell
	for _, row := range rows {
		keys = append(keys, row.Cell(table.Column))
	}
	keys = slices.CompactFunc(keys, slices.Equal)
	if err := c.write(ctx, keyspace.In("DELETE FROM "+table.Table+" WHERE "+table.Column+" IN ?", keys)...); err != nil {
		return err
	}
	c.Removed(table.Table, int64(len(rows)))
	for _, row := range rows {
		for _, column := range table.Blobs {
			c.leaveBlob(row.Text(column))
		}
	}
	return nil
}

// leaveBlob counts a blob that has lost a reference. With deduplication, only a
// scan of every reference can tell whether it has others.
func (c *Cleaner) leaveBlob(id string) {
	hash := maphash.String(c.seed, id)
	if id == "" || c.blobs[hash] {
		return
	}
	c.blobs[hash] = true
	if c.options.Thorough {
		c.released = append(c.released, id)
	}
	c.receipt.Keep(ledger.Tally{What: "blobs", Unit: Blobs, Count: 1}, c.blobReason(id), id)
}
