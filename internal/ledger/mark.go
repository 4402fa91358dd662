package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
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

// A Store is a place where purges destroy things. It carries the ledger's mark:
// its id, and a counter that rises after each change (G11).
//
// The counter rises in the database first. So a mark that is ahead was written
// by a ledger that knew more than this one does: this one is a backup or a clone.
type Store struct {
	// Name has at most 32 bytes, and reads well after "the".
	Name string
	// ReadMark returns [fs.ErrNotExist] only if there is certainly no mark.
	ReadMark  func(context.Context) ([]byte, error)
	WriteMark func(context.Context, []byte) error
}

// A mark is what a store carries.
type mark struct {
	LedgerID string `json:"ledger_id"`
	Counter  int64  `json:"counter"`
	// Token tells apart two copies of a ledger that have reached the same counter.
	Token string `json:"token"`
}

// A markKeeper keeps one store's mark.
type markKeeper struct {
	*Store
	ledger *Ledger
	// changed says that this process has changed the ledger since it last raised
	// the counter, and protected that the change saved something from a purge.
	changed, protected atomic.Bool
}

// A markStatus is a store's mark, beside what the ledger expects of it.
type markStatus struct {
	state
	own       mark
	written   bool   // the store has had the mark
	lastEvent string // the newest event when the counter last rose
	found     *mark  // nil if the store has none
}

// Changed makes the marks advance after tx. Every event does so; a type calls it
// for a change of its own that a stale ledger must not forget.
func (l *Ledger) Changed(tx *sqldb.Tx) {
	tx.After(func() {
		for _, m := range l.marks {
			m.changed.Store(true)
		}
	})
}

// protect is [Ledger.Changed] for a change that saves something from a purge.
func (l *Ledger) protect(tx *sqldb.Tx) { tx.After(l.noteProtection) }

func (l *Ledger) noteProtection() {
	for _, m := range l.marks {
		m.protected.Store(true)
	}
}

// Mark checks each store's mark, and brings it up to date.
func (l *Ledger) Mark(ctx context.Context) error {
	var errs []error
	for _, m := range l.marks {
		errs = append(errs, m.step(ctx))
	}
	return errors.Join(errs...)
}

func (m *markKeeper) run(ctx context.Context) {
	var looked time.Time
	m.ledger.repeat(ctx, "keep the mark of the "+m.Name, markEvery, func(ctx context.Context) error {
		if !m.changed.Load() && time.Since(looked) < idleMarkEvery-markEvery/2 {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, markTimeout)
		defer cancel()
		err := m.step(ctx)
		if err == nil {
			looked = time.Now()
		}
		return err
	})
	if m.changed.Load() {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		_ = m.step(last) // else the next start sees the new events
	}
}

func (m *markKeeper) step(ctx context.Context) (err error) {
	changed, protected := m.changed.Swap(false), m.protected.Swap(false)
	defer func() {
		if err != nil {
			m.changed.CompareAndSwap(false, changed)
			m.protected.CompareAndSwap(false, protected)
		}
	}()
	s, fault, err := m.verify(ctx)
	switch {
	case err != nil:
		return err
	case fault != "":
		return m.pauseClone(ctx, s, protected)
	}
	// Events cover a process that died before it could raise the counter.
	newest, err := sqldb.Value[string](m.ledger.db.Read(ctx), "SELECT MAX(event_id) FROM entity_deletion_audit")
	switch {
	case err != nil:
		return err
	case changed || newest != s.lastEvent || s.own.Counter == 0:
		return m.advance(ctx, s, s.own.Counter+1, newest)
	case s.found == nil || *s.found != s.own || !s.written:
		return m.write(ctx, s.own, s.written)
	}
	return nil
}

// pauseClone makes the other copy of a cloned database pause too. If the clone
// wrote the mark first, only this ledger has paused, and the clone would go on to
// purge what has since been restored or held here. So such a change writes a mark
// that is ahead of both.
func (m *markKeeper) pauseClone(ctx context.Context, s markStatus, protected bool) error {
	if !protected || s.found == nil || s.found.LedgerID != s.ledgerID {
		return nil
	}
	return m.write(ctx, mark{s.ledgerID, s.found.Counter + 1, "contested"}, true)
}

func (m *markKeeper) mayDestroy(ctx context.Context) error {
	s, _, err := m.verify(ctx)
	if paused := s.err(); paused != nil {
		return paused
	}
	if err != nil || s.written {
		return err
	}
	// Nothing is destroyed in a store that has never had the mark: a clone made then could not be told apart.
	if err := m.step(ctx); err != nil {
		return err
	}
	return notPaused(m.ledger.db.Read(ctx))
}

