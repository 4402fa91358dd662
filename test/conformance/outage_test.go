package conformance_test

import (
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

func TestDatabaseOutage(t *testing.T) {
	eachEngine(t, func(t *testing.T, address string) {
		u, err := url.Parse(address)
		require.NoError(t, err)
		proxy := testserver.Proxy(t, u.Host)
		u.Host = proxy.Addr()
		s := servertest.Start(t, servertest.Options{DB: u.String(), Args: []string{"--retention", "1s"}})
		s.CreateNamespace("db")
		s.CreateTable("db", "orders")
		s.CreateTable("db", "due")
		due := s.Drop(route("due") + "?purgeRequested=true")

		proxy.Cut()
		for _, request := range [][3]string{
			{http.MethodGet, route("orders")},
			{http.MethodDelete, route("orders")},
			{http.MethodPost, route("orders"), setProperty("lost")},
			{http.MethodPost, "/v1/namespaces/db/tables", servertest.NewTable("new")},
			{http.MethodPost, "/api/v1/deletions/" + due + "/restore"},
			{http.MethodGet, "/api/v1/deletions"},
			{http.MethodGet, "/readyz"},
		} {
			assert.Contains(t, s.Expect(http.StatusServiceUnavailable, request[0], request[1], request[2]).Body, "the database is unavailable")
		}
		s.Expect(http.StatusOK, http.MethodGet, "/healthz", "")
		assert.Equal(t, 2, s.Try("check").Status, "a check that could not look has found nothing")

		proxy.Mend()
		require.Eventually(t, func() bool {
			answer, err := s.Send(http.MethodGet, "/readyz", "")
			return err == nil && answer.Status == http.StatusOK
		}, time.Minute, 20*time.Millisecond)
		s.Await(due, ledger.Purged)
		s.Expect(http.StatusOK, http.MethodPost, route("orders"), setProperty("after"))
		if password, _ := u.User.Password(); len(password) > 8 {
			assert.NotContains(t, s.Log(), password)
		}
	}, serverEngines...)
}
