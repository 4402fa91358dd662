package deletion_test

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/reprieve-project/reprieve/deletion"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

const mysqlSettings = "?clientFoundRows=true&transaction_isolation=%27READ-COMMITTED%27"

// connect opens a new database as an application would, and gives it two notes.
func connect(t *testing.T, engine deletion.Engine, settings string) *sql.DB {
	driver, source := "pgx", testserver.Database(t, string(engine))
	switch engine {
	case deletion.SQLite:
		driver, source = "sqlite", strings.TrimPrefix(source, "sqlite:")+"?_pragma=busy_timeout(10000)"
	case deletion.MySQL:
		u, err := url.Parse(source)
		require.NoError(t, err)
		driver, source = "mysql", u.User.String()+"@tcp("+u.Host+")"+u.Path+settings
	}
	db, err := sql.Open(driver, source)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	for _, statement := range []string{
		"CREATE TABLE note (id INTEGER PRIMARY KEY, deletion_id VARCHAR(26))",
		"CREATE TABLE tag (note_id INTEGER NOT NULL, deletion_id VARCHAR(26), FOREIGN KEY (note_id) REFERENCES note (id))",
		"INSERT INTO note (id) VALUES (0), (7)",
		"INSERT INTO tag (note_id) VALUES (0), (7), (7)",
	} {
		_, err := db.Exec(statement)
		require.NoError(t, err)
	}
	return db
}

func notes() deletion.Type {
	return deletion.Type{Name: "note", Root: deletion.Table{Name: "note", Key: "id"}, Owned: []deletion.Table{{Name: "tag", Key: "note_id"}}}
}

type app struct {
	*deletion.Ledger
	t  *testing.T
	db *sql.DB
}

// eachEngine runs a test on a running ledger, which must pass its check afterwards.
func eachEngine(t *testing.T, adjust func(*deletion.Type), test func(*testing.T, app)) {
	for _, engine := range []deletion.Engine{deletion.SQLite, deletion.PostgreSQL, deletion.MySQL} {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			db, note := connect(t, engine, mysqlSettings), notes()
			adjust(&note)
			l, err := deletion.Open(t.Context(), db, deletion.Config{Engine: engine, Types: []deletion.Type{note}})
			require.NoError(t, err)
			var running sync.WaitGroup
			running.Go(func() { l.Run(t.Context()) })
			t.Cleanup(running.Wait)
			test(t, app{l, t, db})
			damage, err := l.Check(t.Context())
			require.NoError(t, err)
			assert.Empty(t, damage)
		})
	}
}

func (a app) must(r deletion.Record, err error) deletion.Record {
	a.t.Helper()
	require.NoError(a.t, err)
	return r
}

func (a app) tags(condition string) (n int) {
	require.NoError(a.t, a.db.QueryRow("SELECT COUNT(*) FROM tag WHERE "+condition).Scan(&n))
	return n
}

func refused(_ deletion.Record, err error) error { return err }

