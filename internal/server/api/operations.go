package api

import (
	"net/http"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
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
	var status Status
	var err error
	if status.Status, err = a.ledger.Status(r.Context()); err == nil {
		status.Protection, err = a.catalog.Protection(r.Context())
	}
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
	q := readQuery(r)
	storage := q.flag("storage")
	if err := q.done(); err != nil {
		return err
	}
	report, err := a.ledger.Check(r.Context())
	if err == nil && storage != nil && *storage {
		var more []ledger.Finding
		more, err = a.catalog.CheckStorage(r.Context())
		report.Findings = append(report.Findings, more...)
	}
	return answer(w, report, err)
}

func (a *api) reconcile(w http.ResponseWriter, r *http.Request) error {
	req, err := web.Options[catalog.ReconcileRequest](r)
	if err != nil {
		return err
	}
	done, err := a.catalog.Reconcile(r.Context(), req)
	return answer(w, done, err)
}

func (a *api) deadLetters(w http.ResponseWriter, r *http.Request) error {
	dead, err := a.ledger.DeadLetters(r.Context())
	return answer(w, DeadLetters{dead}, err)
}

func (a *api) retryAll(w http.ResponseWriter, r *http.Request) error {
	ids, err := a.ledger.RetryAll(r.Context())
	return answer(w, Retried{ids}, err)
}
