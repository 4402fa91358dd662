package fileindex

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// A recorder collects the references of one table, and writes them in batches.
type recorder struct {
	*Index
	ctx    context.Context
	table  tableRow
	whole  bool
	batch  []tablefiles.Reference
	copier copier
}

func (r *recorder) add(ref tablefiles.Reference) error {
	r.copier.add(r.ctx, ref, r.whole || !ref.Carried)
	return r.note(ref)
}

func (r *recorder) note(ref tablefiles.Reference) error {
	if r.table.home.Contains(ref.Location) {
		return nil
	}
	if r.batch = append(r.batch, ref); len(r.batch) < atOnce {
		return nil
	}
	batch := r.batch
	r.batch = nil
	return r.record(r.ctx, r.table.id, batch)
}

func (r *recorder) flush() error {
	r.copier.flush(r.ctx)
	return cmp.Or(r.ctx.Err(), r.record(r.ctx, r.table.id, r.batch))
}

// index does the tasks of one table. It may leave its last references to the recording.
func (x *Index) index(ctx context.Context, t tableRow, tasks []task, rest *recording) error {
	t.home = x.files.Canonical(t.home)
	r := &recorder{Index: x, ctx: ctx, table: t, copier: copier{
		files: x.files, tableID: t.id, on: t.copying == CopyOn, counted: map[storage.Location]bool{}, uncopied: map[storage.Location]*uncopied{},
	}}
	latest, replaced, err := r.metadataFiles(tasks)
	if err != nil {
		return err
	}
	// Copies that were turned on must cover the past too.
	whole := r.copier.on != t.copied
	for _, k := range tasks {
		// One at a time: what a snapshot inherits is its parent's task to read, and that may be in this batch.
		gaps, err := tablefiles.TraceAddition(ctx, x.files, x.pace, k.Addition, r.add)
		if err != nil {
			return err
		}
		// A later snapshot may have inherited manifests from one that could not be read.
		whole = whole || k.Whole || gaps != tablefiles.Gaps{}
	}
	switch r.copier.flush(ctx); {
	case whole:
		err = x.indexWhole(ctx, r)
	case len(r.copier.uncopied) > 0:
		err = x.saveUncopied(ctx, r, tasks[0])
	case len(r.batch) > fewReferences:
		err = r.flush()
	default:
		rest.add(t.id, r.batch)
		err = ctx.Err()
	}
	if err == nil && r.copier.on {
		r.dropReplaced(latest, replaced)
	}
	return err
}

// dropReplaced removes the copies of earlier metadata files. At worst they stay until the table's next release.
func (r *recorder) dropReplaced(latest storage.Location, replaced []storage.Location) {
	if !slices.ContainsFunc(replaced, storage.Location.IsLocal) {
		return
	}
	// If the latest went before it got its copy, an earlier one is the only way to all the other copies.
	if there, _ := r.files.Exists(r.ctx, latest); there {
		_ = r.files.RemoveCopies(r.ctx, r.table.id, replaced)
	}
}

// metadataFiles adds those that tasks bring, and returns the latest and those that they replace. Only the latest gets a copy.
func (r *recorder) metadataFiles(tasks []task) (latest storage.Location, replaced []storage.Location, err error) {
	for _, k := range tasks {
		if l, err := storage.Parse(k.Replaced); err == nil {
			replaced = append(replaced, r.files.Canonical(l))
		}
	}
	for _, k := range tasks {
		if l, bad := storage.Parse(k.MetadataFile); bad == nil && err == nil {
			ref := tablefiles.MetadataReference(r.files.Canonical(l))
			ref.Logged, ref.Carried = slices.Contains(replaced, ref.Location), !k.First
			if err = r.add(ref); !ref.Logged {
				latest = ref.Location
			}
		}
	}
	return latest, replaced, err
}

// saveUncopied ends one of the tasks too, so that a second worker does not count their files again.
func (x *Index) saveUncopied(ctx context.Context, r *recorder, k task) error {
	if err := r.flush(); err != nil {
		return err
	}
	err := x.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.ExecOne(errDone, "DELETE FROM index_task WHERE task_id = ?", k.id)
		return r.copier.save(tx, false, x.ledger.Now().Add(recountEvery))
	})
	if errors.Is(err, errDone) {
		return nil
	}
	return err
}

var errDone = errors.New("another worker has done the task")

