package cli

import (
	"cmp"
	"io"
	"net/http"
	"net/url"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

func usageCommand() *cobra.Command {
	var namespace string
	cmd := &cobra.Command{Use: "usage", Short: "Show the storage that deletions, kept files and safety copies hold, and when it is freed", Args: cobra.NoArgs}
	cmd.Flags().StringVar(&namespace, "namespace", "", "only this `namespace` and what is in it")
	return remote(cmd, func(c *client, _ []string) error {
		if err := refuseEmpty(cmd.Flags(), "namespace"); err != nil {
			return err
		}
		return report(c, http.MethodGet, "/api/v1/usage?"+url.Values{"namespace": {namespace}}.Encode(), none{}, printUsage)
	})
}

func printUsage(w io.Writer, u catalog.Usage) {
	if len(u.Namespaces) == 0 {
		say(w, "No dropped table, kept file or safety copy holds any storage.")
		return
	}
	g := newGrid(w)
	heads := func(first string) {
		g.row(first, "DROPPED TABLES", "THEIR SIZE", "KEPT FILES", "SAFETY COPIES", "TOTAL")
	}
	line := func(label string, a catalog.Amounts) {
		if a != (catalog.Amounts{}) {
			g.row(label, humanize.Comma(a.Deletions), size(a.DeletionBytes), size(a.KeptBytes), size(a.SafetyCopyBytes), size(a.Bytes()))
		}
	}
	heads("NAMESPACE")
	for _, n := range u.Namespaces {
		line(cmp.Or(ledger.FormatLevels(n.Namespace), "(erased)"), n.Amounts)
	}
	line("(all)", u.Total)
	g.row()
	heads("FREED ON (UTC)")
	for _, d := range u.Days {
		line(d.Day, d.Amounts)
	}
	line("after a hold ends", u.Held)
	line("only if an admin orders it", u.Indefinite)
	g.flush()
	if u.Indefinite.DeletionBytes+u.Indefinite.KeptBytes > 0 {
		say(w, "A plain drop keeps its files for good. To remove them: reprieve purge ID --files")
	}
	if u.Indefinite.SafetyCopyBytes > 0 {
		say(w, "A client has deleted files that a live table may need. To bring them back: reprieve repair --namespace NAMESPACE")
	}
	if n := u.Total.Unmeasured; n > 0 {
		say(w, "These figures leave out %s of unknown size.", ledger.Counted(n, "dropped table"))
	}
}
