package survey

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// maxExamples bounds the messages that a report names for one problem.
const maxExamples = 100

// A Report is the result of a survey.
type Report struct {
	Keyspace    string             `json:"keyspace"`
	BlobStore   string             `json:"blob_store,omitempty"` // if contents were looked for
	MinAge      timeparse.Duration `json:"min_age"`
	RowsScanned int64              `json:"rows_scanned"`
	Mailboxes   int64              `json:"live_mailboxes"`
	Messages    int64              `json:"live_messages"`

	Dangling      Counts   `json:"dangling"`
	DeadMailboxes int64    `json:"dead_mailboxes"`
	Damaged       []Damage `json:"damaged"`

	// Young and Retained count the mailboxes, messages and attachments that were
	// left out for their age, or because a deletion in the ledger covers them.
	Young    int64    `json:"too_young"`
	Retained int64    `json:"retained"`
	Notes    []string `json:"notes"`

	nameless, oneSided int64
}

// A Count is some rows of a table, and the bytes of the mail that they pin.
type Count struct {
	Table string `json:"table"`
	Rows  int64  `json:"rows"`
	Bytes int64  `json:"bytes"`
}

// Counts has one count for each table, in the order of their names.
type Counts []Count

// Add adds to the count of each one's table.
func (c *Counts) Add(more ...Count) {
	for _, m := range more {
		i, found := slices.BinarySearchFunc(*c, m.Table, func(c Count, table string) int { return cmp.Compare(c.Table, table) })
		if !found {
			*c = slices.Insert(*c, i, Count{Table: m.Table})
		}
		(*c)[i].Rows += m.Rows
		(*c)[i].Bytes += m.Bytes
	}
}

// Total sums the counts.
func (c Counts) Total() (rows, bytes int64) {
	for _, count := range c {
		rows, bytes = rows+count.Rows, bytes+count.Bytes
	}
	return rows, bytes
}

// A Problem is a way in which live mail is damaged.
type Problem string

// The problems.
const (
	NoContent    Problem = "message_lacks_content"
	NoAttachment Problem = "message_lacks_attachment"
	NoBlob       Problem = "message_lacks_blob"
	NoMailboxRow Problem = "mailbox_lacks_row"
)

// Damage counts one problem.
type Damage struct {
	Problem  Problem   `json:"problem"`
	Count    int64     `json:"count"`
	Examples []Example `json:"examples"`
}

// An Example is a damaged message or mailbox.
type Example struct {
	User      string      `json:"user"`
	Mailbox   string      `json:"mailbox"`
	MailboxID keyspace.ID `json:"mailbox_id"`
	UID       int64       `json:"uid,omitempty"`
	MessageID keyspace.ID `json:"message_id,omitzero"`
	// Missing is the blob's id, or the attachment's key.
	Missing string `json:"missing,omitempty"`
}

// Clean reports whether nothing dangles and nothing is damaged.
func (r *Report) Clean() bool { return len(r.Dangling) == 0 && len(r.Damaged) == 0 }

func newReport(s *keyspace.Session, o Options) Report {
	r := Report{Keyspace: s.Keyspace(), MinAge: timeparse.Duration(o.MinAge), Dangling: Counts{}, Damaged: []Damage{}, Notes: []string{}}
	if o.Blobs != nil {
		r.BlobStore = o.Blobs.String()
	}
	if o.Covered == nil {
		r.Notes = append(r.Notes, "With no server, this check cannot tell Reprieve's retained deletions (mail that can still be restored) from rows that James left behind. Give --server to leave them out.")
	}
	if unknown := s.Layout.Unknown; len(unknown) > 0 {
		r.Notes = append(r.Notes, "These tables are not James's, and were not read: "+strings.Join(unknown, ", ")+".")
	}
	return r
}

func (r *Report) dangling(l Leftover) {
	r.Dangling.Add(l.Tables...)
	if l.Kind == Mailbox {
		r.DeadMailboxes++
	}
}

func (r *Report) damage(p Problem, example Example) {
	i, found := slices.BinarySearchFunc(r.Damaged, p, func(d Damage, p Problem) int { return cmp.Compare(d.Problem, p) })
	if !found {
		r.Damaged = slices.Insert(r.Damaged, i, Damage{Problem: p})
	}
	d := &r.Damaged[i]
	if d.Count++; len(d.Examples) < maxExamples {
		d.Examples = append(d.Examples, example)
	}
}

func (r *Report) finish(scanned int64) {
	r.RowsScanned = scanned
	if r.nameless > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("Mailboxes that have no name (no row in James's mailboxpath tables): %d. They count as live; James's mailbox task SolveInconsistencies names them again.", r.nameless))
	}
	if r.oneSided > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("Messages that only one of the two index tables lists: %d. They count as live.", r.oneSided))
	}
}

func errEmptyStore(store blobs.Store) error {
	return problem.Conflict.Errorf("the blob store %s is empty, but live messages refer to blobs: name James's default bucket with --blobs", store)
}
