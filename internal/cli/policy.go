package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

func policyCommand() *cobra.Command {
	var s policy.Selector
	cmd := &cobra.Command{
		Use: "policy [TABLE]", Short: "Show and change the terms of deletion, by namespace and name", Args: cobra.MaximumNArgs(1),
		Long: "Show and change the terms of deletion, by namespace and name.\n\n" +
			"Given a table, or --namespace, it shows the terms of that one name and the rule behind each.",
		Example: "  reprieve policy\n  reprieve policy sales.orders\n  reprieve policy --namespace ana@example.org --name INBOX",
	}
	remote(cmd, func(c *client, args []string) error {
		switch err := refuseEmpty(cmd.Flags(), selectorNames...); {
		case err != nil:
			return err
		case len(args) == 0 && s == policy.Selector{}:
			return report(c, http.MethodGet, "/api/v1/policy", none{}, printPolicy)
		case (len(args) == 1) == (s.Namespace != "") || len(args) == 1 && s.Name != "":
			return errors.New("give either NAMESPACE.TABLE, or --namespace with or without --name")
		case len(args) == 1:
			p, err := parseTable(args[0])
			if err != nil {
				return err
			}
			s.Namespace, s.Name = ledger.FormatLevels(p.Namespace), ledger.FormatLevels([]string{p.Name})
		}
		return report(c, http.MethodGet, "/api/v1/policy/terms?"+selectorQuery(s), none{}, printExplanation)
	})
	f := cmd.Flags()
	f.StringVar(&s.Namespace, "namespace", "", "show the terms of this `namespace`, or mail user")
	f.StringVar(&s.Name, "name", "", "show the terms of this `name` in it")
	f.StringVar(&s.EntityType, "type", "", "the entity `type`, if it is not the likeliest")
	for _, name := range selectorNames {
		f.Lookup(name).Annotations = map[string][]string{noVariable: {}}
	}
	cmd.AddCommand(setRuleCommand(), removeRuleCommand())
	return cmd
}

var selectorNames = []string{"namespace", "name", "type"}

func selectorQuery(s policy.Selector) string {
	return url.Values{"namespace": {s.Namespace}, "name": {s.Name}, "entity_type": {s.EntityType}}.Encode()
}

func selectorFlags(cmd *cobra.Command, s *policy.Selector) {
	cmd.Flags().StringVar(&s.Namespace, "namespace", "*", "a `pattern` for the namespace, and all nested in it; * is any text and ? one character")
	cmd.Flags().StringVar(&s.Name, "name", "*", "a `pattern` for the name")
	cmd.Flags().StringVar(&s.EntityType, "type", "", "only this entity `type`")
}

func setRuleCommand() *cobra.Command {
	var (
		rule      policy.Rule
		retention timeparse.Duration
	)
	cmd := &cobra.Command{Use: "set", Short: "Add or replace a rule; it moves no existing deadline", Args: cobra.NoArgs}
	remote(cmd, func(c *client, _ []string) error {
		if err := refuseEmpty(cmd.Flags(), selectorNames...); err != nil {
			return err
		}
		if cmd.Flags().Changed("retention") {
			rule.Retention = &retention
		}
		set, err := call[api.RuleReport](c, http.MethodPut, "/api/v1/policy/rules", rule)
		if err != nil {
			return err
		}
		defer func() {
			for _, warning := range set.Warnings {
				say(cmd.ErrOrStderr(), "Warning: the rule is set, but %s.", warning)
			}
		}()
		return emit(c, set, printRuleReport)
	})
	selectorFlags(cmd, &rule.Selector)
	cmd.Flags().Var(&retention, "retention", "how long a deletion can be restored")
	for _, term := range append(termFlags(cmd.Flags(), &rule.Names, &rule.Settings), "retention") {
		cmd.Flags().Lookup(term).Annotations = map[string][]string{noVariable: {}}
	}
	return cmd
}

func removeRuleCommand() *cobra.Command {
	var s policy.Selector
	cmd := &cobra.Command{Use: "remove", Short: "Remove the rule that has these patterns", Args: cobra.NoArgs}
	remote(cmd, func(c *client, _ []string) error {
		if err := refuseEmpty(cmd.Flags(), "type"); err != nil { // a blank pattern may be that of an old rule, so the server judges those
			return err
		}
		return report(c, http.MethodDelete, "/api/v1/policy/rules?"+selectorQuery(s), none{}, printPolicy)
	})
	selectorFlags(cmd, &s)
	return cmd
}

// printPolicy prints the defaults and then the rules, of which a later one wins.
func printPolicy(w io.Writer, p *policy.Policy) {
	g := newGrid(w)
	defer g.flush()
	heading := func(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "_", " ")) }
	g.row(withSettings(heading, "NAMESPACE", "NAME", "TYPE", "RETENTION", "NAMES")...)
	d := p.Defaults
	g.row(withSettings(d.Settings.Get, "(defaults)", "", "", d.Retention.String(), string(d.Names))...)
	for _, r := range p.Rules {
		var retention string
		if r.Retention != nil {
			retention = r.Retention.String()
		}
		g.row(withSettings(r.Settings.Get, r.Namespace, r.Name, r.EntityType, retention, string(r.Names))...)
	}
}

func printRuleReport(w io.Writer, r api.RuleReport) {
	printPolicy(w, r.Policy)
	fmt.Fprintln(w)
	for _, old := range r.Replaced {
		say(w, "It replaces the whole of the rule for %s, which set %s.", describeSelector(old.Selector), listed(old.Values(), "%[1]s %[2]s"))
	}
	total := 0
	for _, n := range r.Matches {
		total += n
	}
	if total == 0 {
		say(w, "Live entities that the rule matches: 0.")
	} else {
		say(w, "Live entities that the rule matches: %d (%s).", total, listed(r.Matches, "%[1]s %[2]d"))
	}
}

// listed writes each key and value in a format, in the order of the keys.
func listed[V string | int](m map[string]V, format string) string {
	var items []string
	for _, key := range slices.Sorted(maps.Keys(m)) {
		items = append(items, fmt.Sprintf(format, key, m[key]))
	}
	return strings.Join(items, ", ")
}

func describeSelector(s policy.Selector) string {
	text := fmt.Sprintf("--namespace '%s' --name '%s'", s.Namespace, s.Name)
	if s.EntityType != "" {
		text += " --type " + s.EntityType
	}
	return text
}

func printExplanation(w io.Writer, e api.Explanation) {
	say(w, "If %s %s were deleted now:", e.EntityType, e.Dotted())
	g := newGrid(w)
	g.row("TERM", "VALUE", "FROM")
	values := policy.Rule{Retention: &e.Terms.Retention, Names: e.Terms.Names, Settings: e.Terms.Settings}.Values()
	for _, term := range withSettings(func(name string) string { return name }, "retention", "names") {
		from := "the server's default"
		if rule, ruled := e.Rules[term]; ruled {
			from = "the rule for " + describeSelector(rule.Selector)
		}
		g.row(strings.ReplaceAll(term, "_", "-"), values[term], from)
	}
	g.flush()
	if e.RetentionFloor > 0 {
		say(w, "But a writer has renamed it, so it keeps the retention of its old name: %s.", e.RetentionFloor)
	}
}
