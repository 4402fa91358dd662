package web

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"runtime/debug"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// maxID is the length of the longest request or correlation id, in bytes.
const maxID = 256

// Config says how routes are served.
type Config struct {
	// Authenticate says who makes a request. If it is nil, the server answers only
	// programs on its own machine, and each of them is an admin.
	Authenticate func(*http.Request) (Principal, error)
	// Observe, if set, hears of each finished request. The pattern is empty if no route matched.
	Observe func(pattern string, status int, took time.Duration)
	Log     *slog.Logger
}

type handler struct {
	Config
	mux     *http.ServeMux
	origins *http.CrossOriginProtection
}

// Handler serves routes.
func Handler(c Config, routes []Route) http.Handler {
	h := &handler{Config: c, mux: http.NewServeMux(), origins: http.NewCrossOriginProtection()}
	for _, route := range routes {
		h.mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) { h.serve(w, r, route) })
	}
	h.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { h.serve(w, r, Route{Role: Anyone, Handle: h.noRoute}) })
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The mux would redirect these, and so turn the DELETE of a table named ".." into that of its namespace.
	if p := r.URL.EscapedPath() + "/"; strings.Contains(p, "/../") || strings.Contains(p, "/./") || strings.Contains(r.URL.EscapedPath(), "//") {
		h.serve(w, r, Route{Role: Anyone, Handle: func(http.ResponseWriter, *http.Request) error {
			return problem.Invalid.Errorf(`the path has a name that is empty, "." or "..", which no name can be`)
		}})
		return
	}
	if strings.Contains(strings.ToUpper(r.URL.RawPath)+"/", "/%2F/") {
		h.serveSlash(w, r)
		return
	}
	h.mux.ServeHTTP(w, r)
}

// serveSlash routes a path that has the name "/", which the mux takes for the path's end.
func (h *handler) serveSlash(w http.ResponseWriter, r *http.Request) {
	segments := strings.Split(r.URL.EscapedPath(), "/")
	standIn := strings.ReplaceAll(r.URL.EscapedPath(), "%", "_")
	route, pattern := h.mux.Handler(&http.Request{Method: r.Method, URL: &url.URL{Path: standIn}})
	for i, part := range strings.Split(pattern, "/") {
		if strings.HasPrefix(part, "{") {
			name, _ := url.PathUnescape(segments[i]) // an escaped path is well formed
			r.SetPathValue(strings.Trim(part, "{}"), name)
		}
	}
	route.ServeHTTP(w, r)
}

func (h *handler) noRoute(w http.ResponseWriter, r *http.Request) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if _, pattern := h.mux.Handler(&http.Request{Method: method, URL: r.URL}); strings.Contains(pattern, " ") {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return problem.NotFound.Errorf("there is no route %.300q", r.URL.Path)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return &Error{Message: fmt.Sprintf("this route takes %s", w.Header().Get("Allow")), Type: "MethodNotAllowedException", Code: http.StatusMethodNotAllowed}
}

func (h *handler) serve(out http.ResponseWriter, r *http.Request, route Route) {
	start, w := time.Now(), &recorder{ResponseWriter: out}
	ctx, err := h.admit(w, r, route)
	named := new([]ledger.Path)
	ctx = context.WithValue(ctx, aboutKey{}, named)
	if err == nil {
		err = handle(w, r.WithContext(ctx), route)
	}
	level := slog.LevelInfo
	if err != nil {
		told := Explain(err)
		if told.Code >= http.StatusInternalServerError {
			level = slog.LevelError
		}
		if told.Code == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		if w.status == 0 && route.Site != nil {
			route.Site.Fail(w, r.WithContext(ctx), told)
		} else if w.status == 0 {
			_ = Reply(w, told.Code, ErrorBody{told}) // an Error always encodes
		}
	}
	status, took := cmp.Or(w.status, http.StatusOK), time.Since(start)
	if level == slog.LevelInfo && safe(r) && status != http.StatusUnauthorized && status != http.StatusForbidden {
		level = slog.LevelDebug
	}
	if h.Log.Enabled(ctx, level) {
		by := ledger.CallerOf(ctx)
		attrs := []slog.Attr{
			slog.String("method", r.Method), slog.String("route", route.Pattern[strings.IndexByte(route.Pattern, ' ')+1:]),
			slog.Int("status", status), slog.Duration("took", took), slog.String("actor", by.Actor),
		}
		if about, ok := subject(r, *named); ok {
			attrs = append(attrs, about)
		}
		if level == slog.LevelError {
			attrs = append(attrs, slog.String("error", err.Error()))
		}
		h.Log.LogAttrs(ctx, level, "request", attrs...)
	}
	if h.Observe != nil {
		h.Observe(route.Pattern, status, took)
	}
}

