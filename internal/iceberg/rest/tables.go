package rest

import (
	"net/http"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/cache"
	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// tables serves either tables or views, which the protocol treats alike.
type tables struct {
	catalog *catalog.Catalog
	kind    metadata.Kind
	packed  *cache.Cache[[]byte]
}

func (t tables) path(r *http.Request) ledger.Path {
	return ledger.Path{Namespace: namespaceOf(r), Name: segment(r, string(t.kind), nameSegment)}
}

func (t tables) list(w http.ResponseWriter, r *http.Request) error {
	query, err := queryOf(r)
	if err != nil {
		return err
	}
	page, err := pageOf(query)
	if err != nil {
		return err
	}
	levels := namespaceOf(r)
	names, next, err := t.catalog.List(r.Context(), t.kind, levels, page)
	if err != nil {
		return err
	}
	paths := make([]ledger.Path, len(names))
	for i, name := range names {
		paths[i] = ledger.Path{Namespace: levels, Name: name}
	}
	return replyJSON(w, r, struct {
		Identifiers []ledger.Path   `json:"identifiers"`
		Next        ledger.Optional `json:"next-page-token"`
	}{paths, ledger.Optional(next)})
}

func (t tables) load(w http.ResponseWriter, r *http.Request) error {
	query, err := queryOf(r)
	if err != nil {
		return err
	}
	snapshots := strings.ToLower(query.Get("snapshots"))
	if snapshots != "" && snapshots != "all" && snapshots != "refs" {
		return problem.Invalid.Errorf("snapshots must be all or refs, not %.40q", snapshots)
	}
	table, err := t.catalog.Load(r.Context(), t.kind, t.path(r))
	if err != nil {
		return t.catalog.ExplainAbsence(r.Context(), t.kind, t.path(r), err)
	}
	return t.lend(w, r, t.path(r), table, snapshots == "refs")
}

func (t tables) exists(w http.ResponseWriter, r *http.Request) error {
	return noContent(w, t.catalog.Exists(r.Context(), t.kind, t.path(r)))
}

func (t tables) createTable(w http.ResponseWriter, r *http.Request) error {
	req, err := web.Decode[metadata.CreateTable](r)
	if err != nil {
		return err
	}
	web.About(r, ledger.Path{Namespace: namespaceOf(r), Name: req.Name})
	table, err := t.catalog.CreateTable(r.Context(), namespaceOf(r), req)
	if err != nil {
		return err
	}
	return t.lend(w, r, ledger.Path{Namespace: namespaceOf(r), Name: req.Name}, table, false)
}

func (t tables) createView(w http.ResponseWriter, r *http.Request) error {
	req, err := web.Decode[metadata.CreateView](r)
	if err != nil {
		return err
	}
	web.About(r, ledger.Path{Namespace: namespaceOf(r), Name: req.Name})
	view, err := t.catalog.CreateView(r.Context(), namespaceOf(r), req)
	if err != nil {
		return err
	}
	return t.reply(w, r, view)
}

func (t tables) register(w http.ResponseWriter, r *http.Request) error {
	req, err := decode[struct {
		Name         string `json:"name"`
		MetadataFile string `json:"metadata-location"`
		Overwrite    bool   `json:"overwrite"`
	}](r)
	if err != nil {
		return err
	}
	if req.MetadataFile == "" {
		return missing("metadata-location")
	}
	web.About(r, ledger.Path{Namespace: namespaceOf(r), Name: req.Name})
	table, err := t.catalog.Register(r.Context(), t.kind, ledger.Path{Namespace: namespaceOf(r), Name: req.Name}, req.MetadataFile, req.Overwrite)
	if err != nil {
		return err
	}
	return t.lend(w, r, ledger.Path{Namespace: namespaceOf(r), Name: req.Name}, table, false)
}

func (t tables) commit(w http.ResponseWriter, r *http.Request) error {
	change, err := web.Decode[metadata.Change](r)
	if err != nil {
		return err
	}
	p := t.path(r)
	// Only the names are compared: old PyIcebergs put their catalog's name before the namespace.
	if id := change.Identifier; id != nil && id.Name != p.Name {
		return problem.Invalid.Errorf("the commit is for %.300s, but was sent to %s", ledger.Path(*id).Dotted(), p.Dotted())
	}
	table, err := t.catalog.Commit(r.Context(), t.kind, catalog.Commit{Path: p, Change: change})
	if err != nil {
		return err
	}
	return t.reply(w, r, table)
}

func (t tables) commitAll(w http.ResponseWriter, r *http.Request) error {
	req, err := decode[struct {
		Changes []metadata.Change `json:"table-changes"`
	}](r)
	if err != nil {
		return err
	}
	if req.Changes == nil {
		return missing("table-changes")
	}
	commits := make([]catalog.Commit, len(req.Changes))
	for i, change := range req.Changes {
		commits[i].Change = change
		if commits[i].Path, err = required("identifier", (*ledger.Path)(change.Identifier)); err != nil {
			return err
		}
		web.About(r, commits[i].Path)
	}
	return noContent(w, t.catalog.CommitAll(r.Context(), commits))
}

func (t tables) rename(w http.ResponseWriter, r *http.Request) error {
	req, err := decode[struct {
		Source      *ledger.Path `json:"source"`
		Destination *ledger.Path `json:"destination"`
	}](r)
	if err != nil {
		return err
	}
	from, err := required("source", req.Source)
	if err != nil {
		return err
	}
	to, err := required("destination", req.Destination)
	if err != nil {
		return err
	}
	web.About(r, from)
	web.About(r, to)
	return noContent(w, t.catalog.Rename(r.Context(), t.kind, from, to))
}

func (t tables) drop(w http.ResponseWriter, r *http.Request) error {
	query, err := queryOf(r)
	if err != nil {
		return err
	}
	purge, err := flag("purgeRequested", query.Get("purgeRequested"))
	if err != nil {
		return err
	}
	id, err := t.catalog.Drop(r.Context(), t.kind, t.path(r), purge)
	tellDeletion(w, id, err)
	return noContent(w, err)
}

func (t tables) unregister(w http.ResponseWriter, r *http.Request) error {
	table, id, err := t.catalog.Unregister(r.Context(), t.path(r))
	if err != nil {
		return err
	}
	tellDeletion(w, id, nil)
	return t.reply(w, r, table)
}

// report accepts a client's metrics of a scan or a commit, and keeps none.
func (t tables) report(w http.ResponseWriter, r *http.Request) error {
	req, err := decode[struct {
		Type string `json:"report-type"`
	}](r)
	if err != nil {
		return err
	}
	if req.Type == "" {
		return missing("report-type")
	}
	return t.exists(w, r)
}
