package fileindex

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

const (
	// gather is how long the background lets tasks gather, to do them together.
	gather = 200 * time.Millisecond
	// takeOver is when any replica may do a task, and how long it rests after a failure.
	takeOver = 4 * time.Second
	// retryEvery is how often a table that could not be read whole is tried again.
	retryEvery = time.Hour
	// tablesAtOnce is how many tables are read in parallel.
	tablesAtOnce = 4
)

// work is what a task asks for.
type work struct {
	metadata.Addition
	MetadataFile string `json:"metadata_file,omitempty"`
	// Replaced is the metadata file before that, and First says that the table had none.
	Replaced string `json:"replaced,omitempty"`
	First    bool   `json:"first,omitempty"`
	// Whole asks for all that the table names.
	Whole bool `json:"whole,omitempty"`
}

type task struct {
	id, tableID string
	work
}

func (t *task) fields() []any { return []any{&t.id, &t.tableID, sqldb.AsJSON(&t.work)} }

func (x *Index) enqueue(tx *sqldb.Tx, tableID string, w work) {
	tx.Exec("INSERT INTO index_task (task_id, table_id, work, replica, due_at) VALUES (?, ?, ?, ?, ?)",
		x.ledger.NewEntityID(), tableID, sqldb.AsJSON(&w), x.replica, x.ledger.Now().Add(takeOver))
	tx.After(func() {
		select {
		case x.wake <- struct{}{}:
		default:
		}
	})
}

// Run does tasks until ctx ends.
func (x *Index) Run(ctx context.Context) {
	gate := gateKeeper{Index: x}
	poll, retry := time.Tick(time.Second), time.After(0)
	// What could not be read may be readable with this process's flags.
	retryBefore := x.ledger.Now().Add(recountEvery)
	for {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-retry:
			err = x.retry(ctx, retryBefore)
			retry, retryBefore = time.After(time.Minute), x.ledger.Now().Add(time.Minute)
		case <-x.wake:
			time.Sleep(gather)
		case <-poll:
			err = gate.step(ctx)
		}
		if err = cmp.Or(err, x.drain(ctx, "(k.replica = ? OR k.due_at <= ?)", x.replica, x.ledger.Now())); ctx.Err() == nil {
			x.report(ctx, err)
		}
	}
}

// report shows a failure in the status, for as long as a task that has failed is left.
func (x *Index) report(ctx context.Context, err error) {
	if err != nil {
		err = fmt.Errorf("the server cannot find out which files a table uses, and removes no table's files until it can: %w", err)
	} else if failed, err := sqldb.Value[string](x.db.Read(ctx), "SELECT task_id FROM index_task WHERE replica IS NULL AND due_at > 0 LIMIT 1"); err != nil || failed != "" {
		return
	}
	x.ledger.Report("purge", "file index", err)
}

func (x *Index) retry(ctx context.Context, before time.Time) error {
	due, err := sqldb.Values[string](x.db.Read(ctx), "SELECT table_id FROM indexed_table WHERE retry_at <= ? UNION SELECT table_id FROM indexed_table WHERE recount_at <= ?", before, before)
	if err != nil {
		return err
	}
	return x.reread(ctx, due, "retry_at = retry_at + ?, recount_at = NULL", retryEvery.Microseconds())
}