func TestDeleteHoldAndRestore(t *testing.T) {
	eachEngine(t, func(*deletion.Type) {}, func(t *testing.T, a app) {
		ctx := deletion.WithActor(t.Context(), "editor")
		for _, id := range []string{"8", "7 dwarfs", "dwarfs", ""} {
			require.Error(t, refused(a.Delete(ctx, "note", id)), id)
		}
		require.ErrorIs(t, refused(a.Delete(ctx, "note", "8")), deletion.ErrNotFound)
		require.ErrorIs(t, refused(a.Restore(ctx, "7")), deletion.ErrNotFound)
		require.Equal(t, 3, a.tags("deletion_id IS NULL"))

		first := a.must(a.Delete(ctx, "note", "7"))
		assert.Equal(t, 14*24*time.Hour, first.Deadline.Sub(first.DeletedAt))
		assert.Equal(t, 1, a.tags("deletion_id IS NULL"))
		require.ErrorIs(t, refused(a.Delete(ctx, "note", "7")), deletion.ErrConflict)
		a.must(a.Hold(ctx, first.ID, "case 17"))
		require.ErrorIs(t, refused(a.Purge(ctx, first.ID)), deletion.ErrConflict)
		a.must(a.Unhold(ctx, first.ID))
		a.must(a.Restore(ctx, " "+deletion.ID(strings.ToUpper(string(first.ID)))+"\n"))
		assert.Equal(t, 3, a.tags("deletion_id IS NULL"))

		second := a.must(a.Delete(ctx, "note", "7"))
		a.must(a.Restore(ctx, first.ID))
		assert.Equal(t, 1, a.tags("deletion_id IS NULL"), "an old id never acts on a newer deletion")
		var found []deletion.ID
		for r, err := range a.List(ctx, deletion.Filter{EntityType: "note", EntityID: "7", DeletedBy: "editor"}) {
			found = append(found, a.must(r, err).ID)
		}
		assert.Equal(t, []deletion.ID{second.ID, first.ID}, found)
		history, err := a.History(ctx, first.ID)
		require.NoError(t, err)
		require.Len(t, history, 4)
		assert.Equal(t, deletion.Event{Type: "HELD", Actor: "editor", Reason: "case 17", At: history[1].At}, history[1])
	})
}

func TestPurgeAtTheDeadlineOutlastsAFailure(t *testing.T) {
	eachEngine(t, func(note *deletion.Type) {
		var failed atomic.Bool
		note.Retention = time.Millisecond
		note.Clean = func(context.Context, deletion.Record) error {
			if !failed.Swap(true) {
				return errors.New("the disk is away")
			}
			return nil
		}
	}, func(t *testing.T, a app) {
		r := a.must(a.Delete(t.Context(), "note", "7"))
		require.Eventually(t, func() bool { return a.must(a.Get(t.Context(), r.ID)).State == deletion.Purged }, time.Minute, 20*time.Millisecond)
		assert.Equal(t, map[string]int64{"note": 1, "tag": 2}, a.must(a.Get(t.Context(), r.ID)).Removed)
		assert.Equal(t, 1, a.tags("1 = 1"))
		assert.ErrorIs(t, refused(a.Restore(t.Context(), r.ID)), deletion.ErrGone)
	})
}

func TestUniqueIndexRefusesARestore(t *testing.T) {
	db := connect(t, deletion.SQLite, "")
	l, err := deletion.Open(t.Context(), db, deletion.Config{Engine: deletion.SQLite, Types: []deletion.Type{notes()}})
	require.NoError(t, err)
	r := app{t: t}.must(l.Delete(t.Context(), "note", "7"))
	_, err = db.Exec("CREATE UNIQUE INDEX one_live_note ON note (id * 0) WHERE deletion_id IS NULL")
	require.NoError(t, err)
	assert.ErrorIs(t, refused(l.Restore(t.Context(), r.ID)), deletion.ErrConflict)
}

func TestBadTypesAreRefused(t *testing.T) {
	db := connect(t, deletion.SQLite, "")
	for cause, change := range map[string]func(*deletion.Type){
		"lower-case":     func(n *deletion.Type) { n.Name = "Note" },
		"plain SQL":      func(n *deletion.Type) { n.Root.Name = "note; DROP TABLE tag" },
		"no such column": func(n *deletion.Type) { n.Owned[0].Key = "id" },
		"listed twice":   func(n *deletion.Type) { n.Owned[0] = n.Root },
		"not between":    func(n *deletion.Type) { n.Retention = -1 },
	} {
		note := notes()
		change(&note)
		_, err := deletion.Open(t.Context(), db, deletion.Config{Engine: deletion.SQLite, Types: []deletion.Type{note}})
		assert.ErrorContains(t, err, cause)
	}
}

func TestMySQLNeedsItsSettings(t *testing.T) {
	for _, half := range strings.Split(mysqlSettings[1:], "&") {
		_, err := deletion.Open(t.Context(), connect(t, deletion.MySQL, "?"+half), deletion.Config{Engine: deletion.MySQL})
		assert.ErrorContains(t, err, "clientFoundRows", half)
	}
}
