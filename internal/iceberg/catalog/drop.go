package catalog

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/fileindex"
	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// details is what a table's deletion record keeps of it. The record outlives the
// rows, and files that were kept can still be purged from these.
type details struct {
	UUID         string    `json:"uuid"`
	MetadataFile string    `json:"metadata_location"`
	Registered   bool      `json:"registered,omitempty"`
	AdoptedAt    time.Time `json:"adopted_at,omitzero"`
	GCDisabled   bool      `json:"gc_disabled,omitempty"`
	Unregistered bool      `json:"unregistered,omitempty"`
	// SupersededBy is the table that was registered over this one, from one of its own metadata files.
	SupersededBy string `json:"superseded_by,omitempty"`
}

// borrowed reports whether the files may be another catalog's.
func (d details) borrowed() bool { return d.Registered && d.AdoptedAt.IsZero() }

func detailsOf(r ledger.Record) (d details, err error) {
	err = json.Unmarshal(r.Details, &d)
	return d, err
}

// Describe implements [ledger.Describer].
func (tableData) Describe(r ledger.Record) []ledger.Fact {
	d, err := detailsOf(r)
	if err != nil {
		return nil
	}
	return []ledger.Fact{
		{Label: "UUID", Value: d.UUID},
		{Label: "Metadata file", Value: d.MetadataFile},
		{Label: "Version", Value: strconv.FormatInt(r.EntityVersion, 10)},
	}
}

// Drop deletes a table or a view, restorably, and returns the deletion's id. It touches
// no file, unless some still lack their safety copies: told of the drop, Spark may delete them.
// It reads the metadata file only of a table whose size is not in its row.
func (c *Catalog) Drop(ctx context.Context, kind metadata.Kind, p ledger.Path, purgeRequested bool) (ledger.ID, error) {
	if err := c.allow(ctx, access.Write, p); err != nil {
		return "", err
	}
	return once(ctx, c, func() (ledger.ID, error) {
		seen, err := pickTable(kind, p, func(key string) ([]row, error) { return c.dropLookups.Find(ctx, key) })
		if err != nil {
			return "", err
		}
		if err := c.cover(ctx, &seen); err != nil {
			return "", err
		}
		size, t := c.measure(ctx, &seen), seen
		id, err := c.recordDrop(ctx, func(tx *sqldb.Tx) (r ledger.Record, err error) {
			if tx.Again() {
				if t, err = pickTable(kind, p, func(key string) ([]row, error) { return tablesToDrop(tx, key) }); err != nil {
					return r, err
				}
			}
			if t.MetadataFile == seen.MetadataFile {
				t.size, t.measured = size, true
			}
			// A view has no data, and the protocol no way to ask for its files to go.
			r, err = c.dropRow(tx, &t, drop{purgeRequested: purgeRequested || kind == metadata.View})
			t.confirmTerms(tx)
			return r, err
		})
		if err == nil {
			_ = c.cover(ctx, &t) // A commit may have come in between. The drop has been made, whatever this says.
		}
		return id, err
	})
}

// confirmTerms fails tx with [sqldb.ErrStale] if what decides on t's drop has changed without its version:
// the rules, or what a restore into another place sets.
func (t *row) confirmTerms(tx *sqldb.Tx) {
	tx.Confirm("SELECT 1 FROM table_meta WHERE table_id = ? AND namespace_id = ? AND (retention_floor = ? OR retention_floor IS NULL) AND "+ledger.PolicyIs,
		t.id, t.namespaceID, t.floor, t.policyRevision)
}

// tablesToDrop is liveTables, and also finds out whether they are behind.
func tablesToDrop(r sqldb.Reader, keys ...string) ([]row, error) {
	return sqldb.All(r, func(t *row) []any { return append(t.fields(), &t.nameKey, &t.behind) },
		"SELECT "+tableColumns+", "+ledger.NameKeyColumn+", "+fileindex.Behind("t.table_id")+byNames(len(keys)), sqldb.Args(keys)...)
}

