package console

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/server/bulkrestore"
)

const (
	reviewURL = "/console/restore"
	// maxMany is the most deletions that one form restores, and maxReviewed the most that it chooses them from.
	maxMany     = 1000
	maxReviewed = 20_000
	// maxCarried is the most ids in a report's address, which has to pass proxies.
	maxCarried = 100
)

var (
	errTooMany = problem.Invalid.Errorf("select at most %s at a time, or use Restore all", ledger.Counted(maxMany, "deletion"))
	errNone    = problem.Invalid.Errorf("there is nothing to restore: select some deletions first")
	// optionNames are the parameters of a review that say how to restore, and not what.
	optionNames = []string{"pick", "into", "replace", "force"}
)

type manyView struct {
	// Ready has the steps that are planned or restored, and Others those that are not.
	Ready, Others []step
	// Later counts the deletions that wait for another round.
	Later int
	Query url.Values
	// These say which options would change something.
	Ambiguous, NameTaken, Incomplete, InCatalog bool
	// Recreated is a namespace that cannot come back, since a new one has its name.
	Recreated string
	Replaced  []*catalog.Occupant
	Problem   string
}

type step struct {
	entry
	Outcome badge
	Note    string
	// Replaces is the id of what the restore may drop, if anything.
	Replaces string
}

// With returns the address of the same review, with one option changed.
func (v manyView) With(name, value string) string {
	q := maps.Clone(v.Query)
	if q.Del(name); value != "" {
		q.Set(name, value)
	}
	return reviewURL + "?" + q.Encode()
}

// Choice returns the parameters that a form of the other options has to carry.
func (v manyView) Choice() url.Values {
	q := maps.Clone(v.Query)
	maps.DeleteFunc(q, func(name string, _ []string) bool { return name != "pick" && slices.Contains(optionNames, name) })
	return q
}

// leftOut is the parameter by which a report learns how many deletions its review could not offer.
const leftOut = "left_out"

// Again returns what a report needs to lead back here: the options and, if this round leaves anything undone, what was chosen.
func (v manyView) Again() string {
	q, left := maps.Clone(v.Query), 0
	q.Del("id")
	for _, s := range v.Others {
		if s.Outcome.Tone == "quiet" {
			continue
		}
		if left++; v.Query.Has("id") && left <= maxCarried {
			q.Add("id", string(s.ID))
		}
	}
	if left > 0 {
		q.Set(leftOut, strconv.Itoa(left))
	} else if v.Later == 0 {
		maps.DeleteFunc(q, func(name string, _ []string) bool { return !slices.Contains(optionNames, name) })
	}
	return q.Encode()
}

var outcomeBadges = map[bulkrestore.Outcome]badge{
	bulkrestore.Restored: {"Restored", "good"}, bulkrestore.Unchanged: {"Left alone", "quiet"},
	bulkrestore.Skipped: {"Skipped", "warn"}, bulkrestore.Failed: {"Would fail", "bad"},
}

func (c *console) manyView(steps []bulkrestore.Step) (v manyView) {
	for _, s := range steps {
		shown := step{c.entry(s.Deletion), outcomeBadges[s.Outcome], s.Note, s.Request.ReplaceOnly}
		switch s.Outcome {
		case bulkrestore.Later:
			v.Later++
		case bulkrestore.Planned, bulkrestore.Restored:
			if v.Ready = append(v.Ready, shown); s.Replaces != nil {
				v.Replaced = append(v.Replaced, s.Replaces)
			}
		default:
			if v.Others = append(v.Others, shown); s.NameTaken && s.Deletion.EntityType == catalog.NamespaceType {
				v.Recreated = ledger.FormatLevels(s.Deletion.Levels())
			}
		}
		v.Ambiguous, v.NameTaken = v.Ambiguous || s.Ambiguous, v.NameTaken || s.NameTaken
		v.Incomplete, v.InCatalog = v.Incomplete || s.Incomplete, v.InCatalog || shown.InCatalog()
	}
	return v
}

func (c *console) planner() bulkrestore.Planner {
	return bulkrestore.Planner{Ledger: c.Ledger, Catalog: c.Catalog}
}

func howIn(form url.Values) bulkrestore.How {
	return bulkrestore.How{Into: strings.TrimSpace(form.Get("into")), Force: form.Has("force"), Replace: form.Has("replace")}
}

// review shows what a restore would do: of the selected deletions, of all that a search finds, or of those inside a namespace.
func (c *console) review(w http.ResponseWriter, r *http.Request) error {
	ctx, q := r.Context(), r.URL.Query()
	chosen, err := c.choose(ctx, q)
	if err != nil {
		return err
	}
	o := bulkrestore.Order{How: howIn(q), Pick: bulkrestore.Pick(q.Get("pick")), Filtered: !q.Has("id"), Limit: maxMany}
	steps, err := c.planner().Plan(ctx, chosen, o)
	v, status := c.manyView(steps), http.StatusOK
	if errors.Is(err, problem.Invalid) {
		v.Problem, status = err.Error(), http.StatusBadRequest
	} else if err != nil {
		return err
	}
	v.Query = q
	return render(c, w, r, status, "review", v)
}

func (c *console) choose(ctx context.Context, q url.Values) ([]ledger.Record, error) {
	switch {
	case q.Has("id") || !q.Has("all") && !q.Has("inside"):
		return c.selected(ctx, q["id"])
	case q.Has("inside"):
		e, err := c.get(ctx, q.Get("inside"))
		if err != nil {
			return nil, err
		}
		return c.planner().Inside(ctx, e.Record, maxReviewed)
	}
	// A misspelled filter must not restore everything.
	if unknown := search(q).unknown(append([]string{"all"}, optionNames...)); len(unknown) > 0 {
		return nil, problem.Invalid.Errorf("there is no filter %.100q", unknown[0])
	}
	f, err := c.filter(search(q))
	if err != nil {
		return nil, err
	}
	f.States = []ledger.State{ledger.Deleted}
	return c.planner().Matching(ctx, f, maxReviewed)
}

func (c *console) selected(ctx context.Context, ids []string) ([]ledger.Record, error) {
	switch {
	case len(ids) == 0:
		return nil, errNone
	case len(ids) > maxMany:
		return nil, errTooMany
	}
	return api.Records(ctx, c.Ledger, ids)
}
