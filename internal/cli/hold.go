package cli

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

// aboutHold completes a command that takes either a deletion's id or a namespace.
func aboutHold(cmd *cobra.Command, reasonHelp string, deletion func(*client, string, api.Reason) error, namespace func(*client, api.HoldRequest) error) *cobra.Command {
	var req api.HoldRequest
	cmd.Args = cobra.MaximumNArgs(1)
	remote(cmd, func(c *client, args []string) error {
		switch err := refuseEmpty(cmd.Flags(), "namespace"); {
		case err != nil:
			return err
		case (req.Namespace != "") == (len(args) == 1):
			return errors.New("give either a deletion's id or --namespace")
		case len(args) == 1:
			return deletion(c, args[0], api.Reason{Reason: req.Reason})
		}
		return namespace(c, req)
	})
	cmd.Flags().StringVar(&req.Namespace, "namespace", "", "a `namespace`, or a mail user, in place of a deletion")
	cmd.Flags().Lookup("namespace").Annotations = map[string][]string{noVariable: {}}
	cmd.Flags().StringVar(&req.Reason, "reason", "", reasonHelp)
	return cmd
}

func holdCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "hold (ID | --namespace NS) --reason TEXT", Short: "Keep a deletion or a namespace, and all inside it, from being purged",
		Long: "Keep a deletion or a namespace, and all inside it, from being purged.\n\n" +
			"A hold on a namespace or a mail user also covers what is deleted there later, and nothing can be moved out of it.",
	}
	return aboutHold(cmd, "the `reason`, which stays in the audit trail for good",
		func(c *client, id string, body api.Reason) error {
			return report(c, http.MethodPost, deletionRoute(id)+"/hold", body, func(w io.Writer, r ledger.Record) {
				say(w, "Nothing purges %s %s until: reprieve unhold %s", r.EntityType, nameOf(r), r.ID)
				printTooLate(w, r.AlreadyPurging)
			})
		},
		func(c *client, req api.HoldRequest) error {
			return report(c, http.MethodPost, "/api/v1/holds", req, func(w io.Writer, change ledger.HoldChange) {
				for _, h := range change.Holds {
					say(w, "Placed hold %s. Nothing in %s %s is purged until you end it with reprieve unhold --namespace.", h.ID, h.EntityType, heldName(h))
				}
				printTooLate(w, change.AlreadyPurging)
			})
		})
}

func printTooLate(w io.Writer, purging []ledger.ID) {
	for _, id := range purging {
		say(w, "Too late for deletion %s: it was already being purged. To stop that where it is: reprieve pause", id)
	}
}

func unholdCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "unhold (ID | --namespace NS)", Short: "End a hold; an overdue purge then starts"}
	return aboutHold(cmd, "a `reason`, for the audit trail",
		func(c *client, id string, body api.Reason) error {
			return report(c, http.MethodPost, deletionRoute(id)+"/unhold", body, printDeadline)
		},
		func(c *client, req api.HoldRequest) error {
			return report(c, http.MethodPost, "/api/v1/holds/end", req, func(w io.Writer, change ledger.HoldChange) {
				for _, h := range change.Holds {
					say(w, "Ended hold %s, on %s %s. What is overdue there, and under no other hold, is purged now.", h.ID, h.EntityType, heldName(h))
				}
			})
		})
}

func holdsCommand() *cobra.Command {
	return remote(&cobra.Command{Use: "holds", Short: "List the holds on namespaces and on deletions", Args: cobra.NoArgs}, func(c *client, _ []string) error {
		return report(c, http.MethodGet, "/api/v1/holds", none{}, func(w io.Writer, all api.Holds) {
			if len(all.Holds) == 0 {
				say(w, "No holds.")
				return
			}
			g := newGrid(w)
			defer g.flush()
			g.row("ID", "ON", "NAME", "PLACED", "BY", "REASON")
			for _, h := range all.Holds {
				on := h.EntityType
				if h.DeletionID != "" {
					on = "deleted " + on
				}
				g.row(string(cmp.Or(h.ID, h.DeletionID)), on, heldName(h), relative(h.PlacedAt), h.PlacedBy, h.Reason)
			}
		})
	})
}

// heldName returns the name of what is held: for a namespace, as unhold takes it.
func heldName(h ledger.Hold) string {
	switch {
	case h.DeletionID != "":
		return ledger.Path{Namespace: h.Namespace, Name: h.Name}.Dotted()
	case h.EntityType == catalog.NamespaceType:
		return ledger.FormatLevels(h.Namespace)
	}
	return strings.Join(h.Namespace, ".")
}
