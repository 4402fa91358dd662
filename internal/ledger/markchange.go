package ledger

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A change is a row of ledger_change: something for which a store's mark has yet to advance.
type change struct {
	id string
	// protects says that it saved something from a purge.
	protects bool
}

// Changed makes the marks advance after tx, even if this process dies first. A type
// calls it for a change that a database from a backup must not be allowed to forget.
// It inserts a row of its own, so transactions that call it do not wait for each other.
func (l *Ledger) Changed(tx *sqldb.Tx) { l.noteChange(tx, false) }

// protect is [Ledger.Changed] for a change that saves something from a purge.
func (l *Ledger) protect(tx *sqldb.Tx) { l.noteChange(tx, true) }

func (l *Ledger) noteChange(tx *sqldb.Tx, protects bool) {
	for _, m := range l.marks {
		m.note(tx, protects)
	}
	tx.After(l.wakeMarks)
}

func (l *Ledger) wakeMarks() {
	for _, m := range l.marks {
		m.changed.Store(true)
	}
}

func (m *markKeeper) note(tx *sqldb.Tx, protects bool) {
	tx.Exec("INSERT INTO ledger_change (store, change_id, protects) VALUES (?, ?, ?)", m.Name, m.ledger.NewEntityID(), protects)
}

// changes leaves any beyond the first 20,000 to the next step.
func (m *markKeeper) changes(r sqldb.Reader) ([]change, error) {
	return sqldb.All(r, func(c *change) []any { return []any{&c.id, &c.protects} },
		"SELECT change_id, protects FROM ledger_change WHERE store = ? LIMIT 20000", m.Name)
}

// deleteChanges goes by ids and not by a range: a change with an earlier id may not have committed yet.
func (m *markKeeper) deleteChanges(tx *sqldb.Tx, changes []change) {
	for batch := range slices.Chunk(changes, 500) {
		args := []any{m.Name}
		for _, c := range batch {
			args = append(args, c.id)
		}
		tx.Exec("DELETE FROM ledger_change WHERE store = ? AND change_id IN ("+sqldb.Params(len(batch))+")", args...)
	}
}

// defaultMarkProof lets a burst of restores share one write of the mark. Only a backup
// that is taken within this time before a restore can then be missed.
const defaultMarkProof = 250 * time.Millisecond

// AdvanceMark raises the counter in an entity type's store now, so that every backup of
// the database made so far would be known for one. Call it before a change that
// saves data from a purge, and refuse the change if it fails.
func (l *Ledger) AdvanceMark(ctx context.Context, entityType string) error {
	m := l.markOf(entityType)
	if m == nil {
		return nil
	}
	err := m.exclusively(ctx, func(ctx context.Context) error {
		if time.Since(m.proved) < l.markProof {
			return nil
		}
		m.changed.Store(true)
		err := m.step(ctx)
		if err == nil {
			m.proved = time.Now()
		}
		return err
	})
	if err != nil {
		return problem.Unavailable.Errorf("nothing was changed, because the %s cannot record the change, and a database restored from a backup "+
			"would forget it unnoticed. Try again once that is mended; a hold or a pause still works (%s)", m.Name, err.Error())
	}
	return nil
}

// markHold is called once a hold is in force. A hold is never refused for the sake
// of the mark, since that would leave its data to be purged, but neither is it called safe.
func (l *Ledger) markHold(ctx context.Context, entityType string) error {
	m := l.markOf(entityType)
	if m == nil {
		return nil
	}
	if err := m.update(ctx); err != nil {
		return problem.Unavailable.Errorf("the hold is in force, but the %s cannot record it yet, and a database restored from a backup "+
			"would forget it unnoticed. Repeat the hold once that is mended (%s)", m.Name, err.Error())
	}
	return nil
}

func (l *Ledger) markOf(entityType string) *markKeeper {
	if t := l.types[entityType]; t != nil && t.Store != nil {
		return l.marks[t.Store.Name]
	}
	return nil
}

// markFailing reports whether the mark of an entity type's store cannot be written.
func (l *Ledger) markFailing(r sqldb.Reader, entityType string) (bool, error) {
	m := l.markOf(entityType)
	if m == nil {
		return false, nil
	}
	since, err := sqldb.Value[time.Time](r, "SELECT failing_since FROM ledger_mark WHERE store = ?", m.Name)
	return !since.IsZero(), err
}

// problems is the [problem.Watch] of the mark.
func (m *markKeeper) problems(ctx context.Context) ([]problem.Notice, error) {
	notices, err := sqldb.All(m.ledger.db.Read(ctx), func(n *problem.Notice) []any { return []any{&n.Since} },
		"SELECT failing_since FROM ledger_mark WHERE store = ? AND failing_since IS NOT NULL", m.Name)
	for i := range notices {
		notices[i].Message = fmt.Sprintf("Reprieve cannot write its mark in the %s, the counter by which it would notice an old copy of its database: see whether it is full or read-only; the log has the error. "+
			"Until it can, restores are refused and purges wait past their deadlines. An admin can still free space with reprieve purge", m.Name)
	}
	return notices, err
}
