package fileindex

import (
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// recountEvery is how often the files that got no safety copy are tried again.
const recountEvery = 24 * time.Hour

// A copier gives the files of one table their safety copies, in batches. A failure stops nothing, and is counted.
type copier struct {
	files   *storage.Warehouse
	tableID string
	on      bool
	batch   []storage.Location
	// counted are those in the batch that no earlier task has counted.
	counted map[storage.Location]bool
	// uncopied has the files that were refused, and the last cause, by root.
	uncopied map[storage.Location]*uncopied
}

type uncopied struct {
	files map[uint64]bool
	cause error
}

var seed = maphash.MakeSeed()

func (c *copier) add(ctx context.Context, ref tablefiles.Reference, count bool) {
	// A rewind needs no earlier metadata file.
	if !c.on || ref.Logged || !ref.Location.IsLocal() {
		return
	}
	if c.batch = append(c.batch, ref.Location); count {
		c.counted[ref.Location] = true
	}
	if len(c.batch) == storage.BatchSize {
		c.flush(ctx)
	}
}

func (c *copier) flush(ctx context.Context) {
	for _, refusal := range c.files.Copy(ctx, c.tableID, c.batch) {
		if c.uncopied[refusal.Root] == nil {
			c.uncopied[refusal.Root] = &uncopied{files: map[uint64]bool{}}
		}
		u := c.uncopied[refusal.Root]
		u.cause = refusal.Cause
		for _, l := range refusal.Files {
			if c.counted[l] {
				u.files[maphash.String(seed, string(l))] = true
			}
		}
	}
	c.batch = nil
	clear(c.counted)
}

// save adds what was refused to the table's counts or, after a whole table, replaces them.
func (c *copier) save(tx *sqldb.Tx, whole bool, retryAt time.Time) error {
	if whole {
		tx.Exec("DELETE FROM uncopied_files WHERE table_id = ?", c.tableID)
	}
	for root, u := range c.uncopied {
		before, err := sqldb.Value[int64](tx, "SELECT files FROM uncopied_files WHERE table_id = ? AND root = ?", c.tableID, root)
		if err != nil {
			return err
		}
		flaw, remedy := storage.ExplainRefusal(u.cause)
		tx.Exec("DELETE FROM uncopied_files WHERE table_id = ? AND root = ?", c.tableID, root)
		tx.ExecOne(sqldb.ErrStale, "INSERT INTO uncopied_files (table_id, root, files, flaw, remedy) VALUES (?, ?, ?, ?, ?)",
			c.tableID, root, before+int64(len(u.files)), flaw, remedy)
		tx.Exec("UPDATE indexed_table SET recount_at = ? WHERE table_id = ? AND recount_at IS NULL", retryAt, c.tableID)
	}
	return nil
}

// Uncopied counts the files of one root that should have a safety copy, and have none.
type Uncopied struct {
	Root         storage.Location
	Files        int64
	Flaw, Remedy string
}

// Uncopied returns the counts, the largest of each root last.
func (x *Index) Uncopied(r sqldb.Reader) ([]Uncopied, error) {
	return sqldb.All(r, func(u *Uncopied) []any { return []any{&u.Root, &u.Flaw, &u.Remedy, &u.Files} },
		"SELECT root, flaw, remedy, SUM(files) AS total FROM uncopied_files GROUP BY root, flaw, remedy ORDER BY total")
}

// Behind is an SQL expression, given a table's id: whether some of its commits have yet to get their safety copies.
func Behind(tableID string) string {
	return "(SELECT COUNT(*) FROM index_task k WHERE k.table_id = " + tableID + ")"
}

// Cover gives a table's local files their safety copies now, since a client may be about to delete
// them. It waits for no other table. It fails only if the database does: a storage that
// fails stops no drop or commit, and the background reports it.
func (x *Index) Cover(ctx context.Context, tableID string) error {
	if err := x.catchUpWith(context.WithoutCancel(ctx), tableID); errors.Is(err, sqldb.ErrDown) {
		return err
	}
	return nil
}

// catchUpWith is [Index.CatchUp] for one table.
func (x *Index) catchUpWith(ctx context.Context, tableID string) error {
	tasks, err := sqldb.All(x.db.Read(ctx), (*task).fields, "SELECT task_id, table_id, work FROM index_task WHERE table_id = ?", tableID)
	for some := range slices.Chunk(tasks, atOnce) {
		if err == nil {
			err = x.do(ctx, some)
		}
	}
	return err
}

// Touch has the index ask again whether a table wants safety copies.
func (x *Index) Touch(tx *sqldb.Tx, tableID string) { x.enqueue(tx, tableID, work{}) }

// DropUncopied stops counting the files of a table that has left.
func (x *Index) DropUncopied(tx *sqldb.Tx, tableID string) {
	tx.Exec("DELETE FROM uncopied_files WHERE table_id = ?", tableID)
}

// Copied is an SQL expression, given a table's id: whether its files have been given safety copies.
func Copied(tableID string) string {
	return "(SELECT i.copied FROM indexed_table i WHERE i.table_id = " + tableID + ")"
}

// Holders returns the tables, other than one, that may have safety copies of some files: those that
// are recorded to name one, and those in whose home one lies.
func (x *Index) Holders(r sqldb.Reader, files []storage.Location, except string) ([]string, error) {
	namers, err := x.Namers(r, files, except)
	if err != nil {
		return nil, err
	}
	holders, above := slices.Concat(slices.Collect(maps.Values(namers))...), map[storage.Location]bool{}
	for _, l := range files {
		for _, folder := range l.Ancestors() {
			above[folder] = true
		}
	}
	for some := range slices.Chunk(slices.Collect(maps.Keys(above)), atOnce) {
		args := []any{except}
		for _, l := range some {
			args = append(args, l)
		}
		homes, err := sqldb.Values[string](r, "SELECT table_id FROM indexed_table WHERE table_id <> ? AND home IN ("+sqldb.Params(len(some))+")", args...)
		if err != nil {
			return nil, err
		}
		holders = append(holders, homes...)
	}
	slices.Sort(holders)
	return slices.Compact(holders), nil
}
