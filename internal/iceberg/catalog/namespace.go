package catalog

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A namespace is a row of namespace_meta. The zero value is the top level.
type namespace struct {
	id, parentID string
	levels       []string
	properties   map[string]string
	version      int64
	deletionID   ledger.ID
}

const namespaceColumns = "s.namespace_id, s.parent_id, s.levels, s.properties, s.version, s.deletion_id"

var namespacesByName = ledger.ByName("namespace_meta s", "s.namespace_id")

func (n *namespace) fields() []any {
	return []any{&n.id, &n.parentID, sqldb.AsJSON(&n.levels), sqldb.AsJSON(&n.properties), &n.version, &n.deletionID}
}

func pathOf(levels []string) ledger.Path {
	last := len(levels) - 1
	return ledger.Path{Namespace: levels[:last], Name: levels[last]}
}

func namespaceKey(levels []string) string { return ledger.NameKey(NamespaceType, pathOf(levels)) }

// findNamespace returns the live namespace that has a name.
func findNamespace(r sqldb.Reader, levels []string) (namespace, error) {
	if len(levels) == 0 {
		return namespace{}, noNamespace(levels)
	}
	if err := checkLevels(levels); err != nil {
		return namespace{}, err
	}
	n, found, err := sqldb.One(r, (*namespace).fields, "SELECT "+namespaceColumns+namespacesByName+" WHERE "+ledger.NameKeyColumn+" = ?", namespaceKey(levels))
	if err == nil && !found {
		err = noNamespace(levels)
	}
	return n, err
}

// namespaceByID returns a namespace, live or deleted.
func namespaceByID(r sqldb.Reader, id string) (namespace, error) {
	n, found, err := sqldb.One(r, (*namespace).fields, "SELECT "+namespaceColumns+" FROM namespace_meta s WHERE s.namespace_id = ?", id)
	if err == nil && !found {
		err = sqldb.ErrStale
	}
	return n, err
}

// lock keeps n live, under its name, until tx ends. Whatever puts something
// into a namespace takes the shared lock, and a drop the exclusive one.
func (n *namespace) lock(tx *sqldb.Tx, mode sqldb.LockMode) {
	if n.id != "" {
		tx.Lock(mode, "SELECT version FROM namespace_meta WHERE namespace_id = ? AND name_key = ? AND deletion_id IS NULL", n.id, namespaceKey(n.levels))
	}
}

// maxProperties is the most bytes in a namespace's keys and values, which every create in it reads.
const maxProperties = 1 << 20

func checkProperties(properties map[string]string) error {
	size := 0
	for key, value := range properties {
		size += len(key) + len(value)
	}
	if size > maxProperties {
		return problem.Invalid.Errorf("the namespace's properties are larger than the limit of %d MiB", maxProperties>>20)
	}
	return nil
}

// CreateNamespace creates a namespace, and any above it that are missing.
func (c *Catalog) CreateNamespace(ctx context.Context, levels []string, properties map[string]string) error {
	if err := cmp.Or(checkLevels(levels), checkProperties(properties), c.allowNamespace(ctx, levels, properties)); err != nil {
		return err
	}
	_, err := once(ctx, c, func() (struct{}, error) {
		return struct{}{}, c.db.Update(ctx, func(tx *sqldb.Tx) error {
			_, err := c.insertNamespace(tx, levels, properties)
			c.remember(tx, outcome[struct{}]{})
			return refuseName(NamespaceType, err)
		})
	})
	return err
}

func (c *Catalog) insertNamespace(tx *sqldb.Tx, levels []string, properties map[string]string) (namespace, error) {
	p := pathOf(levels)
	var parent namespace
	if len(p.Namespace) > 0 {
		var err error
		if parent, err = findNamespace(tx, p.Namespace); errors.Is(err, ErrNoNamespace) {
			parent, err = c.insertNamespace(tx, p.Namespace, nil)
			if taken := new(ledger.NameTakenError); errors.As(err, &taken) && taken.Holder.DeletionID == "" {
				err = sqldb.ErrStale // a rival has just created the parent
			}
		}
		if err != nil {
			return parent, err
		}
	}
	if err := c.allowName(tx, levels); err != nil {
		return namespace{}, err
	}
	n := namespace{id: c.ledger.NewEntityID(), levels: levels, properties: map[string]string{}, version: 1}
	maps.Copy(n.properties, properties)
	parent.lock(tx, sqldb.Shared)
	tx.Exec("INSERT INTO namespace_meta (namespace_id, parent_id, name_key, levels, properties, version, created_at) VALUES (?, ?, ?, ?, ?, 1, ?)",
		n.id, parent.id, namespaceKey(levels), sqldb.AsJSON(&levels), sqldb.AsJSON(&n.properties), c.ledger.Now())
	if err := c.ledger.ClaimName(tx, NamespaceType, n.id, p); err != nil {
		return n, err
	}
	return n, c.recordNamespace(tx, n, history.Created(nil, ""))
}

// NamespaceProperties returns the properties of a namespace, or none to a caller who may read only part of it.
func (c *Catalog) NamespaceProperties(ctx context.Context, levels []string) (map[string]string, error) {
	if err := c.allowIn(ctx, access.Browse, levels); err != nil {
		return nil, err
	}
	n, err := findNamespace(c.db.Read(ctx), levels)
	if c.allowIn(ctx, access.Read, levels) != nil {
		return nil, err
	}
	return n.properties, err
}

// A PropertyChange says what became of each key in an update.
type PropertyChange struct {
	Updated []string `json:"updated"`
	Removed []string `json:"removed"`
	Missing []string `json:"missing"`
}

// UpdateNamespace sets and removes properties of a namespace.
func (c *Catalog) UpdateNamespace(ctx context.Context, levels []string, set map[string]string, remove []string) (PropertyChange, error) {
	if err := cmp.Or(c.allowIn(ctx, access.Write, levels), c.allowPlace(ctx, set["location"])); err != nil {
		return PropertyChange{}, err
	}
	remove = slices.Compact(slices.Sorted(slices.Values(remove)))
	for _, key := range remove {
		if _, both := set[key]; both {
			return PropertyChange{}, ErrContradiction.Errorf("the property %q is both updated and removed", key)
		}
	}
	return once(ctx, c, func() (change PropertyChange, err error) {
		err = c.db.Update(ctx, func(tx *sqldb.Tx) error {
			n, err := findNamespace(tx, levels)
			if err != nil {
				return err
			}
			change = PropertyChange{Updated: append([]string{}, slices.Sorted(maps.Keys(set))...), Removed: []string{}, Missing: []string{}}
			properties := maps.Clone(n.properties)
			for _, key := range remove {
				if _, had := properties[key]; had {
					change.Removed = append(change.Removed, key)
				} else {
					change.Missing = append(change.Missing, key)
				}
				delete(properties, key)
			}
			maps.Copy(properties, set)
			if err := c.setProperties(tx, n, properties); err != nil {
				return err
			}
			c.remember(tx, outcome[PropertyChange]{Value: change})
			return nil
		})
		return change, err
	})
}

func (c *Catalog) setProperties(tx *sqldb.Tx, n namespace, properties map[string]string) error {
	if err := checkProperties(properties); err != nil {
		return err
	}
	tx.ExecOne(sqldb.ErrStale, `UPDATE namespace_meta SET properties = ?, version = version + 1
		WHERE namespace_id = ? AND version = ? AND name_key = ? AND deletion_id IS NULL`, sqldb.AsJSON(&properties), n.id, n.version, namespaceKey(n.levels))
	n.version++
	return c.recordNamespace(tx, n, history.Reconfigured(n.properties, properties)...)
}
