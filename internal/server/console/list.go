package console

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

type listView struct {
	Search search
	// Problem is what is wrong with the search.
	Problem string
	Pause   *ledger.Pause
	Notices []problem.Notice
	Roots   []catalog.Protection
	Charts  charts
	Types   []string
	Tab     tab
	Tabs    []countedTab
	Rows    []row
	Next    string
	// Selectable says that some row is, and Matches how many deletions the tab has on all its pages.
	Selectable bool
	Matches    int64
}

type countedTab struct {
	tab
	Count int64
}

type row struct {
	entry
	Selectable bool
}

func (c *console) list(w http.ResponseWriter, r *http.Request) (err error) {
	ctx := r.Context()
	v := listView{Search: search(r.URL.Query())}
	if id, pasted := ledger.ParseID(v.Search.Get("search")); pasted {
		if _, err := c.Ledger.Get(ctx, id); err == nil {
			http.Redirect(w, r, deletionURL(string(id)), http.StatusSeeOther)
			return nil
		}
	}
	v.Types = slices.DeleteFunc(c.Ledger.Types(), func(t string) bool { return !api.Visible(ctx, t) })
	if v.Pause, err = c.Ledger.Paused(ctx); err != nil {
		return err
	}
	v.Notices = c.Ledger.Problems(ctx)
	if v.Roots, err = c.Catalog.Protection(ctx); err != nil {
		return err
	}
	if v.Charts, err = c.charts(ctx, v.Search.Get("chart")); err != nil {
		return err
	}
	status := http.StatusOK
	if err := c.find(ctx, &v); errors.Is(err, problem.Invalid) {
		status, v.Problem = http.StatusBadRequest, err.Error()
	} else if err != nil {
		return err
	}
	return render(c, w, r, status, "list", v)
}

// find fills in what the search finds.
func (c *console) find(ctx context.Context, v *listView) error {
	f, err := c.filter(ctx, v.Search)
	if err != nil {
		return err
	}
	if v.Tab, err = v.Search.tab(); err != nil {
		return err
	}
	for _, t := range tabs {
		counted := countedTab{tab: t}
		if t.active() {
			if counted.Count, err = c.Ledger.Count(ctx, t.narrow(f)); err != nil {
				return err
			}
		}
		if v.Tabs = append(v.Tabs, counted); t == v.Tab {
			v.Matches = counted.Count
		}
	}
	f.Token = v.Search.Get("page_token")
	records, next, err := c.Ledger.List(ctx, v.Tab.narrow(f))
	for _, r := range records {
		selectable := c.may(ctx, "restore") && c.Ledger.MayRestore(ctx, r) == nil
		v.Rows, v.Selectable = append(v.Rows, row{c.entry(r), selectable}), v.Selectable || selectable
	}
	v.Next = next
	return err
}
