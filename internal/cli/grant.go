package cli

import (
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/auth"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

const grantsRoute = "/api/v1/grants"

func grantCommand() *cobra.Command {
	return changeGrant(&cobra.Command{
		Use: "grant WHO ROLE --namespace NS [--name PATTERN]", Short: "Give somebody a role in a namespace, and in all that is nested in it", Args: cobra.ExactArgs(2),
		Long: "Give somebody a role in a namespace, and in all that is nested in it.\n\n" +
			"WHO is a token's name, or subject:SUBJECT or group:GROUP as your identity provider gives them.\n" +
			"ROLE is reader, writer or admin. It replaces the role that the same grant gave before.",
		Example: "  reprieve grant finance-etl writer --namespace finance\n  reprieve grant group:analysts reader --namespace finance --name 'report_*'",
	}, grantsRoute, func(w io.Writer, g auth.GrantChange) {
		if g.Replaced != "" {
			say(w, "%s is now %s on %s, and no longer %s.", g.Who, g.Role, g.Place(), g.Replaced)
		} else {
			say(w, "%s is %s on %s.", g.Who, g.Role, g.Place())
		}
	})
}

func revokeCommand() *cobra.Command {
	return changeGrant(&cobra.Command{
		Use: "revoke WHO [ROLE] --namespace NS [--name PATTERN]", Short: "End a grant, on every replica; for a token, see token revoke", Args: cobra.RangeArgs(1, 2),
	}, grantsRoute+"/revoke", func(w io.Writer, g auth.GrantChange) {
		say(w, "Revoked the grant of %s to %s on %s.", g.Role, g.Who, g.Place())
	})
}

func changeGrant(cmd *cobra.Command, route string, text func(io.Writer, auth.GrantChange)) *cobra.Command {
	req := auth.GrantRequest{Name: new(string)}
	remote(cmd, func(c *client, args []string) error {
		req.Who, req.Role = args[0], strings.Join(args[1:], "")
		done, err := call[auth.GrantChange](c, http.MethodPost, route, req)
		if err != nil {
			return err
		}
		err = emit(c, done, text)
		for _, warning := range done.Warnings {
			say(cmd.ErrOrStderr(), "Note: %s.", warning)
		}
		return err
	})
	cmd.Flags().StringVar(&req.Namespace, "namespace", "", "the `namespace`, which need not exist yet")
	cmd.Flags().StringVar(req.Name, "name", access.AnyName, "only the tables and views there that match this `pattern`; * is any text and ? one character")
	typedOnly(cmd, "namespace", "name")
	_ = cmd.MarkFlagRequired("namespace") // the flag exists
	return cmd
}

// typedOnly keeps a variable that was set for another command from deciding who may do what.
func typedOnly(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		cmd.Flags().Lookup(name).Annotations = map[string][]string{noVariable: {}}
	}
}

func grantsCommand() *cobra.Command {
	var namespace string
	cmd := &cobra.Command{Use: "grants [WHO]", Short: "List your own grants, and those in the namespaces of which you are admin", Args: cobra.MaximumNArgs(1)}
	remote(cmd, func(c *client, args []string) error {
		if err := refuseEmpty(cmd.Flags(), "namespace"); err != nil {
			return err
		}
		query := url.Values{"who": args, "namespace": {namespace}}
		return report(c, http.MethodGet, grantsRoute+"?"+query.Encode(), none{}, func(w io.Writer, all auth.GrantList) {
			if len(all.Grants) == 0 {
				say(w, "No grants.")
			}
			printGrants(w, all.Grants)
		})
	})
	cmd.Flags().StringVar(&namespace, "namespace", "", "only the grants on this `namespace`, above it or nested in it")
	typedOnly(cmd, "namespace")
	return cmd
}

func printGrants(w io.Writer, grants []access.Grant) {
	if len(grants) == 0 {
		return
	}
	g := newGrid(w)
	defer g.flush()
	g.row("NAMESPACE", "NAME", "WHO", "ROLE", "GRANTED", "BY")
	for _, grant := range grants {
		g.row(ledger.FormatLevels(grant.Namespace), grant.Name, grant.Who, string(grant.Role), relative(grant.GrantedAt), grant.GrantedBy)
	}
}

func whoamiCommand() *cobra.Command {
	return remote(&cobra.Command{Use: "whoami", Short: "Show the name, the role and the grants that the server gives you", Args: cobra.NoArgs}, func(c *client, _ []string) error {
		return report(c, http.MethodGet, "/api/v1/whoami", none{}, func(w io.Writer, self api.Self) {
			say(w, "%s (%s)", self.Name, self.Role)
			printGrants(w, self.Grants)
		})
	})
}
