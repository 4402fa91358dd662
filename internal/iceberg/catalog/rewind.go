package catalog

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/iceberg/fileindex"
	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// An Edit is what a rewind changes of one entity. What is zero stays as it is.
type Edit struct {
	// Now is the entity as the rewind was planned for it.
	Now  State
	Drop bool
	// To is where a live table or view moves, or a dropped entity is restored.
	To *ledger.Path
	// Document is the next version of Base, which is the present one.
	Base, Document *metadata.Document
	Labels         *history.Labels
	Properties     map[string]string
}

const undone = "it was not there at the time of a rewind"

// Rewind makes edits in one transaction, which guard may fail. It returns
// [ErrOvertaken] if an entity is no longer as it was planned for.
func (c *Catalog) Rewind(ctx context.Context, edits []Edit, guard func(*sqldb.Tx)) (err error) {
	// A database from a backup would have forgotten the rewind, and would purge what it has brought back (G11).
	if err := c.ledger.AdvanceMark(ctx, NamespaceType); err != nil {
		return err
	}
	edits = slices.Clone(edits)
	// The lock order: namespaces from the top down, and then tables by their ids.
	depth := func(e Edit) int {
		if e.Now.EntityType != NamespaceType {
			return MaxDepth
		}
		return len(cmp.Or(e.To, &e.Now.Path).Namespace)
	}
	slices.SortFunc(edits, func(a, b Edit) int { return cmp.Or(depth(a)-depth(b), strings.Compare(a.Now.EntityID, b.Now.EntityID)) })
	var all []*prepared
	commits := map[string]*prepared{}
	for _, e := range edits {
		if e.Document != nil {
			p := &prepared{newTable: &newTable{row: e.Now.row, doc: e.Document}, base: Table{MetadataFile: e.Now.MetadataFile, Document: e.Base}, written: true}
			all, commits[p.id] = append(all, p), p
		}
	}
	defer func() { err = c.giveUp(ctx, err, all) }()
	changes := make([]fileindex.Change, len(all))
	var writes errgroup.Group
	writes.SetLimit(8)
	for i, p := range all {
		writes.Go(func() (err error) {
			changes[i], err = c.write(ctx, p)
			return err
		})
	}
	if err := writes.Wait(); err != nil {
		return err
	}
	err = c.index.Update(ctx, changes, func(tx *sqldb.Tx) error {
		c.ledger.LockHolds(tx)
		r := &rewinding{Catalog: c, tx: tx, edits: edits, commits: commits, rows: make([]row, len(edits))}
		for _, phase := range []func(int, Edit) error{r.begin, r.leave, r.arrive, r.change} {
			for i, e := range edits {
				if err := phase(i, e); err != nil {
					return err
				}
			}
		}
		if err := r.dropNamespaces(); err != nil {
			return err
		}
		guard(tx)
		c.ledger.Changed(tx)
		return nil
	})
	if taken := new(ledger.NameTakenError); errors.As(err, &taken) || errors.Is(err, ErrNoNamespace) || errors.Is(err, ErrNotEmpty) || errors.Is(err, problem.Gone) {
		return ErrOvertaken // the plan had found none of these
	}
	if err != nil {
		return err
	}
	for _, p := range all {
		c.trimMetadata(ctx, p)
	}
	return nil
}

// A rewinding is one run of a rewind's transaction. All give up their names
// before any takes one, so that tables can swap them.
type rewinding struct {
	*Catalog
	tx      *sqldb.Tx
	edits   []Edit
	commits map[string]*prepared // by table
	// rows has each table as the transaction has left it so far.
	rows []row
}

// begin makes sure that an entity is as it was planned for, and puts a namespace back.
func (r *rewinding) begin(i int, e Edit) error {
	if e.Now.EntityType != NamespaceType {
		if r.rows[i] = e.Now.row; e.Now.DeletionID == "" {
			r.rows[i].lock(r.tx, ErrOvertaken)
		}
		return nil
	}
	if e.To != nil {
		if err := r.restore(e); err != nil {
			return err
		}
	}
	n, err := findNamespace(r.tx, cmp.Or(e.To, &e.Now.Path).Levels())
	switch {
	case err != nil:
		return err
	case n.id != e.Now.EntityID || n.version != e.Now.Version:
		return ErrOvertaken
	case e.Properties != nil:
		return r.setProperties(r.tx, n, e.Properties)
	}
	return nil
}

