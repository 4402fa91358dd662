package history

import (
	"context"
	"fmt"
	"slices"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// GrantType is the entity type of a change to a grant. Its name is the grant's pattern.
const GrantType = "grant"

// RecordGrant writes a change of grants in the transaction that makes it.
// Before is nil for a new grant, and after for a revoked one.
func (l *Log) RecordGrant(tx *sqldb.Tx, before, after *access.Grant) error {
	// Each change is an entity that was not there before and is not now, so no rewind touches it and no trim removes it.
	g, a := after, Account{Operation: Grant, Prior: Prior{Absent: true}}
	switch {
	case after == nil:
		g, a.Operation, a.Summary = before, Revoke, fmt.Sprintf("revoked %s from %s", before.Role, before.Who)
	case before == nil:
		a.Summary = fmt.Sprintf("granted %s to %s", after.Role, after.Who)
	default:
		a.Summary = fmt.Sprintf("granted %s to %s, in place of %s", after.Role, after.Who, before.Role)
	}
	s := Subject{EntityType: GrantType, EntityID: l.ledger.NewEntityID(), Version: 1, Path: ledger.Path{Namespace: g.Namespace, Name: g.Name}}
	return l.Record(tx, s, Terms{}, a)
}

// visible picks the changes that a caller may see: those made at a name that they
// may read, moves away from one, and changes of grants where they are admin.
func (l *Log) visible(by ledger.Caller) access.Condition {
	at := func(action access.Action, table string) access.Condition {
		return by.Filter(l.db.Dialect(), action, access.Columns{
			Namespace: table + ".namespace", Name: table + ".name", IsNamespace: "c.entity_type = '" + NamespaceType + "'",
		})
	}
	if by.May(access.Manage, access.Catalog) {
		return at(access.Manage, "c")
	}
	here, before, managed := at(access.Read, "c"), at(access.Read, "v"), at(access.Manage, "c")
	return access.Condition{
		SQL: "(c.entity_type <> '" + GrantType + "' AND (" + here.SQL +
			" OR EXISTS (SELECT 1 FROM catalog_move v WHERE v.change_id = c.change_id AND " + before.SQL + ")) OR " + managed.SQL + ")",
		Args: slices.Concat(here.Args, before.Args, managed.Args),
	}
}

// Censor hides the end of a move, or the source of a copy, that the caller may not read.
func (l *Log) Censor(ctx context.Context, changes []Change) {
	for i := range changes {
		switch c := &changes[i]; {
		case c.Prior.Source != nil && !l.ledger.May(ctx, access.Read, c.EntityType, *c.Prior.Source):
			c.Summary = "created from a name outside your grants"
		case c.Prior.Path == nil:
		case !l.ledger.May(ctx, access.Read, c.EntityType, c.Path):
			c.Path, c.Summary = *c.Prior.Path, "moved to a name outside your grants"
		case !l.ledger.May(ctx, access.Read, c.EntityType, *c.Prior.Path):
			c.Summary = "moved here from a name outside your grants"
		}
	}
}
