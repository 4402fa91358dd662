package ledger_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/sqldb/connect"
)

// twoStores is a ledger whose stores, "warehouse" and "keyspace", keep their marks in files.
type twoStores struct {
	*ledger.Ledger
	t   *testing.T
	db  *sqldb.DB
	dir string
}

func newTwoStores(t *testing.T) twoStores {
	dir := t.TempDir()
	db, err := connect.Open(t.Context(), "sqlite:"+filepath.Join(dir, "ledger.db"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	require.NoError(t, db.Migrate(t.Context(), ledger.Schema))
	s := twoStores{ledger.New(db, ledger.Config{Embedded: true, Log: slog.New(slog.DiscardHandler)}), t, db, dir}
	for _, name := range []string{"warehouse", "keyspace"} {
		s.Register(ledger.Type{Name: name, Rows: &ledger.Rows{Root: ledger.Table{Name: name, Key: "id"}}, Store: &ledger.Store{
			Name:      name,
			ReadMark:  func(context.Context) ([]byte, error) { return os.ReadFile(filepath.Join(dir, name)) },
			WriteMark: func(_ context.Context, mark []byte) error { return os.WriteFile(filepath.Join(dir, name), mark, 0o600) },
		}})
	}
	require.NoError(t, s.Mark(t.Context()))
	return s
}

func (s twoStores) mark(store string) string {
	raw, err := os.ReadFile(filepath.Join(s.dir, store))
	require.NoError(s.t, err)
	return string(raw)
}

func (s twoStores) plant(store, mark string) {
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, store), []byte(mark), 0o600))
}

func (s twoStores) ahead(store string) {
	s.plant(store, strings.Replace(s.mark(store), `"counter":1,`, `"counter":9,`, 1))
}

func foreign(ledgerID string) string {
	return `{"ledger_id": "` + ledgerID + `", "counter": 3, "token": "t"}`
}

func TestResumeTakesOverOnlyTheStoreThatWasShown(t *testing.T) {
	t.Parallel()
	s := newTwoStores(t)
	s.ahead("warehouse")
	s.ahead("keyspace")
	require.ErrorIs(t, s.MayDestroy(t.Context(), "warehouse"), ledger.ErrPaused)

	unseen := s.mark("keyspace")
	require.ErrorContains(t, s.Resume(t.Context()), "the mark in the keyspace is ahead")
	assert.Equal(t, unseen, s.mark("keyspace"))
	require.NoError(t, s.Resume(t.Context()))
}

func TestResumeTakesOverOnlyFromTheLedgerThatWasShown(t *testing.T) {
	t.Parallel()
	s := newTwoStores(t)
	s.plant("warehouse", foreign("staging"))
	require.ErrorIs(t, s.MayDestroy(t.Context(), "warehouse"), ledger.ErrPaused)
	s.plant("warehouse", foreign("production"))
	require.ErrorContains(t, s.Resume(t.Context()), "production")
	assert.Equal(t, foreign("production"), s.mark("warehouse"))
}

func TestResumeEndsThePausesOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	for reason, spoil := range map[string]func(twoStores){
		"the ledger's mark has vanished from the warehouse: check that it is the right warehouse, and is mounted": func(s twoStores) {
			require.NoError(t, os.Remove(filepath.Join(s.dir, "warehouse")))
		},
		"the mark in the warehouse is damaged": func(s twoStores) { s.plant("warehouse", "?") },
		"the warehouse carries the mark of another ledger, staging: check that this is the right database": func(s twoStores) {
			s.plant("warehouse", foreign("staging"))
		},
		"the mark in the warehouse is ahead of this database (8 against 1): the database was restored from a backup or cloned, and may have forgotten restores and holds": func(s twoStores) {
			s.ahead("warehouse")
		},
	} {
		s := newTwoStores(t)
		spoil(s)
		require.NoError(t, s.db.Update(t.Context(), func(tx *sqldb.Tx) error {
			tx.Exec("UPDATE ledger_state SET paused_at = 1, paused_by = 'reprieve', pause_reason = ?, pause_revision = 1", reason)
			return nil
		}))
		assert.NoError(t, s.Resume(t.Context()), reason)
	}
}
