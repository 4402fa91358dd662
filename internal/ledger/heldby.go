package ledger

import (
	"slices"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// maxHoldReads bounds how often records are read while holds keep changing. What is shown
// decides nothing: a purge asks again under [Ledger.LockHolds].
const maxHoldReads = 3

// withHolds returns the records that read does, with [Record.HeldBy] set. It reads them again if a hold has
// changed meanwhile, since a deletion that passes from one hold to another could be shown under neither.
func (l *Ledger) withHolds(r sqldb.Reader, read func() ([]Record, error)) ([]Record, error) {
	for reads := 1; ; reads++ {
		c, err := l.coverage(r)
		if err != nil {
			return nil, err
		}
		records, err := read()
		for i := 0; i < len(records) && err == nil; i++ {
			err = c.show(&records[i])
		}
		if err != nil || reads == maxHoldReads || !slices.ContainsFunc(records, func(r Record) bool { return r.State == Deleted }) {
			return records, err
		}
		if now, err := l.readHolds(r); err != nil || now.revision == c.revision {
			return records, err
		}
	}
}

// show sets [Record.HeldBy].
func (c coverage) show(r *Record) error {
	if r.HeldBy = nil; r.State != Deleted {
		return nil
	}
	holds, err := c.above(r)
	r.HeldBy = first(holds)
	return err
}

// showHold is [coverage.show] for a record that tx has read. It asks for the holds only if they matter.
func (l *Ledger) showHold(tx *sqldb.Tx, record *Record) (err error) {
	if record.HeldBy = nil; record.State == Deleted {
		record.HeldBy, err = l.holdAbove(tx, record)
	}
	return err
}
