package api

import (
	"net/http"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// The names travel in bodies and queries. In a path, a mailbox named ".." would
// turn its own deletion into that of its user.

// A MailUser is the body of a user's deletion or erasure.
type MailUser struct {
	User string `json:"user"`
}

// A MailMailbox is the body of a mailbox's deletion.
type MailMailbox struct {
	User    string `json:"user"`
	Mailbox string `json:"mailbox"`
}

// MailMessages is the body of the deletion of messages.
type MailMessages struct {
	User    string  `json:"user"`
	Mailbox string  `json:"mailbox"`
	UIDs    []int64 `json:"uids"`
}

// Mailboxes lists a user's live mailboxes.
type Mailboxes struct {
	Mailboxes []james.Mailbox `json:"mailboxes"`
}

// Messages is a page of a mailbox's messages, lowest UID first.
type Messages struct {
	Messages      []james.Message `json:"messages"`
	NextPageToken ledger.Optional `json:"next_page_token"`
}

// ErrNoMail is what every mail route answers on a server that has no keyspace.
var ErrNoMail = problem.Conflict.Errorf("this server manages no mail: start it with --cassandra HOSTS and --keyspace NAME")

// MailRoutes returns the routes that list and delete mail. Without mail, each says what to configure.
func MailRoutes(m *james.Mail) []web.Route {
	a := mail{m}
	routes := []web.Route{
		{Pattern: "GET /api/v1/mail/mailboxes", Role: web.Admin, Handle: a.mailboxes},
		{Pattern: "GET /api/v1/mail/messages", Role: web.Admin, Handle: a.messages},
		{Pattern: "POST /api/v1/mail/delete-mailbox", Role: web.Admin, Handle: a.deleteMailbox},
		{Pattern: "POST /api/v1/mail/delete-messages", Role: web.Admin, Handle: a.deleteMessages},
		{Pattern: "POST /api/v1/mail/delete-user", Role: web.Admin, Handle: a.deleteUser},
		{Pattern: "POST /api/v1/mail/erase-user", Role: web.Admin, Handle: a.eraseUser},
	}
	for i := 0; m == nil && i < len(routes); i++ {
		routes[i].Handle = func(http.ResponseWriter, *http.Request) error { return ErrNoMail }
	}
	return routes
}

type mail struct{ *james.Mail }

func (a mail) mailboxes(w http.ResponseWriter, r *http.Request) error {
	q := readQuery(r)
	user := q.text("user")
	if err := q.done(); err != nil {
		return err
	}
	mailboxes, err := a.Mailboxes(r.Context(), user)
	return answer(w, Mailboxes{mailboxes}, err)
}

func (a mail) messages(w http.ResponseWriter, r *http.Request) error {
	q := readQuery(r)
	user, mailbox, page := q.text("user"), q.text("mailbox"), q.page()
	if err := q.done(); err != nil {
		return err
	}
	messages, next, err := a.Messages(r.Context(), user, mailbox, page)
	return answer(w, Messages{messages, ledger.Optional(next)}, err)
}

func (a mail) deleteMailbox(w http.ResponseWriter, r *http.Request) error {
	body, err := web.Options[MailMailbox](r)
	if err != nil {
		return err
	}
	record, err := a.DeleteMailbox(r.Context(), body.User, body.Mailbox)
	return answer(w, record, err)
}

func (a mail) deleteMessages(w http.ResponseWriter, r *http.Request) error {
	body, err := web.Options[MailMessages](r)
	if err != nil {
		return err
	}
	records, err := a.DeleteMessages(r.Context(), body.User, body.Mailbox, body.UIDs)
	return answer(w, Deletions{Deletions: records}, err)
}

func (a mail) deleteUser(w http.ResponseWriter, r *http.Request) error {
	body, err := web.Options[MailUser](r)
	if err != nil {
		return err
	}
	record, err := a.DeleteUser(r.Context(), body.User)
	return answer(w, record, err)
}

func (a mail) eraseUser(w http.ResponseWriter, r *http.Request) error {
	body, err := web.Options[MailUser](r)
	if err != nil {
		return err
	}
	erasure, err := a.Erase(r.Context(), body.User)
	if err != nil {
		return err
	}
	return web.Reply(w, http.StatusAccepted, erasure)
}
