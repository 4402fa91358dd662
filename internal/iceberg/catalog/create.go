package catalog

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/reprieve-project/reprieve/internal/iceberg/fileindex"
	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/journal"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A newTable is a table or view on its way into the catalog.
type newTable struct {
	row
	namespace namespace
	// nameFree says that nothing had the name when the namespace was read.
	nameFree bool
	denyGC   bool
	doc      *metadata.Document
	claims   pendingClaims
	// arrival accounts for it in the history. It is nil for a plain create.
	arrival func(doc *metadata.Document, file string) history.Account
	// inherited are the folders of an earlier version of the same table.
	inherited []folder
	// writtenAt is when the write of its metadata file began.
	writtenAt time.Time
	unsynced  journal.Entry
}

// checkNewName finds the namespace of a new table or view. If the name is plainly
// taken it says so, before any file is written.
func (c *Catalog) checkNewName(ctx context.Context, kind metadata.Kind, p ledger.Path) (*newTable, error) {
	if err := cmp.Or(ledger.CheckName(p.Name), checkPath(p)); err != nil {
		return nil, err
	}
	if len(p.Namespace) == 0 {
		return nil, noNamespace(nil)
	}
	r := c.db.Read(ctx)
	nc := &newTable{row: row{id: c.ledger.NewEntityID(), kind: kind, path: p}}
	var holder ledger.Holder
	n, found, err := sqldb.One(r, func(n *namespace) []any {
		return append(n.fields(), &holder.EntityType, &holder.DeletionID, &nc.policyRevision)
	}, "SELECT "+namespaceColumns+", "+ledger.HolderColumns+", "+ledger.PolicyRevision+
		namespacesByName+ledger.JoinHolder+" WHERE "+ledger.NameKeyColumn+" = ?", tableKey(p), namespaceKey(p.Namespace))
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, noNamespace(p.Namespace)
	}
	terms, err := c.terms(r, &nc.row)
	if err != nil {
		return nil, err
	}
	nc.namespace, nc.denyGC = n, terms.Settings[ClientGC] == Deny
	if nc.nameFree = holder.EntityType == ""; !nc.nameFree {
		err = c.ledger.CheckHolder(r, holder, p)
	}
	return nc, err
}

// CreateTable creates a table, or only stages it: then there is no table until its first commit.
func (c *Catalog) CreateTable(ctx context.Context, levels []string, req metadata.CreateTable) (Table, error) {
	p := ledger.Path{Namespace: levels, Name: req.Name}
	if req.StageCreate {
		return c.stage(ctx, p, req)
	}
	return c.create(ctx, metadata.Table, p, req.Location, req.Build, nil)
}

// CreateView creates a view.
func (c *Catalog) CreateView(ctx context.Context, levels []string, req metadata.CreateView) (Table, error) {
	return c.create(ctx, metadata.View, ledger.Path{Namespace: levels, Name: req.Name}, req.Location, req.Build, nil)
}

type builder func(id uuid.UUID, location string) (*metadata.Document, error)

// draft returns a newTable with its first document.
func (c *Catalog) draft(ctx context.Context, kind metadata.Kind, p ledger.Path, location string, build builder) (*newTable, error) {
	nc, err := c.checkNewName(ctx, kind, p)
	if err != nil {
		return nil, refuseName(string(kind), err)
	}
	id := uuid.New()
	if nc.doc, err = build(id, cmp.Or(location, c.allocate(nc.namespace, p.Name, id))); err != nil {
		return nil, err
	}
	if nc.claims.folders, err = c.folders(nc.doc); err != nil {
		return nil, err
	}
	nc.claims.folders[0].Allocated = location == ""
	return nc, nil
}

// create calls before, if it is set, at the start of its transaction.
func (c *Catalog) create(ctx context.Context, kind metadata.Kind, p ledger.Path, location string, build builder, before func(*sqldb.Tx, *newTable)) (Table, error) {
	if err := c.allow(ctx, access.Write, p); err != nil {
		return Table{}, err
	}
	return c.onceTable(ctx, kind, p, func() (Table, error) {
		nc, err := c.draft(ctx, kind, p, location, build)
		if err != nil {
			return Table{}, err
		}
		// A fresh folder at a fixed depth in the warehouse can be nobody else's, nor
		// lie in a folder that a purge clears, so it needs no pending claim.
		own := nc.claims.folders[0]
		if !own.Allocated || len(nc.claims.folders) > 1 || nc.namespace.properties["location"] != "" {
			if nc.claims, err = c.beginClaim(ctx, nc.claims.folders); err != nil {
				return Table{}, err
			}
		}
		var change fileindex.Change
		if err = c.writeDocument(ctx, nc, ""); err == nil {
			change, err = c.indexChange(nc.id, nc.MetadataFile, nc.doc, nil)
		}
		if err == nil {
			err = c.index.Update(ctx, []fileindex.Change{change}, func(tx *sqldb.Tx) error {
				if before != nil {
					before(tx, nc)
				}
				c.remember(tx, outcome[Table]{Value: nc.table()})
				return c.insert(tx, nc)
			})
		}
		if err != nil {
			c.cancelClaim(ctx, nc.claims)
			err = c.abandon(ctx, err, nc)
			if own.Allocated && !errors.Is(err, problem.Unknown) {
				_ = c.files.Prune(context.WithoutCancel(ctx), own.Location) // at worst an empty folder stays
			}
			return Table{}, refuseName(string(kind), err)
		}
		return nc.table(), nil
	})
}

func (nc *newTable) table() Table {
	return Table{MetadataFile: nc.MetadataFile, Document: nc.doc, DenyGC: nc.denyGC}
}

// insert writes a newTable's rows.
func (c *Catalog) insert(tx *sqldb.Tx, nc *newTable) error {
	n, err := nc.lockNamespace(tx)
	if err != nil {
		return err
	}
	return c.insertInto(tx, n, nc)
}

func (nc *newTable) lockNamespace(tx *sqldb.Tx) (n namespace, err error) {
	n = nc.namespace
	if tx.Again() {
		n, err = findNamespace(tx, nc.path.Namespace)
	}
	n.lock(tx, sqldb.Shared)
	return n, err
}

func (c *Catalog) insertInto(tx *sqldb.Tx, n namespace, nc *newTable) error {
	c.insertTable(tx, n, &nc.row, nc.doc)
	c.journal.Add(tx, nc.id, nc.unsynced)
	if nc.nameFree && !tx.Again() {
		c.ledger.ClaimFreeName(tx, string(nc.kind), nc.id, nc.path)
	} else if err := c.ledger.ClaimName(tx, string(nc.kind), nc.id, nc.path); err != nil {
		return err
	}
	c.confirmClaim(tx, nc.id, nc.claims, nc.inherited...)
	tx.After(func() { c.documents.Put(nc.id, nc.MetadataFile, nc.doc) })
	t, account := nc.row, history.Created
	if t.version = 1; nc.arrival != nil {
		account = nc.arrival
	}
	return c.record(tx, t, account(nc.doc, nc.MetadataFile))
}
