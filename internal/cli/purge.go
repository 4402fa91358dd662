package cli

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/reprieve-project/reprieve/internal/ledger"
)

func purgeCommand() *cobra.Command {
	var (
		req                 ledger.PurgeRequest
		files, dryRun, wait bool
	)
	cmd := &cobra.Command{
		Use: "purge ID", Short: "End a deletion's retention now; this cannot be undone", Args: cobra.ExactArgs(1),
		Long: "End a deletion's retention now; this cannot be undone.\n\nWith --files, the id of a purged deletion purges the files that it kept, as a new deletion.",
	}
	remote(cmd, func(c *client, args []string) error {
		route, query := deletionRoute(args[0]), ""
		if cmd.Flags().Changed("files") {
			req.Files, query = &files, "?files="+strconv.FormatBool(files)
		}
		if dryRun {
			return report(c, http.MethodGet, route+"/plan"+query, none{}, func(w io.Writer, plan ledger.Receipt) {
				say(w, "Nothing was changed. A purge now:")
				printReceipt(w, plan, "would remove", "would keep")
			})
		}
		r, err := call[ledger.Record](c, http.MethodPost, route+"/purge", req)
		if err == nil && wait {
			r, err = c.awaitPurge(r)
		}
		if err != nil {
			return err
		}
		return emit(c, r, func(w io.Writer, r ledger.Record) {
			if r.State != ledger.Purged {
				say(w, "Purging %s %s. For its progress and receipt: reprieve show %s", r.EntityType, nameOf(r), r.ID)
				return
			}
			say(w, "Purged %s %s.", r.EntityType, nameOf(r))
			printReceipt(w, *r.Receipt, "Removed", "Kept")
		})
	})
	f := cmd.Flags()
	f.BoolVar(&files, "files", false, "remove a table's files, or with --files=false keep them (default: as decided at the drop)")
	f.BoolVar(&dryRun, "dry-run", false, "show what would be removed and kept, and change nothing")
	f.BoolVar(&wait, "wait", false, "wait for the purge to end, and print its receipt")
	f.StringVar(&req.Reason, "reason", "", "a `reason`, for the audit trail")
	return cmd
}

// awaitPurge follows a purge until it ends, or needs an admin.
func (c *client) awaitPurge(r ledger.Record) (_ ledger.Record, err error) {
	bar := progress("purging", -1)
	defer bar.Close()
	for wait := 50 * time.Millisecond; r.State == ledger.Purging; wait = min(2*wait, time.Second) {
		if r.CleanupStatus == ledger.CleanupFailed {
			return r, fmt.Errorf("the purge has failed, and waits for reprieve retry %s: %s", r.ID, r.LastError)
		}
		// The status costs more than the record, so only a purge that takes a while asks for it.
		if wait == time.Second {
			if s, err := get[ledger.Status](c, "/api/v1/status"); err == nil && s.Paused {
				return r, fmt.Errorf("the purge of deletion %s waits for reprieve resume: %s", r.ID, s.Pause.Reason)
			}
		}
		if r.Receipt != nil && r.Receipt.Expected > 0 {
			files, _ := r.Receipt.TotalRemoved(ledger.FileUnit)
			rows, _ := r.Receipt.TotalRemoved(ledger.RowUnit)
			bar.ChangeMax64(max(r.Receipt.Expected, files+rows+1))
			_ = bar.Set64(files + rows) // fails only if the terminal has gone
		}
		select {
		case <-c.ctx.Done():
			return r, fmt.Errorf("stopped waiting; the purge of deletion %s goes on", r.ID)
		case <-time.After(wait):
		}
		if r, err = get[ledger.Record](c, deletionRoute(string(r.ID))); err != nil {
			return r, err
		}
	}
	return r, nil
}

// progress returns a bar that shows only on a terminal. A total of -1 is not known yet.
func progress(what string, total int64) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total,
		progressbar.OptionSetDescription(what), progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionShowCount(), progressbar.OptionClearOnFinish(), progressbar.OptionThrottle(100*time.Millisecond))
}
