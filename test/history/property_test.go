package history_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// A sight is all that a client can see of a namespace at one time.
type sight struct {
	at string
	// things describes each live namespace, table and view by its name.
	things map[string]string
	tables map[string]document
}

// A chaos makes random changes in one namespace, some of which are rightly refused.
type chaos struct {
	*rig
	*rand.Rand
	root      string
	sights    []sight
	deletions []string
}

func TestRandomHistoriesRewindToRandomTimes(t *testing.T) {
	eachEngine(t, func(t *testing.T, r *rig) {
		seeds := uint64(1) // each engine gets others
		switch {
		case testserver.Full():
			seeds = 40
		case r.db.Dialect() == sqldb.SQLite:
			seeds = 4
		}
		rewound := map[string]int{}
		for seed := range seeds {
			c := &chaos{rig: r, Rand: rand.New(rand.NewPCG(seed, uint64(len(t.Name())))), root: fmt.Sprint("seed", seed)}
			c.CreateNamespace(c.root)
			c.create(c.root+".a", "", 1)
			c.look()
			for step := range 120 {
				if step%8 != 7 {
					c.change()
					c.look()
					continue
				}
				for _, action := range c.goBack(fmt.Sprintf("seed %d, step %d", seed, step)) {
					rewound[strings.Fields(action)[0]]++
				}
			}
		}
		require.Equal(t, []string{"drop", "restore", "rewind"}, slices.Sorted(maps.Keys(rewound)), "the histories are too tame")
	})
}

// goBack rewinds the namespace or one table, and compares it with what was seen then.
func (c *chaos) goBack(where string) []string {
	then, before := c.sights[c.IntN(len(c.sights))], c.sights[len(c.sights)-1]
	name := c.name()
	one := c.IntN(3) == 0 && then.things[name] != "" && then.tables[name].UUID == before.tables[name].UUID && then.tables[name].UUID != ""
	req, want := namespace(c.root, then.at), then.things
	if one {
		req, want = tableAt(name, then.at), maps.Clone(before.things)
		want[name] = then.things[name]
	}
	plan := c.rewind(req)
	now := c.look()
	require.Equal(c.t, want, now.things, "%s: %s", where, actions(plan))
	for name, d := range now.tables {
		if old := then.tables[name]; !one || name == req.Name {
			require.Subset(c.t, d.Snapshots, old.Snapshots, "%s: the snapshots of then are back in %s", where, name)
		}
		for _, earlier := range before.tables {
			if earlier.UUID == d.UUID {
				require.Subset(c.t, d.Snapshots, earlier.Snapshots, "%s: later snapshots stay in %s", where, name)
				require.True(c.t, d.Format >= earlier.Format && d.Sequence >= earlier.Sequence && d.NextRow >= earlier.NextRow &&
					d.LastColumn >= earlier.LastColumn && d.LastPartition >= earlier.LastPartition, "%s: a counter of %s went back", where, name)
			}
		}
	}
	require.Empty(c.t, c.rewind(req).Steps, "%s: once is enough", where)
	if plan.Applied && c.IntN(3) == 0 {
		c.rewind(c.undo(req))
		require.Equal(c.t, before.things, c.look().things, "%s: the rewind is undone", where)
	}
	return actions(plan)
}

func (c *chaos) look() sight {
	s := sight{things: map[string]string{}, tables: map[string]document{}}
	ctx := c.t.Context()
	for queue := [][]string{{c.root}}; len(queue) > 0; queue = queue[1:] {
		levels := queue[0]
		properties, err := c.catalog.NamespaceProperties(ctx, levels)
		require.NoError(c.t, err)
		s.things["namespace "+strings.Join(levels, ".")] = fmt.Sprint(properties)
		nested, _, err := c.catalog.ListNamespaces(ctx, levels, catalog.Page{})
		require.NoError(c.t, err)
		queue = append(queue, nested...)
		for _, kind := range []metadata.Kind{metadata.Table, metadata.View} {
			names, _, err := c.catalog.List(ctx, kind, levels, catalog.Page{})
			require.NoError(c.t, err)
			for _, name := range names {
				c.describe(&s, kind, strings.Join(levels, ".")+"."+name)
			}
		}
	}
	s.at = c.now()
	c.sights = append(c.sights, s)
	return s
}

func (c *chaos) describe(s *sight, kind metadata.Kind, name string) {
	loaded, err := c.catalog.Load(c.t.Context(), kind, pathOf(name))
	require.NoError(c.t, err)
	entry, err := c.catalog.Entry(c.t.Context(), pathOf(name))
	require.NoError(c.t, err)
	d := servertest.Decode[document](c.t, string(loaded.Document.Bytes()))
	if kind == metadata.Table {
		_, err := table.ParseMetadataBytes(loaded.Document.Bytes())
		require.NoError(c.t, err, "iceberg-go cannot read %s", name)
		s.tables[name] = d
	}
	s.things[name] = fmt.Sprintf("%s%s %s %v %v %s %v %s %s %s %s", d.UUID, d.ViewUUID, d.Location, d.Properties, d.Refs, entry.Owner, entry.Tags,
		servertest.JSON(entry.Columns), servertest.JSON(pick(d.Specs, func(p part) bool { return p.Spec == d.Spec }).Fields),
		servertest.JSON(pick(d.Orders, func(p part) bool { return p.Order == d.Order }).Fields),
		servertest.JSON(pick(d.Versions, func(p part) bool { return p.Version == d.Version }).SQL))
}

