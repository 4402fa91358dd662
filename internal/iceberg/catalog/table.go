package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// keptVersions bounds a table's rows in table_version, and so the cost of its drop.
const keptVersions = 10

// A Table is a table or a view, as a client gets it.
type Table struct {
	// MetadataFile is empty for a staged table.
	MetadataFile string             `json:"metadata_file"`
	Document     *metadata.Document `json:"-"`
	// DenyGC says that policy has clients told that gc.enabled is false.
	DenyGC bool `json:"deny_gc"`
}

// A row is a row of table_meta, with what is needed to decide on it.
type row struct {
	id          string
	kind        metadata.Kind
	namespaceID string
	path        ledger.Path
	version     int64
	floor       time.Duration
	details
	size           ledger.Size
	measured       bool
	policyRevision int64
	nameKey        string // as the row was found; only a search by name sets it
	// behind says that some of its commits have yet to get their safety copies. Only tablesToDrop sets it.
	behind bool
}

const tableColumns = `t.table_id, t.kind, t.namespace_id, t.name, t.version, t.retention_floor,
	t.table_uuid, t.metadata_location, t.registered, t.adopted_at, t.gc_disabled, t.row_count, t.byte_count, t.measured, ` + ledger.PolicyRevision

func (t *row) fields() []any {
	return []any{
		&t.id, &t.kind, &t.namespaceID, &t.path.Name, &t.version, &t.floor,
		&t.UUID, &t.MetadataFile, &t.Registered, &t.AdoptedAt, &t.GCDisabled, sqldb.AsJSON(&t.size.Rows), sqldb.AsJSON(&t.size.Bytes), &t.measured, &t.policyRevision,
	}
}

func tableKey(p ledger.Path) string { return ledger.NameKey(tableScope, p) }

// anyKind finds a table or a view, whichever has the name.
const anyKind metadata.Kind = ""

// findTable returns the live table or view that has a name.
func findTable(r sqldb.Reader, kind metadata.Kind, p ledger.Path) (row, error) {
	return pickTable(kind, p, func(key string) ([]row, error) { return liveTables(r, key) })
}

// lookUp is findTable outside a transaction.
func (c *Catalog) lookUp(ctx context.Context, kind metadata.Kind, p ledger.Path) (row, error) {
	c.pace.Busy()
	return pickTable(kind, p, func(key string) ([]row, error) { return c.lookups.Find(ctx, key) })
}

func pickTable(kind metadata.Kind, p ledger.Path, find func(key string) ([]row, error)) (row, error) {
	if err := checkPath(p); err != nil {
		return row{}, err
	}
	key := tableKey(p)
	rows, err := find(key)
	if err != nil {
		return row{}, err
	}
	for _, t := range rows {
		if t.nameKey == key && (kind == anyKind || t.kind == kind) {
			t.path = p
			return t, nil
		}
	}
	return row{}, noSuch(kind, p)
}

func liveTables(r sqldb.Reader, keys ...string) ([]row, error) {
	return sqldb.All(r, func(t *row) []any { return append(t.fields(), &t.nameKey) },
		"SELECT "+tableColumns+", "+ledger.NameKeyColumn+byNames(len(keys)), sqldb.Args(keys)...)
}

func byNames(n int) string {
	return ledger.ByName("table_meta t", "t.table_id") + " WHERE " + ledger.NameKeyColumn + " IN (" + sqldb.Params(n) + ")"
}

// tableByID returns a table or a view, live or deleted.
func tableByID(r sqldb.Reader, id string) (row, error) {
	t, found, err := sqldb.One(r, func(t *row) []any { return append(t.fields(), sqldb.AsJSON(&t.path.Namespace)) },
		"SELECT "+tableColumns+", s.levels FROM table_meta t JOIN namespace_meta s ON s.namespace_id = t.namespace_id WHERE t.table_id = ?", id)
	if err == nil && !found {
		err = sqldb.ErrStale
	}
	return t, err
}

// update sets columns of t's row, and so locks it. Unless the row is still as t
// has it, tx fails with otherwise.
func (t *row) update(tx *sqldb.Tx, otherwise error, set string, args ...any) {
	tx.ExecOne(otherwise, "UPDATE table_meta SET "+set+" WHERE table_id = ? AND version = ? AND name_key = ? AND deletion_id IS NULL",
		append(args, t.id, t.version, tableKey(t.path))...)
}

// lock is [row.update] for one who changes only the rows that t owns.
func (t *row) lock(tx *sqldb.Tx, otherwise error) { t.update(tx, otherwise, "version = version") }

