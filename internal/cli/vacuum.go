package cli

import (
	"io"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

func vacuumCommand() *cobra.Command {
	var (
		req       catalog.VacuumRequest
		namespace string
	)
	cmd := &cobra.Command{
		Use: "vacuum (TABLE | --namespace NS)", Short: "Remove the files that only expired snapshots named; this cannot be undone", Args: cobra.MaximumNArgs(1),
		Long: "Remove the files of live tables that only expired snapshots named, once the window in which the expiry can be rewound has ended.\n\n" +
			"It waits for the work to end, and prints the receipts.",
	}
	remote(cmd, func(c *client, args []string) (err error) {
		if req.Target, err = targetOf(cmd, args, namespace); err != nil {
			return err
		}
		all, err := call[api.Vacuums](c, http.MethodPost, "/api/v1/vacuum", req)
		for _, t := range all.Tables {
			if err == nil && t.Deletion != nil {
				*t.Deletion, err = c.awaitPurge(*t.Deletion)
			}
		}
		if err != nil {
			return err
		}
		return emit(c, all, printVacuums)
	})
	targetFlag(cmd, &namespace)
	cmd.Flags().BoolVar(&req.Now, "now", false, "first end the window of every commit so far, so that none of them can be rewound")
	cmd.Flags().Lookup("now").Annotations = map[string][]string{noVariable: {}}
	cmd.Flags().BoolVar(&req.DryRun, "dry-run", false, "show what would be removed and kept, and change nothing")
	return cmd
}

func printVacuums(w io.Writer, all api.Vacuums) {
	for _, t := range all.Tables {
		receipt, removed, kept := t.Plan, "would remove", "would keep"
		if t.Deletion != nil {
			receipt, removed, kept = t.Deletion.Receipt, "Removed", "Kept"
		}
		switch {
		case receipt == nil:
			say(w, "Skipped: %s.", t.Skipped)
			continue
		case len(receipt.Removed)+len(receipt.Kept) == 0:
			say(w, "%s has nothing to vacuum: a file goes once its snapshots have expired, and that expiry's window has ended.", t.Dotted())
			continue
		case t.Deletion == nil:
			say(w, "Nothing was changed. A vacuum of %s now:", t.Dotted())
		default:
			say(w, "Vacuumed %s, as deletion %s.", t.Dotted(), t.Deletion.ID)
		}
		printReceipt(w, *receipt, removed, kept)
	}
	if len(all.Tables) == 0 {
		say(w, "The namespace has no tables.")
	}
}
