package api

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// A query reads a request's parameters, and keeps the first error for [query.done].
type query struct {
	unread url.Values
	err    error
}

func readQuery(r *http.Request) *query {
	values, err := url.ParseQuery(r.URL.RawQuery)
	q := &query{unread: values}
	if err != nil {
		q.fail("malformed query: %w", err)
	}
	return q
}

func (q *query) fail(format string, args ...any) {
	q.err = cmp.Or(q.err, problem.Invalid.Errorf(format, args...))
}

// done refuses a parameter that nothing has read: a misspelled filter must not pick everything.
func (q *query) done() error {
	if len(q.unread) > 0 {
		q.fail("unknown parameter %.100q", slices.Sorted(maps.Keys(q.unread))[0])
	}
	return q.err
}

type handler = func(http.ResponseWriter, *http.Request) error

// noInput refuses parameters and fields, for a route that reads neither.
func noInput(next handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if _, err := web.Options[struct{}](r); err != nil {
			return err
		}
		return next(w, r)
	}
}

func (q *query) text(name string) string {
	values := q.unread[name]
	delete(q.unread, name)
	if len(values) > 1 {
		q.fail("%s takes one value", name)
	}
	return cmp.Or(values...)
}

// words returns the values of a parameter that may be repeated, or list several with commas, in lower case.
func (q *query) words(name string) []string {
	all := strings.Join(q.unread[name], ",")
	delete(q.unread, name)
	words := strings.Fields(strings.ReplaceAll(strings.ToLower(all), ",", " "))
	return slices.Compact(slices.Sorted(slices.Values(words)))
}

func oneOf[T ~string](q *query, name string, known []T) (chosen []T) {
	for _, word := range q.words(name) {
		i := slices.IndexFunc(known, func(k T) bool { return strings.EqualFold(string(k), word) })
		if i < 0 {
			q.fail("%s cannot be %.40q: use one of %v", name, word, known)
			continue
		}
		chosen = append(chosen, known[i])
	}
	return chosen
}

// period reads since and until, in UTC unless they have a zone.
func (q *query) period(now time.Time) (since, until time.Time) {
	since, until, err := timeparse.ParsePeriod(q.text("since"), q.text("until"), now)
	if err != nil {
		q.fail("%w", err)
	} else if !until.IsZero() && since.After(until) {
		q.fail("since (%s) is later than until (%s), so nothing can match", timeparse.Format(since), timeparse.Format(until))
	}
	return since, until
}

func (q *query) flag(name string) *bool {
	text := q.text(name)
	if text == "" {
		return nil
	}
	set, err := strconv.ParseBool(text)
	if err != nil {
		q.fail("%s must be true or false, not %.40q", name, text)
	}
	return &set
}

func (q *query) page() ledger.Page {
	p := ledger.Page{Token: q.text("page_token")}
	if text := q.text("page_size"); text != "" {
		var err error
		if p.Size, err = strconv.Atoi(text); err != nil || p.Size < 1 {
			q.fail("page_size must be a number from 1, not %.40q", text)
		}
	}
	return p
}
