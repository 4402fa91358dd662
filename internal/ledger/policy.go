package ledger

import (
	"context"

	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// PolicyRevision is an SQL expression. A busy query selects it along with its
// own columns and hands it to [Ledger.PolicyAt], so that a rule applies on
// every replica at once and costs no round trip.
const PolicyRevision = "(SELECT policy_revision FROM ledger_state)"

// PolicyIs is an SQL condition: that the policy is at the revision which is its parameter.
const PolicyIs = "EXISTS (SELECT 1 FROM ledger_state WHERE policy_revision = ?)"

type revisedPolicy struct {
	*policy.Policy
	revision int64
}

// DefineSettings lets rules set terms that a domain acts on. Call it before any other method.
func (l *Ledger) DefineSettings(settings ...policy.Setting) {
	for _, s := range settings {
		l.settings = append(l.settings, s)
		l.defaults.Settings = policy.Settings{s.Name: s.Default}.With(l.defaults.Settings)
	}
}

// CurrentPolicy returns the policy in force.
func (l *Ledger) CurrentPolicy(ctx context.Context) (*policy.Policy, error) {
	return l.Policy(l.db.Read(ctx))
}

// Policy is [Ledger.CurrentPolicy] within a transaction.
func (l *Ledger) Policy(r sqldb.Reader) (*policy.Policy, error) {
	revision, err := sqldb.Value[int64](r, "SELECT "+PolicyRevision)
	if err != nil {
		return nil, err
	}
	return l.PolicyAt(r, revision)
}

// PolicyAt returns the policy of a revision, or a later one.
func (l *Ledger) PolicyAt(r sqldb.Reader, revision int64) (*policy.Policy, error) {
	if known := l.policy.Load(); known != nil && known.revision == revision {
		return known.Policy, nil
	}
	read, err := l.readPolicy(r)
	if err != nil {
		return nil, err
	}
	l.policy.Store(read)
	return read.Policy, nil
}

func (l *Ledger) readPolicy(r sqldb.Reader) (*revisedPolicy, error) {
	var rules []policy.Rule
	revision, _, err := sqldb.One(r, func(revision *int64) []any { return []any{revision, sqldb.AsJSON(&rules)} },
		"SELECT policy_revision, policy_rules FROM ledger_state")
	if err != nil {
		return nil, err
	}
	policy.FromStored(rules)
	p, err := policy.New(l.defaults, rules)
	return &revisedPolicy{p, revision}, err
}

// A RuleChange is the policy after a rule was set.
type RuleChange struct {
	*policy.Policy
	// Rule is the new rule, with its patterns as they were read.
	Rule     policy.Rule   `json:"rule"`
	Replaced []policy.Rule `json:"replaced"`
}

// SetRule adds a rule, in place of any with the same selector. It moves no existing deadline (G5).
func (l *Ledger) SetRule(ctx context.Context, rule policy.Rule) (change RuleChange, err error) {
	typed := rule.Normal()
	if rule.Selector, err = readSelector(typed); err != nil {
		return change, err
	}
	if rule.Settings, err = rule.Settings.Normal(l.settings); err != nil {
		return change, err
	}
	if rule.EntityType != "" && l.types[rule.EntityType] == nil {
		return change, problem.Invalid.Errorf("this server has no entity type %q", rule.EntityType)
	}
	change.Rule = rule
	change.Policy, err = l.changeRules(ctx, func(rules []policy.Rule) ([]policy.Rule, error) {
		change.Replaced, rules = take(rules, func(s policy.Selector) bool { return s == typed || s.Same(rule.Selector) })
		return append(rules, rule), nil
	})
	if err == nil {
		l.log.InfoContext(ctx, "policy changed", "actor", CallerOf(ctx).Actor, "namespace", rule.Namespace, "name", rule.Name, "removed", false)
	}
	return change, err
}

// RemoveRule removes the rule that has a selector.
func (l *Ledger) RemoveRule(ctx context.Context, typed policy.Selector) (*policy.Policy, error) {
	typed = typed.Normal()
	p, err := l.changeRules(ctx, func(rules []policy.Rule) ([]policy.Rule, error) {
		// The first release stored patterns just as they were typed, and only that text names such a rule.
		removed, rest := take(rules, func(s policy.Selector) bool { return s == typed })
		if len(removed) == 0 {
			read, err := readSelector(typed)
			if err != nil {
				return nil, err
			}
			removed, rest = take(rules, read.Same)
		}
		if len(removed) == 0 {
			return nil, problem.NotFound.Errorf("there is no rule for namespace %q and name %q", typed.Namespace, typed.Name)
		}
		return rest, nil
	})
	if err == nil {
		l.log.InfoContext(ctx, "policy changed", "actor", CallerOf(ctx).Actor, "namespace", typed.Namespace, "name", typed.Name, "removed", true)
	}
	return p, err
}

// take parts the rules whose selectors are picked from the rest.
func take(rules []policy.Rule, picked func(policy.Selector) bool) (taken, rest []policy.Rule) {
	taken = []policy.Rule{}
	for _, r := range rules {
		if picked(r.Selector) {
			taken = append(taken, r)
		} else {
			rest = append(rest, r)
		}
	}
	return taken, rest
}

func (l *Ledger) changeRules(ctx context.Context, change func([]policy.Rule) ([]policy.Rule, error)) (p *policy.Policy, err error) {
	err = l.db.Update(ctx, func(tx *sqldb.Tx) error {
		old, err := l.readPolicy(tx)
		if err != nil {
			return err
		}
		rules, err := change(old.Rules)
		if err != nil {
			return err
		}
		if p, err = policy.New(l.defaults, rules); err != nil {
			return err
		}
		// The time, rather than a count, so that a database restored from a
		// backup cannot reuse a revision that a running replica has cached.
		tx.ExecOne(sqldb.ErrStale, "UPDATE ledger_state SET policy_revision = ?, policy_rules = ? WHERE policy_revision = ?",
			max(l.now().UnixMicro(), old.revision+1), sqldb.AsJSON(new(policy.ToStored(p.Rules))), old.revision)
		l.Changed(tx)
		return nil
	})
	return p, err
}

// Terms returns what p says about the entity of a type at a path.
func (l *Ledger) Terms(p *policy.Policy, entityType string, at Path) policy.Terms {
	return p.For(l.PolicyEntity(entityType, at))
}

// PolicyEntity returns what rules are matched against. A container counts as the
// unnamed thing inside itself, so that a rule for a namespace covers the namespace too.
func (l *Ledger) PolicyEntity(entityType string, at Path) policy.Entity {
	if entityType == l.treeType {
		return policy.Entity{Type: entityType, Namespace: at.Levels()}
	}
	return policy.Entity{Type: entityType, Namespace: at.Namespace, Name: at.Name, AnyCase: l.accounts.has(entityType)}
}