func (x *Index) indexWhole(ctx context.Context, r *recorder) error {
	needs, err := x.tables.Needs(ctx, r.table.id)
	if err != nil {
		return err
	}
	clear(r.copier.uncopied)
	r.whole = true
	// A client may have deleted what the table needs, and a restore would bring that back.
	kept := x.files.Recovering(&storage.Recovery{Owner: r.table.id, DryRun: true})
	gaps, err := tablefiles.Trace(ctx, kept, x.pace, needs.Reach, r.add)
	if err = cmp.Or(err, r.flush()); err != nil {
		return err
	}
	if needs.Abandoned {
		gaps.Lost, gaps.Missing = nil, false
	}
	var (
		cause, condition string
		retryAt          time.Time
	)
	if err := cmp.Or(gaps.Lost, gaps.Unreadable); err != nil {
		cause = queue.Describe(err)
	}
	if cause != "" || gaps.Missing { // Somebody may repair the file, or put it back.
		retryAt = x.ledger.Now().Add(retryEvery)
		if condition, err = tablefiles.Condition(ctx, x.files, gaps.File); err != nil {
			return err
		}
	}
	return x.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.Exec("UPDATE indexed_table SET unreadable = ?, retry_at = ?, gap_file = ?, gap_condition = ?, copied = ?, recount_at = NULL WHERE table_id = ?",
			sqldb.Null(cause), retryAt, sqldb.AsJSON(&gaps.File), condition, r.copier.on, r.table.id)
		return r.copier.save(tx, true, x.ledger.Now().Add(recountEvery))
	})
}

// An Unreadable table may name files that the index lacks.
type Unreadable struct{ TableID, Cause string }

// Unreadables returns the tables that cannot be read whole.
func (x *Index) Unreadables(r sqldb.Reader) ([]Unreadable, error) {
	return sqldb.All(r, func(u *Unreadable) []any { return []any{&u.TableID, &u.Cause} },
		"SELECT table_id, unreadable FROM indexed_table WHERE retry_at > 0 AND unreadable IS NOT NULL")
}

// AnyUnreadable reports whether there is such a table.
func (x *Index) AnyUnreadable(r sqldb.Reader) (bool, error) {
	id, err := sqldb.Value[string](r, "SELECT table_id FROM indexed_table WHERE retry_at > 0 AND unreadable IS NOT NULL LIMIT 1")
	return id != "", err
}

// IsUnreadable reports whether a table is one.
func (x *Index) IsUnreadable(r sqldb.Reader, tableID string) (bool, error) {
	return sqldb.Value[bool](r, "SELECT COUNT(*) FROM indexed_table WHERE table_id = ? AND unreadable IS NOT NULL", tableID)
}

// Reread asks for all that some tables name to be read again.
func (x *Index) Reread(ctx context.Context, tableIDs ...string) error {
	return x.reread(ctx, tableIDs, "retry_at = retry_at")
}

// RereadRepaired is [Index.Reread] for the tables whose missing or unreadable file has changed since.
func (x *Index) RereadRepaired(ctx context.Context) error {
	type gap struct{ tableID, file, condition string }
	gaps, err := sqldb.All(x.db.Read(ctx), func(g *gap) []any { return []any{&g.tableID, sqldb.AsJSON(&g.file), &g.condition} },
		"SELECT table_id, gap_file, gap_condition FROM indexed_table WHERE retry_at > 0")
	if err != nil {
		return err
	}
	var repaired []string
	for _, g := range gaps {
		if now, err := tablefiles.Condition(ctx, x.files, g.file); err != nil {
			return err
		} else if now != g.condition {
			repaired = append(repaired, g.tableID)
		}
	}
	return x.Reread(ctx, repaired...)
}

// Include adds tables that are not in the index, and asks for all that they name.
func (x *Index) Include(ctx context.Context, tableIDs []string) error {
	for _, id := range tableIDs {
		err := x.db.Update(ctx, func(tx *sqldb.Tx) error {
			tx.ExecOne(errIncluded, "INSERT INTO indexed_table (table_id) VALUES (?)", id)
			x.enqueue(tx, id, work{Whole: true})
			return nil
		})
		if err != nil && !errors.Is(err, errIncluded) {
			return err
		}
	}
	return nil
}

var errIncluded = errors.New("another replica has included the table")

// RecordHome asks for the files in some tables' homes to be recorded too.
func (x *Index) RecordHome(ctx context.Context, tableIDs ...string) error {
	return x.reread(ctx, tableIDs, "home = NULL")
}

// RecordHomesAt is [Index.RecordHome] for every table, other than one, whose home overlaps a folder.
func (x *Index) RecordHomesAt(ctx context.Context, folder storage.Location, except string) error {
	ids, err := Overlapping(x.db.Read(ctx), x.files, folder, func(id *string) []any { return []any{id} }, "SELECT table_id FROM indexed_table WHERE", "home")
	if err != nil {
		return err
	}
	return x.RecordHome(ctx, slices.DeleteFunc(ids, func(id string) bool { return id == except })...)
}
