package cli

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
)

func reconcileCommand() *cobra.Command {
	var dryRun, yes bool
	cmd := &cobra.Command{
		Use: "reconcile", Short: "Take the commits and tables that the warehouse has and the database has lost", Args: cobra.NoArgs,
		Long: "Take the commits and tables that the warehouse has and the database has lost, as after loading a backup.\n\n" +
			"It lists the warehouse, shows what it found and asks. It removes nothing, never guesses between two files of\n" +
			"one version, and exits 1 if anything was skipped or failed. Keep writers away until it has ended.",
	}
	remote(cmd, func(c *client, _ []string) error {
		const route = "/api/v1/reconcile"
		done, err := call[catalog.Reconciliation](c, http.MethodPost, route, catalog.ReconcileRequest{DryRun: dryRun || !yes})
		if err != nil {
			return err
		}
		var shown catalog.ReconcileRequest
		for _, d := range done.Differences {
			if d.Outcome == catalog.Planned {
				shown.Only = append(shown.Only, d.Files[0])
			}
		}
		if done.DryRun = dryRun; !dryRun && len(shown.Only) > 0 {
			printDifferences(cmd.ErrOrStderr(), done.Differences)
			if err := ask(c.ctx, cmd.InOrStdin(), cmd.ErrOrStderr(), fmt.Sprintf("Take the %d planned", len(shown.Only)), "nothing was taken"); err != nil {
				return err
			}
			if done, err = call[catalog.Reconciliation](c, http.MethodPost, route, shown); err != nil {
				return err
			}
		}
		err = emit(c, done, printReconciliation)
		if left := countOutcome(done, catalog.Skipped) + countOutcome(done, catalog.Failed); err == nil && left > 0 && !dryRun {
			return fmt.Errorf("skipped or failed: %d", left)
		}
		return err
	})
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show what there is to take, and change nothing")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func countOutcome(r catalog.Reconciliation, outcome string) (n int) {
	for _, d := range r.Differences {
		if d.Outcome == outcome {
			n++
		}
	}
	return n
}

func printReconciliation(w io.Writer, r catalog.Reconciliation) {
	printDifferences(w, r.Differences)
	switch {
	case len(r.Differences) == 0:
		say(w, "The warehouse has no newer metadata file, and no unknown table.")
	case r.DryRun:
		say(w, "Nothing was changed. Without --dry-run, %d would be taken.", countOutcome(r, catalog.Planned))
	default:
		say(w, "Took %d.", countOutcome(r, catalog.Taken))
	}
}

func printDifferences(w io.Writer, all []catalog.Difference) {
	for _, d := range all {
		say(w, "%s %s: %s, written %s", d.EntityType, cmp.Or(d.Dotted(), "with no name"), strings.ReplaceAll(d.Found, "_", " "), moment(d.WrittenAt))
		g := newGrid(w)
		g.field("  Database has", d.Current)
		for _, file := range d.Files {
			g.row("  Storage has", string(file))
		}
		g.row("  Outcome", d.Outcome)
		g.field("  Note", d.Note)
		g.flush()
	}
}
