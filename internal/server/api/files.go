package api

import (
	"context"
	"net/http"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// A RepairRequest says which tables to repair.
type RepairRequest struct {
	catalog.Target
	DryRun bool `json:"dry_run,omitempty"`
}

// Vacuums has what a vacuum did to each table.
type Vacuums struct {
	Tables []catalog.Vacuumed `json:"tables"`
}

// RemovedFiles is a page of the files that a purge removed.
type RemovedFiles struct {
	Files         []tablefiles.Removed `json:"files"`
	NextPageToken ledger.Optional      `json:"next_page_token"`
}

// Status is the ledger's, and says for each root whether a client's deletes there can be undone.
type Status struct {
	ledger.Status
	Protection []catalog.Protection `json:"protection"`
}

func (a *api) repair(w http.ResponseWriter, r *http.Request) error {
	req, err := web.Options[RepairRequest](r)
	if err != nil {
		return err
	}
	report, err := a.catalog.Repair(r.Context(), req.Target, req.DryRun)
	return answer(w, report, err)
}

func (a *api) vacuum(w http.ResponseWriter, r *http.Request) error {
	req, err := web.Options[catalog.VacuumRequest](r)
	if err != nil {
		return err
	}
	tables, err := a.catalog.Vacuum(r.Context(), req)
	return answer(w, Vacuums{tables}, err)
}

func (a *api) removedFiles(w http.ResponseWriter, r *http.Request) error {
	q := readQuery(r)
	token := q.text("page_token")
	if err := q.done(); err != nil {
		return err
	}
	return about(a, w, r, func(ctx context.Context, id ledger.ID) (RemovedFiles, error) {
		files, next, err := a.catalog.RemovedFiles(ctx, id, token)
		return RemovedFiles{files, ledger.Optional(next)}, err
	})
}
