package catalog

import (
	"errors"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// namespaceTree and tableTree implement [ledger.Tree].
type (
	namespaceTree struct{ *Catalog }
	tableTree     struct{ *Catalog }
)

func (namespaceTree) NameScope() string { return NamespaceType }
func (tableTree) NameScope() string     { return tableScope }

func (namespaceTree) Container() bool { return true }
func (tableTree) Container() bool     { return false }

func (namespaceTree) Owner(sqldb.Reader, ledger.Record) (string, error) { return "", nil }

func (tableTree) Owner(r sqldb.Reader, record ledger.Record) (string, error) {
	return ownerOf(r, record.EntityID)
}

// lockParent locks the namespace into which req restores r.
func lockParent(tx *sqldb.Tx, r ledger.Record, req ledger.RestoreRequest) (namespace, error) {
	n, err := findParent(tx, r, req)
	if err == nil {
		n.lock(tx, sqldb.Shared)
	}
	return n, err
}

func findParent(reader sqldb.Reader, r ledger.Record, req ledger.RestoreRequest) (n namespace, err error) {
	switch {
	case len(req.Namespace) > 0:
		if n, err = findNamespace(reader, req.Namespace); errors.Is(err, ErrNoNamespace) {
			if !slices.Equal(req.Namespace, r.Namespace) {
				return n, problem.Conflict.Errorf("there is no namespace %s to restore into: create or restore it first", strings.Join(req.Namespace, "."))
			}
			n, err = namespaceByID(reader, string(r.ParentID))
		}
	case req.Namespace != nil || r.ParentID == "":
	default:
		n, err = namespaceByID(reader, string(r.ParentID))
	}
	if err == nil && n.deletionID != "" {
		err = problem.Conflict.Errorf("namespace %s is deleted: restore deletion %s first, or restore %s into another namespace",
			strings.Join(n.levels, "."), n.deletionID, r.Name)
	}
	return n, err
}

func (c tableTree) Reattach(tx *sqldb.Tx, r ledger.Record, req ledger.RestoreRequest) (ledger.Path, error) {
	t, err := tableByID(tx, r.EntityID) // before the lock, which then goes in one round trip with the writes
	if err != nil {
		return ledger.Path{}, err
	}
	n, err := lockParent(tx, r, req)
	if err != nil {
		return ledger.Path{}, err
	}
	if n.id == "" {
		return ledger.Path{}, problem.Invalid.Errorf("a %s must be restored into a namespace", r.EntityType)
	}
	p := ledger.Path{Namespace: n.levels, Name: req.Target(r).Name}
	if t.path = r.Path; n.id != string(r.ParentID) || tableKey(p) != tableKey(r.Path) {
		if t.floor, err = c.floorAfterMove(tx, &t, p); err != nil {
			return p, err
		}
		tx.ExecOne(sqldb.ErrStale, "UPDATE table_meta SET namespace_id = ?, name = ?, name_key = ?, retention_floor = ? WHERE table_id = ? AND deletion_id = ?",
			n.id, p.Name, tableKey(p), t.floor, r.EntityID, r.ID)
		if err := c.keepRuled(tx, &t, p, t.floor); err != nil {
			return p, err
		}
		c.index.Touch(tx, t.id) // Another rule may apply there.
	}
	// A client that asked the server to purge deletes nothing itself.
	if !r.PurgeRequested && c.ledger.Now().Sub(r.DeletedAt) < watchFor {
		c.Watch(tx, t.id)
	}
	t.path = p
	return p, c.record(tx, t, history.Restored(r, p))
}

func (c namespaceTree) Reattach(tx *sqldb.Tx, r ledger.Record, req ledger.RestoreRequest) (ledger.Path, error) {
	parent, err := lockParent(tx, r, req)
	if err != nil {
		return ledger.Path{}, err
	}
	p := ledger.Path{Namespace: append([]string{}, parent.levels...), Name: req.Target(r).Name}
	levels := p.Levels()
	tx.ExecOne(sqldb.ErrStale, "UPDATE namespace_meta SET parent_id = ?, name_key = ?, levels = ? WHERE namespace_id = ? AND deletion_id = ?",
		parent.id, namespaceKey(levels), sqldb.AsJSON(&levels), r.EntityID, r.ID)
	if err := checkLevels(levels); err != nil {
		return p, err
	}
	return p, c.recordNamespace(tx, namespace{id: r.EntityID, levels: levels, version: r.EntityVersion}, history.Restored(r, p))
}

const replaced = "replaced by a restore"

func (c tableTree) Displace(tx *sqldb.Tx, id string) (ledger.Record, error) {
	t, err := tableByID(tx, id)
	if err != nil {
		return ledger.Record{}, err
	}
	return c.dropRow(tx, &t, drop{displacedBy: replaced})
}

func (c namespaceTree) Displace(tx *sqldb.Tx, id string) (ledger.Record, error) {
	n, err := namespaceByID(tx, id)
	if err != nil {
		return ledger.Record{}, err
	}
	return c.dropNamespace(tx, n, ledger.Subject{Displaced: true, Reason: replaced})
}
