package console

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

// A search is the query of the list's address. Its filters have the names that the API gives them.
type search url.Values

var (
	filterNames  = []string{"search", "exclude", "entity_type", "namespace", "deleted_by", "since", "until"}
	displayNames = []string{"show", "chart", "fold", "page_token", "newer"}
	// tracking matches the parameters that mail and chat programs add to a link.
	tracking = regexp.MustCompile(`^(utm_|mc_|_)|^(ref|source|\w+clid)$`)
)

// unknown returns the parameters that are neither a search's nor among also.
func (s search) unknown(also []string) []string {
	known := slices.Concat(filterNames, displayNames, also)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(name string) bool { return slices.Contains(known, name) || tracking.MatchString(name) })
}

// More counts the filters in use besides the words.
func (s search) More() int { return len(s.only(filterNames[1:])) }

// Get returns a parameter, without the spaces around it.
func (s search) Get(name string) string { return strings.TrimSpace(url.Values(s).Get(name)) }

func (s search) Narrowed() bool {
	return slices.ContainsFunc(filterNames, func(name string) bool { return s.Get(name) != "" })
}

// With returns the address of the list's first page, given the names and values of the parameters to change.
func (s search) With(changes ...string) string {
	q := s.only(append([]string{"show", "chart", "fold"}, filterNames...))
	for ; len(changes) > 1; changes = changes[2:] {
		if q.Del(changes[0]); changes[1] != "" {
			q.Set(changes[0], changes[1])
		}
	}
	return (&url.URL{Path: "/", RawQuery: q.Encode()}).String()
}

// Older returns the address of the next page. It carries the tokens of the pages before it, for [search.Newer].
func (s search) Older(token string) string {
	return s.With("page_token", token, "newer", strings.TrimSpace(s.Get("page_token")+" "+s.Get("newer")))
}

// Newer returns the address of the page before this one.
func (s search) Newer() string {
	token, rest, _ := strings.Cut(s.Get("newer"), " ")
	return s.With("page_token", token, "newer", rest)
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

// filter returns what a search picks.
func (c *console) filter(s search) (ledger.Filter, error) {
	q := s.only(filterNames)
	q["exclude"] = strings.Fields(s.Get("exclude"))
	return api.ReadFilter(c.Ledger, q)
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
