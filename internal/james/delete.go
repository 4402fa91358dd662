package james

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// MaxUIDs is how many messages one request may delete.
const MaxUIDs = 1000

// An account is a user's mailboxes, as one request found them.
type account struct {
	store     store.Store
	user      string
	mailboxes []store.Mailbox
}

func (m *Mail) account(ctx context.Context, user string) (a account, err error) {
	if a.user, err = userName(user); err != nil {
		return a, err
	}
	if a.store, err = m.open(ctx); err != nil {
		return a, err
	}
	a.mailboxes, err = a.store.Mailboxes(ctx, a.user)
	return a, err
}

// details describes the deletion of some of the mailboxes. It reads no message.
func (a account) details(ctx context.Context, mailboxes []store.Mailbox) (details, error) {
	d := details{User: a.user, Mailboxes: mailboxes, Messages: map[keyspace.ID]int64{}}
	counters, err := a.store.AllCounters(ctx, d.covered())
	for _, box := range mailboxes {
		if n := counters[box.ID].Messages; n > 0 {
			d.Messages[box.ID] = n
		}
		if box.Written.After(d.Written) {
			d.Written = box.Written
		}
	}
	return d, err
}

// DeleteMailbox deletes a mailbox and its children, as one deletion.
func (m *Mail) DeleteMailbox(ctx context.Context, user, name string) (ledger.Record, error) {
	a, err := m.account(ctx, user)
	if err != nil {
		return ledger.Record{}, err
	}
	root, err := m.pick(ctx, a.user, name, a.mailboxes)
	if err != nil {
		return ledger.Record{}, err
	}
	d, err := a.details(ctx, slices.DeleteFunc(a.mailboxes, func(box store.Mailbox) bool {
		return box.ID != root.ID && !strings.HasPrefix(box.Name, root.Name+m.config.Delimiter)
	}))
	if err != nil {
		return ledger.Record{}, err
	}
	return m.record(ctx, ledger.Subject{Type: MailboxType, EntityID: root.ID.String(), Version: root.UIDValidity, Path: pathOf(a.user, root.Name)}, d)
}

// DeleteUser deletes all of a user's mailboxes, and the rights that the user
// holds on others', as one deletion. The account itself is James's to delete.
func (m *Mail) DeleteUser(ctx context.Context, user string) (ledger.Record, error) {
	a, err := m.account(ctx, user)
	if err != nil {
		return ledger.Record{}, err
	}
	d, err := a.everything(ctx)
	if err != nil {
		return ledger.Record{}, err
	}
	if len(d.Mailboxes) == 0 && len(d.Grants) == 0 {
		return ledger.Record{}, unknownUser(a.user)
	}
	return m.recordUser(ctx, d)
}

func (a account) everything(ctx context.Context) (d details, err error) {
	if d, err = a.details(ctx, a.mailboxes); err == nil {
		d.Grants, err = a.store.Grants(ctx, a.user)
	}
	return d, err
}

func (m *Mail) recordUser(ctx context.Context, d details) (ledger.Record, error) {
	// James has no id for a user, and one made from the name would survive an erasure.
	return m.record(ctx, ledger.Subject{Type: UserType, EntityID: m.ledger.NewEntityID(), Path: pathOf(d.User, wholeUser)}, d)
}

// DeleteMessages deletes messages of a mailbox, each as a deletion of its own.
// If one of the UIDs is unknown, none is deleted. After any other failure it
// returns the deletions that it has made.
func (m *Mail) DeleteMessages(ctx context.Context, user, name string, uids []int64) ([]ledger.Record, error) {
	switch {
	case len(uids) == 0:
		return nil, problem.Invalid.Errorf("no UID is given")
	case len(uids) > MaxUIDs:
		return nil, problem.TooLarge.Errorf("%d UIDs are more than the limit of %d for one request", len(uids), MaxUIDs)
	case slices.Min(uids) < 1:
		return nil, problem.Invalid.Errorf("%d is not a UID: they start at 1", slices.Min(uids))
	}
	a, err := m.account(ctx, user)
	if err != nil {
		return nil, err
	}
	box, err := m.pick(ctx, a.user, name, a.mailboxes)
	if err != nil {
		return nil, err
	}
	uids = slices.Compact(slices.Sorted(slices.Values(uids)))
	for _, uid := range uids[1:] {
		if _, err := a.message(ctx, box, uid); err != nil {
			return nil, err
		}
	}
	var records []ledger.Record
	for _, uid := range uids {
		r, err := m.deleteMessage(ctx, a, box, uid)
		if err != nil && len(records) > 0 {
			err = fmt.Errorf("deleted %s before UID %d, and then: %w", english.Plural(len(records), "message", ""), uid, err)
		}
		if err != nil {
			return records, err
		}
		records = append(records, r)
	}
	return records, nil
}

