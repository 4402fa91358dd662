package cli

import (
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

func policyCommand() *cobra.Command {
	cmd := remote(&cobra.Command{Use: "policy", Short: "Show and change the retention and other settings of deletions, by namespace and name", Args: cobra.NoArgs},
		func(c *client, _ []string) error {
			return report(c, http.MethodGet, "/api/v1/policy", none{}, printPolicy)
		})
	cmd.AddCommand(setRuleCommand(), removeRuleCommand())
	return cmd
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
		if cmd.Flags().Changed("retention") {
			rule.Retention = &retention
		}
		return report(c, http.MethodPut, "/api/v1/policy/rules", rule, printPolicy)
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
	cmd := remote(&cobra.Command{Use: "remove", Short: "Remove the rule that has these patterns", Args: cobra.NoArgs}, func(c *client, _ []string) error {
		q := url.Values{"namespace": {s.Namespace}, "name": {s.Name}, "entity_type": {s.EntityType}}
		return report(c, http.MethodDelete, "/api/v1/policy/rules?"+q.Encode(), none{}, printPolicy)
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
