package fileindex

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// A Release lets go of the references that a table no longer needs.
type Release struct {
	x          *Index
	tableID    string
	generation int64
}

// BeginRelease comes before the caller reads what the table needs. A reference that
// a commit records from now on gets a new generation, which the release leaves alone.
func (x *Index) BeginRelease(ctx context.Context, tableID string) (r Release, err error) {
	r = Release{x: x, tableID: tableID}
	// Done later, the task of an earlier commit would record and copy its expired files as if they were in use again.
	if err := x.catchUpWith(ctx, tableID); err != nil {
		return r, err
	}
	err = x.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.Exec("UPDATE indexed_table SET generation = generation + 1 WHERE table_id = ?", tableID)
		r.generation, err = sqldb.Value[int64](tx, "SELECT generation FROM indexed_table WHERE table_id = ?", tableID)
		return err
	})
	return r, err
}

// Erase removes the references that are not needed, and reports whether there were any.
func (r Release) Erase(ctx context.Context, needs func(storage.Location) bool) (erased bool, err error) {
	err = r.x.pages(ctx, r.tableID, func(page []tablefiles.Reference) error {
		// A name that was cut short cannot be told, and so stays.
		page = slices.DeleteFunc(page, func(ref tablefiles.Reference) bool {
			return len(ref.Location) > keptPrefix || needs(r.x.files.Canonical(ref.Location))
		})
		if len(page) == 0 {
			return nil
		}
		erased = true
		return r.x.erase(ctx, r.tableID, page, r.generation)
	})
	return erased, err
}

// Released returns the version of a table up to which its past has been let go of, and until when that work rests.
func (x *Index) Released(r sqldb.Reader, tableID string) (version int64, restUntil time.Time, err error) {
	_, _, err = sqldb.One(r, func(*struct{}) []any { return []any{&version, &restUntil} },
		"SELECT released_version, rest_until FROM indexed_table WHERE table_id = ?", tableID)
	return version, restUntil, err
}

// SetReleased records what [Index.Released] returns.
func (x *Index) SetReleased(tx *sqldb.Tx, tableID string, version int64, restUntil time.Time) {
	tx.Exec("UPDATE indexed_table SET released_version = ?, rest_until = ? WHERE table_id = ?", version, restUntil, tableID)
}

// Announce records, under an id of its own, the files that a vacuum is about to remove. After
// [Index.BeginPurge] with that id, a commit that names one of them is refused.
func (x *Index) Announce(ctx context.Context, id string, files []tablefiles.Reference) error {
	err := x.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.ExecOne(errIncluded, "INSERT INTO indexed_table (table_id) VALUES (?)", id)
		return nil
	})
	if errors.Is(err, errIncluded) {
		err = nil
	}
	for some := range slices.Chunk(files, atOnce) {
		if err == nil {
			err = x.record(ctx, id, some)
		}
	}
	return err
}
