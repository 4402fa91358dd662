package james

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/survey"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// accounts describes users to the ledger, as the namespaces of mail.
func (m *Mail) accounts() ledger.Accounts {
	return ledger.Accounts{
		Type: UserType, Members: append([]string{DeadMailboxType}, Types...), Containers: []string{UserType, MailboxType},
		Encloses: m.encloses, EachLive: m.eachLive, Whole: wholeUser, Ownerless: ownerless,
	}
}

func (m *Mail) eachLive(ctx context.Context, user string, visit func(entityType string, p ledger.Path)) error {
	a, err := m.account(ctx, user)
	if len(a.mailboxes) > 0 {
		visit(UserType, pathOf(user, wholeUser))
	}
	for _, box := range a.mailboxes {
		visit(MailboxType, pathOf(user, box.Name))
	}
	return err
}

// encloses reports whether a hold on one of a user's deletions covers another.
func (m *Mail) encloses(outer, inner ledger.Record) bool {
	if outer.EntityType == UserType {
		// A later deletion of the user has only mailboxes that were made since.
		return inner.EntityType != UserType || inner.DeletedAt.Before(outer.DeletedAt)
	}
	around, errAround := detailsOf(outer)
	d, err := detailsOf(inner)
	if errAround != nil || err != nil || inner.EntityType == MessageType && d.Copy == nil {
		return inner.State.Active() // what cannot be told is kept
	}
	name, at := inner.Name, inner.DeletedAt
	if d.Copy != nil {
		// The id finds a message whose mailbox was renamed after it was deleted.
		if slices.Contains(append(around.covered(), around.Formerly...), d.Copy.Mailbox) {
			return true
		}
		name = d.From
	}
	if d.Adopted != nil && d.Adopted.At.Before(at) { // mailboxes are adopted in any order
		at = d.Adopted.At
	}
	return strings.HasPrefix(name, outer.Name+m.config.Delimiter) && at.Before(outer.DeletedAt)
}

// formerly returns the earlier ids of a deletion's mailboxes, by which a hold on it knows what was deleted from them then.
func (m *Mail) formerly(ctx context.Context, d details) (ids []keyspace.ID, err error) {
	known := d.covered()
	// Newest first, so each record leads to the one before.
	for r, err := range m.ledger.All(ctx, ledger.Filter{States: []ledger.State{ledger.Restored}, EntityTypes: []string{MailboxType}, Namespace: d.User}) {
		if err != nil {
			return nil, err
		}
		if earlier, err := detailsOf(r); err == nil && earlier.Adopted != nil && slices.Contains(known, earlier.Adopted.Note) {
			known, ids = append(known, earlier.Adopted.Former), append(ids, earlier.Adopted.Former)
		}
	}
	return ids, nil
}

// ownerless reports whether a sweep has put messages in a deletion, and could not tell whose they are.
func ownerless(r ledger.Record) bool {
	if len(r.Namespace) > 0 || !slices.Contains(sweptTypes, r.EntityType) {
		return false
	}
	var found struct{ Tables survey.Counts }
	if json.Unmarshal(r.Details, &found) != nil {
		return r.State.Active() // what cannot be told is kept
	}
	return slices.ContainsFunc(found.Tables, func(c survey.Count) bool { return c.Table == "messagev2" || c.Table == "messagev3" })
}
