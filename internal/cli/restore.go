package cli

import (
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// restoreOptions are the flags that say how to restore.
type restoreOptions struct {
	as, into       string
	force, replace bool
}

func restoreCommand() *cobra.Command {
	var o restoreOptions
	cmd := remote(&cobra.Command{Use: "restore ID", Short: "Bring back what a deletion took", Args: cobra.ExactArgs(1)}, func(c *client, args []string) error {
		r, err := get[ledger.Record](c, deletionRoute(args[0]))
		if err != nil {
			return err
		}
		req, err := o.request(r)
		if err != nil {
			return err
		}
		return report(c, http.MethodPost, deletionRoute(args[0])+"/restore", req, func(w io.Writer, done ledger.Record) {
			if r.State == ledger.Restored {
				say(w, "Nothing changed: deletion %s was restored %s, as %s.", r.ID, relative(r.EndedAt), restoredPath(r))
			} else {
				printRestored(w, done)
			}
		})
	})
	f := cmd.Flags()
	f.StringVar(&o.as, "as", "", "restore under this `name`; for a table, NAMESPACE.NAME also moves it")
	f.StringVar(&o.into, "into", "", "restore into this `namespace`; for mail, to this user")
	f.BoolVar(&o.force, "force", false, "restore even if files are missing")
	f.BoolVar(&o.replace, "replace", false, "drop, restorably, whatever now has the name")
	return cmd
}

// request returns what the options mean for one deletion.
func (o restoreOptions) request(r ledger.Record) (req ledger.RestoreRequest, err error) {
	req = ledger.RestoreRequest{Name: o.as, Force: o.force, Replace: o.replace}
	if !slices.Contains(catalog.EntityTypes, r.EntityType) { // a dot is part of a mailbox's or a user's name
		if o.into != "" {
			req.Namespace = []string{o.into}
		}
		return req, nil
	}
	if o.into != "" {
		if req.Namespace, err = parseLevels(o.into); err != nil {
			return req, err
		}
	}
	if o.as == "" {
		return req, nil
	}
	levels, err := parseLevels(o.as)
	if err != nil {
		return req, err
	}
	last := len(levels) - 1
	if req.Name = levels[last]; last > 0 {
		if o.into != "" {
			return req, errors.New("--as and --into both name a namespace: give one")
		}
		req.Namespace = levels[:last]
	}
	return req, nil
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
	if id := r.Restoration.Replaced; id != "" {
		say(w, "What had that name is now deletion %s.", id)
	}
	if note := r.Restoration.Note; note != "" {
		say(w, "%s", note)
	}
}
