// Package fileindex records in SQL which files each table names outside its home,
// the folder that it started in. A purge asks it who else names a file, and so
// costs the same however many other tables there are.
//
// A commit only leaves a task. Tasks are done in the background, and a purge
// does those that are left before it asks. Since they read each new manifest, they
// also make the safety copies. When a purge is about to touch another
// table's home, that table's files there are recorded first, and it has no home
// from then on.
//
// The tables are created by the catalog's migrations.
package fileindex

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// atOnce is how many rows one statement reads or writes.
const atOnce = 500

// Needs is what a table needs.
type Needs struct {
	tablefiles.Reach
	// Abandoned says that nobody uses the table, so that it is no damage if its metadata has been removed.
	Abandoned bool
}

// Copying says what a table's safety copies are to do.
type Copying int

// The values of Copying.
const (
	CopyNever Copying = iota // the table is being purged, or has left
	CopyOff                  // those that it has stay until their time
	CopyOn
)

// Tables is what the index asks of the catalog.
type Tables interface {
	Needs(ctx context.Context, tableID string) (Needs, error)
	Copying(ctx context.Context, tableIDs []string) (map[string]Copying, error)
	// RefusePurged returns a conflict if a purge since a time has removed one of the files.
	RefusePurged(ctx context.Context, files []storage.Location, since time.Time) error
	// Emptied reports whether a purge has finished removing files above one of them since a time.
	Emptied(r sqldb.Reader, files []storage.Location, since time.Time) (bool, error)
	// Removed joins a transaction that takes snapshots or statistics out of a table.
	Removed(tx *sqldb.Tx, tableID string)
}

// An Index is the references in one database. Any number of processes may share it.
type Index struct {
	db     *sqldb.DB
	ledger *ledger.Ledger
	files  *storage.Warehouse
	pace   *tablefiles.Pace
	tables Tables

	// replica names this process, which has the first go at its own tasks.
	replica string
	// working is full while this process does tasks. It only saves doing them twice.
	working chan struct{}
	wake    chan struct{}
	slot    atomic.Uint32
}

// New returns the index in db.
func New(db *sqldb.DB, l *ledger.Ledger, files *storage.Warehouse, pace *tablefiles.Pace, tables Tables) *Index {
	x := &Index{
		db: db, ledger: l, files: files, pace: pace, tables: tables,
		replica: l.NewEntityID(), working: make(chan struct{}, 1), wake: make(chan struct{}, 1),
	}
	x.slot.Store(rand.Uint32())
	return x
}

// A location is stored as it is if it fits an index. Otherwise its first
// keptPrefix bytes are, with a hash of the whole.
const (
	maxKey     = 1024
	keptPrefix = 980
)

func keyOf(l storage.Location) string {
	if len(l) <= maxKey {
		return string(l)
	}
	sum := sha256.Sum256([]byte(l))
	return strings.ToValidUTF8(string(l[:keptPrefix]), "") + "#" + hex.EncodeToString(sum[:16])
}

// Namers returns the tables, other than one, that name each of some files.
func (x *Index) Namers(r sqldb.Reader, files []storage.Location, except string) (map[storage.Location][]string, error) {
	asked := map[string]storage.Location{}
	var keys []any
	for _, l := range files {
		for _, spelling := range x.files.Spellings(l) {
			asked[keyOf(spelling)], keys = l, append(keys, keyOf(spelling))
		}
	}
	namers := map[storage.Location][]string{}
	type reference struct{ key, tableID string }
	for some := range slices.Chunk(keys, atOnce) {
		found, err := sqldb.All(r, func(ref *reference) []any { return []any{&ref.key, &ref.tableID} },
			"SELECT location, table_id FROM file_reference WHERE location IN ("+sqldb.Params(len(some))+") ORDER BY location, table_id", some...)
		if err != nil {
			return nil, err
		}
		for _, ref := range found {
			if ref.tableID != except {
				namers[asked[ref.key]] = append(namers[asked[ref.key]], ref.tableID)
			}
		}
	}
	return namers, nil
}

// Shared reports whether a table other than one may name a file in a folder.
func (x *Index) Shared(r sqldb.Reader, folder storage.Location, except string) (bool, error) {
	for _, l := range x.files.Spellings(folder) {
		if len(l) > keptPrefix-utf8.UTFMax-1 {
			return true, nil
		}
		// "0" is the character after "/".
		other, err := sqldb.Value[string](r, "SELECT table_id FROM file_reference WHERE location > ? AND location < ? AND table_id <> ? ORDER BY location LIMIT 1",
			l+"/", l+"0", except)
		if err != nil || other != "" {
			return true, err
		}
	}
	return false, nil
}

// Each visits what a table is recorded to name.
func (x *Index) Each(ctx context.Context, tableID string, visit func(tablefiles.Reference)) error {
	return x.pages(ctx, tableID, func(page []tablefiles.Reference) error {
		for _, ref := range page {
			ref.Location = x.files.Canonical(ref.Location)
			visit(ref)
		}
		return nil
	})
}

// pages gives each location as it is stored.
func (x *Index) pages(ctx context.Context, tableID string, visit func([]tablefiles.Reference) error) error {
	for after := storage.Location(""); ; {
		page, err := sqldb.All(x.db.Read(ctx), func(ref *tablefiles.Reference) []any { return []any{&ref.Location, &ref.Kind} },
			fmt.Sprintf("SELECT location, kind FROM file_reference WHERE table_id = ? AND location > ? ORDER BY table_id, location LIMIT %d", atOnce), tableID, after)
		if err != nil || len(page) == 0 {
			return err
		}
		after = page[len(page)-1].Location
		if err := visit(page); err != nil || len(page) < atOnce {
			return err
		}
	}
}

// Remove takes a table out of the index, once its files are purged. If it fails, it can be called again.
func (x *Index) Remove(ctx context.Context, tableID string) error {
	err := x.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.Exec("DELETE FROM indexed_table WHERE table_id = ?", tableID)
		tx.Exec("DELETE FROM uncopied_files WHERE table_id = ?", tableID)
		return nil
	})
	if err != nil {
		return err
	}
	return x.pages(ctx, tableID, func(page []tablefiles.Reference) error { return x.erase(ctx, tableID, page, math.MaxInt32) })
}

func (x *Index) erase(ctx context.Context, tableID string, stored []tablefiles.Reference, olderThan int64) error {
	args := []any{tableID, olderThan}
	for _, ref := range stored {
		args = append(args, ref.Location)
	}
	return x.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.Exec("DELETE FROM file_reference WHERE table_id = ? AND generation < ? AND location IN ("+sqldb.Params(len(stored))+")", args...)
		return nil
	})
}

// Overlapping returns the rows of a query whose column is, holds or lies in a folder.
// The query ends where a condition can follow.
func Overlapping[T any](r sqldb.Reader, w *storage.Warehouse, folder storage.Location, fields func(*T) []any, query, column string) (all []T, err error) {
	for _, l := range w.Spellings(folder) {
		args := []any{l}
		for _, above := range l.Ancestors() {
			args = append(args, above)
		}
		// One statement, so that a row that is being replaced is seen once. "0" is the character after "/".
		found, err := sqldb.All(r, fields, query+" "+column+" IN ("+sqldb.Params(len(args))+") UNION ALL "+
			query+" "+column+" > ? AND "+column+" < ?", append(args, l+"/", l+"0")...)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}
