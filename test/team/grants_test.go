package team_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/auth"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// granted returns the server as a new token calls it, which has one grant and no role.
func granted(s *servertest.Server, name, role, namespace string, flags ...string) *servertest.Server {
	token := s.NewToken(name, "none")
	s.CLI(append([]string{"grant", name, role, "--namespace", namespace}, flags...)...)
	return s.As(token)
}

// twoTeams returns a server as its admin calls it, and as an admin of each of two namespaces does.
func twoTeams(t *testing.T, o servertest.Options) (ops, finance, marketing *servertest.Server) {
	ops = servertest.StartWithTokens(t, o)
	finance, marketing = granted(ops, "fin", "admin", "finance"), granted(ops, "mkt", "admin", "marketing")
	finance.CreateNamespace("finance")
	marketing.CreateNamespace("marketing")
	return ops, finance, marketing
}

func onEachEngine(t *testing.T, test func(*testing.T, servertest.Options)) {
	for _, engine := range testserver.Engines {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			test(t, servertest.Options{DB: testserver.Database(t, engine)})
		})
	}
}

// refused runs a command that must fail, and returns what it said.
func refused(t *testing.T, s *servertest.Server, args ...string) string {
	t.Helper()
	r := s.Try(args...)
	require.NotZero(t, r.Status, "reprieve %q: %s", args, r)
	return r.Stderr
}

type loaded struct {
	MetadataFile string `json:"metadata-location"`
	Metadata     struct{ Location string }
}

const setProperty = `"requirements": [], "updates": [{"action": "set-properties", "updates": {"comment": "changed"}}]`

// with adds members to a JSON object.
func with(object, members string) string { return "{" + members + ", " + object[1:] }

func viewVersion(sql string) string {
	return `"view-version": {"version-id": 1, "timestamp-ms": 1, "schema-id": 0, "summary": {}, "default-namespace": [],
		"representations": [{"type": "sql", "dialect": "spark", "sql": "` + sql + `"}]}`
}

func newView(name string) string { return with(servertest.NewTable(name), viewVersion("SELECT 1")) }

func identifier(dotted string) string {
	levels := strings.Split(dotted, ".")
	return servertest.JSON(ledger.Path{Namespace: levels[:len(levels)-1], Name: levels[len(levels)-1]})
}

func move(s *servertest.Server, status int, from, to string) {
	s.Expect(status, http.MethodPost, "/v1/tables/rename", `{"source": `+identifier(from)+`, "destination": `+identifier(to)+`}`)
}

func moment() string { return time.Now().UTC().Format(time.RFC3339Nano) }

func TestGrantsCoverBothEnds(t *testing.T) {
	t.Parallel()
	ops, finance, marketing := twoTeams(t, servertest.Options{})
	finance.CreateTable("finance", "invoices")
	marketing.CreateTable("marketing", "leads")
	ops.CLI("grant", "mkt", "reader", "--namespace", "finance", "--name", "invoices")

	move(marketing, http.StatusForbidden, "finance.invoices", "marketing.invoices")
	move(marketing, http.StatusForbidden, "marketing.leads", "finance.leads")
	change := func(dotted string) string { return `{"identifier": ` + identifier(dotted) + `, ` + setProperty + `}` }
	marketing.Expect(http.StatusForbidden, http.MethodPost, "/v1/transactions/commit", `{"table-changes": [`+change("marketing.leads")+`, `+change("finance.invoices")+`]}`)
	assert.NotContains(t, marketing.Expect(http.StatusOK, http.MethodGet, servertest.TableRoute("marketing", "leads"), "").Body, "changed")
	marketing.Expect(http.StatusForbidden, http.MethodPost, "/v1/namespaces/finance/tables", with(servertest.NewTable("x"), `"stage-create": true`))

	restore := func(id, into string) string {
		return marketing.Expect(http.StatusForbidden, http.MethodPost, "/api/v1/deletions/"+id+"/restore", `{"namespace": ["`+into+`"]}`).Body
	}
	own, theirs := marketing.Drop(servertest.TableRoute("marketing", "leads")), finance.Drop(servertest.TableRoute("finance", "invoices"))
	assert.Equal(t, strings.ReplaceAll(restore(own, "finance"), "finance", "absent"), restore(own, "absent"), "a refusal does not tell what exists")
	restore(theirs, "marketing")
	marketing.CLI("restore", own)
	finance.CLI("restore", theirs)

	rewind := func(s *servertest.Server, status int, body string) string {
		return s.Expect(status, http.MethodPost, "/api/v1/rewind", with(body, `"dry_run": true`)).Body
	}
	before := `"to": "` + moment() + `"`
	rewind(marketing, http.StatusForbidden, with(identifier("marketing.leads"), before+`, "as": `+identifier("finance.copy")))
	rewind(marketing, http.StatusForbidden, with(identifier("finance.invoices"), before+`, "as": `+identifier("marketing.copy")))
	move(ops, http.StatusNoContent, "marketing.leads", "finance.secret")
	for _, what := range []string{identifier("marketing.leads"), `{"namespace": ["marketing"]}`} {
		assert.NotContains(t, rewind(marketing, http.StatusForbidden, with(what, before)), "secret")
		rewind(ops, http.StatusOK, with(what, before))
	}
	assert.Regexp(t, `marketing\.leads.*moved to a name outside your grants`, marketing.CLI("history"))
	assert.NotContains(t, marketing.CLI("history", "--json"), "secret")
	assert.Contains(t, finance.CLI("history"), "moved here from a name outside your grants")
	assert.NotContains(t, finance.CLI("history", "--json"), "leads")

	// A table follows its namespace, which an admin has restored out of the team's reach.
	marketing.CreateNamespace("marketing", "old")
	marketing.CreateTable("marketing\x1fold", "ads")
	inner := marketing.Drop(servertest.TableRoute("marketing\x1fold", "ads"))
	ops.CLI("restore", marketing.Drop("/v1/namespaces/marketing%1Fold"), "--as", "finance.secrets")
	assert.NotContains(t, marketing.Expect(http.StatusForbidden, http.MethodPost, "/api/v1/deletions/"+inner+"/restore", "").Body, "secret")

	// Creating a namespace creates those above it, but takes no name from another's deletion.
	ops.CLI("policy", "set", "--names", "yield")
	ops.CreateNamespace("hr")
	dropped := ops.Drop("/v1/namespaces/hr")
	ops.CLI("grant", "mkt", "writer", "--namespace", "hr.ads")
	assert.NotContains(t, marketing.Expect(http.StatusForbidden, http.MethodPost, "/v1/namespaces", `{"namespace": ["hr", "ads"]}`).Body, dropped)
	ops.CLI("release", dropped)
	marketing.CreateNamespace("hr", "ads")
	ops.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces/hr/properties", `{"updates": {"budget": "small"}}`)
	assert.NotContains(t, marketing.Expect(http.StatusOK, http.MethodGet, "/v1/namespaces/hr", "").Body, "budget")
	marketing.Expect(http.StatusNotFound, http.MethodGet, "/v1/namespaces/finance%1Finvoices/tables/snapshots", "")
}

