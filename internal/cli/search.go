package cli

import (
	"io"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

// maxFolded is the most deletions that a folded list reads to fill its lines.
const maxFolded = 5000

func listCommand() *cobra.Command {
	var (
		f           filter
		states      []string
		limit       uint
		quiet, fold bool
	)
	cmd := &cobra.Command{
		Use: "list", Short: "List deletions, newest first", Args: cobra.NoArgs,
		Long: "List deletions, newest first.\n\n" +
			"If no deletion has the very name that --name gives, it is read as a full name (sales.orders), a pattern\n" +
			"('cust*') or the name under which something was restored. Another letter case is suggested, and not listed.",
	}
	remote(cmd, func(c *client, _ []string) error {
		q, err := f.query()
		if err != nil {
			return err
		}
		q["state"] = states
		if !cmd.Flags().Changed("fold") { // a program that reads the lines gets one for each deletion
			fold = term.IsTerminal(int(os.Stdout.Fd())) && !slices.ContainsFunc([]string{"name", "search", "limit"}, cmd.Flags().Changed)
		}
		fold = fold && !quiet && !c.json
		most := int(limit)
		if fold && most > 0 {
			most = max(most, maxFolded)
		}
		all, err := c.search(q, most, cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		return emit(c, all, func(w io.Writer, all api.Deletions) {
			if !quiet {
				printList(w, all, int(limit), fold)
				return
			}
			for _, r := range all.Deletions {
				say(w, "%s", r.ID)
			}
		})
	})
	f.flags(cmd.Flags())
	cmd.Flags().StringSliceVar(&states, "state", nil, "only these states: `deleted|purging|restored|purged`")
	cmd.Flags().UintVar(&limit, "limit", 100, "list at most this `number`; 0 lists all")
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only the ids")
	cmd.Flags().BoolVar(&fold, "fold", false, "show a run of like deletions as one line; on at a terminal, unless --name, --search or --limit is given")
	return cmd
}

// search is [client.deletions] that tries the other readings of a name when it finds nothing, and says so on side.
func (c *client) search(q url.Values, limit int, side io.Writer) (api.Deletions, error) {
	all, err := c.deletions(q, limit)
	if err != nil || len(all.Deletions) > 0 || !slices.ContainsFunc([]string{"name", "namespace", "deleted_by"}, q.Has) {
		return all, err
	}
	q.Set("loose", "true")
	if all, err = c.deletions(q, limit); len(all.Deletions) > 0 {
		say(side, "No deletion has the very name %s, so it was read as a full name, a pattern or a restored name.", shellWord(q.Get("name")))
	} else if len(all.Suggestions) > 0 {
		say(side, "%s", didYouMean(all.Suggestions))
	}
	return all, err
}

func didYouMean(suggestions []ledger.Suggestion) string {
	var flags []string
	for _, s := range suggestions {
		flags = append(flags, "--"+strings.TrimPrefix(s.Filter, "deleted_")+" "+shellWord(s.Value))
	}
	return "Letter case counts. Did you mean " + strings.Join(flags, ", ") + "?"
}

var plainWord = regexp.MustCompile(`^[\w.@/:-]+$`)

// shellWord returns text as it can be pasted into a shell.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func printList(w io.Writer, all api.Deletions, limit int, fold bool) {
	runs, more := unfolded(all.Deletions), all.NextPageToken != ""
	if fold {
		runs = ledger.Fold(all.Deletions)
	}
	if limit > 0 && len(runs) > limit {
		runs, more = runs[:limit], true
	}
	printRuns(w, runs)
	if slices.ContainsFunc(runs, func(run ledger.Run) bool { return run.Pattern != "" }) {
		say(w, "Like deletions share a line: --fold=false lists each.")
	}
	if more {
		say(w, "There are more: use a filter, or --limit 0.")
	}
}
