package cli

import (
	"cmp"
	"io"
	"net/http"
	"net/url"
	"os/user"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reprieve-project/reprieve/internal/auth"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server"
	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// accessFlags are the flags of serve that say who may call it, and how.
func accessFlags(f *pflag.FlagSet, c *server.Config) {
	o := &c.Auth.OIDC
	f.TextVar(&c.Auth.Methods, "auth", auth.Methods{}, "how callers sign in: `none|tokens|oidc|tokens,oidc`")
	f.StringVar(&o.Issuer, "oidc-issuer", "", "the identity provider's `URL`, exactly as in its tokens")
	f.StringVar(&o.Audience, "oidc-audience", "", "the `audience` that a token must have")
	f.StringSliceVar(&o.ClientIDs, "oidc-client-ids", nil, "accept a token that has no audience if its client_id is one of these `ids`")
	f.StringVar(&o.Console.ID, "oidc-console-client", "", "the `id` of the client with which the console signs in through the provider")
	f.StringVar(&o.Console.Secret, "oidc-console-secret", "", "that client's `secret`, unless it is public")
	f.StringSliceVar(&o.Console.Scopes, "oidc-console-scopes", []string{"profile", "email"}, "the `scopes` that the console asks for, besides openid")
	f.StringVar(&o.NameClaim, "oidc-name-claim", "sub", "the `claim` that names the actor")
	f.StringVar(&o.RoleClaim, "oidc-role-claim", "roles", "the `claim` that lists roles or groups, such as realm_access.roles")
	f.StringVar(&o.GroupsClaim, "oidc-groups-claim", "groups", "the `claim` that lists the groups to which grants are made")
	f.StringSliceVar(&o.Values.Admin, "oidc-admins", nil, "the `values` of that claim that make an admin (default: each role's own name)")
	f.StringSliceVar(&o.Values.Writer, "oidc-writers", nil, "the `values` that make a writer")
	f.StringSliceVar(&o.Values.Reader, "oidc-readers", nil, "the `values` that make a reader")
	f.StringVar(&c.TLS.Cert, "tls-cert", "", "serve HTTPS with the certificate chain in this PEM `file`")
	f.StringVar(&c.TLS.Key, "tls-key", "", "the PEM `file` of the certificate's key")
}

const tokensRoute = "/api/v1/tokens"

func tokenCommand() *cobra.Command {
	cmd := parent("token", "Create, list and revoke tokens", createTokenCommand(),
		onTokens(&cobra.Command{Use: "list", Short: "List the tokens, without their secrets", Args: cobra.NoArgs}, false,
			func(c *client, direct *auth.Tokens, _ []string) (all auth.TokenList, err error) {
				if direct != nil {
					return direct.List(c.ctx)
				}
				return get[auth.TokenList](c, tokensRoute)
			}, printTokens),
		onTokens(&cobra.Command{Use: "revoke ID|NAME", Short: "Revoke one token, or all that have a name, on every replica", Args: cobra.ExactArgs(1)}, false,
			func(c *client, direct *auth.Tokens, args []string) (auth.TokenList, error) {
				if direct != nil {
					return direct.Revoke(c.ctx, args[0])
				}
				return call[auth.TokenList](c, http.MethodDelete, tokensRoute+"/"+url.PathEscape(cmp.Or(args[0], " ")), none{})
			}, printTokens),
	)
	cmd.Long = "Create, list and revoke tokens. Given --server or --token, these commands ask a server, as an admin.\n" +
		"Otherwise they open the database that --data or --db names, which is how the first token is made."
	return cmd
}

func createTokenCommand() *cobra.Command {
	var (
		role    string
		expires timeparse.Duration
	)
	cmd := &cobra.Command{
		Use: "create NAME --role ROLE", Short: "Create a token, and print it once", Args: cobra.ExactArgs(1),
		Example: "  export REPRIEVE_TOKEN=$(reprieve token create ops --role admin)",
	}
	onTokens(cmd, true, func(c *client, direct *auth.Tokens, args []string) (auth.Issued, error) {
		req := auth.TokenRequest{Name: args[0], Role: role}
		if cmd.Flags().Changed("expires") {
			req.ExpiresIn = &expires
		}
		if direct != nil {
			return direct.Create(c.ctx, req)
		}
		return call[auth.Issued](c, http.MethodPost, tokensRoute, req)
	}, func(w io.Writer, t auth.Issued) {
		// Only the secret goes to standard output, so that a script can take it.
		may := "act as " + string(t.Role)
		if t.Role == web.None {
			may = "do only what reprieve grant gives that name"
		}
		say(cmd.ErrOrStderr(), "Token %s lets %s %s. It is shown only now. As an Iceberg credential it is %s:TOKEN.", t.ID, t.Name, may, t.Name)
		say(w, "%s", t.Secret)
	})
	cmd.Flags().StringVar(&role, "role", "", "what its holder may do in the whole catalog; with none, only what reprieve grant gives: `reader|writer|admin|none`")
	cmd.Flags().Var(&expires, "expires", "how long it lasts, such as 90d (default: until it is revoked)")
	_ = cmd.MarkFlagRequired("role") // the flag exists
	return cmd
}

// onTokens completes a command that works through a server or, if it is handed direct, on a database.
func onTokens[T any](cmd *cobra.Command, creates bool, run func(c *client, direct *auth.Tokens, args []string) (T, error), text func(io.Writer, T)) *cobra.Command {
	var d server.Database
	databaseFlags(cmd.Flags(), &d)
	return remote(cmd, func(c *client, args []string) error {
		var direct *auth.Tokens
		if !prefers(cmd.Flags(), []string{"server", "token"}, []string{"data", "db"}) {
			db, err := d.OpenTokens(c.ctx, creates)
			if err != nil {
				return err
			}
			defer db.Close()
			direct, c.ctx = &auth.Tokens{DB: db}, ledger.WithCaller(c.ctx, ledger.Caller{Actor: localActor()})
		}
		v, err := run(c, direct, args)
		if err != nil {
			return err
		}
		return emit(c, v, text)
	})
}

// prefers reports whether one of the flags these is set, and not outweighed by
// one of those: what is typed outweighs a variable.
func prefers(flags *pflag.FlagSet, these, those []string) bool {
	weigh := func(names []string) (weight int) {
		for _, name := range names {
			if f := flags.Lookup(name); f.Annotations[fromVariable] != nil {
				weight = max(weight, 1)
			} else if f.Changed {
				weight = 2
			}
		}
		return weight
	}
	return weigh(these) >= max(weigh(those), 1)
}

// localActor names whoever has the database itself, and so has no principal. No token's name has a colon.
func localActor() string {
	if u, err := user.Current(); err == nil {
		return "local:" + u.Username
	}
	return "local:"
}

func printTokens(w io.Writer, all auth.TokenList) {
	if len(all.Tokens) == 0 {
		say(w, "No tokens.")
		return
	}
	g := newGrid(w)
	defer g.flush()
	g.row("ID", "NAME", "ROLE", "CREATED", "BY", "STATUS")
	for _, t := range all.Tokens {
		status := "valid"
		switch {
		case !t.RevokedAt.IsZero():
			status = "revoked " + relative(t.RevokedAt) + " by " + t.RevokedBy
		case t.ExpiresAt.After(time.Now()):
			status = "expires " + relative(t.ExpiresAt)
		case !t.ExpiresAt.IsZero():
			status = "expired " + relative(t.ExpiresAt)
		}
		g.row(t.ID, t.Name, string(t.Role), relative(t.CreatedAt), t.CreatedBy, status)
	}
}
