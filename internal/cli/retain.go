package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

func releaseCommand() *cobra.Command {
	return remote(&cobra.Command{Use: "release ID", Short: "Let something new take a deleted entity's name; the deletion stays restorable", Args: cobra.ExactArgs(1)}, func(c *client, args []string) error {
		return report(c, http.MethodPost, deletionRoute(args[0])+"/release", none{}, func(w io.Writer, r ledger.Record) {
			say(w, "Deletion %s does not reserve the name %s now.", r.ID, nameOf(r))
		})
	})
}

func extendCommand() *cobra.Command {
	var (
		e     ledger.Extension
		until string
	)
	cmd := remote(&cobra.Command{Use: "extend ID (--by DURATION | --until TIME)", Short: "Move a deletion's deadline later", Args: cobra.ExactArgs(1)},
		func(c *client, args []string) (err error) {
			if until != "" {
				if e.Until, err = timeparse.ParseTime(until, time.Local); err != nil {
					return fmt.Errorf("--until: %w", err)
				}
			}
			return report(c, http.MethodPost, deletionRoute(args[0])+"/extend", e, printDeadline)
		})
	cmd.Flags().Var(&e.By, "by", "how much later, such as 7d")
	cmd.Flags().StringVar(&until, "until", "", "the new deadline, a `time` such as 2027-01-31")
	cmd.Flags().StringVar(&e.Reason, "reason", "", "a `reason`, for the audit trail")
	return cmd
}

func printDeadline(w io.Writer, r ledger.Record) {
	say(w, "The deadline of %s %s is %s.", r.EntityType, nameOf(r), moment(r.RetentionExpiresAt))
	if r.HeldBy != nil {
		say(w, "It stays under %s.", r.HeldBy)
	}
}

func retryCommand() *cobra.Command {
	var all bool
	cmd := remote(&cobra.Command{Use: "retry (ID | --all)", Short: "Try again the purges and webhooks that have run out of attempts (dead letters)", Args: cobra.MaximumNArgs(1)}, func(c *client, args []string) error {
		switch {
		case all == (len(args) == 1):
			return errors.New("give either a deletion id or --all; reprieve status lists the dead letters")
		case all:
			return report(c, http.MethodPost, "/api/v1/dead-letters/retry", none{}, func(w io.Writer, r api.Retried) {
				say(w, "Deletions whose failed purge or webhook the server will try again: %d", len(r.Deletions))
			})
		}
		return report(c, http.MethodPost, deletionRoute(args[0])+"/retry", none{}, func(w io.Writer, r ledger.Record) {
			say(w, "The server will try the failed purge or webhook of deletion %s again.", r.ID)
		})
	})
	cmd.Flags().BoolVar(&all, "all", false, "try all of them again")
	return cmd
}