func TestListsHaveFullPagesOfWhatTheCallerMayRead(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, o servertest.Options) {
		ops, finance, marketing := twoTeams(t, o)
		ops.CLI("grant", "mkt", "reader", "--namespace", "finance", "--name", "report_*")
		for i := range 4 {
			for _, name := range []string{"report_", "secret_", "Report_secret_"} {
				finance.CreateTable("finance", fmt.Sprint(name, i))
				finance.CreateTable("finance", fmt.Sprint(name, "old", i))
				finance.Drop(servertest.TableRoute("finance", fmt.Sprint(name, "old", i)))
			}
			ops.CreateNamespace(fmt.Sprint("secret", i))
		}
		ops.CLI("hold", "--namespace", "secret0", "--reason", "secret")
		marketing.CLI("hold", "--namespace", "marketing", "--reason", "audit")
		for path, want := range map[string]struct {
			each  string
			count int
		}{
			"/v1/namespaces?pageToken=&pageSize=2":                {`["`, 2},
			"/v1/namespaces/finance/tables?pageToken=&pageSize=3": {`"report_`, 3},
			"/api/v1/deletions?page_size=3":                       {`"report_old`, 3},
			"/api/v1/deletions?search=secret":                     {`"deletion_id"`, 0},
			"/api/v1/events?page_size=3":                          {`"report_old`, 3},
			"/api/v1/events":                                      {`"NAMESPACE_HELD"`, 1},
			"/api/v1/changes?page_size=5":                         {`"report_`, 5},
			"/api/v1/changes?operation=grant":                     {`"change_id"`, 1},
			"/api/v1/holds":                                       {`"hold_id"`, 1},
			"/console/catalog?namespace=finance":                  {`Tables`, -1},
			"/":                                                   {`report_old`, -1},
		} {
			body := marketing.Expect(http.StatusOK, http.MethodGet, path, "").Body
			assert.NotContains(t, body, "secret", path)
			if want.count < 0 {
				assert.Contains(t, body, want.each, path)
			} else {
				assert.Equal(t, want.count, strings.Count(body, want.each), "%s: %s", path, body)
			}
		}
		assert.Contains(t, refused(t, marketing, "show", "finance.secret_old0"), "none has that name")
		assert.Contains(t, refused(t, marketing, "show", "finance.report_old0"), "use one of these")
		assert.Len(t, servertest.Decode[api.Deletions](t, finance.Expect(http.StatusOK, http.MethodGet, "/api/v1/deletions", "").Body).Deletions, 12)
	})
}

