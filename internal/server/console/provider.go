package console

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/auth"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

const (
	providerPath  = "/console/oidc/"
	attemptCookie = "reprieve_sign_in"
	attemptLength = 15 * time.Minute
	// maxNext keeps the cookie within a browser's limit of 4 KiB.
	maxNext = 1024
)

// An attempt is a sign-in through the identity provider, and the page that it leads to.
type attempt struct {
	auth.Attempt
	Next string `json:"next"`
}

func (c *console) providerRoutes() []web.Route {
	if !c.Auth.HasProviderSignIn() {
		return nil
	}
	return []web.Route{
		{Pattern: "GET " + providerPath + "start", Role: web.Anyone, Handle: c.toProvider},
		{Pattern: "GET " + providerPath + "callback", Role: web.Anyone, Handle: c.fromProvider},
	}
}

func setAttempt(w http.ResponseWriter, r *http.Request, value string, length time.Duration) {
	w.Header().Set("Cache-Control", "no-store")
	http.SetCookie(w, &http.Cookie{
		Name: attemptCookie, Value: value, Path: providerPath, MaxAge: int(length.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: strings.HasPrefix(web.Origin(r), "https:"),
	})
}

func (c *console) toProvider(w http.ResponseWriter, r *http.Request) error {
	begun, page, err := c.Auth.BeginAttempt(r.Context(), web.Origin(r)+providerPath+"callback")
	if err != nil {
		return err
	}
	t := attempt{Attempt: begun}
	if next := r.URL.Query().Get("next"); len(next) <= maxNext {
		t.Next = next
	}
	text, err := json.Marshal(t)
	if err != nil {
		return err
	}
	setAttempt(w, r, base64.RawURLEncoding.EncodeToString(text), attemptLength)
	http.Redirect(w, r, page, http.StatusSeeOther)
	return nil
}

func (c *console) fromProvider(w http.ResponseWriter, r *http.Request) error {
	var t attempt // One that is missing or malformed has no state, and is refused.
	if cookie, err := r.Cookie(attemptCookie); err == nil {
		text, _ := base64.RawURLEncoding.DecodeString(cookie.Value)
		_ = json.Unmarshal(text, &t)
	}
	setAttempt(w, r, "", -time.Second)
	var (
		session auth.Session
		err     error
	)
	// Without the state, anyone could put their words on the page.
	if answer := r.URL.Query(); answer.Has("error") && t.State != "" && answer.Get("state") == t.State {
		err = problem.Unauthenticated.Errorf("the identity provider refused the sign-in: %.100s %.300s", answer.Get("error"), answer.Get("error_description"))
	} else {
		session, err = c.Auth.FinishAttempt(r.Context(), t.Attempt, answer.Get("state"), answer.Get("code"))
	}
	if errors.Is(err, problem.Unauthenticated) {
		return c.showSignIn(w, r, signInView{Next: ownPage(t.Next), Notice: sentence(strings.TrimSpace(err.Error()))})
	} else if err != nil {
		return err
	}
	setSession(w, r, session.Secret, auth.ProviderSessionLength)
	http.Redirect(w, r, ownPage(t.Next), http.StatusSeeOther)
	return nil
}