func (c *Catalog) cover(ctx context.Context, t *row) error {
	if !t.behind || !c.files.HasLocalRoot() {
		return nil
	}
	return c.index.Cover(ctx, t.id)
}

func (c *Catalog) recordDrop(ctx context.Context, record func(*sqldb.Tx) (ledger.Record, error)) (id ledger.ID, err error) {
	err = c.db.Update(ctx, func(tx *sqldb.Tx) error {
		r, err := record(tx)
		if id = r.ID; err == nil {
			c.remember(tx, outcome[ledger.ID]{Value: id})
		}
		return err
	})
	return id, err
}

// A drop says how a table goes.
type drop struct {
	purgeRequested bool
	keepFiles      bool // whatever policy says
	// displacedBy is the reason, if the name is freed at once.
	displacedBy string
	// atLeast applies if policy gives a shorter retention.
	atLeast time.Duration
}

// dropRow records the deletion of a table.
func (c *Catalog) dropRow(tx *sqldb.Tx, t *row, how drop) (r ledger.Record, err error) {
	s := ledger.Subject{PurgeRequested: how.purgeRequested, Displaced: how.displacedBy != "", Reason: how.displacedBy, MinRetention: max(t.floor, how.atLeast)}
	if s.Policy, err = c.ledger.PolicyAt(tx, t.policyRevision); err != nil {
		return r, err
	}
	if err := c.refuseProtected(s.Policy, string(t.kind), t.path, Dropped); err != nil {
		return r, err
	}
	if s.Details, err = json.Marshal(t.details); err != nil {
		return r, err
	}
	s.Type, s.EntityID, s.Version, s.ParentID, s.Path = string(t.kind), t.id, t.version, t.namespaceID, t.path
	s.Size, _ = c.knownSize(t)
	always := c.ledger.Terms(s.Policy, s.Type, s.Path).Settings[PurgeFiles] == Always
	s.PurgeData = !how.keepFiles && !t.borrowed() && (how.purgeRequested || always)
	tx.After(func() { c.documents.Remove(t.id) })
	if r, err = c.ledger.DeleteRows(tx, s); err != nil {
		return r, err
	}
	return r, c.record(tx, *t, history.Dropped(r, s.Reason))
}

// DropNamespace deletes a namespace that holds nothing live, restorably, and returns the deletion's id.
func (c *Catalog) DropNamespace(ctx context.Context, levels []string) (ledger.ID, error) {
	if err := c.allowIn(ctx, access.Write, levels); err != nil {
		return "", err
	}
	return once(ctx, c, func() (ledger.ID, error) {
		return c.recordDrop(ctx, func(tx *sqldb.Tx) (ledger.Record, error) {
			n, err := findNamespace(tx, levels)
			if err != nil {
				return ledger.Record{}, err
			}
			return c.dropNamespace(tx, n, ledger.Subject{})
		})
	})
}

func (c *Catalog) dropNamespace(tx *sqldb.Tx, n namespace, s ledger.Subject) (ledger.Record, error) {
	var err error
	if s.Policy, err = c.ledger.Policy(tx); err != nil {
		return ledger.Record{}, err
	}
	if err := c.refuseProtected(s.Policy, NamespaceType, pathOf(n.levels), Dropped); err != nil {
		return ledger.Record{}, err
	}
	n.lock(tx, sqldb.Exclusive)
	if err := checkEmpty(tx, n); err != nil {
		return ledger.Record{}, err
	}
	s.Type, s.EntityID, s.Version, s.ParentID, s.Path = NamespaceType, n.id, n.version, n.parentID, pathOf(n.levels)
	r, err := c.ledger.DeleteRows(tx, s)
	if err != nil {
		return r, err
	}
	return r, c.recordNamespace(tx, n, history.Dropped(r, s.Reason))
}
