package server

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/reprieve-project/reprieve/internal/auth"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// openAccess sets s.auth, which stays nil on a server without authentication.
func (s *Server) openAccess(ctx context.Context) error {
	c, tokens := s.config, auth.Tokens{DB: s.db}
	if c.Auth.Methods.Any() {
		s.auth = auth.New(s.db, c.Auth, c.Log)
		s.web.Authenticate = s.auth.Authenticate
		s.workers = append(s.workers, s.auth.Discover)
	}
	s.Routes = slices.Concat(s.Routes, api.AccessRoutes(tokens, c.Log), []web.Route{auth.OAuthRoute(s.auth)})
	if !c.Auth.Methods.Tokens || c.Auth.Methods.OIDC {
		return nil
	}
	all, err := tokens.List(ctx)
	if err == nil && len(all.Tokens) == 0 {
		c.Log.WarnContext(ctx, "nobody can sign in yet: run reprieve token create NAME --role admin, with this server's --data or --db")
	}
	return err
}

// OpenTokens opens a database, on which no server need have run, with the tables of tokens in it.
func (d Database) OpenTokens(ctx context.Context, create bool) (*sqldb.DB, error) {
	if _, err := os.Stat(d.file()); d.URL == "" && err != nil && !create {
		return nil, problem.NotFound.Errorf("there is no database here: name the server's with --data or --db, or ask the server with --token (%w)", err)
	}
	db, err := d.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := db.Migrate(ctx, auth.Schema); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}
