package cli

import (
	"errors"
	"io"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

func historyCommand() *cobra.Command {
	var (
		namespace, by, since, until string
		operations                  []string
		destructive                 bool
		limit                       uint
	)
	cmd := &cobra.Command{
		Use: "history [TABLE]", Short: "List who changed tables, views and namespaces, newest first", Args: cobra.MaximumNArgs(1),
		Example: "  reprieve history sales.orders\n  reprieve history --namespace sales --since 09:00 --destructive",
	}
	remote(cmd, func(c *client, args []string) error {
		if err := refuseEmpty(cmd.Flags(), "namespace", "by", "since", "until", "operation"); err != nil {
			return err
		}
		q := url.Values{"namespace": {namespace}, "actor": {strings.TrimSpace(by)}, "operation": operations, "destructive": {strconv.FormatBool(destructive)}}
		if len(args) > 0 {
			p, err := tableOrNamespace(cmd, args, namespace)
			if err != nil {
				return err
			}
			q.Set("namespace", ledger.FormatLevels(p.Namespace))
			q.Set("name", p.Name)
		}
		if err := setTimes(q, since, until); err != nil {
			return err
		}
		all, err := c.changes(q, int(limit))
		if err != nil {
			return err
		}
		return emit(c, all, printChanges)
	})
	f := cmd.Flags()
	f.StringVar(&namespace, "namespace", "", "only this `namespace` and what is in it")
	f.StringVar(&by, "by", "", "only what this `actor` did")
	f.StringVar(&since, "since", "", "only since this `time`: 15m, 09:00, \"yesterday 17:00\" or \"2026-03-01 14:30\"")
	f.StringVar(&until, "until", "", "only until this `time`")
	f.BoolVar(&destructive, "destructive", false, "only changes that took something away, such as rows, columns, snapshots or a whole table")
	f.StringSliceVar(&operations, "operation", nil, "only this `operation`, such as commit, replace, rename, drop or rewind")
	f.UintVar(&limit, "limit", 100, "list at most this `number`; 0 lists all")
	return cmd
}

// tableOrNamespace reads a command's TABLE, or else its --namespace, which gives a path with no name.
func tableOrNamespace(cmd *cobra.Command, args []string, namespace string) (ledger.Path, error) {
	typed := namespace != "" && cmd.Flags().Lookup("namespace").Annotations[fromVariable] == nil
	switch {
	case len(args) > 0 && typed:
		return ledger.Path{}, errors.New("give either a table, as NAMESPACE.TABLE, or --namespace")
	case len(args) > 0:
		return parseTable(args[0])
	case !typed: // a variable that is set for other commands must not widen a rewind to a whole namespace
		return ledger.Path{}, errors.New("give a table, as NAMESPACE.TABLE, or --namespace")
	}
	levels, err := ledger.ParseLevels(namespace)
	return ledger.Path{Namespace: levels}, err
}

// changes returns what q picks, newest first: at most limit, or all if that is 0.
func (c *client) changes(q url.Values, limit int) (all api.Changes, err error) {
	all.Changes = []history.Change{}
	for {
		size := ledger.MaxPageSize
		if limit > 0 {
			size = min(size, limit-len(all.Changes))
		}
		q.Set("page_size", strconv.Itoa(size))
		page, err := get[api.Changes](c, "/api/v1/changes?"+q.Encode())
		all.Changes, all.NextPageToken = append(all.Changes, page.Changes...), page.NextPageToken
		if err != nil || page.NextPageToken == "" || len(all.Changes) == limit {
			return all, err
		}
		q.Set("page_token", string(page.NextPageToken))
	}
}

func printChanges(w io.Writer, all api.Changes) {
	if len(all.Changes) == 0 {
		say(w, "No changes. Names and actors are case-sensitive.")
		return
	}
	g := newGrid(w)
	g.row("CHANGE", "TIME", "BY", "NAME", "WHAT")
	for _, c := range all.Changes {
		name, what := c.Dotted(), c.Summary
		if c.EntityType != "table" {
			name += " (" + c.EntityType + ")"
		}
		if rows := history.Rows(c.RowsBefore, c.RowsAfter); c.MetadataFile == "" && strings.Contains(rows, "→") {
			what += ": " + rows + " rows"
		}
		g.row(c.ID, timestamp(c.At), c.Actor, name, what)
	}
	g.flush()
	if all.NextPageToken != "" {
		say(w, "There are more: use a filter, or --limit 0.")
	}
}
