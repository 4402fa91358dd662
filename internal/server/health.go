package server

import (
	"context"
	"net/http"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

type health struct {
	Status string `json:"status"`
}

// healthRoutes say that the process answers, and that its database does too and has room. A
// pause, a storage outage or a read-only database leaves a replica ready: people need it most then.
func (s *Server) healthRoutes() []web.Route {
	ok := func(w http.ResponseWriter, _ *http.Request) error { return web.Reply(w, http.StatusOK, health{"ok"}) }
	return []web.Route{
		{Pattern: "GET /healthz", Role: web.Anyone, Handle: ok},
		{Pattern: "GET /readyz", Role: web.Anyone, Handle: func(w http.ResponseWriter, r *http.Request) error {
			ctx, cancel := context.WithTimeout(r.Context(), 3*time.Second)
			defer cancel()
			if s.db.Ping(ctx) != nil { // the cause would tell anyone where the database is
				return problem.Unavailable.Errorf("the database is unavailable")
			}
			if cause, _ := s.db.Unwritable(); cause == sqldb.ErrFull {
				return cause
			}
			return ok(w, r)
		}},
	}
}
