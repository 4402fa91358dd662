// Package api serves /api/v1: deletions, their history, policy, and what the
// catalog knows of a table beyond Iceberg's protocol.
package api

import (
	"net/http"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

type api struct {
	ledger  *ledger.Ledger
	catalog *catalog.Catalog
}

// Routes returns the routes of the ledger and the catalog.
func Routes(l *ledger.Ledger, c *catalog.Catalog) []web.Route {
	a := &api{l, c}
	const table = "/api/v1/namespaces/{namespace}/tables/{table}"
	return []web.Route{
		{Pattern: "GET /api/v1/deletions", Role: web.Reader, ByPath: true, Handle: a.list},
		{Pattern: "GET /api/v1/deletions/{id}", Role: web.Reader, ByPath: true, Handle: noInput(a.show)},
		{Pattern: "GET /api/v1/deletions/{id}/events", Role: web.Reader, ByPath: true, Handle: noInput(a.events)},
		{Pattern: "GET /api/v1/deletions/{id}/plan", Role: web.Reader, ByPath: true, Handle: a.plan},
		{Pattern: "GET /api/v1/deletions/{id}/recoverability", Role: web.Reader, ByPath: true, Handle: noInput(a.recoverability)},
		{Pattern: "GET /api/v1/deletions/{id}/files", Role: web.Reader, ByPath: true, Handle: a.removedFiles},
		{Pattern: "POST /api/v1/deletions/{id}/restore", Role: web.Writer, ByPath: true, Handle: change(a, http.StatusOK, l.Restore)},
		{Pattern: "POST /api/v1/deletions/{id}/release", Role: web.Writer, ByPath: true, Handle: change(a, http.StatusOK, bare(l.Release))},
		{Pattern: "POST /api/v1/deletions/{id}/purge", Role: web.Admin, ByPath: true, Handle: change(a, http.StatusAccepted, l.Purge)},
		{Pattern: "POST /api/v1/deletions/{id}/hold", Role: web.Admin, ByPath: true, Handle: change(a, http.StatusOK, reasoned(l.Hold))},
		{Pattern: "POST /api/v1/deletions/{id}/unhold", Role: web.Admin, ByPath: true, Handle: change(a, http.StatusOK, reasoned(l.Unhold))},
		{Pattern: "POST /api/v1/deletions/{id}/extend", Role: web.Admin, ByPath: true, Handle: change(a, http.StatusOK, l.Extend)},
		{Pattern: "POST /api/v1/deletions/{id}/retry", Role: web.Admin, ByPath: true, Handle: change(a, http.StatusOK, bare(l.Retry))},
		{Pattern: "POST /api/v1/restore-plan", Role: web.Reader, ByPath: true, Handle: a.planRestores},
		{Pattern: "GET /api/v1/usage", Role: web.Reader, ByPath: true, Handle: a.usage},
		{Pattern: "GET /api/v1/events", Role: web.Reader, ByPath: true, Handle: a.audit},

		{Pattern: "GET /api/v1/holds", Role: web.Reader, ByPath: true, Handle: noInput(a.holds)},
		{Pattern: "POST /api/v1/holds", Role: web.Admin, ByPath: true, Handle: changeHold(l.HoldNamespace)},
		{Pattern: "POST /api/v1/holds/end", Role: web.Admin, ByPath: true, Handle: changeHold(l.UnholdNamespace)},

		{Pattern: "GET /api/v1/status", Role: web.Reader, Handle: noInput(a.status)},
		{Pattern: "POST /api/v1/pause", Role: web.Admin, Handle: a.pause},
		{Pattern: "POST /api/v1/resume", Role: web.Admin, Handle: noInput(a.resume)},
		{Pattern: "GET /api/v1/check", Role: web.Admin, Handle: a.check},
		{Pattern: "POST /api/v1/reconcile", Role: web.Admin, Handle: a.reconcile},
		{Pattern: "GET /api/v1/dead-letters", Role: web.Admin, Handle: noInput(a.deadLetters)},
		{Pattern: "POST /api/v1/dead-letters/retry", Role: web.Admin, Handle: noInput(a.retryAll)},
		{Pattern: "GET /api/v1/openapi.yaml", Role: web.Anyone, Handle: describe},

		{Pattern: "GET /api/v1/policy", Role: web.Reader, ByPath: true, Handle: noInput(a.policy)},
		{Pattern: "GET /api/v1/policy/terms", Role: web.Reader, ByPath: true, Handle: a.explain},
		{Pattern: "PUT /api/v1/policy/rules", Role: web.Admin, Handle: a.setRule},
		{Pattern: "DELETE /api/v1/policy/rules", Role: web.Admin, Handle: a.removeRule},

		{Pattern: "GET /api/v1/changes", Role: web.Reader, ByPath: true, Handle: a.changes},
		{Pattern: "POST /api/v1/rewind", Role: web.Writer, ByPath: true, Handle: a.rewind},
		{Pattern: "POST /api/v1/repair", Role: web.Writer, ByPath: true, Handle: a.repair},
		{Pattern: "POST /api/v1/vacuum", Role: web.Admin, ByPath: true, Handle: a.vacuum},
		{Pattern: "GET " + table, Role: web.Reader, ByPath: true, Handle: noInput(a.entry)},
		{Pattern: "PATCH " + table, Role: web.Writer, ByPath: true, Handle: a.label},
		{Pattern: "POST " + table + "/adopt", Role: web.Admin, Handle: noInput(a.adopt)},
		{Pattern: "POST " + table + "/refresh", Role: web.Writer, ByPath: true, Handle: a.refresh},
		{Pattern: "POST /api/v1/namespaces/{namespace}/adopt", Role: web.Admin, Handle: a.adoptAll},
	}
}
