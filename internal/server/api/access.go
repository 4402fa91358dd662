package api

import (
	"log/slog"
	"net/http"

	"github.com/reprieve-project/reprieve/internal/auth"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// AccessRoutes returns the routes that manage tokens.
func AccessRoutes(tokens auth.Tokens, log *slog.Logger) []web.Route {
	a := issuing{tokens, log}
	return []web.Route{
		{Pattern: "GET /api/v1/tokens", Role: web.Admin, Handle: noInput(a.list)},
		{Pattern: "POST /api/v1/tokens", Role: web.Admin, Handle: a.create},
		{Pattern: "DELETE /api/v1/tokens/{token}", Role: web.Admin, Handle: noInput(a.revoke)},
	}
}

type issuing struct {
	tokens auth.Tokens
	log    *slog.Logger
}

func (a issuing) list(w http.ResponseWriter, r *http.Request) error {
	all, err := a.tokens.List(r.Context())
	return answer(w, all, err)
}

func (a issuing) create(w http.ResponseWriter, r *http.Request) error {
	req, err := web.Options[auth.TokenRequest](r)
	if err != nil {
		return err
	}
	issued, err := a.tokens.Create(r.Context(), req)
	if err != nil {
		return err
	}
	a.note(r, "token created", issued.Token)
	w.Header().Set("Cache-Control", "no-store")
	return web.Reply(w, http.StatusCreated, issued)
}

func (a issuing) revoke(w http.ResponseWriter, r *http.Request) error {
	revoked, err := a.tokens.Revoke(r.Context(), r.PathValue("token"))
	if err != nil {
		return err
	}
	for _, t := range revoked.Tokens {
		a.note(r, "token revoked", t)
	}
	return web.Reply(w, http.StatusOK, revoked)
}

func (a issuing) note(r *http.Request, what string, t auth.Token) {
	a.log.InfoContext(r.Context(), what, "actor", web.PrincipalOf(r.Context()).Name, "token_id", t.ID, "name", t.Name, "role", t.Role)
}
