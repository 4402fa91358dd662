package api

import (
	"context"
	"net/http"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// Holds lists the holds that are in force.
type Holds struct {
	Holds []ledger.Hold `json:"holds"`
}

// A HoldRequest places or ends the hold on a namespace. The name is in the body
// since it may be a person's address, which a URL would leave in a proxy's log.
type HoldRequest struct {
	Namespace string `json:"namespace"`
	Reason    string `json:"reason,omitempty"`
}

func (a *api) holds(w http.ResponseWriter, r *http.Request) error {
	holds, err := a.ledger.Holds(r.Context())
	return answer(w, Holds{holds}, err)
}

func changeHold(change func(ctx context.Context, namespace, reason string) (ledger.HoldChange, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		req, err := web.Options[HoldRequest](r)
		if err != nil {
			return err
		}
		changed, err := change(r.Context(), req.Namespace, req.Reason)
		return answer(w, changed, err)
	}
}