func safe(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

func handle(w http.ResponseWriter, r *http.Request, route Route) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	return route.Handle(w, r)
}

// admit returns the context of a request, with its caller, and whether the route is open to it.
func (h *handler) admit(w http.ResponseWriter, r *http.Request, route Route) (context.Context, error) {
	by := ledger.Caller{RequestID: r.Header.Get("X-Request-Id"), CorrelationID: correlationID(r)}
	var err error
	if len(by.RequestID) > maxID || len(by.CorrelationID) > maxID {
		by, err = ledger.Caller{}, problem.Invalid.Errorf("X-Request-Id and X-Correlation-Id may have at most %d bytes", maxID)
	}
	if by.RequestID == "" {
		by.RequestID = strings.ToLower(rand.Text())
	}
	w.Header().Set("X-Request-Id", by.RequestID)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	var who Principal
	if err == nil {
		who, err = h.authorize(r, route)
	}
	by.Actor, by.Subject, by.Groups, by.Rights = who.Name, who.Subject, who.Groups, who.Rights()
	return context.WithValue(ledger.WithCaller(r.Context(), by), principalKey{}, who), err
}

func (h *handler) authorize(r *http.Request, route Route) (Principal, error) {
	if err := h.origins.Check(r); err != nil {
		return Principal{}, errForeignPage
	}
	if h.Authenticate == nil {
		return Principal{Name: ledger.Anonymous, Role: Admin}, refuseStrangers(r)
	}
	if route.Role == Anyone {
		return Principal{}, nil
	}
	if route.Site != nil && r.Header.Get("Authorization") == "" {
		if token := route.Site.Token(r); token != "" {
			r = r.Clone(r.Context())
			r.Header.Set("Authorization", "Bearer "+token)
		}
	}
	who, err := h.Authenticate(r)
	if err != nil || route.Admits(who) {
		return who, err
	}
	need, hint := cmp.Or(route.Role, Admin), ""
	if need == None {
		need = Reader
	}
	if route.ByPath {
		hint = ", and no grant of it: an admin makes one with reprieve grant"
	} else if len(who.Grants) > 0 {
		hint = ": it concerns the whole catalog, so grants do not count"
	}
	return who, problem.Forbidden.Errorf("this needs the role %s, and %s has %s%s", need, who.Name, cmp.Or(who.Role, None), hint)
}

// correlationID returns X-Correlation-Id, or else the trace id of a W3C traceparent.
func correlationID(r *http.Request) string {
	if id := r.Header.Get("X-Correlation-Id"); id != "" {
		return id
	}
	if parts := strings.Split(r.Header.Get("Traceparent"), "-"); len(parts) >= 4 && len(parts[1]) == 32 {
		return strings.ToLower(parts[1])
	}
	return ""
}

// A recorder notes the status of a response.
type recorder struct {
	http.ResponseWriter
	status int
}

func (r *recorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

func (r *recorder) Write(p []byte) (int, error) {
	r.status = cmp.Or(r.status, http.StatusOK)
	return r.ResponseWriter.Write(p)
}

// Unwrap lets an [http.ResponseController] flush.
func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }
