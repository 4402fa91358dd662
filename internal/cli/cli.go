// Package cli is the reprieve command.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Main runs the command that the process was given, and returns its exit status.
func Main(ctx context.Context, version string) int {
	root := Root(version)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errFound):
		return 1
	}
	fmt.Fprintln(root.ErrOrStderr(), "reprieve:", printable(err.Error(), "\n"))
	if cmd.Annotations[checker] != "" {
		return 2
	}
	return 1
}

// checker annotates a command that exits 1 with errFound, and 2 with any other error.
const checker = "checker"

// errFound ends a check that has printed what it found.
var errFound = errors.New("the check found something")

// The groups of commands in the help.
const (
	groupDeletions = "deletions"
	groupCatalog   = "catalog"
	groupMail      = "mail"
	groupServer    = "server"
)

// Root returns the command tree.
func Root(version string) *cobra.Command {
	if info, ok := debug.ReadBuildInfo(); ok {
		version = cmp.Or(version, info.Main.Version)
	}
	root := &cobra.Command{
		Use:               "reprieve",
		Short:             "Reprieve makes a deletion reversible until a deadline, and complete after it",
		Long:              "Reprieve makes a deletion reversible until a deadline, and complete after it.\n\nEach flag has a variable: --server is REPRIEVE_SERVER.",
		Version:           version,
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return readVariables(cmd.Flags()) },
	}
	add := func(id, title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, c := range commands {
			c.GroupID = id
			root.AddCommand(c)
		}
	}
	add(groupDeletions, "Deletions:",
		listCommand(),
		showCommand(),
		restoreCommand(),
		purgeCommand(),
		releaseCommand(),
		holdCommand(),
		unholdCommand(),
		holdsCommand(),
		extendCommand(),
		retryCommand(),
		auditCommand(),
		usageCommand(),
		receiptCommand(),
	)
	add(groupCatalog, "Tables:",
		historyCommand(),
		rewindCommand(),
		repairCommand(),
		vacuumCommand(),
		tableCommand(),
		importCommand(),
		adoptCommand(),
	)
	add(groupMail, "Mail:", mailCommand())
	add(groupServer, "The server:",
		serveCommand(),
		statusCommand(),
		tokenCommand(),
		grantCommand(),
		revokeCommand(),
		grantsCommand(),
		whoamiCommand(),
		policyCommand(),
		pauseCommand(),
		resumeCommand(),
		checkCommand(),
		reconcileCommand(),
		migrateCommand(),
	)
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "reprieve %s %s %s/%s\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	})
	completeChoices(root)
	return root
}

// noVariable annotates a flag that shares its name, but not its meaning, with one of the server's.
const noVariable = "no-variable"

// fromVariable annotates a flag that was set by its variable.
const fromVariable = "from-variable"

// readVariables sets each flag that was not given from its REPRIEVE_* variable.
func readVariables(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := "REPRIEVE_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		value := strings.TrimSpace(os.Getenv(name))
		if value == "" || f.Changed || f.Annotations[noVariable] != nil || f.Annotations[cobra.FlagSetByCobraAnnotation] != nil {
			return
		}
		f.Changed = true
		_ = flags.SetAnnotation(f.Name, fromVariable, []string{name}) // the flag exists
		if bad := f.Value.Set(value); bad != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, bad))
		}
	})
	return err
}

// parent returns a command that only holds others.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(children...)
	return cmd
}
