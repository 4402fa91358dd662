package cli

import (
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// A filter picks deletions.
type filter struct {
	types                                     []string
	namespace, name, search, by, since, until string
	set                                       *pflag.FlagSet
}

var filterFlags = []string{"type", "namespace", "name", "search", "by", "since", "until"}

func (f *filter) flags(flags *pflag.FlagSet) {
	f.set = flags
	flags.StringSliceVar(&f.types, "type", nil, "only this entity `type`, such as table, view, namespace or mailbox")
	flags.StringVar(&f.namespace, "namespace", "", "only this `namespace` and what is in it; for mail, the user")
	flags.StringVar(&f.name, "name", "", "only this `name`")
	flags.StringVar(&f.search, "search", "", "only what has this `text` in its name or, for mail, in a subject or a sender, in any case")
	flags.StringVar(&f.by, "by", "", "only what this `actor` deleted; "+james.UserActor+" for mail deleted through James")
	flags.StringVar(&f.since, "since", "", "only since this `time`: 15m, 2026-03-01 or \"2026-03-01 14:30\"")
	flags.StringVar(&f.until, "until", "", "only until this `time`")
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
	q := url.Values{"entity_type": f.types}
	for key, value := range map[string]string{"namespace": f.namespace, "name": f.name, "search": f.search, "deleted_by": f.by} {
		if value != "" {
			q.Set(key, strings.TrimSpace(value))
		}
	}
	return q, setTimes(q, f.since, f.until)
}

// setTimes adds the bounds that a person typed.
func setTimes(q url.Values, since, until string) error {
	for key, typed := range map[string]string{"since": since, "until": until} {
		t, err := pastTime(key, typed)
		if err != nil {
			return err
		}
		if t != "" {
			q.Set(key, t)
		}
	}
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
		all.Deletions, all.NextPageToken = append(all.Deletions, page.Deletions...), page.NextPageToken
		if err != nil || page.NextPageToken == "" || len(all.Deletions) == limit {
			return all, err
		}
		q.Set("page_token", string(page.NextPageToken))
	}
}

func listCommand() *cobra.Command {
	var (
		f      filter
		states []string
		limit  uint
		quiet  bool
	)
	cmd := remote(&cobra.Command{Use: "list", Short: "List deletions, newest first", Args: cobra.NoArgs}, func(c *client, _ []string) error {
		q, err := f.query()
		if err != nil {
			return err
		}
		q["state"] = states
		all, err := c.deletions(q, int(limit))
		if err != nil {
			return err
		}
		return emit(c, all, func(w io.Writer, all api.Deletions) {
			if quiet {
				for _, r := range all.Deletions {
					say(w, "%s", r.ID)
				}
				return
			}
			printRecords(w, all.Deletions)
			if all.NextPageToken != "" {
				say(w, "There are more: use a filter, or --limit 0.")
			}
		})
	})
	f.flags(cmd.Flags())
	cmd.Flags().StringSliceVar(&states, "state", nil, "only these states: `deleted|purging|restored|purged`")
	cmd.Flags().UintVar(&limit, "limit", 100, "list at most this `number`; 0 lists all")
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only the ids")
	return cmd
}

func printRecords(w io.Writer, records []ledger.Record) {
	if len(records) == 0 {
		say(w, "No deletions.")
		return
	}
	g := newGrid(w)
	defer g.flush()
	heads := []string{"ID", "TYPE", "NAME", "STATE", "DELETED", "BY", "PURGE"}
	if slices.ContainsFunc(records, func(r ledger.Record) bool { return r.Summary != nil }) {
		heads = append(heads, "RECEIVED", "SIZE", "FROM", "SUBJECT")
	}
	g.row(heads...)
	for _, r := range records {
		cells := []string{string(r.ID), r.EntityType, nameOf(r), stateOf(r), relative(r.DeletedAt), r.DeletedBy, deadlineOf(r)}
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
