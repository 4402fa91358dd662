package server

import (
	"context"

	"github.com/reprieve-project/reprieve/internal/auth"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

func (s *Server) openGrants(context.Context) error {
	grants := auth.Grants{DB: s.db, Record: s.catalog.History().RecordGrant}
	s.Routes = append(s.Routes, api.GrantRoutes(grants, s.catalog, s.config.Log)...)
	return nil
}
