package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A Store is a place where purges destroy things. It carries the ledger's mark:
// the ledger's id, and a counter that rises after each change.
//
// The counter rises in the database first, and is then copied to the store. So a
// store whose counter is the higher has seen changes that this database has not:
// the database is a backup or a clone, and must destroy nothing (G11).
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
	// Token tells apart two copies of a database that have reached the same counter.
	Token string `json:"token"`
}

// A markStatus is a store's mark, beside what the database expects of it.
type markStatus struct {
	state
	own          mark      // what the database says that the store should carry
	written      bool      // the store has had the mark at some time
	failingSince time.Time // set while the mark cannot be written
	lastEvent    string    // the newest event when the counter last rose
	found        *mark     // nil if the store has none
}

// A markFault is a way in which a store's mark is wrong.
type markFault struct {
	// cause names the store and the fault, and begins the reason of the pause. That is how
	// [Ledger.Resume] knows what the admin was shown, also of an earlier release's pause: never reword it.
	cause  string
	advice string
}

// fault returns what is wrong with the mark, or nil.
func (s *markStatus) fault(store string) *markFault {
	const what = "The mark is how Reprieve knows that this database and the %[1]s belong together. "
	switch found := s.found; {
	case found == nil && s.written:
		return &markFault{"the ledger's mark has vanished from the " + store + ":", fmt.Sprintf(
			" check that it is the right %[1]s, and is mounted. "+what+"If you resume on an empty %[1]s, purges record all its data as already gone", store)}
	case found == nil:
		return nil
	case found.LedgerID == "":
		return &markFault{"the mark in the " + store + " is damaged", fmt.Sprintf(
			". "+what+"If this is the right %[1]s, and the database is not an old copy, resume: that writes a new mark", store)}
	case found.LedgerID != s.ledgerID:
		return &markFault{fmt.Sprintf("the %s carries the mark of another ledger, %.40s:", store, storable(found.LedgerID)), fmt.Sprintf(
			" another Reprieve database has been using it, so check that this is the right database. If you resume, this one takes the %s over, and the other pauses", store)}
	case found.Counter > s.own.Counter || found.Counter == s.own.Counter && found.Token != s.own.Token:
		return &markFault{"the mark in the " + store + " is ahead of this database", fmt.Sprintf(
			" (%d against %d): the database was restored from a backup or cloned, and may have forgotten restores and holds, so it could purge what is in use. "+
				"After a backup, make those changes again (reprieve reconcile finds the lost ones of tables), and then resume. Never resume a clone on the real %s",
			found.Counter, s.own.Counter, store)}
	}
	return nil
}

// verify reads the store's mark. If that is wrong, it pauses the ledger and says that it is.
func (m *markKeeper) verify(ctx context.Context) (s markStatus, wrong bool, err error) {
	if s, err = m.readStatus(ctx); err != nil || s.fault(m.Name) == nil {
		return s, false, err
	}
	// Another replica may have raised the counter and written it between the two reads.
	before := s
	if err := m.expect(m.ledger.db.Read(ctx), &s); err != nil {
		return s, false, err
	}
	if s.own != before.own || s.written != before.written || s.revision != before.revision {
		return m.verify(ctx)
	}
	if f := s.fault(m.Name); s.At.IsZero() {
		s.Pause = Pause{m.ledger.now(), System, f.cause + f.advice}
		err = m.ledger.db.Update(ctx, func(tx *sqldb.Tx) error {
			now, err := readState(tx)
			if err == nil && now.revision == s.revision {
				m.ledger.pause(tx, s.revision, s.Pause)
			}
			return err
		})
	}
	return s, true, err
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
		return []any{&s.ledgerID, &s.At, &s.By, &s.Reason, &s.revision, &s.own.Counter, &s.own.Token, &s.written, &s.failingSince, &s.lastEvent}
	}, `SELECT ledger_id, paused_at, paused_by, pause_reason, pause_revision, counter, token, written, failing_since, last_event_id
		FROM ledger_state LEFT JOIN ledger_mark ON store = ?`, m.Name)
	s.own.LedgerID = s.ledgerID
	return err
}

// CheckMark fails if the mark in an entity type's store is wrong: that store, or the database, is not the one it was.
func (l *Ledger) CheckMark(ctx context.Context, entityType string) error {
	m := l.markOf(entityType)
	s, wrong, err := m.verify(ctx)
	if err == nil && wrong {
		f := s.fault(m.Name)
		return problem.Unavailable.Errorf("%s%s", f.cause, f.advice)
	}
	return err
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
	if err := m.update(ctx); err != nil {
		return err
	}
	return notPaused(m.ledger.db.Read(ctx))
}

// takeOver writes a mark that is ahead of whatever the store carries, if the reason
// that the admin was shown is about this store and the fault that it has now. One who
// was told to mount a disk has not been told that the database is a backup too.
func (m *markKeeper) takeOver(ctx context.Context, shown string) error {
	if !strings.Contains(shown, "the "+m.Name) { // a store that is out of reach must not keep another's pause from ending
		return nil
	}
	s, err := m.readStatus(ctx)
	if f := s.fault(m.Name); err != nil || f == nil || !strings.HasPrefix(shown, f.cause) {
		return err
	}
	counter := s.own.Counter
	if s.found != nil {
		counter = max(counter, s.found.Counter)
	}
	if err := m.advance(ctx, s, counter+1, s.lastEvent, nil); !errors.Is(err, errOvertaken) {
		return err
	}
	return nil
}
