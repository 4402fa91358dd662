package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// A RuleReport is the policy after a rule was set, and what that rule does.
type RuleReport struct {
	ledger.RuleChange
	// Matches counts the live entities that the rule matches now, by type.
	Matches  map[string]int `json:"matches"`
	Warnings []string       `json:"warnings"`
}

// An Explanation is the terms of one name, and where each comes from.
type Explanation struct {
	EntityType string `json:"entity_type"`
	ledger.Path
	Terms policy.Terms `json:"terms"`
	// Rules has the rule behind each term that is not the server's default.
	Rules map[string]policy.Rule `json:"rules"`
	// RetentionFloor is the retention that a live table has kept from before a writer renamed it, if that is longer.
	RetentionFloor timeparse.Duration `json:"retention_floor,omitempty"`
}

func (a *api) policy(w http.ResponseWriter, r *http.Request) error {
	p, err := a.ledger.CurrentPolicy(r.Context())
	if err != nil {
		return err
	}
	return web.Reply(w, http.StatusOK, ownRules(a.ledger.Caller(r.Context()), p))
}

// An empty pattern is a variable that was never set, and must not stand for everything.
var errEmptyPattern = problem.Invalid.Errorf("the namespace or the name is empty: to match everything, write * or leave it out")

type ruleBody struct{ policy.Rule }

// UnmarshalJSON implements [json.Unmarshaler].
func (b *ruleBody) UnmarshalJSON(text []byte) error {
	given := policy.Selector{}.Normal()
	if json.Unmarshal(text, &given) == nil && (given.Namespace == "" || given.Name == "") {
		return errEmptyPattern
	}
	return b.Rule.UnmarshalJSON(text)
}

func (a *api) setRule(w http.ResponseWriter, r *http.Request) error {
	body, err := web.Options[ruleBody](r)
	if err != nil {
		return err
	}
	report := RuleReport{Matches: map[string]int{}, Warnings: []string{}}
	if report.RuleChange, err = a.ledger.SetRule(r.Context(), body.Rule); err != nil {
		return err
	}
	a.countMatches(r.Context(), &report)
	return web.Reply(w, http.StatusOK, report)
}

// countMatches cannot fail: the rule is set, whatever can be said of it.
func (a *api) countMatches(ctx context.Context, report *RuleReport) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	rule, matcher := report.Rule, report.Rule.Matcher()
	warn := func(format string, args ...any) {
		report.Warnings = append(report.Warnings, fmt.Sprintf(format, args...))
	}
	count := func(entityType string, p ledger.Path) {
		if matcher.Match(a.ledger.PolicyEntity(entityType, p)) {
			report.Matches[entityType]++
		}
	}
	if err := a.catalog.EachLive(ctx, count); err != nil {
		warn("its matches could not all be counted: %s", web.Explain(err).Message)
		return
	}
	mail := slices.Contains(a.ledger.Types(), james.UserType) && !slices.Contains(catalog.EntityTypes, rule.EntityType)
	switch {
	case mail && strings.ContainsAny(rule.Namespace, "*?"):
		warn("mail is counted only for a rule that names one user, so it may match mail too")
	case mail:
		if err := a.ledger.EachInAccount(ctx, rule.Namespace, count); err != nil {
			warn("the mail that it matches could not be counted: %s", web.Explain(err).Message)
		}
	}
	if len(report.Matches) == 0 {
		warn("nothing that exists now is known to match it; if something should, check the spelling and the case")
	}
	if outer, nested := strings.CutSuffix(rule.Namespace, ".*"); nested {
		warn("%s matches only the namespaces nested in %s, and not the tables directly in it; the pattern %[2]s matches both", rule.Namespace, outer)
	}
	if i := strings.LastIndex(rule.Name, "."); i > 0 && len(report.Matches) == 0 {
		warn("the name pattern is matched without the namespace: for a table %s, give the namespace %s and the name %s", rule.Name, rule.Name[:i], rule.Name[i+1:])
	}
}

func (a *api) removeRule(w http.ResponseWriter, r *http.Request) error {
	q := readQuery(r)
	if slices.Contains(q.unread["namespace"], "") || slices.Contains(q.unread["name"], "") {
		return errEmptyPattern
	}
	s := policy.Selector{Namespace: q.text("namespace"), Name: q.text("name"), EntityType: q.text("entity_type")}
	if err := q.done(); err != nil {
		return err
	}
	p, err := a.ledger.RemoveRule(r.Context(), s)
	return answer(w, p, err)
}

func (a *api) explain(w http.ResponseWriter, r *http.Request) (err error) {
	q := readQuery(r)
	namespace, name, asked := q.text("namespace"), q.text("name"), strings.ToLower(strings.TrimSpace(q.text("entity_type")))
	if err := q.done(); err != nil {
		return err
	}
	e := Explanation{EntityType: cmp.Or(asked, a.likelyType(namespace, name))}
	if e.Path, err = a.ledger.ReadPath(e.EntityType, namespace, name); err != nil {
		return err
	}
	// Whoever may read the whole catalog sees every rule anyway, those for mail too.
	if !a.ledger.Caller(r.Context()).May(access.Read, access.Catalog) {
		if err := a.ledger.Allow(r.Context(), access.Read, e.EntityType, e.Path); err != nil {
			return err
		}
	}
	var floor time.Duration
	if catalog.HasFiles(e.EntityType) {
		var live string
		switch live, floor, err = a.catalog.RetentionFloor(r.Context(), e.Path); {
		case err == nil:
			e.EntityType = cmp.Or(asked, live)
		case !errors.Is(err, problem.NotFound):
			return err
		}
	}
	p, err := a.ledger.CurrentPolicy(r.Context())
	if err != nil {
		return err
	}
	e.Terms, e.Rules = p.Explain(a.ledger.PolicyEntity(e.EntityType, e.Path))
	if floor > time.Duration(e.Terms.Retention) {
		e.RetentionFloor = timeparse.Duration(floor)
	}
	return web.Reply(w, http.StatusOK, e)
}

// likelyType is the type of a name whose caller gave none. The answer says which it was.
func (a *api) likelyType(namespace, name string) string {
	switch mail := strings.Contains(namespace, "@") && slices.Contains(a.ledger.Types(), james.UserType); {
	case mail && name == "":
		return james.UserType
	case mail:
		return james.MailboxType
	case name == "":
		return catalog.NamespaceType
	}
	return string(metadata.Table)
}
