package server

import (
	"context"

	"github.com/reprieve-project/reprieve/internal/server/console"
)

func (s *Server) openConsole(context.Context) error {
	s.Routes = append(s.Routes, console.Routes(console.Config{Ledger: s.ledger, Catalog: s.catalog, API: s.Routes, Auth: s.auth, Log: s.config.Log})...)
	return nil
}
