package james

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

const (
	inbox = "INBOX"
	// maxNewName is James's limit on the name of a mailbox.
	maxNewName = 200
	// wholeUser is the name of a deletion that takes all of a user's mailboxes.
	wholeUser = "*"
)

// userName returns a user's name as James stores it.
func userName(typed string) (string, error) {
	user := strings.TrimSpace(typed)
	if err := ledger.CheckName(user); err != nil {
		return "", fmt.Errorf("the user: %w", err)
	}
	return strings.ToLower(user), nil
}

// pathOf returns the ledger's path for something of a user's.
func pathOf(user, name string) ledger.Path {
	// The name is only for people: the details hold all of it.
	if runes := []rune(name); len(runes) > ledger.MaxName {
		name = string(runes[:ledger.MaxName])
	}
	return ledger.Path{Namespace: []string{user}, Name: name}
}

// canonical spells INBOX as James does. It is the one name whose case does not matter.
func (m *Mail) canonical(name string) string {
	name = strings.TrimSpace(name)
	if top, _, _ := strings.Cut(name, m.config.Delimiter); strings.EqualFold(top, inbox) {
		return inbox + name[len(top):]
	}
	return name
}

// pick finds the mailbox that a person means. It guesses at nothing that could be another.
func (m *Mail) pick(ctx context.Context, user, typed string, all []store.Mailbox) (store.Mailbox, error) {
	if err := ledger.CheckName(typed); err != nil {
		return store.Mailbox{}, fmt.Errorf("the mailbox: %w", err)
	}
	name := m.canonical(typed)
	for _, spelling := range []string{typed, name} {
		if i := slices.IndexFunc(all, func(box store.Mailbox) bool { return box.Name == spelling }); i >= 0 {
			return all[i], nil
		}
	}
	retained, _, err := m.ledger.List(ctx, ledger.Filter{
		States: []ledger.State{ledger.Deleted}, EntityTypes: []string{MailboxType}, Namespace: user, Name: name, Page: ledger.Page{Size: 1},
	})
	switch {
	case err != nil:
		return store.Mailbox{}, err
	case len(retained) > 0:
		return store.Mailbox{}, problem.NotFound.Errorf("%s has no mailbox %q: it is deleted, and deletion %s can restore it", user, name, retained[0].ID)
	case len(all) == 0:
		return store.Mailbox{}, unknownUser(user)
	}
	for _, box := range all {
		if strings.EqualFold(box.Name, strings.ReplaceAll(name, "/", m.config.Delimiter)) {
			return store.Mailbox{}, problem.NotFound.Errorf("%s has no mailbox %q, but has %q", user, name, box.Name)
		}
	}
	return store.Mailbox{}, problem.NotFound.Errorf("%s has no mailbox %q", user, name)
}

func unknownUser(user string) error {
	return problem.NotFound.Errorf("the keyspace has no mailbox of a user %q", user)
}

// NewName returns a name as James would store it, or refuses one that James would.
func (m *Mail) NewName(typed string) (string, error) {
	name := m.canonical(typed)
	switch {
	case utf8.RuneCountInString(name) > maxNewName:
		return "", problem.Invalid.Errorf("the mailbox name %.40q… is longer than James's limit of %d characters", name, maxNewName)
	case strings.ContainsAny(name, "%*") || strings.HasPrefix(name, "#"):
		return "", problem.Invalid.Errorf("%q cannot name a mailbox: James allows no %% or *, and no # at the start", name)
	case slices.Contains(strings.Split(name, m.config.Delimiter), ""):
		return "", problem.Invalid.Errorf("%q cannot name a mailbox: it has an empty level, and %q separates levels", name, m.config.Delimiter)
	}
	return name, ledger.CheckName(name)
}
