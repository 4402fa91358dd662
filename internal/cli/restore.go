package cli

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/bulkrestore"
)

// restoreOptions are the flags that say how to restore.
type restoreOptions struct {
	bulkrestore.How
	pick        string
	yes, dryRun bool
}

func restoreCommand() *cobra.Command {
	var (
		o restoreOptions
		f filter
	)
	cmd := &cobra.Command{
		Use: "restore [ID...]", Short: "Bring back one deletion, or all that a filter picks",
		Long: "Bring back one deletion, or all that a filter picks.\n\n" +
			"Given a filter or several ids, it shows its plan and asks. It restores parents first, reports on each\n" +
			"deletion, and exits 1 if any was skipped or failed. Running it again tries only those.",
		Example: "  reprieve restore --by etl --since 15m --namespace sales\n  reprieve restore ID --as orders_old",
	}
	remote(cmd, func(c *client, ids []string) error {
		one := len(ids) == 1
		switch err := refuseEmpty(cmd.Flags(), "as", "into", "only"); {
		case err != nil:
			return err
		case len(ids) == 0 && !f.given():
			return errors.New("give a deletion's id, or a filter such as --since 15m; reprieve list shows the deletions")
		case len(ids) > 0 && f.given():
			return errors.New("give either ids or a filter, not both")
		case !one && o.As != "":
			return errors.New("--as names one deletion: give one id, or use --into")
		case !one && o.Only != "":
			return errors.New("--only chooses within one deletion: give one id")
		case one && !o.dryRun:
			return o.restoreOne(c, ids[0], cmd.ErrOrStderr())
		}
		return bulk{c, o, cmd.InOrStdin(), cmd.ErrOrStderr()}.restore(ids, &f)
	})
	flags := cmd.Flags()
	f.flags(flags)
	flags.StringVar(&o.As, "as", "", "restore under this `name`; for a table, NAMESPACE.NAME also moves it")
	flags.StringVar(&o.Into, "into", "", "restore into this `namespace`; for mail, to this user")
	flags.StringVar(&o.pick, "pick", "", "where a name was deleted more than once, restore the `newest|oldest`")
	flags.StringVar(&o.Only, "only", "", "of the loose rows that a sweep found, rescue the messages with this `text` in their subject, sender or id")
	flags.BoolVar(&o.Force, "force", false, "restore even if files are missing")
	flags.BoolVar(&o.Replace, "replace", false, "drop, restorably, whatever now has the name")
	flags.BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&o.dryRun, "dry-run", false, "show the plan, and change nothing")
	return cmd
}

func (o restoreOptions) restoreOne(c *client, typed string, side io.Writer) error {
	r, err := get[ledger.Record](c, deletionRoute(typed))
	if err != nil {
		return err
	}
	req, err := o.Request(r)
	if err != nil {
		return err
	}
	if r.State == ledger.Deleted && r.Held() {
		if err := o.warnOfHold(c, r, side); err != nil {
			return err
		}
	}
	return report(c, http.MethodPost, deletionRoute(typed)+"/restore", req, func(w io.Writer, done ledger.Record) {
		if r.State == ledger.Restored {
			say(w, "Nothing changed: deletion %s was restored %s, as %s.", r.ID, relative(r.EndedAt), restoredPath(r))
		} else {
			printRestored(w, done)
			offerContents(c, w, done)
		}
	})
}

// warnOfHold says that a restore ends a hold. It asks only a person at a terminal: a script has named the deletion by its id.
func (o restoreOptions) warnOfHold(c *client, r ledger.Record, side io.Writer) error {
	say(side, "Deletion %s is under a hold (%s). Restoring it ends that hold.", r.ID, r.HoldReason)
	if o.yes || !term.IsTerminal(int(os.Stdin.Fd())) {
		return nil
	}
	return ask(c.ctx, os.Stdin, side, "Restore it, and end the hold", "nothing was restored")
}

// offerContents says that a namespace has come back without what was dropped in it.
func offerContents(c *client, w io.Writer, r ledger.Record) {
	if r.EntityType != catalog.NamespaceType {
		return
	}
	namespace := ledger.FormatLevels(r.Levels())
	found, err := c.deletions(url.Values{"namespace": {namespace}, "state": {string(ledger.Deleted)}}, 0)
	inside := slices.DeleteFunc(found.Deletions, func(d ledger.Record) bool { return string(d.ParentID) != r.EntityID })
	if err != nil {
		say(w, "It came back empty. To see what was dropped in it: reprieve list --namespace %s", shellWord(namespace))
	} else if len(inside) > 0 {
		say(w, "It came back empty, without the %s in it. To restore what it held: reprieve restore --namespace %s", ledger.Counted(len(inside), "deletion"), shellWord(namespace))
	}
}

func restoredPath(r ledger.Record) string {
	if r.Restoration == nil {
		return nameOf(r)
	}
	return r.Restoration.Dotted()
}

func printRestored(w io.Writer, r ledger.Record) {
	say(w, "Restored %s %s.", r.EntityType, restoredPath(r))
	if r.Restoration == nil {
		return
	}
	if n := r.Restoration.Recovered; n > 0 {
		say(w, "Brought back %s that a client had deleted.", countOf(n, "file"))
	}
	if id := r.Restoration.Replaced; id != "" {
		say(w, "What had that name is now deletion %s.", id)
	}
	if reason := r.Restoration.EndedHold; reason != "" {
		say(w, "That ended its hold (%s).", reason)
	}
	if n := r.Restoration.HoldsPassedOn; n > 0 {
		say(w, "Deletions inside it that now have a hold of their own: %d. To see them: reprieve holds", n)
	}
	if note := r.Restoration.Note; note != "" {
		say(w, "%s", note)
	}
}
