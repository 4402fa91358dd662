package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/bulkrestore"
)

// A bulk is one restore of several deletions.
type bulk struct {
	*client
	restoreOptions
	in io.Reader
	// side takes what must not mix with JSON.
	side io.Writer
}

// recoveryReport is the JSON of a bulk restore.
type recoveryReport struct {
	DryRun bool               `json:"dry_run"`
	Steps  []bulkrestore.Step `json:"results"`
}

func (b bulk) restore(ids []string, f *filter) error {
	steps, err := b.plan(ids, f)
	if err != nil {
		return err
	}
	planned := bulkrestore.Count(steps, bulkrestore.Planned)
	if planned > 0 && !b.dryRun {
		if !b.yes {
			if err := b.confirm(steps, planned); err != nil {
				return err
			}
		}
		b.run(steps, planned)
	}
	err = emit(b.client, recoveryReport{b.dryRun, steps}, func(w io.Writer, _ recoveryReport) {
		b.printSteps(w, steps)
		if b.dryRun {
			say(w, "Nothing was changed. Without --dry-run, %d would be tried.", planned)
		} else {
			say(w, "Restored %d.", bulkrestore.Count(steps, bulkrestore.Restored))
		}
	})
	if left := bulkrestore.Count(steps, bulkrestore.Skipped) + bulkrestore.Count(steps, bulkrestore.Failed); err == nil && left > 0 {
		return fmt.Errorf("skipped or failed: %d%s", left, b.advice(steps))
	}
	return err
}

func (b bulk) plan(ids []string, f *filter) ([]bulkrestore.Step, error) {
	o := bulkrestore.Options{Pick: bulkrestore.Pick(strings.ToLower(strings.TrimSpace(b.pick))), Filtered: len(ids) == 0, Moved: b.into != ""}
	if !slices.Contains([]bulkrestore.Pick{"", bulkrestore.Newest, bulkrestore.Oldest}, o.Pick) {
		return nil, fmt.Errorf("--pick is newest or oldest, not %q", b.pick)
	}
	chosen, err := b.choose(ids, f)
	if err != nil {
		return nil, err
	}
	for _, r := range chosen {
		if _, err := b.request(r); err != nil {
			return nil, err
		}
	}
	if o.Filtered {
		if o.Others, err = b.others(chosen, f); err != nil {
			return nil, err
		}
	}
	return bulkrestore.Plan(chosen, o), nil
}

func (b bulk) choose(ids []string, f *filter) (chosen []ledger.Record, err error) {
	for _, id := range ids {
		r, err := get[ledger.Record](b.client, deletionRoute(id))
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, r)
	}
	if len(ids) > 0 {
		return chosen, nil
	}
	q, err := f.query()
	if err != nil {
		return nil, err
	}
	// Within a stated time, what is past saving is news. Without one, it is all of history.
	if f.since == "" {
		q["state"] = []string{string(ledger.Deleted), string(ledger.Restored)}
	}
	all, err := b.deletions(q, 0)
	if err == nil && len(all.Deletions) == 0 {
		err = errors.New("no deletion matches: names and actors are case-sensitive, --name takes no namespace, and reprieve list shows what there is")
	}
	return all.Deletions, err
}

// others returns the deleted namespaces, and the generations of the chosen names that the filter may have left out.
func (b bulk) others(chosen []ledger.Record, f *filter) ([]ledger.Record, error) {
	deleted := []string{string(ledger.Deleted)}
	queries := []url.Values{{"state": deleted, "entity_type": {catalog.NamespaceType}}}
	asked := map[string]bool{}
	for _, r := range chosen {
		if f.by+f.since+f.until == "" || r.State != ledger.Deleted || r.Name == "" || r.EntityType == catalog.NamespaceType || r.EntityType == james.MessageType {
			continue
		}
		if q := (url.Values{"state": deleted, "name": {r.Name}, "namespace": {strings.Join(r.Namespace, ".")}}); !asked[q.Encode()] {
			asked[q.Encode()], queries = true, append(queries, q)
		}
	}
	bar := progress("looking", int64(len(queries)))
	defer bar.Close()
	var others []ledger.Record
	for _, q := range queries {
		found, err := b.deletions(q, 0)
		if err != nil {
			return nil, err
		}
		others = append(others, found.Deletions...)
		_ = bar.Add(1) // fails only if the terminal has gone
	}
	return others, nil
}

func (b bulk) confirm(steps []bulkrestore.Step, planned int) error {
	b.printSteps(b.side, steps)
	question := fmt.Sprintf("Restore the %d planned", planned)
	if b.replace {
		question += ", and drop whatever now has their names"
	}
	return ask(b.ctx, b.in, b.side, question, "nothing was restored")
}

func (b bulk) run(steps []bulkrestore.Step, planned int) {
	bar := progress("restoring", int64(planned))
	defer bar.Close()
	bulkrestore.Run(b.ctx, steps, func(ctx context.Context, r ledger.Record) (ledger.Record, error) {
		defer func() { _ = bar.Add(1) }() // fails only if the terminal has gone
		req, err := b.request(r)
		if err != nil {
			return r, err
		}
		// A restore that has been sent is heard out, so that the report is true. It
		// applies only to the deletion as it was shown, not to one held since.
		c := *b.client
		c.ctx, c.revision = context.WithoutCancel(ctx), bulkrestore.Ref(r, r.Revision).Revision
		return call[ledger.Record](&c, http.MethodPost, deletionRoute(string(r.ID))+"/restore", req)
	})
}

func (b bulk) printSteps(w io.Writer, steps []bulkrestore.Step) {
	g := newGrid(w)
	earlier := 0
	g.row("ID", "TYPE", "NAME", "DELETED", "BY", "OUTCOME", "NOTE")
	for _, s := range steps {
		r, name := s.Deletion, nameOf(s.Deletion)
		if s.Outcome == bulkrestore.Unchanged && r.State == ledger.Restored {
			earlier++
			continue
		}
		if now := restoredPath(r); now != name {
			name += " as " + now
		}
		g.row(string(r.ID), r.EntityType, name, relative(r.DeletedAt), r.DeletedBy, string(s.Outcome), s.Note)
	}
	g.flush()
	if earlier > 0 {
		say(w, "Restored earlier, and not shown: %d.", earlier)
	}
}

// advice names the flags that would get further.
func (b bulk) advice(steps []bulkrestore.Step) (advice string) {
	if slices.ContainsFunc(steps, func(s bulkrestore.Step) bool { return s.Ambiguous }) {
		advice += "\nWhere a name has several generations, restore one by its id, or add --pick newest or --pick oldest."
	}
	if slices.ContainsFunc(steps, func(s bulkrestore.Step) bool {
		return s.Outcome == bulkrestore.Failed && s.Deletion.EntityType == catalog.NamespaceType
	}) {
		advice += "\nIf a namespace has been created again, --into NAMESPACE restores the tables into the new one."
	}
	return advice
}
