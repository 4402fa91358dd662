package policy_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

func keep(hours int, namespace, name, entityType string) policy.Rule {
	return policy.Rule{
		Selector:  policy.Selector{Namespace: namespace, Name: name, EntityType: entityType}.Normal(),
		Retention: new(timeparse.Duration(time.Duration(hours) * time.Hour)),
	}
}

func TestMostSpecificRuleWins(t *testing.T) {
	rules := []policy.Rule{
		keep(1, "", "*__dbt_tmp", ""), keep(2, "sales", "", ""), keep(3, "sales.eu", "", ""), keep(4, "sales", "", "view"), keep(5, "a+b", "t?", ""),
		{Selector: policy.Selector{Namespace: "s*"}.Normal(), Names: policy.Yield},
	}
	for range 2 { // in whichever order they were added
		slices.Reverse(rules)
		p, err := policy.New(policy.Default, rules)
		require.NoError(t, err)
		for path, hours := range map[string]float64{
			"sales.orders": 2, "sales.us.orders": 2, "sales.eu.orders": 3, "sales.eu.orders__dbt_tmp": 1,
			"Sales.orders": 336, "salesforce.orders": 336, "a+b.t🙂": 5, "aab.t1": 336, "a+b.t12": 336,
		} {
			levels := strings.Split(path, ".")
			terms := p.For(policy.Entity{Type: "table", Namespace: levels[:len(levels)-1], Name: levels[len(levels)-1]})
			assert.Equal(t, hours, time.Duration(terms.Retention).Hours(), path)
			assert.Equal(t, path[0] == 's', terms.Names == policy.Yield, "a rule leaves the terms that it does not set: %s", path)
		}
		assert.EqualValues(t, 4*time.Hour, p.For(policy.Entity{Type: "view", Namespace: []string{"sales"}, Name: "orders"}).Retention)
	}
}

func TestBadRules(t *testing.T) {
	for cause, rules := range map[string][]policy.Rule{
		"must set":           {{Selector: policy.Selector{}.Normal()}},
		"control characters": {keep(1, "a\nb", "", "")},
		"1024 bytes":         {keep(1, "", strings.Repeat("*", 1025), "")},
		"at most 1000 rules": slices.Repeat([]policy.Rule{keep(1, "", "", "")}, 1001),
	} {
		_, err := policy.New(policy.Default, rules)
		assert.ErrorContains(t, err, cause)
	}
	var names policy.Names
	require.NoError(t, names.UnmarshalText([]byte(" Yield\r\n")))
	assert.Equal(t, policy.Yield, names)
	assert.EqualError(t, names.UnmarshalText([]byte("keep")), `"keep" is neither reserve nor yield`)
}
