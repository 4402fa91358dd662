package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"sync"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

//go:embed templates assets
var files embed.FS

// policy lets a page load only the console's own files, and lets no script turn text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// templates has each page by its name, joined to the layout and the shared parts.
var templates = sync.OnceValue(func() map[string]*template.Template {
	pages := map[string]*template.Template{}
	names, _ := fs.Glob(files, "templates/*.html") // the pattern is well formed
	for _, name := range names {
		pages[path.Base(name)] = template.Must(template.New("layout.html").Funcs(words).ParseFS(files, "templates/shared/*.html", name))
	}
	return pages
})

// A page is what the layout is given.
type page[T any] struct {
	// Who is zero unless somebody has signed in.
	Who  web.Principal
	View T
}

func render[T any](c *console, w http.ResponseWriter, r *http.Request, status int, name string, view T) error {
	p := page[T]{View: view}
	if c.Auth != nil {
		p.Who = web.PrincipalOf(r.Context())
	}
	var body bytes.Buffer
	if err := templates()[name+".html"].Execute(&body, &p); err != nil {
		return err
	}
	h := w.Header()
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Content-Security-Policy", policy)
	h.Set("Cache-Control", "no-store")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // fails only when the browser has gone
	return nil
}

type failure struct {
	*web.Error
	Title, RequestID string
}

// Fail implements [web.Site].
func (c *console) Fail(w http.ResponseWriter, r *http.Request, e *web.Error) {
	var err error
	if e.Code == http.StatusUnauthorized {
		err = c.askToSignIn(w, r)
	} else {
		err = render(c, w, r, e.Code, "failure", failure{e, http.StatusText(e.Code), w.Header().Get("X-Request-Id")})
	}
	if err != nil {
		http.Error(w, e.Message, e.Code)
	}
}

func serveAsset(w http.ResponseWriter, r *http.Request) error {
	name := r.PathValue("name")
	content, err := files.ReadFile("assets/" + name)
	if err != nil {
		return problem.NotFound.Errorf("the console has no file %.100q", name)
	}
	// Set here, since on Windows the registry can map .js and .css to plain text.
	w.Header().Set("Content-Type", map[string]string{".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}[path.Ext(name)]+"; charset=utf-8")
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	w.Header().Set("Cache-Control", "no-cache")
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	return nil
}

// maxForm is the size of the largest form, in bytes. The ids of the largest restore and their revisions take 45 kB.
const maxForm = 128 << 10

// readForm fills r.PostForm.
func readForm(w http.ResponseWriter, r *http.Request) error {
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	if err := r.ParseForm(); err != nil {
		return problem.Invalid.Errorf("the form is malformed, or larger than the limit of %d KiB", maxForm>>10)
	}
	return nil
}
