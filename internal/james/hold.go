package james

import (
	"context"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/ledger"
)

// accounts describes users to the ledger, as the namespaces of mail.
func (m *Mail) accounts() ledger.Accounts {
	return ledger.Accounts{
		Type: UserType, Members: append([]string{DeadMailboxType}, Types...), Containers: []string{UserType, MailboxType},
		Encloses: m.encloses, EachLive: m.eachLive, Whole: wholeUser,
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
	name := inner.Name
	if inner.EntityType == MessageType {
		// The id finds a message whose mailbox was renamed after it was deleted.
		around, errAround := detailsOf(outer)
		d, err := detailsOf(inner)
		if errAround != nil || err != nil || d.Copy == nil {
			return inner.State.Active() // what cannot be told is kept
		}
		if slices.Contains(around.covered(), d.Copy.Mailbox) {
			return true
		}
		name = d.From
	}
	return strings.HasPrefix(name, outer.Name+m.config.Delimiter) && inner.DeletedAt.Before(outer.DeletedAt)
}