func (c *Catalog) terms(r sqldb.Reader, t *row) (policy.Terms, error) {
	p, err := c.ledger.PolicyAt(r, t.policyRevision)
	if err != nil {
		return policy.Terms{}, err
	}
	return c.ledger.Terms(p, string(t.kind), t.path), nil
}

// Exists returns nil if a live table or view has the name.
func (c *Catalog) Exists(ctx context.Context, kind metadata.Kind, p ledger.Path) error {
	if err := c.allowLoad(ctx, kind, p); err != nil {
		return err
	}
	_, err := c.lookUp(ctx, kind, p)
	return err
}

// Load returns a table or a view. It asks the database every time, so it is right on every replica.
func (c *Catalog) Load(ctx context.Context, kind metadata.Kind, p ledger.Path) (Table, error) {
	if err := c.allowLoad(ctx, kind, p); err != nil {
		return Table{}, err
	}
	_, table, err := c.load(ctx, kind, p)
	return table, err
}

func (c *Catalog) load(ctx context.Context, kind metadata.Kind, p ledger.Path) (row, Table, error) {
	r := c.db.Read(ctx)
	for missing := ""; ; {
		t, err := c.lookUp(ctx, kind, p)
		if err != nil {
			return t, Table{}, err
		}
		terms, err := c.terms(r, &t)
		if err != nil {
			return t, Table{}, err
		}
		doc, err := c.document(ctx, &t)
		if errors.Is(err, ErrNoFile) && missing != t.MetadataFile {
			missing = t.MetadataFile // a purge or a commit may have come between the row and the file
			continue
		}
		if errors.Is(err, ErrNoFile) {
			err = fmt.Errorf("%w: if a client has deleted it, run reprieve repair %s", err, p.Dotted())
		}
		return t, Table{MetadataFile: t.MetadataFile, Document: doc, DenyGC: terms.Settings[ClientGC] == Deny}, err
	}
}

func (c *Catalog) document(ctx context.Context, t *row) (*metadata.Document, error) {
	if doc, ok := c.documents.Get(t.id, t.MetadataFile); ok {
		return doc, nil
	}
	doc, err := c.readDocument(ctx, t.kind, t.MetadataFile)
	if err == nil {
		c.documents.Put(t.id, t.MetadataFile, doc)
	}
	return doc, err
}

func (c *Catalog) readDocument(ctx context.Context, kind metadata.Kind, file string) (*metadata.Document, error) {
	return readDocument(ctx, c.files, kind, file)
}

func readDocument(ctx context.Context, w *storage.Warehouse, kind metadata.Kind, file string) (*metadata.Document, error) {
	l, err := w.Resolve(file)
	if err != nil {
		return nil, err
	}
	raw, err := w.Read(ctx, l)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoFile.Errorf("the metadata file %s does not exist", file)
	} else if err != nil {
		return nil, err
	}
	return metadata.Parse(kind, raw)
}

// insertTable writes the rows of a new table or view in n.
func (c *Catalog) insertTable(tx *sqldb.Tx, n namespace, t *row, doc *metadata.Document) {
	tx.Exec(`INSERT INTO table_meta (measured, table_id, kind, namespace_id, name_key, name, table_uuid, metadata_location, version, registered, adopted_at, gc_disabled, row_count, byte_count, created_at)
		VALUES (1, ?, ?, ?, ?, ?, ?, ?, 1, ?, ?, ?, ?, ?, ?)`,
		t.id, t.kind, n.id, tableKey(t.path), t.path.Name, doc.UUID(), t.MetadataFile, t.Registered, t.AdoptedAt, gcDisabled(doc), doc.RowCount(), doc.ByteCount(), c.ledger.Now())
	c.insertVersion(tx, t.id, 1, t.MetadataFile)
	insertColumns(tx, t.id, doc.Columns())
	if actor := ledger.CallerOf(tx.Context()).Actor; actor != ledger.Anonymous {
		insertOwner(tx, t.id, actor)
	}
}

func gcDisabled(doc *metadata.Document) sql.NullInt64 {
	return sql.NullInt64{Int64: 1, Valid: !doc.GCEnabled()}
}

// insertVersion reuses a table's keys in turn. Until a vacuum, a drop would
// otherwise wade through the index entries of every version that was removed.
func (c *Catalog) insertVersion(tx *sqldb.Tx, id string, version int64, file string) {
	slot := version % keptVersions
	if version > keptVersions {
		tx.Exec("DELETE FROM table_version WHERE table_id = ? AND slot = ?", id, slot)
	}
	tx.Exec("INSERT INTO table_version (table_id, slot, version, metadata_location, committed_at) VALUES (?, ?, ?, ?, ?)", id, slot, version, file, c.ledger.Now())
}
