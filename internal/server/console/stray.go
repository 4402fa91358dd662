package console

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// listCookie holds the query of the list that was last shown, so that each way back keeps the search.
const listCookie = "reprieve_list"

func rememberList(w http.ResponseWriter, r *http.Request, s search) {
	const fits = 3500 // a browser drops a cookie of more than 4,096 bytes
	query := s.only(slices.Concat(filterNames, displayNames)).Encode()
	if len(query) > fits {
		query = ""
	}
	http.SetCookie(w, &http.Cookie{Name: listCookie, Value: query, Path: "/console/back", HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: r.TLS != nil})
}

// stray leads from an address that has no page, such as a form's, to the page that was meant.
func (c *console) stray(w http.ResponseWriter, r *http.Request) error {
	rest := strings.TrimPrefix(r.URL.Path, "/console/")
	parts, to := strings.Split(rest, "/"), url.URL{Path: "/"}
	switch {
	case rest == "" || rest == "deletions":
		to.RawQuery = r.URL.RawQuery
	case rest == "sign-in" || rest == "sign-out":
	case rest == "back":
		if cookie, err := r.Cookie(listCookie); err == nil {
			q, _ := url.ParseQuery(cookie.Value) // what can be read of it will do
			to.RawQuery = q.Encode()
		}
	case rest == "holds/end":
		to.Path = holdsURL
	case rest == "resume":
		to.Path = pauseURL
	case strings.HasSuffix(rest, "/"):
		to.Path, to.RawQuery = strings.TrimRight(r.URL.Path, "/"), r.URL.RawQuery
	case len(parts) == 3 && parts[0] == "deletions":
		to.Path = "/console/deletions/" + parts[1]
	default:
		return problem.NotFound.Errorf("the console has no page at %.300q", r.URL.Path)
	}
	http.Redirect(w, r, to.String(), http.StatusSeeOther)
	return nil
}
