package console

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

const (
	apiChanges = "GET /api/v1/changes"
	apiRewind  = "POST /api/v1/rewind"
	// A page lists at most so many names of each sort, and so many changes.
	namesOnPage   = 500
	changesOnPage = 50
)

func (c *console) catalogRoutes() []web.Route {
	return []web.Route{
		c.like(apiChanges, "GET /console/catalog", c.browse),
		c.like(apiRewind, "GET /console/rewind", c.planRewind),
		c.like(apiRewind, "POST /console/rewind", c.rewind),
	}
}

// A spot is a table, a view, a namespace if it has no name, or else the top of the catalog.
type spot ledger.Path

func spotIn(form url.Values) (s spot, err error) {
	if typed := form.Get("namespace"); typed != "" {
		s.Namespace, err = ledger.ParseLevels(typed)
	}
	if s.Name = form.Get("name"); err == nil && s.Name != "" && len(s.Namespace) == 0 {
		err = problem.Invalid.Errorf("a table needs a namespace")
	}
	return s, err
}

func spotOf(s history.Subject) spot {
	if s.EntityType == catalog.NamespaceType {
		return spot{Namespace: s.Levels()}
	}
	if s.EntityType == history.GrantType { // whose name is a pattern
		return spot{Namespace: s.Namespace}
	}
	return spot(s.Path)
}

// Levels returns the namespace as a form gives it.
func (s spot) Levels() string { return ledger.FormatLevels(s.Namespace) }

// URL returns the address of a page about s, given further keys and values in turn.
func (s spot) URL(page string, more ...string) string {
	q := url.Values{}
	for pairs := append([]string{"namespace", s.Levels(), "name", s.Name}, more...); len(pairs) > 1; pairs = pairs[2:] {
		if pairs[1] != "" {
			q.Set(pairs[0], pairs[1])
		}
	}
	return strings.TrimSuffix("/console/"+page+"?"+q.Encode(), "?")
}

func (s spot) all() []string {
	if s.Name == "" {
		return s.Namespace
	}
	return ledger.Path(s).Levels()
}

// Prefix and Label are the two parts of a name, as for an [entry].
func (s spot) Prefix() string {
	if all := s.all(); len(all) > 1 {
		return plain(strings.Join(all[:len(all)-1], ".")) + "."
	}
	return ""
}

func (s spot) Label() string {
	if all := s.all(); len(all) > 0 {
		return plain(all[len(all)-1])
	}
	return "Catalog"
}

// Above returns what encloses s, from the top down.
func (s spot) Above() (above []spot) {
	for depth := range s.all() {
		above = append(above, spot{Namespace: s.Namespace[:depth]})
	}
	return above
}

type browseView struct {
	spot
	// Entry is nil unless it is a live table or view. Gone says that nothing live has the name.
	Entry     *catalog.Entry
	Gone      bool
	Groups    []nameGroup
	Changes   []timelineItem
	Older     string
	Only      string
	Chart     *rowChart
	MayRewind bool
}

// A nameGroup is the namespaces, the tables or the views in a namespace.
type nameGroup struct {
	Title string
	Spots []spot
	More  string
}

func (c *console) browse(w http.ResponseWriter, r *http.Request) error {
	ctx, q := r.Context(), r.URL.Query()
	s, err := spotIn(q)
	if err != nil {
		return err
	}
	v := browseView{spot: s, Only: q.Get("only"), MayRewind: c.Ledger.Caller(ctx).May(access.Write, access.Table(s.Namespace, s.Name))}
	if s.Name == "" {
		v.Groups, err = c.names(ctx, s, q)
	} else if entry, failure := c.Catalog.Entry(ctx, ledger.Path(s)); failure == nil {
		v.Entry = &entry
	} else {
		err = failure
	}
	if v.Gone = errors.Is(err, problem.NotFound); err != nil && !v.Gone {
		return err
	}
	f := history.Filter{Namespace: s.Namespace, Name: s.Name, Destructive: v.Only != "", Page: ledger.Page{Token: q.Get("older"), Size: changesOnPage}}
	changes, older, failure := c.Catalog.Changes(ctx, f)
	switch {
	case failure != nil:
		return failure
	case v.Gone && len(changes) == 0 && v.Only == "":
		return err
	}
	if v.Changes, err = c.timeline(ctx, s, changes, f.Token == "" && !f.Destructive); err != nil {
		return err
	}
	if v.Older = older; s.Name != "" && !f.Destructive {
		v.Chart = drawRows(changes)
	}
	return render(c, w, r, http.StatusOK, "catalog", v)
}

func (c *console) names(ctx context.Context, s spot, q url.Values) (groups []nameGroup, err error) {
	add := func(title string, spots []spot, next string) {
		g := nameGroup{Title: title, Spots: spots}
		if next != "" {
			g.More = s.URL("catalog", strings.ToLower(title), next)
		}
		slices.SortFunc(spots, func(a, b spot) int { return strings.Compare(a.Label(), b.Label()) })
		if len(spots) > 0 {
			groups = append(groups, g)
		}
	}
	nested, next, err := c.Catalog.ListNamespaces(ctx, s.Namespace, catalog.Page{Token: q.Get("namespaces"), Size: namesOnPage})
	var spots []spot
	for _, levels := range nested {
		spots = append(spots, spot{Namespace: levels})
	}
	if add("Namespaces", spots, next); err != nil || len(s.Namespace) == 0 {
		return groups, err
	}
	for _, title := range []string{"Tables", "Views"} {
		key := strings.ToLower(title)
		names, next, err := c.Catalog.List(ctx, metadata.Kind(strings.TrimSuffix(key, "s")), s.Namespace, catalog.Page{Token: q.Get(key), Size: namesOnPage})
		if err != nil {
			return nil, err
		}
		spots = nil
		for _, name := range names {
			spots = append(spots, spot{s.Namespace, name})
		}
		add(title, spots, next)
	}
	return groups, nil
}
