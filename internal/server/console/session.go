package console

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// The cookie holds the secret of a session, never the token. Only the console's routes read it.
const (
	cookieName    = "reprieve_session"
	sessionLength = 12 * time.Hour
)

// Token implements [web.Site].
func (c *console) Token(r *http.Request) string {
	cookie, err := r.Cookie(cookieName)
	if err != nil {
		return ""
	}
	return cookie.Value
}

func setSession(w http.ResponseWriter, r *http.Request, secret string, length time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName, Value: secret, Path: "/", MaxAge: int(length.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode,
		// Behind a proxy that ends TLS, only the proxy's headers or the browser's Origin tell.
		Secure: strings.HasPrefix(web.Origin(r), "https:") || strings.HasPrefix(r.Header.Get("Origin"), "https:"),
	})
}

type signInView struct {
	Next, Notice string
	// Provider offers the sign-in through the identity provider.
	Provider bool
}

func (c *console) showSignIn(w http.ResponseWriter, r *http.Request, v signInView) error {
	v.Provider = c.Auth.HasProviderSignIn()
	return render(c, w, r, http.StatusUnauthorized, "sign-in", v)
}

// askToSignIn answers a request that has no good token. The address stays the
// same, so a link that was pasted into a chat leads to its page after the sign-in.
func (c *console) askToSignIn(w http.ResponseWriter, r *http.Request) error {
	v := signInView{Next: r.URL.RequestURI()}
	if c.Token(r) != "" {
		v.Notice = "Your session has ended."
	}
	if r.Method == http.MethodPost {
		v.Next, v.Notice = "/", "Your session has ended, so nothing was changed. Sign in and try again."
		if id := r.PathValue("id"); id != "" {
			v.Next = deletionURL(id)
		}
	}
	return c.showSignIn(w, r, v)
}

func (c *console) signIn(w http.ResponseWriter, r *http.Request) error {
	if err := readForm(w, r); err != nil {
		return err
	}
	next := ownPage(r.PostForm.Get("next"))
	if c.Auth != nil {
		session, err := c.Auth.Begin(r.Context(), bearer(r.PostForm.Get("token")), sessionLength)
		if errors.Is(err, problem.Unauthenticated) {
			return c.showSignIn(w, r, signInView{Next: next, Notice: sentence(err.Error())})
		} else if err != nil {
			return err
		}
		setSession(w, r, session.Secret, sessionLength)
	}
	http.Redirect(w, r, next, http.StatusSeeOther)
	return nil
}

// bearer returns the token in what a person pasted.
func bearer(pasted string) string {
	fields := strings.Fields(pasted)
	if len(fields) > 0 && strings.EqualFold(fields[0], "Bearer") {
		fields = fields[1:]
	}
	return strings.Join(fields, "") // a terminal may have wrapped it
}

func (c *console) signOut(w http.ResponseWriter, r *http.Request) error {
	if secret := c.Token(r); c.Auth != nil && secret != "" {
		if err := c.Auth.End(r.Context(), secret); err != nil {
			return err
		}
	}
	setSession(w, r, "", -time.Second)
	http.Redirect(w, r, "/", http.StatusSeeOther)
	return nil
}

// ownPage returns address if it is one of the console's, and otherwise the first page.
func ownPage(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Path != "/" && !strings.HasPrefix(u.Path, "/console/") || strings.Contains(u.Path, "..") {
		return "/"
	}
	return (&url.URL{Path: u.Path, RawQuery: u.RawQuery}).String()
}
