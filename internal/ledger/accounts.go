package ledger

import (
	"context"
	"slices"
	"strings"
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
	// Exists reports whether an account has anything live.
	Exists func(ctx context.Context, account string) (bool, error)
}

// DefineAccounts lets holds and rules name accounts. Call it before any other method.
func (l *Ledger) DefineAccounts(a Accounts) { l.accounts = a }

func (a Accounts) has(entityType string) bool { return slices.Contains(a.Members, entityType) }

// accountName returns a typed name as an account's is stored.
func accountName(typed string) string {
	name := strings.TrimSpace(typed)
	if levels, err := ParseLevels(name); err == nil && len(levels) == 1 {
		name = levels[0]
	}
	return strings.ToLower(name)
}

// namespaceType returns the entity type of the namespaces in which an entity type lives, if it has any.
func (l *Ledger) namespaceType(entityType string) string {
	if l.accounts.has(entityType) {
		return l.accounts.Type
	}
	if t := l.types[entityType]; t != nil && t.tree() != nil {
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
