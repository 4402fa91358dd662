package ledger

import (
	"context"
	"slices"
	"unicode/utf8"
)

// Accounts describes the namespaces of entity types that have no [Tree]. Such a
// namespace is one level, is stored in lower case, and may be typed in any.
type Accounts struct {
	// Type is the entity type of a whole account.
	Type string
	// Members are the entity types whose namespace is an account, Type among them.
	Members []string
	// Containers are the members whose deletions can have others inside them.
	Containers []string
	// Encloses reports whether one deletion is inside another of the same account.
	Encloses func(outer, inner Record) bool
	// Ownerless reports whether a deletion may hold data of any account. A hold on any whole account covers it.
	Ownerless func(Record) bool
	// EachLive visits an account, if it has anything live, and each container in it.
	EachLive func(ctx context.Context, account string, visit func(entityType string, p Path)) error
	// Whole is the name in the path of a whole account.
	Whole string
}

// DefineAccounts lets holds and rules name accounts. Call it before any other method.
func (l *Ledger) DefineAccounts(a Accounts) { l.accounts = a }

func (a Accounts) has(entityType string) bool { return slices.Contains(a.Members, entityType) }

func (a Accounts) ownerless(r *Record) bool { return a.Ownerless != nil && a.Ownerless(*r) }

// EachInAccount calls visit for the account that a person typed, if it is live, and for each container in it.
func (l *Ledger) EachInAccount(ctx context.Context, typed string, visit func(entityType string, p Path)) error {
	name := accountName(typed)
	if l.accounts.EachLive == nil || utf8.RuneCountInString(name) > MaxName {
		return nil
	}
	return l.accounts.EachLive(ctx, name, visit)
}

// namespaceType returns the entity type of the namespaces in which an entity type lives, if it has any.
func (l *Ledger) namespaceType(entityType string) string {
	if l.accounts.has(entityType) {
		return l.accounts.Type
	}
	if t := l.types[entityType]; t != nil && l.treeType != "" && t.Store == l.types[l.treeType].Store {
		return l.treeType
	}
	return ""
}

// containerTypes returns the entity types whose deletions can have others inside them.
func (l *Ledger) containerTypes() []string {
	if l.treeType == "" {
		return l.accounts.Containers
	}
	return append([]string{l.treeType}, l.accounts.Containers...)
}

// namespaceOf returns the innermost namespace that an entity is, or is in.
func (l *Ledger) namespaceOf(entityType string, p Path) []string {
	if entityType == l.treeType {
		return p.Levels()
	}
	return p.Namespace
}
