package cli

import (
	"errors"
	"io"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

func adoptCommand() *cobra.Command {
	var (
		namespace string
		req       api.AdoptAll
	)
	cmd := &cobra.Command{
		Use: "adopt (TABLE | --namespace NS)", Short: "Let a purge remove the files of a registered table", Args: cobra.MaximumNArgs(1),
		Long: "Let a purge remove the files of a registered table.\n\n" +
			"Adopt a table only when no other catalog uses its files any more.",
	}
	remote(cmd, func(c *client, args []string) error {
		switch whole := cmd.Flags().Changed("namespace"); {
		case whole == (len(args) == 1):
			return errors.New("give either a table, such as sales.orders, or --namespace")
		case !whole && req.DryRun:
			return errors.New("--dry-run needs --namespace; for one table, reprieve table show says whose its files are")
		case !whole:
			return reportEntry(c, http.MethodPost, args[0], "/adopt", none{})
		}
		levels, err := ledger.ParseLevels(namespace)
		if err != nil {
			return err
		}
		return report(c, http.MethodPost, api.AdoptRoute(levels), req, printAdoption)
	})
	cmd.Flags().StringVar(&namespace, "namespace", "", "every table and view in this `namespace`, and in those nested in it")
	cmd.Flags().BoolVar(&req.DryRun, "dry-run", false, "show what --namespace would adopt, and change nothing")
	return cmd
}

func printAdoption(w io.Writer, a catalog.Adoption) {
	for _, p := range a.Adopted {
		say(w, "%s", p.Dotted())
	}
	verb := "Adopted"
	if a.DryRun {
		verb = "Nothing was changed. Would adopt"
	}
	say(w, "%s %d; %d had their own files already.", verb, len(a.Adopted), a.Unchanged)
}
