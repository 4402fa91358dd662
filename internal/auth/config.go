package auth

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// Config says which bearers a server accepts.
type Config struct {
	Methods Methods
	OIDC    OIDC
}

// Methods are the ways to sign in. With neither, a server has no authentication.
type Methods struct{ Tokens, OIDC bool }

// Any reports whether there is authentication.
func (m Methods) Any() bool { return m.Tokens || m.OIDC }

// MarshalText implements [encoding.TextMarshaler].
func (m Methods) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

func (m Methods) String() string {
	switch {
	case m.Tokens && m.OIDC:
		return "tokens,oidc"
	case m.Tokens:
		return "tokens"
	case m.OIDC:
		return "oidc"
	}
	return "none"
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (m *Methods) UnmarshalText(text []byte) error {
	words := strings.Fields(strings.ReplaceAll(strings.ToLower(string(text)), ",", " "))
	switch strings.Join(words, ",") {
	case "none":
		*m = Methods{}
	case "tokens":
		*m = Methods{Tokens: true}
	case "oidc":
		*m = Methods{OIDC: true}
	case "tokens,oidc", "oidc,tokens":
		*m = Methods{Tokens: true, OIDC: true}
	default:
		return fmt.Errorf("%q is not a way to sign in: use none, tokens, oidc or tokens,oidc", text)
	}
	return nil
}

// OIDC describes an identity provider.
type OIDC struct {
	Issuer, Audience string
	// ClientIDs are the clients whose tokens are accepted if they have no audience, as Cognito's have none.
	ClientIDs []string
	Console   Client
	// NameClaim and RoleClaim are each the name of a claim, or a dotted path to one.
	NameClaim, RoleClaim string
	// GroupsClaim is likewise the claim that lists the groups to which grants are made. It is "groups" if empty.
	GroupsClaim string
	// Values lists, for each role, the values of the role claim that grant it.
	// If it lists none at all, each role is granted by its own name.
	Values struct{ Admin, Writer, Reader []string }
}

// Check refuses settings that contradict each other, above all those that
// would leave open a server that was meant to be closed.
func (c Config) Check() error {
	o := c.OIDC
	if !c.Methods.OIDC {
		if o.Issuer != "" || o.Audience != "" {
			return problem.Invalid.Errorf("--oidc-issuer and --oidc-audience need --auth oidc, or --auth tokens,oidc")
		}
		if len(o.ClientIDs) > 0 || o.Console.ID != "" {
			return problem.Invalid.Errorf("--oidc-client-ids and --oidc-console-client need --auth oidc, or --auth tokens,oidc")
		}
		return nil
	}
	if o.Issuer == "" || o.Audience == "" && len(o.ClientIDs) == 0 || o.NameClaim == "" || o.RoleClaim == "" {
		return problem.Invalid.Errorf("--auth oidc needs --oidc-issuer and --oidc-audience (or --oidc-client-ids), and the names of its claims cannot be empty")
	}
	if o.Console.ID == "" && o.Console.Secret != "" {
		return problem.Invalid.Errorf("--oidc-console-secret needs --oidc-console-client")
	}
	u, err := url.Parse(o.Issuer)
	if err != nil || u.Host == "" || u.Scheme != "https" && (u.Scheme != "http" || !web.Loopback(u.Host)) {
		return problem.Invalid.Errorf("--oidc-issuer must be an https:// URL, since whoever can alter its keys on the way can sign in")
	}
	return nil
}
