package cli

import (
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/sweep"
	"github.com/reprieve-project/reprieve/internal/server"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

const (
	minAgeUsage     = "leave alone the rows and blobs that are younger than this"
	generationUsage = "James's deduplication.gc.generation.duration; gc keeps the two newest generations"
	serversDefault  = " (default: the server's)"
)

// sweepFlags are the server's settings for cleaning up after James.
func sweepFlags(f *pflag.FlagSet, c *server.Sweep) {
	c.Generation, c.MinAge = blobs.DefaultGeneration, sweep.DefaultMinAge
	blobsFlag(f, &c.Blobs)
	f.Var((*timeparse.Duration)(&c.Generation), "generation", generationUsage)
	f.Var((*timeparse.Duration)(&c.MinAge), "min-age", "mail check, sweep and gc "+minAgeUsage)
	f.Var((*timeparse.Duration)(&c.Every), "sweep-every", "sweep the keyspace at start, and again this long after each sweep (default: never)")
}

func blobsFlag(f *pflag.FlagSet, location *string) {
	f.StringVar(location, "blobs", blobs.InCassandra, "the `store` of James's default bucket: cassandra, or a file:// or s3:// URL")
}

// An optionalDuration is a flag that stays nil unless it is given.
type optionalDuration struct{ value **timeparse.Duration }

func (o optionalDuration) Set(s string) error {
	*o.value = new(timeparse.Duration)
	return (*o.value).Set(s)
}

func (o optionalDuration) String() string {
	if *o.value == nil {
		return ""
	}
	return (*o.value).String()
}

func (optionalDuration) Type() string { return "duration" }

func mailSweepCommand() *cobra.Command {
	var req sweep.Request
	cmd := remote(&cobra.Command{
		Use: "sweep", Short: "Turn what James's own deletions left behind into deletions", Args: cobra.NoArgs,
		Long: "Turn what James's own deletions left behind into deletions, which are purged when their retention ends.\n\n" +
			"Until then, you can rescue the messages of a mailbox that James deleted: reprieve restore ID --into USER --as NAME",
	}, func(c *client, _ []string) error {
		r, err := follow[sweep.Report](c, "sweep", req)
		if err != nil {
			return err
		}
		return emit(c, r, printSweep)
	})
	cmd.Flags().Var(optionalDuration{&req.MinAge}, "min-age", minAgeUsage+serversDefault)
	cmd.Flags().BoolVar(&req.DryRun, "dry-run", false, "show what would be swept, and change nothing")
	return cmd
}

func printSweep(w io.Writer, r sweep.Report) {
	printSurvey(w, r.Report)
	fmt.Fprintln(w)
	deletions := english.Plural(int(r.Deletions), "deletion", "")
	switch {
	case r.Deletions == 0:
		say(w, "There is nothing to sweep.")
	case r.DryRun:
		say(w, "Nothing was changed. A sweep now would record %s.", deletions)
	default:
		say(w, "Recorded %s, to be purged after the retention.", deletions)
		g := newGrid(w)
		g.row("  To list them:", "reprieve list --type "+sweep.DeadMailboxType+","+sweep.LooseRowsType)
		if r.DeadMailboxes > 0 {
			g.row("  To rescue a mailbox:", "reprieve restore ID --into USER --as NAME")
		}
		g.flush()
	}
}

func mailGCCommand() *cobra.Command {
	var req sweep.CollectRequest
	cmd := remote(&cobra.Command{Use: "gc", Short: "Remove the blobs that nothing refers to; this cannot be undone", Args: cobra.NoArgs},
		func(c *client, _ []string) error {
			r, err := follow[blobs.Report](c, "gc", req)
			if err != nil {
				return err
			}
			return emit(c, r, printCollection)
		})
	f := cmd.Flags()
	f.Var(optionalDuration{&req.MinAge}, "min-age", minAgeUsage+serversDefault)
	f.Var(optionalDuration{&req.Generation}, "generation", generationUsage+serversDefault)
	f.BoolVar(&req.DryRun, "dry-run", false, "show what would be removed and kept, and change nothing")
	f.BoolVar(&req.JamesStopped, "james-stopped", false, "no James is running, so files and objects whose ids have no generation may go")
	f.Int64Var(&req.AllowMissing, "allow-missing", 0, "go on although the store lacks this `number` of the blobs that are in use")
	f.StringSliceVar(&req.IgnoreTables, "ignore-table", nil, "an unknown `table` that refers to no blob of the default bucket; repeatable")
	_ = f.SetAnnotation("james-stopped", noVariable, []string{"yes"}) // it is true of one moment, and a variable would outlast that
	return cmd
}

func printCollection(w io.Writer, r blobs.Report) {
	g := newGrid(w)
	g.row("Blob store", r.Store)
	g.row("Blobs in use", humanize.Comma(r.Referenced))
	if r.Missing > 0 {
		g.row("In use but missing", humanize.Comma(r.Missing))
	}
	g.flush()
	switch {
	case len(r.Removed)+len(r.Kept) == 0:
		say(w, "There is nothing to collect.")
	case r.DryRun:
		say(w, "Nothing was changed. Of the blobs that nothing refers to, a gc now:")
		printReceipt(w, r.Receipt, "would remove", "would keep")
	default:
		say(w, "Of the blobs that nothing refers to:")
		printReceipt(w, r.Receipt, "Removed", "Kept")
	}
}
