package api

import (
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/reprieve-project/reprieve/internal/ledger"
)

// ReadFilter returns what the parameters of a list pick.
// Lists, plans and the console all read them here.
func ReadFilter(l *ledger.Ledger, parameters url.Values) (ledger.Filter, error) {
	q := &query{unread: maps.Clone(parameters)}
	f := q.filter(l)
	return f, q.done()
}

func (q *query) filter(l *ledger.Ledger) ledger.Filter {
	f := ledger.Filter{
		States:      oneOf(q, "state", ledger.States),
		EntityTypes: oneOf(q, "entity_type", l.Types()),
		Namespace:   strings.ReplaceAll(q.text("namespace"), levelSeparator, "."),
		Name:        q.text("name"), Search: q.text("search"), DeletedBy: q.text("deleted_by"),
		Exclude: q.unread["exclude"], Typed: true,
	}
	delete(q.unread, "exclude")
	f.Since, f.Until = q.period(l.Now())
	if err := f.CheckSearch(); err != nil {
		q.fail("%w", err)
	}
	return f
}

func (a *api) list(w http.ResponseWriter, r *http.Request) error {
	ctx, q := r.Context(), readQuery(r)
	f, loose := q.filter(a.ledger), q.flag("loose")
	f.Page = q.page()
	if err := q.done(); err != nil {
		return err
	}
	var page Deletions
	records, next, err := a.ledger.List(ctx, f)
	if err == nil && len(records) == 0 && loose != nil && *loose {
		if records, next, err = a.ledger.ListLoosely(ctx, f); err == nil && len(records) == 0 {
			page.Suggestions, err = a.ledger.Suggest(ctx, f)
		}
	}
	for i := range records {
		a.ledger.Summarize(&records[i])
	}
	page.Deletions, page.NextPageToken = records, ledger.Optional(next)
	return answer(w, page, err)
}

func (a *api) usage(w http.ResponseWriter, r *http.Request) error {
	q := readQuery(r)
	namespace := strings.ReplaceAll(q.text("namespace"), levelSeparator, ".")
	if err := q.done(); err != nil {
		return err
	}
	u, err := a.catalog.Usage(r.Context(), namespace)
	return answer(w, u, err)
}
