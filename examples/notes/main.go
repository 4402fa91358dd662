// Notes gives an ordinary application's tables undo and purge. A note has tags,
// which are rows, and an attachment, which is a file.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/reprieve-project/reprieve/deletion"
	_ "modernc.org/sqlite"
)

const schema = `
CREATE TABLE note (id INTEGER PRIMARY KEY, title TEXT NOT NULL, attachment TEXT NOT NULL, deletion_id VARCHAR(26));
CREATE TABLE note_tag (note_id INTEGER NOT NULL REFERENCES note, tag TEXT NOT NULL, deletion_id VARCHAR(26));
INSERT INTO note (id, title, attachment) VALUES (1, 'Packing list', 'map.txt');
INSERT INTO note_tag (note_id, tag) VALUES (1, 'travel'), (1, 'summer');`

type app struct {
	db        *sql.DB
	folder    string
	deletions *deletion.Ledger
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	var a app
	if a.folder, err = os.MkdirTemp("", "notes"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(a.folder)) }()
	if a.db, err = sql.Open("sqlite", filepath.Join(a.folder, "notes.db")+"?_pragma=busy_timeout(10000)&_pragma=foreign_keys(1)"); err != nil {
		return err
	}
	defer a.db.Close()
	if _, err := a.db.ExecContext(ctx, schema); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(a.folder, "map.txt"), []byte("X marks the spot"), 0o600); err != nil {
		return err
	}

	a.deletions, err = deletion.Open(ctx, a.db, deletion.Config{
		Engine: deletion.SQLite,
		Types: []deletion.Type{{
			Name:      "note",
			Root:      deletion.Table{Name: "note", Key: "id"},
			Owned:     []deletion.Table{{Name: "note_tag", Key: "note_id"}},
			Retention: 30 * 24 * time.Hour,
			Clean:     a.removeAttachment,
		}},
	})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var purges sync.WaitGroup
	defer purges.Wait()
	defer stop()
	purges.Go(func() { a.deletions.Run(ctx) })

	return a.tour(deletion.WithActor(ctx, "editor"))
}

// removeAttachment runs before the note's rows go, and may run twice.
func (a *app) removeAttachment(ctx context.Context, r deletion.Record) error {
	var name string
	if err := a.db.QueryRowContext(ctx, "SELECT attachment FROM note WHERE id = ?", r.EntityID).Scan(&name); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(a.folder, name)); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

func (a *app) tour(ctx context.Context) error {
	first, err := a.deletions.Delete(ctx, "note", "1")
	if err := a.show(ctx, first, err); err != nil {
		return err
	}
	first, err = a.deletions.Restore(ctx, first.ID)
	if err := a.show(ctx, first, err); err != nil {
		return err
	}

	second, err := a.deletions.Delete(ctx, "note", "1")
	if err != nil {
		return err
	}
	second, err = a.deletions.Purge(ctx, second.ID) // rather than wait 30 days
	for err == nil && second.State == deletion.Purging && !second.Failed {
		time.Sleep(50 * time.Millisecond)
		second, err = a.deletions.Get(ctx, second.ID)
	}
	if err := a.show(ctx, second, err); err != nil {
		return err
	}
	fmt.Println("rows removed:", second.Removed)

	_, err = a.deletions.Restore(ctx, second.ID)
	fmt.Println("too late to restore:", errors.Is(err, deletion.ErrGone))

	history, err := a.deletions.History(ctx, second.ID)
	for _, e := range history {
		fmt.Println(e.Type, "by", e.Actor)
	}
	return err
}

// show prints what the application sees after a step, unless the step failed.
func (a *app) show(ctx context.Context, r deletion.Record, err error) error {
	if err != nil {
		return err
	}
	var notes, tags int
	err = a.db.QueryRowContext(ctx, `SELECT
		(SELECT COUNT(*) FROM note WHERE deletion_id IS NULL),
		(SELECT COUNT(*) FROM note_tag WHERE deletion_id IS NULL)`).Scan(&notes, &tags)
	if err != nil {
		return err
	}
	_, missing := os.Stat(filepath.Join(a.folder, "map.txt"))
	fmt.Printf("%-8s  notes: %d  tags: %d  attachment: %t\n", r.State, notes, tags, missing == nil)
	return nil
}