func (r *rewinding) restore(e Edit) error {
	if err := r.ledger.YieldName(r.tx, e.Now.EntityType, *e.To, e.Now.DeletionID); err != nil {
		return err
	}
	req := ledger.RestoreRequest{Namespace: append([]string{}, e.To.Namespace...), Name: e.To.Name}
	return r.ledger.RestoreRows(r.tx, e.Now.DeletionID, req, ErrOvertaken)
}

func (r *rewinding) leave(i int, e Edit) error {
	switch t := &r.rows[i]; {
	case t.id == "" || e.Now.DeletionID != "":
	case e.Drop:
		_, err := r.dropRow(r.tx, t, drop{displacedBy: undone, atLeast: history.RewindWindow})
		return err
	case e.To != nil:
		return r.move(r.tx, t, *e.To)
	}
	return nil
}

func (r *rewinding) arrive(i int, e Edit) (err error) {
	switch t := &r.rows[i]; {
	case t.id == "" || e.To == nil:
	case e.Now.DeletionID != "":
		if err = r.restore(e); err == nil {
			*t, err = tableByID(r.tx, t.id)
		}
	default:
		if err = r.ledger.YieldName(r.tx, string(t.kind), t.path, ""); err == nil {
			err = r.ledger.ClaimName(r.tx, string(t.kind), t.id, t.path)
		}
	}
	return err
}

func (r *rewinding) change(i int, e Edit) error {
	t := r.rows[i]
	if want := e.Labels; want != nil {
		change := Labels{AddTags: want.Tags, RemoveTags: e.Now.Labels.Tags}
		if want.Owner != e.Now.Labels.Owner {
			change.Owner = &want.Owner
		}
		if err := r.relabel(r.tx, t, change); err != nil {
			return err
		}
	}
	p := r.commits[t.id]
	if p == nil {
		return nil
	}
	t.MetadataFile = p.MetadataFile
	p.row = t
	return r.apply(r.tx, p)
}

// dropNamespaces goes from the innermost out.
func (r *rewinding) dropNamespaces() error {
	for _, e := range slices.Backward(r.edits) {
		if e.Drop && e.Now.EntityType == NamespaceType {
			n, err := namespaceByID(r.tx, e.Now.EntityID)
			if err == nil {
				_, err = r.dropNamespace(r.tx, n, ledger.Subject{Displaced: true, Reason: undone, MinRetention: history.RewindWindow})
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// Fork creates a table or a view that has the state which another had at a time,
// in a transaction that guard may fail. It has its own UUID and folder, and copies no file.
func (c *Catalog) Fork(ctx context.Context, past *metadata.Document, of ledger.Path, at time.Time, as ledger.Path, guard func(*sqldb.Tx)) error {
	// A database from a backup would have forgotten this table, and would purge the files that it names (G11).
	if err := c.ledger.AdvanceMark(ctx, string(past.Kind())); err != nil {
		return err
	}
	_, err := c.create(ctx, past.Kind(), as, "",
		func(id uuid.UUID, location string) (*metadata.Document, error) {
			return past.Fork(id, location, pathProperties)
		},
		func(tx *sqldb.Tx, nc *newTable) {
			nc.arrival = func(doc *metadata.Document, file string) history.Account { return history.Forked(doc, file, of, at) }
			guard(tx)
			c.Watch(tx, nc.id)
			c.ledger.Changed(tx)
		})
	return err
}

// DelayCommits keeps this process's commits to some tables waiting until resume is called.
func (c *Catalog) DelayCommits(ctx context.Context, paths []ledger.Path) (resume func(), err error) {
	var commits []Commit
	seen := map[string]bool{}
	for _, p := range paths {
		if key := tableKey(p); !seen[key] {
			seen[key], commits = true, append(commits, Commit{Path: p})
		}
	}
	return c.commitLocks.lock(ctx, commits)
}
