package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/reprieve-project/reprieve/internal/iceberg/importer"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// sourceLogin is the flags that say how to sign in to the catalog that is imported.
type sourceLogin struct {
	token, credential, tokenURL, scope string
}

func importCommand() *cobra.Command {
	var (
		job       importer.Import
		login     sourceLogin
		namespace string
	)
	cmd := &cobra.Command{
		Use: "import URI", Short: "Register the namespaces, tables and views of another REST catalog", Args: cobra.ExactArgs(1),
		Long: "Register the namespaces, tables and views of another Iceberg REST catalog.\n\n" +
			"No file is copied, and the source is only read. The server needs --allow-location for the source's files.\n" +
			"Run it again to take what the source has added or changed since. It exits 1 if anything was not imported.",
	}
	remote(cmd, func(c *client, args []string) (err error) {
		if namespace != "" {
			if job.Namespace, err = ledger.ParseLevels(namespace); err != nil {
				return err
			}
		}
		if job.From, err = login.remote(c.ctx, args[0]); err != nil {
			return err
		}
		if _, err := get[none](c, "/v1/config"); err != nil {
			return err
		}
		job.Into = importer.Remote{URL: strings.TrimSpace(c.server), Client: importClient(c.ctx, bearer(c.token))}
		return c.runImport(job)
	})
	f := cmd.Flags()
	f.BoolVar(&job.DryRun, "dry-run", false, "show what would be imported, and change nothing")
	f.StringVar(&namespace, "namespace", "", "only this `namespace` and what is in it")
	f.StringVar(&job.Warehouse, "source-warehouse", "", "the source's warehouse `setting`, if it needs one")
	f.StringVar(&login.token, "source-token", "", "a bearer `token` for the source")
	f.StringVar(&login.credential, "source-credential", "", "OAuth2 client credentials for the source, as `ID:SECRET`")
	f.StringVar(&login.tokenURL, "source-token-url", "", "the `URL` that takes --source-credential (default: URI/v1/oauth/tokens)")
	f.StringVar(&login.scope, "source-scope", "catalog", "the OAuth2 `scope` to ask for")
	return cmd
}

func (l sourceLogin) remote(ctx context.Context, uri string) (importer.Remote, error) {
	u, err := url.Parse(strings.TrimRight(strings.TrimSpace(uri), "/"))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return importer.Remote{}, errors.New("the source must be a catalog URI such as https://catalog.example/api, with no password or query")
	}
	tokens := bearer(l.token)
	if l.credential != "" {
		id, secret, ok := strings.Cut(strings.TrimSpace(l.credential), ":")
		if !ok || tokens != nil {
			return importer.Remote{}, errors.New("give either --source-token, or --source-credential as ID:SECRET")
		}
		tokens = (&clientcredentials.Config{
			ClientID: id, ClientSecret: secret, Scopes: strings.Fields(l.scope),
			TokenURL: cmp.Or(strings.TrimSpace(l.tokenURL), u.String()+"/v1/oauth/tokens"),
		}).TokenSource(ctx)
	}
	return importer.Remote{URL: u.String(), Client: importClient(ctx, tokens)}, nil
}

// bearer returns nil for no token.
func bearer(token string) oauth2.TokenSource {
	if token = strings.TrimSpace(token); token == "" {
		return nil
	}
	return oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token})
}

// importClient follows no redirect, which would take the token to another host.
func importClient(ctx context.Context, tokens oauth2.TokenSource) *http.Client {
	return &http.Client{
		Transport:     oauth2.NewClient(ctx, tokens).Transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func (c *client) runImport(job importer.Import) error {
	bar := progress("importing", -1)
	job.Progress = func(done, total int) {
		if done == 1 {
			bar.ChangeMax(total)
		}
		_ = bar.Set(done) // fails only if the terminal has gone
	}
	report, stopped := job.Run(c.ctx)
	_ = bar.Close()
	if stopped != nil && report.Empty() {
		return stopped
	}
	switch err := emit(c, report, printImport); {
	case stopped != nil:
		return fmt.Errorf("the import stopped, and continues if you run it again: %w", stopped)
	case len(report.Failures) > 0:
		return fmt.Errorf("the import is incomplete (failures: %d)", len(report.Failures))
	default:
		return err
	}
}

func printImport(w io.Writer, r importer.Report) {
	if r.DryRun {
		say(w, "Nothing was changed. An import now:")
	}
	g := newGrid(w)
	defer g.flush()
	g.row("", "ADDED", "UPDATED", "UNCHANGED")
	counts := func(label string, c importer.Counts) {
		g.row(label, strconv.Itoa(c.Added), strconv.Itoa(c.Updated), strconv.Itoa(c.Unchanged))
	}
	counts("Namespaces", r.Namespaces)
	counts("Tables", r.Tables)
	counts("Views", r.Views)
	if len(r.Roots) > 0 && (r.DryRun || len(r.Failures) > 0) {
		g.row()
		g.row("The server's --warehouse or --allow-location must cover:")
		for _, root := range r.Roots {
			g.row("  " + root)
		}
	}
	if len(r.Failures) > 0 {
		g.row()
		g.row("NOT IMPORTED", "REASON")
	}
	for _, f := range r.Failures {
		g.row(f.EntityType+" "+f.Dotted(), f.Reason)
	}
}
