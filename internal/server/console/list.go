package console

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

const (
	// A page has so many lines, and reads at most maxFolded deletions to fill them.
	linesOnPage = 100
	maxFolded   = 5000
	// maxCounted bounds the count of a tab that grows for ever.
	maxCounted = 10_000
)

type listView struct {
	Search search
	// Problem is what is wrong with the search, and Ignored the parameters that are no part of one.
	Problem     string
	Ignored     []string
	Suggestions []ledger.Suggestion
	Pause       *pauseBanner
	MayPause    bool
	Notices     []problem.Notice
	Roots       []catalog.Protection
	Charts      charts
	Types       []string
	Tab         tab
	Tabs        []countedTab
	Rows        []row
	Next        string
	// Selectable says that some row is.
	Selectable bool
	// The page has the deletions from First to Last, of Matches. Uncounted says that there are more than that.
	First, Last, Matches int64
	Uncounted            bool
}

// TooMany reports whether the search finds more than the console restores.
func (v listView) TooMany() bool { return v.Matches > maxReviewed }

type countedTab struct {
	tab
	Count int64
}

type row struct {
	entry
	Selectable bool
	// Run is set where the line stands for several deletions, and Unfolded is then the address of their list.
	Run      *ledger.Run
	Unfolded string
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
	v.Types = c.Ledger.ReadableTypes(ctx)
	if v.Pause, err = c.paused(ctx); err != nil {
		return err
	}
	if c.seesStatus(ctx) {
		v.Notices = c.Ledger.Problems(ctx)
		if v.Roots, err = c.Catalog.Protection(ctx); err != nil {
			return err
		}
	}
	if v.Charts, err = c.charts(ctx, v.Search.Get("chart")); err != nil {
		return err
	}
	v.Ignored, v.MayPause = v.Search.unknown(nil), c.admits(ctx, apiPause)
	rememberList(w, r, v.Search)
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
	f, err := c.filter(v.Search)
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
	f = v.Tab.narrow(f)
	if err := c.fill(ctx, v, f); err != nil {
		return err
	}
	if len(v.Rows) == 0 {
		v.Suggestions, err = c.Ledger.Suggest(ctx, f)
		return err
	}
	if !v.Tab.active() {
		if v.Matches, err = c.Ledger.CountUpTo(ctx, f, maxCounted+1); err != nil {
			return err
		}
		v.Matches, v.Uncounted = min(v.Matches, maxCounted), v.Matches > maxCounted
	}
	var before int64
	if v.Search.Get("page_token") != "" {
		f.Since = v.Rows[0].DeletedAt.Add(time.Microsecond)
		before, err = c.Ledger.Count(ctx, f)
	}
	v.First, v.Last = before+1, before+v.Last
	return err
}

// fill adds the lines of a page, and counts their deletions in v.Last.
func (c *console) fill(ctx context.Context, v *listView, f ledger.Filter) error {
	var (
		records []ledger.Record
		runs    []ledger.Run
	)
	// Whoever searches wants to see each thing that is found.
	fold := v.Search.Get("fold") != "off" && f.Search == ""
	f.Token, f.Size = v.Search.Get("page_token"), linesOnPage
	for more := true; more; f.Size = ledger.MaxPageSize {
		page, next, err := c.Ledger.List(ctx, f)
		if err != nil {
			return err
		}
		records, runs, f.Token = append(records, page...), nil, next
		if fold {
			runs = ledger.Fold(records)
		}
		for i := 0; !fold && i < len(records); i++ {
			runs = append(runs, ledger.Run{Records: records[i : i+1]})
		}
		more = next != "" && len(runs) < linesOnPage && len(records) < maxFolded
	}
	for _, run := range runs[:min(len(runs), linesOnPage)] {
		line, oldest := row{entry: c.entry(run.Records[0])}, run.Records[len(run.Records)-1]
		if run.Pattern == "" {
			line.Selectable = c.Ledger.MayRestore(ctx, line.Record) == nil
		} else {
			line.Run, line.Size = &run, run.Size()
			line.Unfolded = v.Search.With("fold", "off", "since", oldest.DeletedAt.Format(time.RFC3339Nano), "until", line.DeletedAt.Format(time.RFC3339Nano))
		}
		v.Rows, v.Last = append(v.Rows, line), v.Last+int64(len(run.Records))
		v.Selectable = v.Selectable || line.Selectable || line.Run != nil && line.Retained() && c.may(ctx, "restore", line.entry)
	}
	if f.Token != "" || v.Last < int64(len(records)) {
		v.Next = string(records[v.Last-1].ID)
	}
	return nil
}
