package cli

import (
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

func mailListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list USER [MAILBOX]", Short: "List a user's mailboxes, or the messages of one", Args: cobra.RangeArgs(1, 2)}
	return remote(cmd, func(c *client, args []string) error {
		query := url.Values{"user": {args[0]}}
		if len(args) == 1 {
			return report(c, http.MethodGet, "/api/v1/mail/mailboxes?"+query.Encode(), none{}, printMailboxes)
		}
		query.Set("mailbox", args[1])
		query.Set("page_size", strconv.Itoa(ledger.MaxPageSize))
		all := api.Messages{Messages: []james.Message{}}
		for {
			page, err := get[api.Messages](c, "/api/v1/mail/messages?"+query.Encode())
			if err != nil {
				return err
			}
			if all.Messages = append(all.Messages, page.Messages...); page.NextPageToken == "" {
				return emit(c, all, printMessages)
			}
			query.Set("page_token", string(page.NextPageToken))
		}
	})
}

func printMailboxes(w io.Writer, list api.Mailboxes) {
	g := newGrid(w)
	defer g.flush()
	g.row("MAILBOX", "MESSAGES", "UNSEEN", "ID")
	for _, box := range list.Mailboxes {
		g.row(box.Name, strconv.FormatInt(box.Messages, 10), strconv.FormatInt(box.Unseen, 10), box.ID.String())
	}
}

func printMessages(w io.Writer, list api.Messages) {
	g := newGrid(w)
	defer g.flush()
	g.row("UID", "DATE", "SIZE", "ID", "FROM", "SUBJECT", "FLAGS")
	for _, m := range list.Messages {
		date := "no content"
		if !m.Date.IsZero() {
			date = timestamp(m.Date)
		}
		g.row(strconv.FormatInt(m.UID, 10), date, size(m.Size), m.ID.String(), m.From, m.Subject, strings.Join(m.Flags, " "))
	}
}
