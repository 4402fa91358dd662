package cli

import (
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// A filter picks deletions.
type filter struct {
	types, exclude                            []string
	namespace, name, search, by, since, until string
	set                                       *pflag.FlagSet
}

var filterFlags = []string{"type", "namespace", "name", "search", "exclude", "by", "since", "until"}

func (f *filter) flags(flags *pflag.FlagSet) {
	f.set = flags
	flags.StringSliceVar(&f.types, "type", nil, "only this entity `type`, such as table, view, namespace or mailbox")
	flags.StringVar(&f.namespace, "namespace", "", "only this `namespace` and what is in it; for mail, the user")
	flags.StringVar(&f.name, "name", "", "only this `name`")
	flags.StringVar(&f.search, "search", "", "only what has these `words`, in any case and order, in its full name, a mail's subject or sender, or at the start of its id")
	flags.StringArrayVar(&f.exclude, "exclude", nil, "not the names or full names that match this `pattern`, such as '*__dbt_*'; may be repeated")
	flags.StringVar(&f.by, "by", "", "only what this `actor` deleted; "+james.UserActor+" for mail deleted through James")
	flags.StringVar(&f.since, "since", "", "only since this `time`: 15m, 09:00, yesterday, 2026-03-01 or \"2026-03-01 14:30\"")
	flags.StringVar(&f.until, "until", "", "only until this `time`; a day is its start, or all of it if --since is the same day")
}

func (f *filter) given() bool { return slices.ContainsFunc(filterFlags, f.set.Changed) }

// refuseEmpty keeps a shell variable that was never set from widening a filter to everything.
func refuseEmpty(flags *pflag.FlagSet, names ...string) error {
	for _, name := range names {
		f := flags.Lookup(name)
		value := f.Value.String()
		if list, ok := f.Value.(pflag.SliceValue); ok {
			value = strings.Join(list.GetSlice(), "")
		}
		if f.Changed && strings.TrimSpace(value) == "" {
			return fmt.Errorf("--%s is empty: give it a value, or leave it out", name)
		}
	}
	return nil
}

func (f *filter) query() (url.Values, error) {
	if err := refuseEmpty(f.set, filterFlags...); err != nil {
		return nil, err
	}
	q := url.Values{"entity_type": f.types, "exclude": f.exclude}
	maps.DeleteFunc(q, func(_ string, values []string) bool { return len(values) == 0 })
	for key, value := range map[string]string{"namespace": f.namespace, "name": f.name, "search": f.search, "deleted_by": f.by} {
		if value != "" {
			q.Set(key, strings.TrimSpace(value))
		}
	}
	return q, setTimes(q, f.since, f.until)
}

// setTimes adds the bounds that a person typed, as [pastTime] does.
func setTimes(q url.Values, since, until string) error {
	from, to, err := timeparse.ParsePeriod(since, until, time.Now())
	if err != nil {
		return fmt.Errorf("--%w", err)
	}
	set := func(key, typed string, t time.Time) {
		if timeparse.IsRelative(typed) || strings.EqualFold(strings.TrimSpace(typed), "now") {
			q.Set(key, typed)
		} else if !t.IsZero() {
			q.Set(key, t.UTC().Format(time.RFC3339Nano))
		}
	}
	set("since", since, from)
	set("until", until, to)
	return nil
}

// pastTime returns a flag's time as the server takes it. A date or a time of day is
// in the person's zone, and a duration is left for the server to measure by its own clock.
func pastTime(flag, typed string) (string, error) {
	if typed == "" || timeparse.IsRelative(typed) {
		return typed, nil
	}
	t, err := timeparse.ParsePast(typed, time.Now())
	if err != nil {
		return "", fmt.Errorf("--%s: %w", flag, err)
	}
	return t.UTC().Format(time.RFC3339Nano), nil
}

// deletions returns what q picks, newest first: at most limit, or all if that is 0.
func (c *client) deletions(q url.Values, limit int) (all api.Deletions, err error) {
	all.Deletions = []ledger.Record{}
	for {
		size := ledger.MaxPageSize
		if limit > 0 {
			size = min(size, limit-len(all.Deletions))
		}
		q.Set("page_size", strconv.Itoa(size))
		page, err := get[api.Deletions](c, "/api/v1/deletions?"+q.Encode())
		all.Deletions, all.NextPageToken, all.Suggestions = append(all.Deletions, page.Deletions...), page.NextPageToken, page.Suggestions
		if err != nil || page.NextPageToken == "" || len(all.Deletions) == limit {
			return all, err
		}
		q.Set("page_token", string(page.NextPageToken))
	}
}

func unfolded(records []ledger.Record) (runs []ledger.Run) {
	for i := range records {
		runs = append(runs, ledger.Run{Records: records[i : i+1]})
	}
	return runs
}

func printRuns(w io.Writer, runs []ledger.Run) {
	if len(runs) == 0 {
		say(w, "No deletions.")
		return
	}
	g := newGrid(w)
	defer g.flush()
	heads := []string{"ID", "TYPE", "NAME", "STATE", "DELETED", "BY", "PURGE"}
	sized := slices.ContainsFunc(runs, func(run ledger.Run) bool { return run.Size() != ledger.Size{} })
	if sized {
		heads = append(heads, "ROWS", "BYTES")
	}
	if slices.ContainsFunc(runs, func(run ledger.Run) bool { return run.Records[0].Summary != nil }) {
		heads = append(heads, "RECEIVED", "SIZE", "FROM", "SUBJECT")
	}
	g.row(heads...)
	for _, run := range runs {
		r, name := run.Records[0], nameOf(run.Records[0])
		if now := restoredPath(r); now != name {
			name += " as " + now
		}
		cells := []string{string(r.ID), r.EntityType, name, stateOf(r), timestamp(r.DeletedAt), r.DeletedBy, deadlineOf(r)}
		if run.Pattern != "" {
			cells[0], cells[1], cells[2], r.Summary = "("+ledger.Counted(len(run.Records), "deletion")+")", "", "like "+run.Pattern, nil
		}
		if sized {
			cells = append(cells, run.Size().RowsText(), run.Size().BytesText())
		}
		g.row(append(cells, summaryCells(r)...)[:len(heads)]...)
	}
}

// summaryCells returns what a person knows deleted mail by.
func summaryCells(r ledger.Record) []string {
	s, _ := james.SummaryOf(r)
	if s.Date.IsZero() {
		return []string{"", "", "", s.Title()}
	}
	return []string{timestamp(s.Date), size(s.Size), s.From, s.Title()}
}

func nameOf(r ledger.Record) string {
	if r.Erased && r.Name == "" {
		return "(erased)"
	}
	return r.Dotted()
}

func stateOf(r ledger.Record) string {
	switch {
	case r.Pending != "":
		return fmt.Sprintf("%s (%s pending)", r.State, strings.ToLower(string(r.Pending)))
	case r.CleanupStatus == ledger.CleanupFailed:
		return string(r.State) + " (failed)"
	}
	return string(r.State)
}

func deadlineOf(r ledger.Record) string {
	switch {
	case r.State != ledger.Deleted:
		return ""
	case r.Covered():
		return "held"
	case time.Until(r.RetentionExpiresAt) <= 0:
		return "due"
	}
	return relative(r.RetentionExpiresAt)
}
