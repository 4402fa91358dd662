package api

import (
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// Deletions is a page of deletions, newest first.
type Deletions struct {
	Deletions     []ledger.Record `json:"deletions"`
	NextPageToken ledger.Optional `json:"next_page_token"`
	// Suggestions are set only where a loose search has found nothing.
	Suggestions []ledger.Suggestion `json:"suggestions,omitempty"`
}

// A Deletion is a record, with what it holds.
type Deletion struct {
	ledger.Record
	Facts []ledger.Fact `json:"facts,omitempty"`
	// Contents is set for an active deletion of a table or a view.
	*catalog.Contents
}

// Audit is a page of the whole audit trail, oldest first.
type Audit struct {
	Events        []NamedEvent    `json:"events"`
	NextPageToken ledger.Optional `json:"next_page_token"`
}

// A NamedEvent has the name of its entity, unless that has been erased.
type NamedEvent struct {
	ledger.Event
	Namespace []string `json:"namespace,omitzero"`
	Name      string   `json:"name,omitempty"`
}

// Events is one deletion's audit trail, oldest first.
type Events struct {
	Events        []ledger.Event  `json:"events"`
	NextPageToken ledger.Optional `json:"next_page_token"`
}

// A Reason is the body of a change that needs no other.
type Reason struct {
	Reason string `json:"reason,omitempty"`
}

func (a *api) audit(w http.ResponseWriter, r *http.Request) error {
	q := readQuery(r)
	f := ledger.EventFilter{
		EntityTypes: oneOf(q, "entity_type", a.ledger.Types()), Types: oneOf(q, "event_type", ledger.EventTypes), Actor: q.text("actor"),
		Page: q.page(),
	}
	f.Since, f.Until = q.period(a.ledger.Now())
	typed := q.text("deletion_id")
	err := q.done()
	if err == nil && typed != "" {
		f.DeletionID, err = a.ledger.Resolve(r.Context(), typed)
	}
	if err != nil {
		return err
	}
	events, next, err := a.ledger.Audit(r.Context(), f)
	if err != nil {
		return err
	}
	paths, err := a.ledger.Paths(r.Context(), events)
	page := Audit{make([]NamedEvent, len(events)), ledger.Optional(next)}
	for i, e := range events {
		page.Events[i] = NamedEvent{e, paths[e.DeletionID].Namespace, paths[e.DeletionID].Name}
	}
	return answer(w, page, err)
}

// about answers with what read says of the deletion in the path.
func about[T any](a *api, w http.ResponseWriter, r *http.Request, read func(context.Context, ledger.ID) (T, error)) error {
	id, err := a.ledger.Resolve(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	v, err := read(r.Context(), id)
	if err != nil {
		return err
	}
	return web.Reply(w, http.StatusOK, v)
}

func (a *api) show(w http.ResponseWriter, r *http.Request) error {
	return about(a, w, r, func(ctx context.Context, id ledger.ID) (d Deletion, err error) {
		if d.Record, err = a.ledger.Get(ctx, id); err != nil {
			return d, err
		}
		setETag(w, d.Record)
		a.ledger.Summarize(&d.Record)
		d.Facts = a.ledger.Describe(d.Record)
		d.Contents, err = a.catalog.Contents(ctx, d.Record)
		return d, err
	})
}

func (a *api) events(w http.ResponseWriter, r *http.Request) error {
	return about(a, w, r, func(ctx context.Context, id ledger.ID) (e Events, err error) {
		e.Events, err = a.ledger.Events(ctx, id)
		return e, err
	})
}

func (a *api) plan(w http.ResponseWriter, r *http.Request) error {
	q := readQuery(r)
	req := ledger.PurgeRequest{Files: q.flag("files")}
	if err := q.done(); err != nil {
		return err
	}
	return about(a, w, r, func(ctx context.Context, id ledger.ID) (ledger.Receipt, error) { return a.ledger.Plan(ctx, id, req) })
}

func (a *api) recoverability(w http.ResponseWriter, r *http.Request) error {
	return about(a, w, r, a.ledger.Verify)
}

// A transition changes a deletion as a request's body says.
type transition[T any] func(context.Context, ledger.Ref, T) (ledger.Record, error)

func bare(f func(context.Context, ledger.Ref) (ledger.Record, error)) transition[struct{}] {
	return func(ctx context.Context, ref ledger.Ref, _ struct{}) (ledger.Record, error) { return f(ctx, ref) }
}

func reasoned(f transition[string]) transition[Reason] {
	return func(ctx context.Context, ref ledger.Ref, body Reason) (ledger.Record, error) {
		return f(ctx, ref, body.Reason)
	}
}

func change[T any](a *api, status int, f transition[T]) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		body, err := web.Options[T](r)
		if err != nil {
			return err
		}
		var ref ledger.Ref
		if ref.Revision, err = ifMatch(r); err != nil {
			return err
		}
		if ref.ID, err = a.ledger.Resolve(r.Context(), r.PathValue("id")); err != nil {
			return err
		}
		record, err := f(r.Context(), ref, body)
		if err != nil {
			return err
		}
		setETag(w, record)
		return web.Reply(w, status, record)
	}
}

func setETag(w http.ResponseWriter, r ledger.Record) {
	w.Header().Set("ETag", `"`+strconv.FormatInt(r.Revision, 10)+`"`)
}

// ifMatch returns the revision that a request insists on, or 0 for any.
func ifMatch(r *http.Request) (int64, error) {
	tag := r.Header.Get("If-Match")
	if tag == "" || tag == "*" {
		return 0, nil
	}
	revision, err := strconv.ParseInt(strings.Trim(strings.TrimPrefix(tag, "W/"), `"`), 10, 64)
	if err != nil || revision < 1 {
		return 0, problem.Outdated.Errorf("If-Match is %.40q, which is not a revision: send the ETag of the deletion", tag)
	}
	return revision, nil
}
