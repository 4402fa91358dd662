package api

import (
	"net/http"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// DeadLetters lists the deliveries that have run out of attempts.
type DeadLetters struct {
	DeadLetters []queue.Delivery `json:"dead_letters"`
}

// Retried lists the deletions whose dead letters were redelivered.
type Retried struct {
	Deletions []ledger.ID `json:"deletion_ids"`
}

// answer replies with v, unless err is set.
func answer[T any](w http.ResponseWriter, v T, err error) error {
	if err != nil {
		return err
	}
	return web.Reply(w, http.StatusOK, v)
}

func (a *api) status(w http.ResponseWriter, r *http.Request) error {
	status, err := a.ledger.Status(r.Context())
	return answer(w, status, err)
}

func (a *api) pause(w http.ResponseWriter, r *http.Request) error {
	body, err := web.Options[Reason](r)
	if err != nil {
		return err
	}
	if err := a.ledger.Pause(r.Context(), body.Reason); err != nil {
		return err
	}
	return a.status(w, r)
}

func (a *api) resume(w http.ResponseWriter, r *http.Request) error {
	if err := a.ledger.Resume(r.Context()); err != nil {
		return err
	}
	return a.status(w, r)
}

func (a *api) check(w http.ResponseWriter, r *http.Request) error {
	report, err := a.ledger.Check(r.Context())
	return answer(w, report, err)
}

func (a *api) deadLetters(w http.ResponseWriter, r *http.Request) error {
	dead, err := a.ledger.DeadLetters(r.Context())
	return answer(w, DeadLetters{dead}, err)
}

func (a *api) retryAll(w http.ResponseWriter, r *http.Request) error {
	ids, err := a.ledger.RetryAll(r.Context())
	return answer(w, Retried{ids}, err)
}

func (a *api) policy(w http.ResponseWriter, r *http.Request) error {
	p, err := a.ledger.CurrentPolicy(r.Context())
	return answer(w, p, err)
}

func (a *api) setRule(w http.ResponseWriter, r *http.Request) error {
	rule, err := web.Options[policy.Rule](r)
	if err != nil {
		return err
	}
	p, err := a.ledger.SetRule(r.Context(), rule)
	return answer(w, p, err)
}

func (a *api) removeRule(w http.ResponseWriter, r *http.Request) error {
	q := readQuery(r)
	s := policy.Selector{Namespace: q.text("namespace"), Name: q.text("name"), EntityType: q.text("entity_type")}
	if err := q.done(); err != nil {
		return err
	}
	p, err := a.ledger.RemoveRule(r.Context(), s)
	return answer(w, p, err)
}