// reread changes the rows of some tables, and asks for all that they name.
func (x *Index) reread(ctx context.Context, tableIDs []string, set string, args ...any) error {
	slices.Sort(tableIDs)
	for some := range slices.Chunk(slices.Compact(tableIDs), atOnce) {
		err := x.db.Update(ctx, func(tx *sqldb.Tx) error {
			for _, id := range some {
				tx.Exec("UPDATE indexed_table SET "+set+" WHERE table_id = ?", append(slices.Clip(args), id)...)
				x.enqueue(tx, id, work{Whole: true})
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// CatchUp does every task that was committed before it was called.
func (x *Index) CatchUp(ctx context.Context) error { return x.drain(ctx, "1 = 1") }

// drain does the tasks that meet a condition. A table that cannot be read does not stop the others.
func (x *Index) drain(ctx context.Context, condition string, args ...any) (failure error) {
	// A commit whose task this misses was committed after drain was called.
	last, err := sqldb.Value[string](x.db.Read(ctx), "SELECT MAX(task_id) FROM index_task")
	if err != nil || last == "" {
		return err
	}
	select {
	case x.working <- struct{}{}:
		defer func() { <-x.working }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for after := ""; ; {
		tasks, err := sqldb.All(x.db.Read(ctx), (*task).fields,
			fmt.Sprintf("SELECT k.task_id, k.table_id, k.work FROM index_task k WHERE k.task_id > ? AND k.task_id <= ? AND %s ORDER BY k.task_id LIMIT %d", condition, atOnce),
			append([]any{after, last}, args...)...)
		if err != nil || len(tasks) == 0 {
			return cmp.Or(failure, err)
		}
		after = tasks[len(tasks)-1].id
		if failure = cmp.Or(failure, x.do(ctx, tasks)); len(tasks) < atOnce || ctx.Err() != nil {
			return cmp.Or(failure, ctx.Err())
		}
	}
}

// A tableRow is a row of indexed_table.
type tableRow struct {
	id   string
	home storage.Location
	// copied says that its files have been given safety copies.
	copied  bool
	copying Copying
}

func (x *Index) do(ctx context.Context, tasks []task) error {
	byTable := map[string][]task{}
	var ids []any
	for _, t := range tasks {
		if byTable[t.tableID] = append(byTable[t.tableID], t); len(byTable[t.tableID]) == 1 {
			ids = append(ids, t.tableID)
		}
	}
	// Read after the tasks. If a table loses its home later still, the task that comes with that covers these commits.
	tables, err := sqldb.All(x.db.Read(ctx), func(t *tableRow) []any { return []any{&t.id, &t.home, &t.copied} },
		"SELECT table_id, home, copied FROM indexed_table WHERE table_id IN ("+sqldb.Params(len(ids))+")", ids...)
	if err != nil {
		return err
	}
	copying, err := x.tables.Copying(ctx, slices.Collect(maps.Keys(byTable)))
	if err != nil {
		return err
	}
	var (
		g      errgroup.Group
		failed sync.Map
		rest   = recording{byTable: map[string][]tablefiles.Reference{}}
	)
	g.SetLimit(tablesAtOnce)
	for _, t := range tables {
		g.Go(func() error {
			t.copying = copying[t.id]
			err := x.index(ctx, t, byTable[t.id], &rest)
			if err != nil {
				failed.Store(t.id, true)
			}
			return err
		})
	}
	failure := cmp.Or(g.Wait(), x.dropLateCopies(ctx, copying))
	if err := x.recordAll(ctx, rest.byTable); err != nil {
		for id := range rest.byTable {
			failed.Store(id, true)
		}
		failure = cmp.Or(failure, err)
	}
	var done, left []any
	for _, t := range tasks {
		if _, bad := failed.Load(t.tableID); bad {
			left = append(left, t.id)
		} else {
			done = append(done, t.id)
		}
	}
	return cmp.Or(failure, x.db.Update(ctx, func(tx *sqldb.Tx) error {
		if len(done) > 0 {
			tx.Exec("DELETE FROM index_task WHERE task_id IN ("+sqldb.Params(len(done))+")", done...)
		}
		if len(left) > 0 {
			tx.Exec("UPDATE index_task SET replica = NULL, due_at = ? WHERE task_id IN ("+sqldb.Params(len(left))+")", append([]any{x.ledger.Now().Add(takeOver)}, left...)...)
		}
		return nil
	}))
}

// dropLateCopies removes the copies that were made for a table whose purge has begun meanwhile.
func (x *Index) dropLateCopies(ctx context.Context, before map[string]Copying) error {
	var ids []string
	for id, copying := range before {
		if copying == CopyOn {
			ids = append(ids, id)
		}
	}
	now, err := x.tables.Copying(ctx, ids)
	for _, id := range ids {
		if err == nil && now[id] == CopyNever {
			var copies *storage.Copies
			if copies, err = x.files.ListCopies(ctx, id); err == nil {
				err = copies.Remove(ctx, true)
			}
		}
	}
	return err
}
