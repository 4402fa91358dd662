package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

func deleteMailboxCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete-mailbox USER MAILBOX", Short: "Delete a mailbox and its children, restorably", Args: cobra.ExactArgs(2)}
	return remote(cmd, func(c *client, args []string) error {
		return report(c, http.MethodPost, "/api/v1/mail/delete-mailbox", api.MailMailbox{User: args[0], Mailbox: args[1]}, printDeletedMail)
	})
}

func deleteMessageCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete-message USER MAILBOX UID...", Short: "Delete messages, each restorably", Args: cobra.MinimumNArgs(3)}
	return remote(cmd, func(c *client, args []string) error {
		req := api.MailMessages{User: args[0], Mailbox: args[1]}
		for _, typed := range strings.FieldsFunc(strings.Join(args[2:], ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
			uid, err := strconv.ParseInt(typed, 10, 64)
			if err != nil {
				return fmt.Errorf("%.40q is not a UID: give each as a number, as reprieve mail list USER MAILBOX shows them", typed)
			}
			req.UIDs = append(req.UIDs, uid)
		}
		return report(c, http.MethodPost, "/api/v1/mail/delete-messages", req, func(w io.Writer, made api.Deletions) {
			for _, r := range made.Deletions {
				printDeletedMail(w, r)
			}
		})
	})
}

func deleteUserCommand() *cobra.Command {
	var erase, wait bool
	cmd := &cobra.Command{
		Use: "delete-user USER", Short: "Delete a user's mailboxes, and the rights that the user holds, restorably", Args: cobra.ExactArgs(1),
		Long: "Delete a user's mailboxes, and the rights that the user holds, restorably. The account stays in James.\n\n" +
			"With --erase it exits 1 if a hold keeps any of the user's mail, or if a sweep has found mail whose user is not known.",
	}
	remote(cmd, func(c *client, args []string) error {
		switch {
		case erase:
			return c.erase(args[0], wait)
		case wait:
			return errors.New("--wait needs --erase: without it, nothing is purged before the deadline")
		}
		return report(c, http.MethodPost, "/api/v1/mail/delete-user", api.MailUser{User: args[0]}, printDeletedMail)
	})
	f := cmd.Flags()
	f.BoolVar(&erase, "erase", false, "purge now, with the user's earlier deletions, and blank their names in the ledger; this cannot be undone")
	f.BoolVar(&wait, "wait", false, "wait for the erasure to end, and print its receipt")
	// A variable left in a shell must not turn a deletion into an erasure.
	for _, name := range []string{"erase", "wait"} {
		f.Lookup(name).Annotations = map[string][]string{noVariable: {}}
	}
	return cmd
}

func printDeletedMail(w io.Writer, r ledger.Record) {
	if r.State != ledger.Deleted || !r.RetentionExpiresAt.After(r.DeletedAt) {
		say(w, "Deleted %s %s, with no retention. For its receipt: reprieve show %s", r.EntityType, nameOf(r), r.ID)
		return
	}
	say(w, "Deleted %s %s. Until %s: reprieve restore %s", r.EntityType, nameOf(r), moment(r.RetentionExpiresAt), r.ID)
}

func (c *client) erase(user string, wait bool) error {
	e, err := call[james.Erasure](c, http.MethodPost, "/api/v1/mail/erase-user", api.MailUser{User: user})
	if err == nil && wait {
		e.Deletion, err = c.awaitErasure(e)
	}
	if err == nil {
		err = emit(c, e, printErasure)
	}
	if err == nil && len(e.Held) > 0 {
		err = errors.New("the erasure is not complete: lift the holds with reprieve unhold, and erase the user again")
	}
	if err == nil && len(e.Unattributed) > 0 {
		err = errors.New("the erasure may not be complete: look at those deletions with reprieve show, and purge any that were the user's")
	}
	return err
}

// awaitErasure follows all of an erasure's purges, and returns the record of its own.
func (c *client) awaitErasure(e james.Erasure) (ledger.Record, error) {
	for _, id := range e.Earlier {
		r, err := get[ledger.Record](c, deletionRoute(string(id)))
		if err == nil {
			_, err = c.awaitPurge(r)
		}
		if err != nil {
			return e.Deletion, err
		}
	}
	return c.awaitPurge(e.Deletion)
}

func printErasure(w io.Writer, e james.Erasure) {
	if r := e.Deletion; r.State == ledger.Purged {
		say(w, "Erased the user's mail, as deletion %s.", r.ID)
		printReceipt(w, *r.Receipt, "Removed", "Kept")
	} else {
		say(w, "Erasing the user's mail. For its progress and receipt: reprieve show %s", r.ID)
	}
	for _, id := range e.Earlier {
		say(w, "With it goes the earlier deletion %s.", id)
	}
	for _, id := range e.Unattributed {
		say(w, "Kept, because nothing says whose mail it is: deletion %s, which a sweep made.", id)
	}
	for _, r := range e.Held {
		reason := string(r.HoldReason)
		if !r.Held() && r.HeldBy != nil {
			reason = r.HeldBy.Reason
		}
		say(w, "Kept under a hold (%s): %s %s, deletion %s.", reason, r.EntityType, nameOf(r), r.ID)
	}
}