// verify pauses the ledger if the store's mark is not its own, and then returns what is wrong.
func (m *markKeeper) verify(ctx context.Context) (s markStatus, fault string, err error) {
	if s, err = m.readStatus(ctx); err != nil || s.fault(m.Name) == "" {
		return s, "", err
	}
	// Another replica may have moved both on since the database was read.
	before := s
	if err := m.expect(m.ledger.db.Read(ctx), &s); err != nil {
		return s, "", err
	}
	if s.own != before.own || s.written != before.written || s.revision != before.revision || s.ledgerID != before.ledgerID {
		return m.verify(ctx)
	}
	fault = s.fault(m.Name)
	if s.At.IsZero() {
		s.Pause = Pause{m.ledger.now(), System, fault}
		err = m.ledger.db.Update(ctx, func(tx *sqldb.Tx) error {
			now, err := readState(tx)
			if err == nil && now.revision == s.revision {
				m.ledger.pause(tx, s.revision, s.Pause)
			}
			return err
		})
	}
	return s, fault, err
}

// fault says what is wrong with the mark, and after the last colon what that means: see [sameCause].
func (s *markStatus) fault(store string) string {
	switch found := s.found; {
	case found == nil && s.written:
		return fmt.Sprintf("the ledger's mark has vanished from the %s: check that it is the right %[1]s, and is mounted", store)
	case found == nil:
		return ""
	case found.LedgerID == "":
		return fmt.Sprintf("the mark in the %s is damaged", store)
	case found.LedgerID != s.ledgerID:
		return fmt.Sprintf("the %s carries the mark of another ledger, %.40s: check that this is the right database", store, storable(found.LedgerID))
	case found.Counter > s.own.Counter || found.Counter == s.own.Counter && found.Token != s.own.Token:
		return fmt.Sprintf("the mark in the %s is ahead of this database (%d against %d): the database was restored from a backup or cloned, and may have forgotten restores and holds",
			store, found.Counter, s.own.Counter)
	}
	return ""
}

func (m *markKeeper) readStatus(ctx context.Context) (s markStatus, err error) {
	if err := m.expect(m.ledger.db.Read(ctx), &s); err != nil {
		return s, err
	}
	raw, err := m.ReadMark(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	if err != nil {
		return s, fmt.Errorf("reading the ledger's mark in the %s: %w", m.Name, err)
	}
	if s.found = new(mark); json.Unmarshal(raw, s.found) != nil {
		s.found = new(mark)
	}
	return s, nil
}

func (m *markKeeper) expect(r sqldb.Reader, s *markStatus) error {
	_, _, err := sqldb.One(r, func(*struct{}) []any {
		return []any{&s.ledgerID, &s.At, &s.By, &s.Reason, &s.revision, &s.own.Counter, &s.own.Token, &s.written, &s.lastEvent}
	}, `SELECT ledger_id, paused_at, paused_by, pause_reason, pause_revision, counter, token, written, last_event_id
		FROM ledger_state LEFT JOIN ledger_mark ON store = ?`, m.Name)
	s.own.LedgerID = s.ledgerID
	return err
}

var errOvertaken = errors.New("another replica has raised the counter")

// advance raises the counter in the database, and then in the store.
func (m *markKeeper) advance(ctx context.Context, s markStatus, counter int64, newest string) error {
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
		return nil
	})
	if errors.Is(err, errOvertaken) {
		m.changed.Store(true) // the rival may have read the events before ours
		return nil
	}
	if err != nil {
		return err
	}
	return m.write(ctx, next, s.written)
}

func (m *markKeeper) write(ctx context.Context, next mark, written bool) error {
	raw, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if err := m.WriteMark(ctx, raw); err != nil {
		return fmt.Errorf("writing the ledger's mark in the %s: %w", m.Name, err)
	}
	if written {
		return nil
	}
	return m.ledger.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.Exec("UPDATE ledger_mark SET written = 1 WHERE store = ?", m.Name)
		return nil
	})
}

// sameCause reports whether an admin who has accepted one fault has accepted the other.
func sameCause(a, b string) bool {
	return a[strings.LastIndex(a, ":")+1:] == b[strings.LastIndex(b, ":")+1:]
}

// reclaim writes a mark that is ahead of whatever the store carries, if that has
// the fault that an admin has accepted. One who was told to mount the store has
// not been told that the database is stale too.
func (m *markKeeper) reclaim(ctx context.Context, accepted string) error {
	s, err := m.readStatus(ctx)
	if fault := s.fault(m.Name); err != nil || fault == "" || !sameCause(fault, accepted) {
		return err
	}
	counter := s.own.Counter
	if s.found != nil {
		counter = max(counter, s.found.Counter)
	}
	m.protected.Store(false)
	return m.advance(ctx, s, counter+1, s.lastEvent)
}
