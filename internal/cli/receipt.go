package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

// An exportedReceipt is all that an auditor needs of one purge.
type exportedReceipt struct {
	Deletion ledger.Record        `json:"deletion"`
	Events   []ledger.Event       `json:"events"`
	Files    []tablefiles.Removed `json:"files"`
}

func receiptCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "receipt ID", Short: "Export the receipt of a purge or a vacuum, with every file that it removed", Args: cobra.ExactArgs(1)}
	return remote(cmd, func(c *client, args []string) (err error) {
		route, r := deletionRoute(args[0]), exportedReceipt{Files: []tablefiles.Removed{}}
		seen := map[tablefiles.Removed]bool{}
		for token, more := "", true; more; more = token != "" {
			page, err := get[api.RemovedFiles](c, route+"/files?page_token="+token)
			if err != nil {
				return err
			}
			for _, f := range page.Files {
				if !seen[f] {
					seen[f], r.Files = true, append(r.Files, f)
				}
			}
			token = string(page.NextPageToken)
		}
		if r.Deletion, err = get[ledger.Record](c, route); err != nil {
			return err
		}
		trail, err := get[api.Events](c, route+"/events")
		if r.Events = trail.Events; err != nil {
			return err
		}
		return emit(c, r, printExported)
	})
}

func printExported(w io.Writer, r exportedReceipt) {
	d := r.Deletion
	say(w, "Deletion %s, of %s %s: deleted %s by %s, and purged %s.", d.ID, d.EntityType, nameOf(d), timestamp(d.DeletedAt), d.DeletedBy, timestamp(d.EndedAt))
	printReceipt(w, *d.Receipt, "Removed", "Kept")
	if n, _ := d.Receipt.TotalRemoved(ledger.FileUnit); n > 0 && len(r.Files) == 0 {
		say(w, "  The release that did this purge kept no list of the files.")
	}
	if d.FollowedBy != "" {
		say(w, "  What it kept was purged later: reprieve receipt %s", d.FollowedBy)
	}
	for _, f := range r.Files {
		say(w, "%s  %d  %s", f.Location, f.Bytes, f.What)
	}
}
