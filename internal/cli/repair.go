package cli

import (
	"errors"
	"io"
	"net/http"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

// targetOf reads TABLE or --namespace, of which a command takes one.
func targetOf(cmd *cobra.Command, args []string, namespace string) (t catalog.Target, err error) {
	switch given := cmd.Flags().Changed("namespace"); {
	case given == (len(args) > 0):
		return t, errors.New("give either a table, as NAMESPACE.TABLE, or --namespace")
	case given:
		t.Namespace, err = ledger.ParseLevels(namespace)
		return t, err
	}
	p, err := parseTable(args[0])
	return catalog.Target{Namespace: p.Namespace, Name: p.Name}, err
}

// targetFlag adds --namespace. No variable sets it, since it widens what the command touches.
func targetFlag(cmd *cobra.Command, namespace *string) {
	cmd.Flags().StringVar(namespace, "namespace", "", "every table in this `namespace`, and in those nested in it")
	cmd.Flags().Lookup("namespace").Annotations = map[string][]string{noVariable: {}}
}

func countOf(n int64, what string) string { return english.Plural(int(n), what, "") }

func repairCommand() *cobra.Command {
	var (
		req       api.RepairRequest
		namespace string
	)
	cmd := &cobra.Command{
		Use: "repair (TABLE | --namespace NS)", Short: "Bring back the files that a client has deleted from live tables", Args: cobra.MaximumNArgs(1),
		Long: "Bring back the files that a client has deleted from live tables, from safety copies or old versions.\n\nIt lists the files that it cannot bring back, and then exits with 1.",
	}
	remote(cmd, func(c *client, args []string) (err error) {
		if req.Target, err = targetOf(cmd, args, namespace); err != nil {
			return err
		}
		done, err := call[catalog.RepairReport](c, http.MethodPost, "/api/v1/repair", req)
		if err == nil {
			err = emit(c, done, printRepair)
		}
		if err == nil && !done.Whole() {
			err = errFound
		}
		return err
	})
	targetFlag(cmd, &namespace)
	cmd.Flags().BoolVar(&req.DryRun, "dry-run", false, "say what would come back, and change nothing")
	return cmd
}

func printRepair(w io.Writer, r catalog.RepairReport) {
	verb := map[bool]string{true: "would bring back", false: "brought back"}[r.DryRun]
	for _, t := range r.Tables {
		if t.Recovered > 0 {
			say(w, "%s: %s %s.", t.Dotted(), verb, countOf(t.Recovered, "file"))
		}
		if t.MissingCount > 0 {
			say(w, "%s: cannot bring back %s:", t.Dotted(), countOf(t.MissingCount, "file"))
		}
		for _, file := range t.Missing {
			say(w, "  %s", file)
		}
		if more := t.MissingCount - int64(len(t.Missing)); more > 0 {
			say(w, "  and %d more", more)
		}
		if t.Unchecked > 0 {
			say(w, "%s: could not check %s: encrypted, behind a symlink, or outside the warehouse and every --allow-location.", t.Dotted(), countOf(t.Unchecked, "file"))
		}
		if t.Error != "" {
			say(w, "%s: %s", t.Dotted(), t.Error)
		}
	}
	switch checked := countOf(int64(r.Checked), "table"); {
	case !r.Whole():
		say(w, "Checked %s. Not every one is whole.", checked)
	case r.DryRun && len(r.Tables) > 0:
		say(w, "Checked %s. Nothing was changed.", checked)
	default:
		say(w, "Checked %s. No file is missing.", checked)
	}
}