func (c *chaos) name() string {
	return c.root + []string{".a", ".a", ".b", ".c", ".in.a", ".in.deep.b"}[c.IntN(6)]
}

func (c *chaos) try(method, path, body string) {
	r, err := c.Send(method, path, body)
	require.NoError(c.t, err)
	require.Less(c.t, r.Status, http.StatusInternalServerError, "%s %s: %s", method, path, r.Body)
	if id := r.Header.Get("Reprieve-Deletion-Id"); id != "" {
		c.deletions = append(c.deletions, id)
	}
}

func (c *chaos) change() {
	now, name, n := c.sights[len(c.sights)-1], c.name(), c.IntN(1000)
	p := pathOf(name)
	d, isTable := now.tables[name]
	switch choice := c.IntN(20); {
	case now.things["namespace "+strings.Join(p.Namespace, ".")] == "":
		c.try(http.MethodPost, "/v1/namespaces", fmt.Sprintf(`{"namespace": %s, "properties": {"n": "%d"}}`, servertest.JSON(p.Namespace), n))
	case choice == 0:
		c.try(http.MethodPost, namespaceRoute(p.Namespace...)+"/properties", fmt.Sprintf(`{"updates": {"k%d": "%d"}, "removals": ["n"]}`, n%2, n))
	case choice == 1 && len(c.deletions) > 0:
		id, into := c.deletions[c.IntN(len(c.deletions))], ""
		if c.Deletion(id).EntityType != catalog.NamespaceType && n%2 == 0 {
			into = fmt.Sprintf(`{"namespace": %s, "name": %q, "replace": true}`, servertest.JSON(p.Namespace), p.Name)
		}
		c.try(http.MethodPost, "/api/v1/deletions/"+id+"/restore", into)
	case now.things[name] == "" && choice < 10 && len(p.Namespace) > 1:
		c.try(http.MethodDelete, namespaceRoute(p.Namespace...), "")
	case now.things[name] == "" && choice%4 == 0:
		c.try(http.MethodPost, namespaceRoute(p.Namespace...)+"/views", newView(name, fmt.Sprint("SELECT ", n)))
	case now.things[name] == "":
		c.create(name, fmt.Sprintf(`"format-version": "%d", "write.metadata.delete-after-commit.enabled": "true", "write.metadata.previous-versions-max": "1"`, 1+n%3))
	case choice < 4:
		c.try(http.MethodDelete, routeOf(map[bool]string{true: "tables", false: "views"}[isTable], name), "")
	case choice < 7:
		c.try(http.MethodPost, map[bool]string{true: "/v1/tables/rename", false: "/v1/views/rename"}[isTable], renaming(name, c.name()))
	case choice == 7:
		c.label(name, fmt.Sprintf(`{"owner": %q, "add_tags": ["t%d"], "remove_tags": ["t%d"]}`, []string{"", "ann", "bob"}[n%3], n%3, (n+1)%3))
	case !isTable:
		c.try(http.MethodPost, routeOf("views", name), replaceView(fmt.Sprint("SELECT ", n)))
	default:
		c.try(http.MethodPost, route(name), updates(c.update(d, n)))
	}
}

func (c *chaos) update(d document, n int) string {
	switch choice := c.IntN(16); {
	case choice == 0:
		return d.addColumn()
	case choice == 1:
		return d.dropColumn()
	case choice == 2:
		return setProperty(fmt.Sprint("k", n%2), fmt.Sprint(n)) + fmt.Sprintf(`, {"action": "remove-properties", "removals": ["k%d"]}`, 1-n%2)
	case choice == 3:
		return fmt.Sprintf(`{"action": "add-spec", "spec": {"fields": [{"source-id": 1, "name": "p%d", "transform": "bucket[%[1]d]"}]}},
			{"action": "set-default-spec", "spec-id": -1}`, 1+n)
	case choice == 4:
		return `{"action": "add-sort-order", "sort-order": {"order-id": 1, "fields": [{"source-id": 1, "transform": "identity", "direction": "asc", "null-order": "nulls-first"}]}},
			{"action": "set-default-sort-order", "sort-order-id": -1}`
	case choice == 5:
		return fmt.Sprintf(`{"action": "upgrade-format-version", "format-version": %d}`, min(d.Format+1, 3))
	case choice == 6:
		return fmt.Sprintf(`%s, {"action": "remove-schemas", "schema-ids": [%d]}`, d.expire(), d.Schemas[n%len(d.Schemas)].Schema)
	case choice == 7:
		return d.expire()
	case choice == 8:
		return fmt.Sprintf(`{"action": "remove-snapshot-ref", "ref-name": %q}`, []string{"main", "side", "v1"}[n%3])
	case choice < 11 && len(d.Snapshots) > 0:
		return setRef([]string{"main", "side", "v1"}[n%3], []string{"branch", "branch", "tag"}[n%3], d.Snapshots[c.IntN(len(d.Snapshots))].ID)
	}
	all, _ := c.snapshot(d, []string{"main", "main", "side"}[c.IntN(3)], []string{"append", "overwrite", "delete", "restart"}[n%4], n)
	return all
}
