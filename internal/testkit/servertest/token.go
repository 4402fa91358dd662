package servertest

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// StartWithTokens starts a server with --auth tokens, and signs in as the admin "ops".
func StartWithTokens(t testing.TB, o Options) *Server {
	t.Helper()
	o.Args = append([]string{"--auth", "tokens"}, o.Args...)
	s := Start(t, o)
	s.Token = s.NewToken("ops", "admin")
	return s
}

// NewToken makes a token in the server's database. With name and a colon before it, it is an Iceberg credential.
func (s *Server) NewToken(name, role string) string {
	s.t.Helper()
	r := s.Run(s.t, slices.Concat([]string{"token", "create", name, "--role", role}, s.database())...)
	require.Zero(s.t, r.Status, r)
	return strings.TrimSpace(r.Stdout)
}

// As returns the server as the holder of another token calls it. It is not for stopping or restarting.
func (s *Server) As(token string) *Server {
	other := *s
	other.Token = token
	return &other
}