func (a account) message(ctx context.Context, box store.Mailbox, uid int64) (store.Copy, error) {
	c, found, err := a.store.Copy(ctx, box.ID, uid)
	if err == nil && !found {
		err = problem.NotFound.Errorf("mailbox %q of %s has no message with UID %d", box.Name, a.user, uid)
	}
	return c, err
}

func (m *Mail) deleteMessage(ctx context.Context, a account, box store.Mailbox, uid int64) (ledger.Record, error) {
	c, err := a.message(ctx, box, uid)
	if err != nil {
		return ledger.Record{}, err
	}
	return m.recordCopy(ctx, a.store, box, c, nil)
}

func (m *Mail) recordCopy(ctx context.Context, s store.Store, box store.Mailbox, c store.Copy, adopted *adoption) (ledger.Record, error) {
	summary, err := m.summarize(ctx, s, box.Name, c)
	if err != nil {
		return ledger.Record{}, err
	}
	c.Size = cmp.Or(c.Size, summary.Size)
	return m.record(ctx,
		ledger.Subject{Type: MessageType, EntityID: fmt.Sprintf("%s/%d", box.ID, c.UID), Version: c.ModSeq, Path: messagePath(box.User, box.Name, c.UID)},
		details{User: box.User, Copy: &c, From: box.Name, Pin: keyspace.NewID(), Written: c.Written, Adopted: adopted, Summary: summary})
}

func messagePath(user, mailbox string, uid int64) ledger.Path {
	return pathOf(user, fmt.Sprintf("%s/%d", mailbox, uid))
}

// record makes the deletion. A rule that lengthens a mailbox's retention holds
// however its mail is deleted: one message at a time, with its parent or with its user.
func (m *Mail) record(ctx context.Context, s ledger.Subject, d details) (r ledger.Record, err error) {
	if s.Type == MailboxType {
		if d.Formerly, err = m.formerly(ctx, d); err != nil {
			return r, err
		}
	}
	if s.Details, err = json.Marshal(d); err != nil {
		return r, err
	}
	if s.Policy, err = m.ledger.Policy(m.db.Read(ctx)); err != nil {
		return r, err
	}
	mailboxes := d.Mailboxes
	if d.Copy != nil {
		mailboxes = []store.Mailbox{{Name: d.From}}
	}
	for _, box := range mailboxes {
		if terms := m.ledger.Terms(s.Policy, MailboxType, pathOf(d.User, box.Name)); terms.Retention > s.Policy.Defaults.Retention {
			s.MinRetention = max(s.MinRetention, time.Duration(terms.Retention))
		}
	}
	if d.Copy != nil && d.Adopted != nil {
		s.Policy = m.policyOfMailbox(s, d)
	}
	return m.ledger.Delete(ctx, s)
}

// policyOfMailbox lets a rule that names a mailbox also shorten the retention of what is
// expunged from it, since clients expunge drafts all day. A rule that names the message still wins.
func (m *Mail) policyOfMailbox(s ledger.Subject, d details) *policy.Policy {
	named := func(entityType, name string) (policy.Terms, bool) {
		terms := m.ledger.Terms(s.Policy, entityType, pathOf(d.User, name))
		return terms, terms.Retention != m.ledger.Terms(s.Policy, entityType, pathOf(d.User, "")).Retention
	}
	_, hasOwnRule := named(MessageType, s.Name)
	if terms, hasRule := named(MailboxType, d.From); hasRule && !hasOwnRule {
		return &policy.Policy{Defaults: terms}
	}
	return s.Policy
}
