package catalog

import (
	"context"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// History returns the record of the catalog's changes.
func (c *Catalog) History() *history.Log { return c.history }

// Warehouse returns where the catalog's files are.
func (c *Catalog) Warehouse() *storage.Warehouse { return c.files }

func (t *row) subject() history.Subject {
	return history.Subject{EntityType: string(t.kind), EntityID: t.id, Version: t.version, Path: t.path}
}

func (n *namespace) subject() history.Subject {
	return history.Subject{EntityType: NamespaceType, EntityID: n.id, Version: n.version, Path: pathOf(n.levels)}
}

// record writes the history of changes that leave a table as t. They can be undone for as long as its drop could.
func (c *Catalog) record(tx *sqldb.Tx, t row, accounts ...history.Account) error {
	terms, err := c.terms(tx, &t)
	if err != nil {
		return err
	}
	for i := range accounts {
		if accounts[i].ExpiredBytes > 0 && (terms.Settings[SafetyCopies] != On || !storage.Location(accounts[i].MetadataFile).IsLocal()) {
			accounts[i].ExpiredBytes = 0
		}
	}
	return c.history.Record(tx, t.subject(), history.Terms{
		Window: max(time.Duration(terms.Retention), t.floor),
		Tags:   func() ([]string, error) { return tagsOf(tx, t.id) },
	}, accounts...)
}

// recordNamespace is [Catalog.record] for a namespace.
func (c *Catalog) recordNamespace(tx *sqldb.Tx, n namespace, accounts ...history.Account) error {
	p, err := c.ledger.Policy(tx)
	if err != nil {
		return err
	}
	s := n.subject()
	return c.history.Record(tx, s, history.Terms{Window: time.Duration(c.ledger.Terms(p, NamespaceType, s.Path).Retention)}, accounts...)
}

func tagsOf(r sqldb.Reader, tableID string) ([]string, error) {
	tags, err := sqldb.Values[string](r, "SELECT tag FROM table_tag WHERE table_id = ?", tableID)
	slices.Sort(tags)
	return tags, err
}

// A State is a table, a view or a namespace as the catalog has it, live or dropped.
type State struct {
	history.Subject
	DeletionID ledger.ID
	// MetadataFile and Labels are those of a table or a view, and Properties those of a namespace.
	MetadataFile string
	Labels       history.Labels
	Properties   map[string]string

	row row
}

// States returns some entities by their ids, without those that have been purged.
func (c *Catalog) States(ctx context.Context, ids []string) (map[string]State, error) {
	r, all := c.db.Read(ctx), map[string]State{}
	for some := range slices.Chunk(ids, 200) {
		in, args := " IN ("+sqldb.Params(len(some))+")", sqldb.Args(some)
		tables, err := sqldb.All(r, func(s *State) []any {
			return append(s.row.fields(), sqldb.AsJSON(&s.row.path.Namespace), &s.DeletionID, &s.Labels.Owner)
		}, "SELECT "+tableColumns+`, s.levels, t.deletion_id, o.owner FROM table_meta t JOIN namespace_meta s ON s.namespace_id = t.namespace_id
			LEFT JOIN table_owner o ON o.table_id = t.table_id WHERE t.table_id`+in, args...)
		if err != nil {
			return nil, err
		}
		tagged, err := sqldb.All(r, func(pair *[2]string) []any { return []any{&pair[0], &pair[1]} }, "SELECT table_id, tag FROM table_tag WHERE table_id"+in, args...)
		if err != nil {
			return nil, err
		}
		tags := map[string][]string{}
		for _, pair := range tagged {
			tags[pair[0]] = append(tags[pair[0]], pair[1])
		}
		for _, s := range tables {
			s.Subject, s.MetadataFile, s.Labels.Tags = s.row.subject(), s.row.MetadataFile, slices.Sorted(slices.Values(tags[s.row.id]))
			all[s.EntityID] = s
		}
		namespaces, err := sqldb.All(r, (*namespace).fields, "SELECT "+namespaceColumns+" FROM namespace_meta s WHERE s.namespace_id"+in, args...)
		if err != nil {
			return nil, err
		}
		for _, n := range namespaces {
			all[n.id] = State{Subject: n.subject(), DeletionID: n.deletionID, Properties: n.properties}
		}
	}
	return all, nil
}

// Holder returns the id of the live namespace, or else table or view, that has a name. It is empty if none has.
func (c *Catalog) Holder(ctx context.Context, isNamespace bool, p ledger.Path) (string, error) {
	key := tableKey(p)
	if isNamespace {
		key = namespaceKey(p.Levels())
	}
	h, _, err := ledger.HolderOf(c.db.Read(ctx), key)
	if h.DeletionID != "" {
		return "", err
	}
	return h.EntityID, err
}

// Document returns one of the metadata files that a table or a view has had, also if a client has deleted it.
func (c *Catalog) Document(ctx context.Context, s State, file string) (*metadata.Document, error) {
	if doc, ok := c.documents.Get(s.EntityID, file); ok {
		return doc, nil
	}
	return readDocument(ctx, c.files.Recovering(c.Recovery(s.EntityID, true)), s.row.kind, file)
}

// Changes is [history.Log.List], and also finds a live table whose naming the history does not have.
func (c *Catalog) Changes(ctx context.Context, f history.Filter) ([]history.Change, string, error) {
	if f.Name != "" && len(f.Namespace) > 0 {
		p := ledger.Path{Namespace: f.Namespace, Name: f.Name}
		if err := c.allow(ctx, access.Read, p); err != nil {
			return nil, "", err
		}
		id, err := c.Holder(ctx, false, p)
		if err != nil {
			return nil, "", err
		}
		if id != "" {
			f.EntityIDs = []string{id}
		}
	}
	return c.history.List(ctx, f)
}
