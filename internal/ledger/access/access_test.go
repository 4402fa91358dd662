package access_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/sqldb/connect"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

func rightsOf(grants ...access.Grant) access.Rights {
	return access.Rights{Role: access.None, Grants: []*access.Tree{access.NewTree(grants)}}
}

func TestWhatRightsAllow(t *testing.T) {
	fin, eu := []string{"fin"}, []string{"fin", "eu"}
	whole := rightsOf(access.Grant{Role: access.Writer, Namespace: eu, Name: access.AnyName})
	some := rightsOf(access.Grant{Role: access.Admin, Namespace: fin, Name: "tmp_?*"})
	for name, c := range map[string]struct {
		rights access.Rights
		on     access.Target
		// most is the last action that is allowed, or 0 for none.
		most access.Action
	}{
		"no rights":                    {access.Rights{}, access.Table(fin, "t"), 0},
		"an unknown role":              {access.Rights{Role: "owner"}, access.Table(fin, "t"), 0},
		"a role":                       {access.Rights{Role: access.Writer}, access.Table(fin, "t"), access.Write},
		"a role, and mail":             {access.Rights{Role: access.Writer}, access.Target{}, 0},
		"a catalog admin, and mail":    {access.All, access.Target{}, access.Manage},
		"a grant, and mail":            {some, access.Target{}, 0},
		"a grant, and the catalog":     {some, access.Catalog, access.Browse},
		"its namespace":                {whole, access.Namespace(eu), access.Write},
		"nested in it":                 {whole, access.Table([]string{"fin", "eu", "de"}, "t"), access.Write},
		"above it":                     {whole, access.Namespace(fin), access.Browse},
		"a table above it":             {whole, access.Table(fin, "t"), 0},
		"a table that is called so":    {whole, access.Table(fin, "eu"), 0},
		"one level with a dot":         {whole, access.Namespace([]string{"fin.eu"}), 0},
		"a longer name":                {whole, access.Namespace([]string{"fin", "eur"}), 0},
		"another case":                 {whole, access.Namespace([]string{"fin", "EU"}), 0},
		"a matching name":              {some, access.Table(eu, "tmp_1"), access.Manage},
		"another name":                 {some, access.Table(fin, "tmp_"), 0},
		"a pattern's namespace":        {some, access.Namespace(fin), access.Create},
		"a namespace that matches too": {some, access.Namespace([]string{"fin", "tmp_1"}), access.Browse},
	} {
		for action := access.Browse; action <= access.Manage; action++ {
			// Who may only create a namespace may not read all of it.
			allowed := action <= c.most && (action != access.Read || c.most != access.Create)
			assert.Equal(t, allowed, c.rights.May(action, c.on), "%s, action %d", name, action)
		}
	}
	assert.False(t, some.May(0, access.Table(fin, "tmp_1")), "an action that was left out")
}

// awkward are names that LIKE, GLOB, JSON or a collation could take for each other.
var awkward = []string{"a", "A", "a ", "ab", "a.b", "a_", "a%", "a!", `a"`, `a\`, "[a]", "a<", "é", "e", "😀", "a?"}

type place struct {
	id          int
	isNamespace bool
	namespace   []string
	name        string
}

func (p place) levels() []string { return append(slices.Clip(p.namespace), p.name) }

func (p place) target() access.Target {
	if p.isNamespace {
		return access.Namespace(p.levels())
	}
	return access.Table(p.namespace, p.name)
}

func TestFiltersPickWhatMayAllows(t *testing.T) {
	for _, engine := range testserver.Engines {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			db, err := connect.Open(t.Context(), testserver.Database(t, engine))
			require.NoError(t, err)
			defer db.Close()
			random := rand.New(rand.NewPCG(1, 9))
			levels := func(least int) []string {
				all := []string{}
				for range least + random.IntN(2) {
					all = append(all, awkward[random.IntN(len(awkward))])
				}
				return all
			}
			places := make([]place, 600)
			for i := range places {
				places[i] = place{i, i%3 == 0, levels(min(i%3, 1)), awkward[random.IntN(len(awkward))]}
			}
			store(t, db, places)
			picks := func(c access.Condition, more string, allowed func(place) bool, args ...any) int {
				got, err := sqldb.Values[int](db.Read(t.Context()), "SELECT id FROM place WHERE "+c.SQL+more+" ORDER BY id", append(c.Args, args...)...)
				require.NoError(t, err)
				want := []int{}
				for _, p := range places {
					if allowed(p) {
						want = append(want, p.id)
					}
				}
				require.Equal(t, want, got, "%.500v", c)
				return len(got)
			}
			patterns := slices.Concat(awkward[:len(awkward)-1], []string{"a*", "a?", "*%", "[*", "*", "*", "*", "*", "*", "*", "*", "*"})
			picked := 0
			for round := range 40 {
				var grants []access.Grant
				for range 1 + round {
					role := []access.Role{access.Reader, access.Writer, access.Admin}[random.IntN(3)]
					grants = append(grants, access.Grant{Role: role, Namespace: levels(1), Name: patterns[random.IntN(len(patterns))]})
				}
				for i := 0; round == 0 && i < 3000; i++ { // more than SQLite nests
					grants = append(grants, access.Grant{Role: access.Admin, Namespace: []string{fmt.Sprint("n", i)}, Name: patterns[i%len(patterns)]})
				}
				r, in := rightsOf(grants...), grants[0].Namespace
				for _, action := range []access.Action{access.Read, access.Manage} {
					picked += picks(r.Filter(db.Dialect(), action, access.Columns{Namespace: "namespace", Name: "name", IsNamespace: "container = 1"}), "",
						func(p place) bool { return r.May(action, p.target()) })
				}
				picks(r.FilterNames(db.Dialect(), in, "name"), " AND container = 0 AND namespace = ?",
					func(p place) bool {
						return !p.isNamespace && slices.Equal(p.namespace, in) && r.May(access.Read, p.target())
					}, sqldb.AsJSON(&in))
				parent := in[:round%2]
				picks(r.FilterNamespaces(parent, "levels"), " AND container = 1 AND namespace = ?",
					func(p place) bool {
						return p.isNamespace && slices.Equal(p.namespace, parent) && r.May(access.Browse, p.target())
					}, sqldb.AsJSON(&parent))
			}
			assert.Greater(t, picked, 1000)
		})
	}
}

func store(t *testing.T, db *sqldb.DB, places []place) {
	text, options := "TEXT", ""
	switch db.Dialect() {
	case sqldb.H2:
		text = "VARCHAR"
	case sqldb.MySQL:
		options = " DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin"
	}
	require.NoError(t, db.Update(t.Context(), func(tx *sqldb.Tx) error {
		tx.Exec(fmt.Sprintf("CREATE TABLE place (id INTEGER, container INTEGER, namespace %s, name %[1]s, levels %[1]s)%s", text, options))
		return nil
	}))
	require.NoError(t, db.Update(t.Context(), func(tx *sqldb.Tx) error {
		for _, p := range places {
			tx.Exec("INSERT INTO place VALUES (?, ?, ?, ?, ?)", p.id, p.isNamespace, sqldb.AsJSON(&p.namespace), p.name, sqldb.AsJSON(new(p.levels())))
		}
		return nil
	}))
}
