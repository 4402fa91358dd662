package api

import (
	"context"
	"net/http"
	"net/url"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/bulkrestore"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// maxPlanned is the most deletions in one plan, which is held in memory.
const maxPlanned = 100_000

// A PlanRequest asks what a restore of some deletions would do. It has either IDs or Filter.
type PlanRequest struct {
	IDs []string `json:"deletion_ids,omitempty"`
	// Filter has the parameters of a list.
	Filter url.Values `json:"filter,omitempty"`
	bulkrestore.How
	Pick     bulkrestore.Pick `json:"pick,omitempty"`
	SkipData bool             `json:"skip_data_check,omitempty"`
}

// A RestorePlan has a step for each deletion, in the order in which to restore them.
type RestorePlan struct {
	Steps []bulkrestore.Step `json:"steps"`
}

func (a *api) planRestores(w http.ResponseWriter, r *http.Request) error {
	req, err := web.Options[PlanRequest](r)
	if err != nil {
		return err
	}
	planner := bulkrestore.Planner{Ledger: a.ledger, Catalog: a.catalog}
	chosen, err := a.choose(r.Context(), planner, req)
	if err != nil {
		return err
	}
	// The plan for one id is that of its own route, which restores nothing else.
	order := bulkrestore.Order{How: req.How, Pick: req.Pick, Filtered: len(req.IDs) == 0, Alone: len(req.IDs) == 1, SkipData: req.SkipData}
	steps, err := planner.Plan(r.Context(), chosen, order)
	return answer(w, RestorePlan{steps}, err)
}

func (a *api) choose(ctx context.Context, planner bulkrestore.Planner, req PlanRequest) ([]ledger.Record, error) {
	switch {
	case (len(req.IDs) == 0) == (len(req.Filter) == 0):
		return nil, problem.Invalid.Errorf("give either deletion_ids or a filter")
	case len(req.IDs) > maxPlanned:
		return nil, problem.TooLarge.Errorf("that is more than the limit of %s for one restore", ledger.Counted(maxPlanned, "deletion"))
	case len(req.IDs) > 0:
		return Records(ctx, a.ledger, req.IDs)
	}
	f, err := ReadFilter(a.ledger, req.Filter)
	if err != nil {
		return nil, err
	}
	return planner.Matching(ctx, f, maxPlanned)
}

// Records returns the deletions whose ids a caller typed, if they may see them all.
func Records(ctx context.Context, l *ledger.Ledger, typed []string) (records []ledger.Record, err error) {
	for _, text := range typed {
		id, err := l.Resolve(ctx, text)
		if err != nil {
			return nil, err
		}
		r, err := l.Get(ctx, id)
		if err != nil {
			return nil, err
		}
		records = append(records, r)
	}
	return records, nil
}
