package cli

import (
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

func checkCommand() *cobra.Command {
	var (
		d       server.Database
		storage bool
	)
	cmd := &cobra.Command{
		Use: "check", Short: "Audit the ledger against the rows, and change nothing", Args: cobra.NoArgs,
		Long: "Audit the ledger against the rows, and change nothing. It exits 0 when all is well, 1 when it found damage,\n" +
			"and 2 when it could not look. Given --db or --data and no --server, it reads the database itself.",
		Annotations: map[string]string{checker: "true"},
	}
	remote(cmd, func(c *client, _ []string) (err error) {
		var found ledger.Report
		f := cmd.Flags()
		switch direct := (f.Changed("db") || f.Changed("data")) && !f.Changed("server"); {
		case direct && storage:
			err = errors.New("--storage needs a running server, which knows the warehouse: give --server")
		case direct:
			found, err = d.Check(c.ctx)
		case storage:
			found, err = get[ledger.Report](c, "/api/v1/check?storage=true")
		default:
			found, err = get[ledger.Report](c, "/api/v1/check")
		}
		if err == nil {
			err = emit(c, found, printReport)
		}
		if err == nil && !storage && !c.json {
			say(c.out, "Only the database was checked. To look at the warehouse too: reprieve check --storage")
		}
		if err == nil && len(found.Findings) > 0 {
			err = errFound
		}
		return err
	})
	cmd.Flags().BoolVar(&storage, "storage", false, "also list the warehouse, and look for the files of every live table")
	databaseFlags(cmd.Flags(), &d)
	return cmd
}

func printReport(w io.Writer, r ledger.Report) {
	for _, f := range r.Findings {
		say(w, "%s: %s", f.Subject, f.Problem)
	}
	for _, f := range r.Warnings {
		say(w, "Warning: %s: %s", f.Subject, f.Problem)
	}
	switch {
	case len(r.Findings) > 0:
	case len(r.Warnings) > 0:
		say(w, "The database itself is sound. Deletions checked: %d", r.Deletions)
	default:
		say(w, "No damage. Deletions checked: %d", r.Deletions)
	}
	if k := r.Kept; k.Files > 0 {
		say(w, "Files kept by finished purges: %d (%s), from %d of the deletions. To remove them: reprieve purge ID --files", k.Files, size(k.Bytes), k.Deletions)
	}
}

func migrateCommand() *cobra.Command {
	direct := func(use, short string, run func(*client, *sqldb.DB) error) *cobra.Command {
		var (
			d server.Database
			c client
		)
		cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
			c.ctx, c.out = cmd.Context(), cmd.OutOrStdout()
			db, err := d.Connect(c.ctx)
			if err != nil {
				return err
			}
			defer db.Close()
			return run(&c, db)
		}}
		databaseFlags(cmd.Flags(), &d)
		if use != "sql" {
			cmd.Flags().BoolVar(&c.json, "json", false, "print JSON")
		}
		return cmd
	}
	cmd := direct("migrate", "Bring the database's schema up to date, as serve also does", func(c *client, db *sqldb.DB) error {
		if err := db.Migrate(c.ctx, server.Schemas...); err != nil {
			return err
		}
		return printSchemas(c, db)
	})
	cmd.AddCommand(
		direct("status", "Show how far the schema has been migrated", printSchemas),
		direct("sql", "Print the pending migrations, for a DBA to run", func(c *client, db *sqldb.DB) error {
			script, err := db.PendingSQL(c.ctx, server.Schemas...)
			fmt.Fprint(c.out, script)
			return err
		}),
	)
	return cmd
}

func printSchemas(c *client, db *sqldb.DB) error {
	type schemas struct {
		Schemas []sqldb.SchemaStatus `json:"schemas"`
	}
	all, err := db.Status(c.ctx, server.Schemas...)
	if err != nil {
		return err
	}
	return emit(c, schemas{all}, func(w io.Writer, _ schemas) {
		g := newGrid(w)
		defer g.flush()
		g.row("SCHEMA", "VERSION", "LATEST")
		for _, s := range all {
			g.row(s.Name, strconv.FormatInt(s.Current, 10), strconv.FormatInt(s.Latest, 10))
		}
	})
}
