package cli

import (
	"io"
	"net/http"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

func tableCommand() *cobra.Command {
	label := func(use, short string, args cobra.PositionalArgs, change func([]string) catalog.Labels) *cobra.Command {
		return remote(&cobra.Command{Use: use, Short: short, Args: args}, func(c *client, args []string) error {
			return reportEntry(c, http.MethodPatch, args[0], "", change(args[1:]))
		})
	}
	return parent("table", "Show a table or a view, and set its owner and tags",
		remote(&cobra.Command{Use: "show TABLE", Short: "Show the owner, tags and columns", Args: cobra.ExactArgs(1)},
			func(c *client, args []string) error { return reportEntry(c, http.MethodGet, args[0], "", none{}) }),
		label("own TABLE OWNER", `Set the owner, who may restore the table; "" removes it`, cobra.ExactArgs(2),
			func(args []string) catalog.Labels { return catalog.Labels{Owner: &args[0]} }),
		label("tag TABLE TAG...", "Add tags", cobra.MinimumNArgs(2),
			func(tags []string) catalog.Labels { return catalog.Labels{AddTags: tags} }),
		label("untag TABLE TAG...", "Remove tags", cobra.MinimumNArgs(2),
			func(tags []string) catalog.Labels { return catalog.Labels{RemoveTags: tags} }),
	)
}

func reportEntry[B any](c *client, method, typed, action string, body B) error {
	p, err := parseTable(typed)
	if err != nil {
		return err
	}
	return report(c, method, api.TableRoute(p)+action, body, func(w io.Writer, e catalog.Entry) {
		g := newGrid(w)
		g.row("Name", e.EntityType+" "+e.Dotted())
		g.row("UUID", e.UUID)
		g.row("Metadata file", e.MetadataFile)
		g.row("Version", strconv.FormatInt(e.Version, 10))
		g.row("Files", map[bool]string{true: "this catalog's", false: "registered and not adopted, so a purge keeps them"}[e.OwnsFiles])
		printContents(w, g, e.Contents)
	})
}
