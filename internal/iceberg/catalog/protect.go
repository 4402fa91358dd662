package catalog

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// ErrProtected is the kind of error for what [Protect] forbids. It is no
// conflict, since a client answers one of those by trying its commit again.
var ErrProtected = problem.Forbidden.Narrow("protected")

// A Fate is something that cannot happen to a protected entity.
type Fate string

// The fates.
const (
	Dropped  Fate = "dropped"
	Renamed  Fate = "renamed"
	Replaced Fate = "replaced"
)

// RefuseProtected returns an error of kind [ErrProtected] if policy protects an entity.
func (c *Catalog) RefuseProtected(ctx context.Context, entityType string, at ledger.Path, fate Fate) error {
	p, err := c.ledger.CurrentPolicy(ctx)
	if err != nil {
		return err
	}
	return c.refuseProtected(p, entityType, at, fate)
}

// refuseProtectedRow is [Catalog.RefuseProtected] by the policy that came with a row.
func (c *Catalog) refuseProtectedRow(r sqldb.Reader, t *row, fate Fate) error {
	p, err := c.ledger.PolicyAt(r, t.policyRevision)
	if err != nil {
		return err
	}
	return c.refuseProtected(p, string(t.kind), t.path, fate)
}

// refuseReplacement refuses a commit to a protected table or view that the history would call a replace.
func (c *Catalog) refuseReplacement(r sqldb.Reader, t *row, before, after *metadata.Document) error {
	refusal := c.refuseProtectedRow(r, t, Replaced)
	if !errors.Is(refusal, ErrProtected) {
		return refusal
	}
	change, err := history.Compare(before, after)
	if err == nil && change.Operation == history.Replace {
		return refusal
	}
	return err
}

func (c *Catalog) refuseProtected(p *policy.Policy, entityType string, at ledger.Path, fate Fate) error {
	e := c.ledger.PolicyEntity(entityType, at)
	if p.For(e).Settings[Protect] != On {
		return nil
	}
	_, rules := p.Explain(e)
	rule, ruled := rules[Protect]
	by := "the rule for " + selectorFlags(rule.Selector)
	if !ruled {
		by, rule.Selector = "the server's --protect on", policy.Selector{Namespace: ledger.FormatLevels(e.Namespace), Name: cmp.Or(e.Name, "*")}
	}
	// A rule replaces the whole of the one before it, so the command repeats the other terms.
	lift, terms := selectorFlags(rule.Selector), rule.Values().With(policy.Settings{Protect: Off})
	for _, name := range slices.Sorted(maps.Keys(terms)) {
		lift += " --" + strings.ReplaceAll(name, "_", "-") + " " + terms[name]
	}
	return ErrProtected.Errorf("%s %s is protected by %s, and cannot be %s; to lift that, a catalog admin runs: reprieve policy set %s", entityType, at.Dotted(), by, fate, lift)
}

// selectorFlags writes a selector as a shell takes it.
func selectorFlags(s policy.Selector) string {
	quoted := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	flags := "--namespace " + quoted(s.Namespace) + " --name " + quoted(s.Name)
	if s.EntityType != "" {
		flags += " --type " + s.EntityType
	}
	return flags
}
