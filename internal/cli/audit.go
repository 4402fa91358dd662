package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

func auditCommand() *cobra.Command {
	var (
		types, events    []string
		by, since, until string
	)
	cmd := &cobra.Command{
		Use: "audit [ID]", Short: "Print the audit trail, oldest first; with --json, as JSON Lines", Args: cobra.MaximumNArgs(1),
		Example: "  reprieve audit --by etl --since 1d\n  reprieve audit --since 2026-03-01 --until 2026-04-01 --json > march.jsonl",
	}
	remote(cmd, func(c *client, args []string) error {
		if err := refuseEmpty(cmd.Flags(), "type", "event", "by", "since", "until"); err != nil {
			return err
		}
		q := url.Values{"entity_type": types, "event_type": events, "actor": {strings.TrimSpace(by)}, "page_size": {strconv.Itoa(ledger.MaxPageSize)}}
		if len(args) > 0 {
			if strings.TrimSpace(args[0]) == "" {
				return errors.New("the deletion id is empty")
			}
			q.Set("deletion_id", args[0])
		}
		if err := setTimes(q, since, until); err != nil {
			return err
		}
		return c.printEvents(q)
	})
	f := cmd.Flags()
	f.StringSliceVar(&events, "event", nil, "only this `event`, such as deleted, restored, held or purged")
	f.StringSliceVar(&types, "type", nil, "only this entity `type`, such as table, view, namespace or mailbox")
	f.StringVar(&by, "by", "", "only what this `actor` did")
	f.StringVar(&since, "since", "", "only since this `time`: 15m, 2026-03-01 or \"2026-03-01 14:30\"")
	f.StringVar(&until, "until", "", "only until this `time`")
	return cmd
}

// printEvents holds one page at a time, however long the trail is.
func (c *client) printEvents(q url.Values) error {
	out := bufio.NewWriter(c.out) // which keeps its first error, so that a full disk does not pass for a short trail
	lines, g := json.NewEncoder(out), newGrid(out)
	lines.SetEscapeHTML(false)
	for first := true; ; first = false {
		page, err := get[api.Audit](c, "/api/v1/events?"+q.Encode())
		switch {
		case err != nil:
			return err
		case c.json || !first:
		case len(page.Events) == 0:
			say(out, "No events.")
		default:
			g.row("TIME", "EVENT", "TYPE", "NAME", "DELETION", "BY", "REQUEST", "REASON")
		}
		for _, e := range page.Events {
			if !c.json {
				g.row(timestamp(e.OccurredAt), string(e.Type), e.EntityType, ledger.Path{Namespace: e.Namespace, Name: e.Name}.Dotted(),
					string(e.DeletionID), e.Actor, string(e.RequestID), string(e.Reason))
			} else if err := lines.Encode(e); err != nil {
				return err
			}
		}
		g.flush()
		if err := out.Flush(); err != nil || page.NextPageToken == "" {
			return err
		}
		q.Set("page_token", string(page.NextPageToken))
	}
}
