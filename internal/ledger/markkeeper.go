package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

const (
	markEvery = time.Second
	// An idle ledger reads the mark only this often.
	idleMarkEvery = 4 * time.Second
	markTimeout   = 20 * time.Second
)

// A markKeeper keeps one store's mark up to date.
type markKeeper struct {
	*Store
	ledger *Ledger
	// changed says that this process has changed the ledger since it last raised the counter.
	changed atomic.Bool
	// turn is full while this process works on the mark, so that its writes land in order. It guards proved.
	turn   chan struct{}
	proved time.Time // when [Ledger.AdvanceMark] last wrote it
}

// Mark checks each store's mark, and brings it up to date.
func (l *Ledger) Mark(ctx context.Context) error {
	var errs []error
	for _, m := range l.marks {
		errs = append(errs, m.update(ctx))
	}
	return errors.Join(errs...)
}

func (m *markKeeper) run(ctx context.Context) {
	var looked time.Time
	m.ledger.repeat(ctx, "keep the mark of the "+m.Name, markEvery, func(ctx context.Context) error {
		if !m.changed.Load() && time.Since(looked) < idleMarkEvery-markEvery/2 {
			return nil
		}
		err := m.update(ctx)
		if err == nil {
			looked = time.Now()
		}
		return err
	})
	if m.changed.Load() {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		_ = m.update(last) // else the next start finds the changes in the database
	}
}

// update succeeds once the store's mark reflects every change committed before
// the call, or the ledger is paused because that mark is wrong.
func (m *markKeeper) update(ctx context.Context) error { return m.exclusively(ctx, m.step) }

func (m *markKeeper) exclusively(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, markTimeout)
	defer cancel()
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return fmt.Errorf("the %s does not answer: %w", m.Name, ctx.Err())
	}
	for {
		if err := work(ctx); !errors.Is(err, errOvertaken) {
			return err
		}
	}
}

func (m *markKeeper) step(ctx context.Context) (err error) {
	changed := m.changed.Swap(false)
	defer func() {
		if err != nil && changed {
			m.changed.Store(true)
		}
	}()
	s, wrong, err := m.verify(ctx)
	if err != nil {
		return err
	}
	r := m.ledger.db.Read(ctx)
	changes, err := m.changes(r)
	if err != nil {
		return err
	}
	if wrong {
		return m.pauseClone(ctx, s, changes)
	}
	// An event needs no row of ledger_change to outlast a crash: it is in the audit trail.
	newest, err := sqldb.Value[string](r, "SELECT MAX(event_id) FROM entity_deletion_audit")
	switch {
	case err != nil:
		return err
	case changed || len(changes) > 0 || newest != s.lastEvent || s.own.Counter == 0:
		return m.advance(ctx, s, s.own.Counter+1, newest, changes)
	case s.found == nil || *s.found != s.own || !s.written || !s.failingSince.IsZero():
		return m.write(ctx, s, s.own)
	}
	return nil
}

// pauseClone makes the other copy of a cloned database pause too. If the clone
// wrote the mark first, only this ledger has paused, and the clone would go on to
// purge what has since been restored or held here. So such a change writes a mark
// that is ahead of both.
func (m *markKeeper) pauseClone(ctx context.Context, s markStatus, changes []change) error {
	protects := slices.ContainsFunc(changes, func(c change) bool { return c.protects })
	if protects && s.found != nil && s.found.LedgerID == s.ledgerID {
		if err := m.write(ctx, s, mark{s.ledgerID, s.found.Counter + 1, "contested"}); err != nil {
			return err
		}
	}
	if !protects && len(changes) < 2 {
		return nil
	}
	// One row stands for them all, until the store is back and the counter can rise.
	return m.ledger.db.Update(ctx, func(tx *sqldb.Tx) error {
		m.deleteChanges(tx, changes)
		m.note(tx, false)
		return nil
	})
}

var errOvertaken = errors.New("another replica has raised the counter")

// advance raises the counter in the database, and then in the store.
func (m *markKeeper) advance(ctx context.Context, s markStatus, counter int64, newest string, changes []change) error {
	next := mark{s.ledgerID, counter, m.ledger.NewEntityID()}
	err := m.ledger.db.Update(ctx, func(tx *sqldb.Tx) error {
		if s.ledgerID == "" {
			next.LedgerID = m.ledger.NewEntityID()
			tx.ExecOne(errOvertaken, "UPDATE ledger_state SET ledger_id = ? WHERE ledger_id IS NULL", next.LedgerID)
		}
		if s.own.Counter == 0 {
			tx.ExecOne(errOvertaken, "INSERT INTO ledger_mark (store, counter, token, written, last_event_id) VALUES (?, ?, ?, 0, ?)",
				m.Name, next.Counter, next.Token, sqldb.Null(newest))
		} else {
			tx.ExecOne(errOvertaken, "UPDATE ledger_mark SET counter = ?, token = ?, last_event_id = ? WHERE store = ? AND counter = ?",
				next.Counter, next.Token, sqldb.Null(newest), m.Name, s.own.Counter)
		}
		m.deleteChanges(tx, changes)
		return nil
	})
	if err != nil {
		return err
	}
	return m.write(ctx, s, next)
}

// write puts a mark in the store. Whether that works is kept in the database, for every replica to see.
func (m *markKeeper) write(ctx context.Context, s markStatus, next mark) error {
	raw, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if err := m.WriteMark(ctx, raw); err != nil {
		if s.failingSince.IsZero() && !errors.Is(ctx.Err(), context.Canceled) {
			_ = m.set(ctx, "failing_since = ?", m.ledger.now()) // else the next try does, in a second
		}
		return fmt.Errorf("writing the ledger's mark in the %s: %w", m.Name, err)
	}
	if s.written && s.failingSince.IsZero() {
		return nil
	}
	return m.set(ctx, "written = 1, failing_since = NULL")
}

func (m *markKeeper) set(ctx context.Context, columns string, values ...any) error {
	return m.ledger.db.Update(context.WithoutCancel(ctx), func(tx *sqldb.Tx) error {
		tx.Exec("UPDATE ledger_mark SET "+columns+" WHERE store = ?", append(values, m.Name)...)
		return nil
	})
}
