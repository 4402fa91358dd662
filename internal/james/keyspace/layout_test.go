package keyspace

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// declared returns the tables just as the rules expect them.
func declared() map[string]*Table {
	tables := map[string]*Table{}
	for _, rule := range rules {
		partition, clustering, _ := strings.Cut(rule.Key, ";")
		t := &Table{Partition: strings.Split(partition, ","), Clustering: strings.Split(clustering, ","), Columns: map[string]string{}}
		for _, need := range rule.Needs {
			column, kind, _ := strings.Cut(need, " ")
			t.Columns[column] = kind
		}
		tables[rule.Table] = t
	}
	return tables
}

func TestUnknownLayoutIsRefusedByNamingWhatDiffers(t *testing.T) {
	for want, change := range map[string]func(map[string]*Table){
		"it has no table messagev2 or messagev3":             func(m map[string]*Table) { delete(m, "messagev2"); delete(m, "messagev3") },
		"table messagev4 seems to come from a newer release": func(m map[string]*Table) { m["messagev4"] = &Table{} },
		"table messagev3 has no column bodycontent":          func(m map[string]*Table) { delete(m["messagev3"].Columns, "bodycontent") },
		"column mailbox.name is int, not text":               func(m map[string]*Table) { m["mailbox"].Columns["name"] = "int" },
		"table thread_2 has no thread_lookup_3 beside it":    func(m map[string]*Table) { delete(m, "thread_lookup_3") },
		"table imapuidtable has the primary key ((messageid), mailboxid), not ((messageid), mailboxid, uid)": func(m map[string]*Table) {
			m["imapuidtable"].Clustering = []string{"mailboxid"}
		},
	} {
		tables := declared()
		change(tables)
		_, differences := match(tables)
		assert.Equal(t, []string{want}, differences)
	}

	tables := declared()
	tables["public_assets"] = &Table{}
	layout, differences := match(tables)
	assert.Empty(t, differences, "an extension's table is no obstacle")
	assert.Equal(t, []string{"public_assets"}, layout.Unknown)
}

func TestRulesPutATableBeforeTheWayToIt(t *testing.T) {
	position := func(name string) int {
		i := slices.IndexFunc(rules, func(r Rule) bool { return r.Table == name })
		require.GreaterOrEqual(t, i, 0, name)
		return i
	}
	for i, rule := range rules {
		ways := map[Reach][]string{ByIndex: {"messageidtable"}, ByACL: {"acl", "aclv2", "eventstore"}, ByLookup: {rule.Lookup}, ByPath: {"mailbox"}}
		for _, way := range ways[rule.Reach] {
			assert.Less(t, i, position(way), rule.Table)
		}
	}
}
