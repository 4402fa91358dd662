package team_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

func TestHoldsFromTheCommandLine(t *testing.T) {
	t.Parallel()
	admin := servertest.StartWithTokens(t, servertest.Options{Args: []string{"--retention", "0"}})
	etl := admin.As(admin.NewToken("etl", "writer"))
	etl.CreateNamespace("a.b")
	etl.CreateTable("a.b", "evidence")
	etl.CreateTable("a.b", "other")
	assert.Contains(t, admin.Try("hold", "--namespace", "", "--reason", "case 17").Stderr, "--namespace is empty")
	assert.Contains(t, etl.Try("hold", "--namespace", "a.b", "--reason", "case 17").Stderr, "admin")
	admin.CLI("hold", "--namespace", `"a.b"`, "--reason", "case 17")

	id, other := etl.Drop(servertest.TableRoute("a.b", "evidence")), etl.Drop(servertest.TableRoute("a.b", "other"))
	assert.Contains(t, etl.CLI("list"), "held")
	assert.Contains(t, etl.CLI("show", id), "the hold on namespace a.b (case 17)")
	admin.CLI("hold", id, "--reason", "case 18")
	holds := servertest.Decode[api.Holds](t, etl.CLI("holds", "--json")).Holds
	require.Len(t, holds, 2)
	assert.Equal(t, []string{"ops", "ops"}, []string{holds[0].PlacedBy, holds[1].PlacedBy})
	assert.Contains(t, etl.Expect(http.StatusOK, http.MethodGet, "/metrics", "").Body, `reprieve_holds{on="namespace"} 1`)

	restored := admin.Try("restore", id)
	assert.Contains(t, restored.Stderr, "Restoring it ends that hold")
	assert.Contains(t, restored.Stdout, "That ended its hold (case 18)")

	admin.CLI("unhold", "--namespace", "a.b")
	admin.Await(other, ledger.Purged)
	assert.Regexp(t, `(?s)NAMESPACE_HELD.*case 17.*NAMESPACE_UNHELD`, admin.CLI("audit", string(holds[0].ID)))
}

func TestAHeldNamespaceAndItsTablesAreRestoredTogether(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{})
	s.CreateNamespace("case")
	s.CreateTable("case", "evidence")
	table, namespace := s.Drop(servertest.TableRoute("case", "evidence")), s.Drop("/v1/namespaces/case")
	s.CLI("hold", namespace, "--reason", "case 17")
	assert.Contains(t, s.Try("restore", "--namespace", "case", "--yes").Stderr, "skipped or failed: 2")
	assert.Contains(t, s.CLI("restore", table, namespace, "--yes"), "Restored 2.")
}