func TestAChangeOfGrantsIsOnEveryReplicaWhenItReturns(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, o servertest.Options) {
		ops := servertest.StartWithTokens(t, o)
		ops.CreateNamespace("finance")
		start := moment()
		etl := servertest.Start(t, ops.Options).As(ops.NewToken("ETL", "none"))
		for range 3 {
			for _, step := range []struct {
				route, role string
				status      int
			}{{"", "writer", http.StatusOK}, {"", "reader", http.StatusForbidden}, {"", "admin", http.StatusOK}, {"/revoke", "", http.StatusForbidden}} {
				ops.Expect(http.StatusOK, http.MethodPost, "/api/v1/grants"+step.route, servertest.JSON(auth.GrantRequest{Who: "etl", Role: step.role, Namespace: "finance"}))
				etl.Expect(step.status, http.MethodPost, "/v1/namespaces/finance/properties", "{}")
			}
		}
		assert.Regexp(t, `(?s)ops .*finance\.\*.*revoked admin from token:etl.*granted admin to token:etl, in place of reader.*granted writer to token:etl`, ops.CLI("history", "--namespace", "finance"))
		assert.Contains(t, ops.Expect(http.StatusOK, http.MethodPost, "/api/v1/rewind", `{"namespace": ["finance"], "to": "`+start+`"}`).Body, `"steps":[]`)
	})
}

func TestGrantsAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	ops, finance, marketing := twoTeams(t, servertest.Options{})
	assert.Equal(t, "group:Data Team is reader on the names \"a*\" in namespace finance.eu.\n", finance.CLI("grant", " Group: Data Team", " READER", "--namespace", " finance.eu ", "--name", "a**"))
	assert.Contains(t, finance.Try("grant", "ana@example.org", "reader", "--namespace", "finance.EU").Stderr, "no token is named ana@example.org")
	assert.Contains(t, ops.Try("grant", "ops", "reader", "--namespace", "Finance").Stderr, "there is no namespace Finance")
	assert.Contains(t, finance.CLI("grants"), "Data Team")
	assert.NotContains(t, marketing.CLI("grants"), "finance")
	assert.Regexp(t, `^mkt \(none\)\n.*\nmarketing +\* +token:mkt +admin `, marketing.CLI("whoami"))
	assert.Len(t, servertest.Decode[auth.GrantList](t, ops.CLI("grants", "--namespace", "finance.eu", "--json")).Grants, 2)
	for cause, args := range map[string][]string{
		"is not a role":       {"grant", "mkt", "none", "--namespace", "finance"},
		"names nobody":        {"grant", "user:ana", "reader", "--namespace", "finance"},
		"cannot be empty":     {"grant", "mkt", "reader", "--namespace", "finance", "--name", ""},
		"needs a namespace":   {"grant", "mkt", "reader", "--namespace", ""},
		"is a pattern":        {"grant", "mkt", "reader", "--namespace", "fin*"},
		"no grant on exactly": {"revoke", "mkt", "--namespace", "marketing.eu"},
		"admin on namespace":  {"revoke", "mkt", "reader", "--namespace", "marketing"},
	} {
		assert.Contains(t, refused(t, ops, args...), cause)
	}
	finance.CLI("grant", "fin", "reader", "--namespace", "finance.eu")
	assert.Contains(t, finance.Try("revoke", "FIN", "reader", "--namespace", "finance.eu").Stderr, "is still admin there")
}

func TestTheManualSetsUpTwoTeams(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/access.md")
	require.NoError(t, err)
	script := regexp.MustCompile("(?s)\n## Two teams\n.*?```sh\n(.*?)```").FindSubmatch(page)
	require.NotNil(t, script)
	ops := servertest.StartWithTokens(t, servertest.Options{})
	cmd := exec.CommandContext(t.Context(), "bash", "-euc", string(script[1])+`echo "$FINANCE $MARKETING"`)
	path := filepath.Dir(testserver.Binary(t)) + string(os.PathListSeparator) + os.Getenv("PATH")
	cmd.Dir, cmd.Stderr = t.TempDir(), t.Output()
	cmd.Env = servertest.Command(t, []string{"PATH=" + path, "REPRIEVE_SERVER=" + ops.URL, "REPRIEVE_TOKEN=" + ops.Token}).Env
	out, err := cmd.Output()
	require.NoError(t, err)
	words := strings.Fields(string(out))
	finance, marketing := ops.As(words[len(words)-2]), ops.As(words[len(words)-1])

	// What the manual says below it.
	finance.CreateNamespace("finance")
	marketing.CreateNamespace("marketing")
	marketing.CreateTable("marketing", "leads")
	for _, name := range []string{"payroll", "ledger", "report_q1"} {
		finance.CreateTable("finance", name)
		marketing.Expect(http.StatusForbidden, http.MethodDelete, servertest.TableRoute("finance", name), "")
	}
	marketing.Expect(http.StatusOK, http.MethodGet, servertest.TableRoute("finance", "report_q1"), "")
	assert.NotContains(t, marketing.Expect(http.StatusOK, http.MethodGet, "/v1/namespaces/finance/tables", "").Body, "payroll")
	finance.Expect(http.StatusForbidden, http.MethodGet, servertest.TableRoute("marketing", "leads"), "")
	assert.Contains(t, ops.Expect(http.StatusForbidden, http.MethodDelete, servertest.TableRoute("finance", "ledger"), "").Body, "is protected")
}
