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

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

// A story is all that is known of a deletion.
type story struct {
	api.Deletion
	// Recoverability is absent unless the deletion is DELETED, and the server could check its data.
	Recoverability *ledger.Recoverability `json:"recoverability,omitempty"`
	Events         []ledger.Event         `json:"events"`

	namesakes []ledger.Record // the newest deletions of the same name
	verifyErr error           // why the server could not check the data
}

func showCommand() *cobra.Command {
	return remote(&cobra.Command{Use: "show ID", Short: "Show a deletion: what it holds, its history, and what its purge removed and kept", Args: cobra.ExactArgs(1)},
		func(c *client, args []string) (err error) {
			var s story
			route := deletionRoute(args[0])
			if s.Deletion, err = get[api.Deletion](c, route); err != nil {
				return err
			}
			trail, err := get[api.Events](c, route+"/events")
			if err != nil {
				return err
			}
			if s.Events = trail.Events; s.State == ledger.Deleted {
				s.Recoverability, s.verifyErr = get[*ledger.Recoverability](c, route+"/recoverability")
			}
			if !c.json && s.Name != "" && len(s.Namespace) > 0 {
				q := url.Values{"name": {s.Name}, "namespace": {ledger.FormatLevels(s.Namespace)}, "entity_type": catalog.Rivals(s.EntityType)}
				found, _ := c.deletions(q, 10) // the rest is worth showing without them
				s.namesakes = slices.DeleteFunc(found.Deletions, func(r ledger.Record) bool { return !slices.Equal(r.Levels(), s.Levels()) })
			}
			return emit(c, s, printStory)
		})
}

func printStory(w io.Writer, s story) {
	g := newGrid(w)
	g.row("Deletion", string(s.ID))
	g.row("Of", s.EntityType+" "+nameOf(s.Record))
	g.row("State", stateOf(s.Record))
	g.row("Deleted", moment(s.DeletedAt)+" by "+s.DeletedBy)
	g.field("Size", s.SizeText())
	g.field("Request id", s.RequestID)
	g.field("Correlation id", string(s.CorrelationID))
	if s.State == ledger.Deleted {
		g.row("Deadline", moment(s.RetentionExpiresAt))
		g.field("Held", string(s.HoldReason))
		if s.HeldBy != nil {
			g.row("Held", "under "+s.HeldBy.String())
		}
		g.row("Recoverable", s.verdict())
	}
	if s.Contents != nil {
		g.row("Files", map[bool]string{true: "to be removed by the purge", false: "to be kept by the purge"}[s.PurgeData])
	}
	if s.ActiveNameKey != "" {
		g.row("Name", "reserved")
	}
	if refused := s.Refusals; refused.Count > 0 {
		g.row("Refused", fmt.Sprintf("%s to take its name, the last by %s at %s", ledger.Counted(refused.Count, "attempt"), refused.LastBy, timestamp(refused.LastAt)))
	}
	for _, r := range s.namesakes {
		if r.ID != s.ID {
			g.row("Same name", strings.TrimSuffix(fmt.Sprintf("%s  %s, deleted %s, %s", r.ID, r.State, timestamp(r.DeletedAt), r.SizeText()), ", "))
		}
	}
	g.field("Last error", string(s.LastError))
	if done := s.Restoration; done != nil && !s.Erased {
		g.row("Restored as", done.Dotted())
		g.field("Replaced", string(done.Replaced))
		if done.Recovered > 0 {
			g.row("Brought back", countOf(done.Recovered, "file")+" that a client had deleted")
		}
		g.field("Note", done.Note)
		g.field("Ended the hold", done.EndedHold)
	}
	g.field("Follows", string(s.Follows))
	g.field("Followed by", string(s.FollowedBy))
	for _, fact := range s.Facts {
		if t, err := time.Parse(time.RFC3339, fact.Value); err == nil {
			fact.Value = timestamp(t)
		}
		g.field(fact.Label, fact.Value)
	}
	if s.Contents != nil {
		printContents(w, g, *s.Contents)
	}
	g.flush()

	fmt.Fprintln(w, "\nHistory")
	for _, e := range s.Events {
		g.row("", timestamp(e.OccurredAt), string(e.Type), e.Actor, string(e.Reason))
	}
	g.flush()
	if s.Receipt != nil {
		fmt.Fprintln(w, map[bool]string{true: "\nReceipt", false: "\nProgress"}[s.State == ledger.Purged])
		printReceipt(w, *s.Receipt, "Removed", "Kept")
	}
}

func (s story) verdict() string {
	switch {
	case s.verifyErr != nil:
		return "unknown: " + s.verifyErr.Error()
	case s.Recoverability.Recoverable && s.Recoverability.Reason != "":
		return "yes, but " + s.Recoverability.Reason
	case s.Recoverability.Recoverable:
		return "yes"
	}
	return "no: " + s.Recoverability.Reason
}

// printContents ends the fields in g with a table's owner and tags, and prints its columns.
func printContents(w io.Writer, g grid, c catalog.Contents) {
	g.field("Owner", string(c.Owner))
	g.field("Tags", strings.Join(c.Tags, ", "))
	g.flush()
	fmt.Fprintln(w, "\nColumns")
	for _, column := range c.Columns {
		g.row("", column.Name, column.Type, map[bool]string{true: "required", false: "optional"}[column.Required], column.Doc)
	}
	g.flush()
}

func printReceipt(w io.Writer, r ledger.Receipt, removed, kept string) {
	g := newGrid(w)
	tally := func(verb string, t ledger.Tally, reason string) {
		what, bytes := t.Noun(), ""
		if t.Bytes > 0 {
			bytes = size(t.Bytes)
		}
		g.row("", verb, strconv.FormatInt(t.Count, 10), what, bytes, reason)
	}
	for _, t := range r.Removed {
		tally(removed, t, "")
	}
	for _, k := range r.Kept {
		tally(kept, k.Tally, k.Reason)
	}
	g.flush()
	for _, k := range r.Kept {
		if len(k.Examples) > 0 {
			say(w, "  One of the %s that stay: %s", k.What, k.Examples[0])
		}
	}
	for _, note := range r.Notes {
		say(w, "  %s", note)
	}
}
