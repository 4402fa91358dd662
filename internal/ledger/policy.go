package ledger

import (
	"context"
	"slices"

	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// PolicyRevision is an SQL expression. A busy query selects it along with its
// own columns and hands it to [Ledger.PolicyAt], so that a rule applies on
// every replica at once and costs no round trip.
const PolicyRevision = "(SELECT policy_revision FROM ledger_state)"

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
	p, err := policy.New(l.defaults, rules)
	return &revisedPolicy{p, revision}, err
}

// SetRule adds a rule, in place of any with the same selector. It moves no existing deadline (G5).
func (l *Ledger) SetRule(ctx context.Context, rule policy.Rule) (p *policy.Policy, err error) {
	rule.Selector = rule.Normal()
	if rule.Settings, err = rule.Settings.Normal(l.settings); err != nil {
		return nil, err
	}
	if rule.EntityType != "" && l.types[rule.EntityType] == nil {
		return nil, problem.Invalid.Errorf("this server has no entity type %q", rule.EntityType)
	}
	return l.replaceRule(ctx, rule.Selector, rule)
}

// RemoveRule removes the rule that has a selector.
func (l *Ledger) RemoveRule(ctx context.Context, s policy.Selector) (*policy.Policy, error) {
	return l.replaceRule(ctx, s.Normal())
}

func (l *Ledger) replaceRule(ctx context.Context, s policy.Selector, with ...policy.Rule) (p *policy.Policy, err error) {
	err = l.db.Update(ctx, func(tx *sqldb.Tx) error {
		old, err := l.readPolicy(tx)
		if err != nil {
			return err
		}
		rules := slices.DeleteFunc(slices.Clone(old.Rules), func(r policy.Rule) bool { return r.Selector == s })
		if len(with) == 0 && len(rules) == len(old.Rules) {
			return problem.NotFound.Errorf("there is no rule for namespace %q and name %q", s.Namespace, s.Name)
		}
		if p, err = policy.New(l.defaults, append(rules, with...)); err != nil {
			return err
		}
		// The time, rather than a count, so that a database restored from a
		// backup cannot reuse a revision that a running replica has cached.
		tx.ExecOne(sqldb.ErrStale, "UPDATE ledger_state SET policy_revision = ?, policy_rules = ? WHERE policy_revision = ?",
			max(l.now().UnixMicro(), old.revision+1), sqldb.AsJSON(&p.Rules), old.revision)
		l.Changed(tx)
		return nil
	})
	if err == nil {
		l.log.InfoContext(ctx, "policy changed", "actor", CallerOf(ctx).Actor, "namespace", s.Namespace, "name", s.Name, "removed", len(with) == 0)
	}
	return p, err
}

// Terms returns what p says about the entity of a type at a path.
func (l *Ledger) Terms(p *policy.Policy, entityType string, at Path) policy.Terms {
	return l.types[entityType].terms(p, at)
}

// terms treats a container as the unnamed thing inside itself, so that a rule
// for a namespace covers the namespace too.
func (t *Type) terms(p *policy.Policy, at Path) policy.Terms {
	if t.container() {
		return p.For(t.Name, at.Levels(), "")
	}
	return p.For(t.Name, at.Namespace, at.Name)
}
