package cli

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reprieve-project/reprieve/internal/ledger"
)

// completeChoices lets a shell complete each flag whose help lists its values, as in `reserve|yield`.
func completeChoices(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if name, _ := pflag.UnquoteUsage(f); strings.Contains(name, "|") {
			// It fails only for a flag that has a completion already.
			_ = cmd.RegisterFlagCompletionFunc(f.Name, cobra.FixedCompletions(strings.Split(name, "|"), cobra.ShellCompDirectiveNoFileComp))
		}
	})
	for _, child := range cmd.Commands() {
		completeChoices(child)
	}
}

// completeIDs lets a shell complete deletion ids, if a command's usage says that it takes them.
func completeIDs(cmd *cobra.Command, c *client) {
	words := strings.Fields(cmd.Use)
	if len(words) < 2 || strings.Trim(words[1], "[].") != "ID" {
		return
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, given []string, prefix string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
		if len(given) > 0 && !strings.Contains(words[1], "...") || readVariables(cmd.Flags()) != nil || c.connect() != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
		defer cancel()
		c.ctx = ctx
		q := url.Values{}
		if !slices.Contains([]string{"show", "audit", "retry"}, cmd.Name()) {
			q.Set("state", string(ledger.Deleted))
		}
		recent, _ := c.deletions(q, ledger.MaxPageSize) // a shell has nowhere to show an error
		for _, r := range recent.Deletions {
			if id := string(r.ID); strings.HasPrefix(id, strings.ToLower(prefix)) && !slices.Contains(given, id) {
				ids = append(ids, cobra.CompletionWithDesc(id, printable(r.EntityType+" "+nameOf(r)+", deleted "+relative(r.DeletedAt), "")))
			}
		}
		return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}
