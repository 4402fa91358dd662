package console

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// A search is the query of the list's address. Its filters have the names that the API gives them.
type search url.Values

var (
	filterNames  = []string{"search", "entity_type", "namespace", "deleted_by", "since", "until"}
	displayNames = []string{"show", "chart", "page_token"}
)

// Get returns a parameter, without the spaces around it.
func (s search) Get(name string) string { return strings.TrimSpace(url.Values(s).Get(name)) }

func (s search) Narrowed() bool {
	return slices.ContainsFunc(filterNames, func(name string) bool { return s.Get(name) != "" })
}

// With returns the address of the list's first page, with one parameter changed.
func (s search) With(name, value string) string {
	q := s.only(append([]string{"show", "chart"}, filterNames...))
	if q.Del(name); value != "" {
		q.Set(name, value)
	}
	return (&url.URL{Path: "/", RawQuery: q.Encode()}).String()
}

// RestoreURL returns where to restore all that the search finds.
func (s search) RestoreURL() string {
	q := s.only(filterNames)
	q.Set("all", "true")
	return "/console/restore?" + q.Encode()
}

func (s search) only(names []string) url.Values {
	q := url.Values{}
	for _, name := range names {
		if value := s.Get(name); value != "" {
			q.Set(name, value)
		}
	}
	return q
}

// filter returns what a search picks of the deletions that the caller may see.
func (c *console) filter(ctx context.Context, s search) (f ledger.Filter, err error) {
	// A misspelled filter must not pick everything.
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if !slices.Contains(filterNames, name) && !slices.Contains(displayNames, name) {
			return f, problem.Invalid.Errorf("there is no filter %.100q", name)
		}
	}
	f = ledger.Filter{
		EntityTypes: api.VisibleTypes(ctx, strings.Fields(strings.ToLower(s.Get("entity_type")))),
		Search:      s.Get("search"), Namespace: s.Get("namespace"), DeletedBy: s.Get("deleted_by"), Typed: true,
	}
	if text := s.Get("since"); text != "" {
		f.Since, err = timeparse.ParsePast(text, c.Ledger.Now())
	}
	if text := s.Get("until"); text != "" && err == nil {
		f.Until, err = timeparse.ParsePast(text, c.Ledger.Now())
	}
	return f, err
}

// A tab shows the deletions that are in one condition.
type tab struct {
	Key, Label, Empty string
	state             ledger.State
	held, failed      bool
}

var tabs = []tab{
	{Key: "", Label: "Retained", state: ledger.Deleted, Empty: "Whatever is dropped or deleted waits here until its deadline."},
	{Key: "held", Label: "On hold", held: true, Empty: "A hold keeps a deletion past its deadline."},
	{Key: "purging", Label: "Purging", state: ledger.Purging, Empty: "No purge is running."},
	{Key: "failed", Label: "Failed", failed: true, Empty: "No purge is waiting for a retry."},
	{Key: "restored", Label: "Restored", state: ledger.Restored, Empty: "Nothing has been restored yet."},
	{Key: "purged", Label: "Purged", state: ledger.Purged, Empty: "Nothing has been purged yet."},
	{Key: "all", Label: "All", Empty: "Nothing has been deleted yet."},
}

func (s search) tab() (tab, error) {
	i := slices.IndexFunc(tabs, func(t tab) bool { return strings.EqualFold(t.Key, s.Get("show")) })
	if i < 0 {
		return tab{}, problem.Invalid.Errorf("there is no list of %.100q deletions", s.Get("show"))
	}
	return tabs[i], nil
}

func (t tab) narrow(f ledger.Filter) ledger.Filter {
	if f.Held, f.Failed = t.held, t.failed; t.state != "" {
		f.States = []ledger.State{t.state}
	}
	return f
}

// active reports whether the tab has only active deletions. The others grow for ever, and are not counted.
func (t tab) active() bool { return t.held || t.failed || t.state.Active() }
