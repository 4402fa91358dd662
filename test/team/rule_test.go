package team_test

import (
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/sqldb/connect"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

func days(r ledger.Record) int { return int(r.RetentionExpiresAt.Sub(r.DeletedAt) / (24 * time.Hour)) }

// dropIn creates a namespace with one table, and drops the table.
func dropIn(s *servertest.Server, levels ...string) ledger.Record {
	s.CreateNamespace(levels...)
	namespace := strings.Join(levels, "\x1f")
	s.CreateTable(namespace, "t.1")
	return s.Deletion(s.Drop(servertest.TableRoute(namespace, "t.1")))
}

func TestAnEmptyPatternIsRefused(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{})
	s.Expect(http.StatusOK, http.MethodPut, "/api/v1/policy/rules", `{"retention": "90d"}`)
	before := s.CLI("policy", "--json")
	assert.Contains(t, before, `"namespace": "*"`)
	for _, flag := range []string{"--namespace", "--name", "--type"} {
		for _, blank := range []string{"", " "} {
			assert.Equal(t, 1, s.Try("policy", "set", flag, blank, "--retention", "0", "--purge-files", "always").Status, flag)
			assert.Equal(t, 1, s.Try("policy", "remove", flag, blank).Status, flag)
		}
	}
	for _, pattern := range []string{`"namespace": ""`, `"Namespace": " "`, `"name": ""`, `"namespace": "\"\""`} {
		s.Expect(http.StatusBadRequest, http.MethodPut, "/api/v1/policy/rules", `{"retention": "0", `+pattern+`}`)
	}
	assert.Equal(t, before, s.CLI("policy", "--json"))
}

func TestANameIsReadInOneWay(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{})
	for level, typed := range map[string]string{"sales": "sales ", "a.b": `"a.b"`, "hr": "\"hr\"\r\n"} {
		s.CLI("policy", "set", "--namespace", typed, "--name", ` "t.1"`, "--retention", "90d")
		r := dropIn(s, level)
		assert.Equal(t, 90, days(r), typed)
		assert.Equal(t, string(r.ID)+"\n", s.CLI("list", "-q", "--namespace", typed, "--name", `"t.1"`), typed)
		assert.Contains(t, s.Expect(http.StatusOK, http.MethodGet, "/?namespace="+url.QueryEscape(typed), "").Body, r.ID, typed)
	}
	nested := dropIn(s, "a", "b")
	assert.Equal(t, 14, days(nested), "quotes mean one level")
	assert.NotContains(t, s.CLI("list", "--namespace", `"a.b"`), nested.ID)
	assert.Contains(t, s.CLI("list", "--namespace", "a.b"), nested.ID)
	s.CLI("policy", "remove", "--namespace", `"sales"`, "--name", "t.1")
}

func TestAMailUserIsReadInAnyCase(t *testing.T) {
	t.Parallel()
	k, user := jamestest.Open(t, "3.8"), jamestest.NewUser()
	k.CreateMailbox(user, "Work")
	s := servertest.Start(t, servertest.Options{Args: []string{"--cassandra", k.Host, "--keyspace", k.Name}})
	s.CLI("policy", "set", "--namespace", user, "--retention", "30d")
	typed := strings.ToUpper(user)
	set := servertest.Decode[api.RuleReport](t, s.CLI("policy", "set", "--namespace", typed, "--retention", "90d", "--json"))
	assert.Equal(t, map[string]int{"mail_user": 1, "mailbox": 1}, set.Matches)
	assert.Len(t, set.Replaced, 1)
	assert.Regexp(t, `retention +90d`, s.CLI("policy", "--namespace", typed, "--name", "Work"))

	body := servertest.JSON(map[string]string{"user": user, "mailbox": "Work"})
	r := servertest.Decode[ledger.Record](t, s.Expect(http.StatusOK, http.MethodPost, "/api/v1/mail/delete-mailbox", body).Body)
	assert.Equal(t, 90, days(r))
	assert.Contains(t, s.CLI("list", "--namespace", typed), r.ID)
}

func TestRulesOfTheFirstReleaseKeepTheirScope(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{})
	db, err := connect.Open(t.Context(), "sqlite:"+filepath.Join(s.Data, "reprieve.db"))
	require.NoError(t, err)
	defer db.Close()
	require.NoError(t, db.Update(t.Context(), func(tx *sqldb.Tx) error {
		tx.Exec("UPDATE ledger_state SET policy_revision = 1, policy_rules = ?",
			`[{"namespace":"sales ","name":"*","retention":"1d"},{"namespace":"\"a.b\"","name":"*","retention":"1d"},{"namespace":"x.y","name":"*","retention":"2d"}]`)
		return nil
	}))
	s.CLI("policy", "set", "--namespace", "other", "--retention", "3d") // which stores them all again
	assert.Equal(t, []int{14, 14, 2, 2}, []int{days(dropIn(s, "sales")), days(dropIn(s, "a.b")), days(dropIn(s, "x.y")), days(dropIn(s, "x", "y"))})
	assert.NotContains(t, s.CLI("policy", "remove", "--namespace", "sales "), "sales")
}

func TestSettingARuleSaysWhatItDoes(t *testing.T) {
	t.Parallel()
	s := servertest.StartWithTokens(t, servertest.Options{})
	s.CreateNamespace("fin", "eu")
	s.CreateNamespace("hr")
	s.CreateTable("fin", "ledger")
	s.CreateTable("fin\x1feu", "vat")
	s.CreateTable("hr", "people")

	nested := s.Try("policy", "set", "--namespace", "fin.*", "--retention", "30d")
	assert.Contains(t, nested.Stdout, "matches: 2 (namespace 1, table 1)")
	assert.Contains(t, nested.Stderr, "not the tables directly in it")
	none := s.Try("policy", "set", "--name", "hr.people", "--retention", "30d")
	assert.Zero(t, none.Status)
	assert.Contains(t, none.Stderr, "nothing that exists now")
	assert.Contains(t, none.Stderr, "give the namespace hr and the name people")

	assert.Empty(t, s.Try("policy", "set", "--namespace", "fin", "--retention", "7d", "--client-gc", "deny").Stderr)
	assert.Contains(t, s.CLI("policy", "set", "--namespace", "fin", "--retention", "90d"), "which set client_gc deny, retention 7d")
	s.CLI("policy", "set", "--name", "led*", "--names", "yield")
	terms := s.CLI("policy", "fin.ledger")
	assert.Regexp(t, `retention +90d +the rule for --namespace 'fin' --name '\*'`, terms)
	assert.Regexp(t, `names +yield +the rule for --namespace '\*' --name 'led\*'`, terms)
	assert.Regexp(t, `client-gc +allow +the server's default`, terms)
	assert.Regexp(t, `retention +30d`, s.CLI("policy", "--namespace", "fin.eu"))

	s.As(s.NewToken("etl", "writer")).Expect(http.StatusNoContent, http.MethodPost, "/v1/tables/rename",
		`{"source": {"namespace": ["fin"], "name": "ledger"}, "destination": {"namespace": ["hr"], "name": "moved"}}`)
	assert.Contains(t, s.CLI("policy", "hr.moved"), "keeps the retention of its old name: 90d")
}
