// Package importer registers the namespaces, tables and views of another Iceberg
// REST catalog with a Reprieve server. It is a client of both, and copies no file.
package importer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// workers is how many entities are imported at once.
const workers = 8

// An Import says what to import, and where to.
type Import struct {
	From, Into Remote
	// Warehouse is the source's "warehouse" setting, if it needs one.
	Warehouse string
	// Namespace picks it and all that is nested in it. Empty picks everything.
	Namespace []string
	// DryRun reads both catalogs, and changes nothing.
	DryRun bool
	// Progress, if set, hears how many tables and views are done, one call at a time.
	Progress func(done, total int)
}

// A run is an import under way.
type run struct {
	Import
	source *source
	target target

	mu       sync.Mutex
	report   Report
	entities []entity
	done     int
}

type entity struct {
	kind metadata.Kind
	path ledger.Path
}

// Run imports what is missing, so it may be repeated. What cannot be imported is
// in the report's failures. An error means that it had to stop, and the report
// then has what was done.
func (i Import) Run(ctx context.Context) (Report, error) {
	r := &run{Import: i, target: target{Remote: i.Into, dryRun: i.DryRun}, report: Report{DryRun: i.DryRun, Roots: []string{}, Failures: []Failure{}}}
	err := r.run(ctx)
	r.report.sort()
	return r.report, err
}

func (r *run) run(ctx context.Context) (err error) {
	if r.source, err = openSource(ctx, r.From, r.Warehouse); err != nil {
		return err
	}
	if r.target.registrant, err = whoami(ctx, r.Into); err != nil {
		return fmt.Errorf("the server to import into: %w", err)
	} else if r.target.registrant == ledger.Anonymous {
		r.target.registrant = ""
	}
	if len(r.Namespace) > 0 { // before its parents are created
		if _, err := r.source.properties(ctx, r.Namespace); err != nil {
			return inSource(err)
		}
	}
	level, err := r.source.children(ctx, nil)
	if err != nil {
		return fmt.Errorf("the source's namespaces: %w", err)
	}
	// A level at a time, so that each parent is created first, and with its properties.
	picked := len(r.Namespace) == 0
	for len(level) > 0 {
		var next [][]string
		err := each(ctx, level, func(ctx context.Context, levels []string) error {
			inside, above := r.picks(levels)
			if !inside && !above {
				return nil
			}
			children, err := r.importNamespace(ctx, levels, inside)
			r.mu.Lock()
			defer r.mu.Unlock()
			next, picked = append(next, children...), picked || inside
			return err
		})
		if err != nil {
			return err
		}
		level = next
	}
	if !picked {
		return fmt.Errorf("the source does not list the namespace %s", strings.Join(r.Namespace, "."))
	}
	return each(ctx, r.entities, r.importEntity)
}

// picks reports whether a namespace is one to import, or else may lie above one.
func (r *run) picks(levels []string) (inside, above bool) {
	return within(levels, r.Namespace), within(r.Namespace, levels)
}

// within reports whether a namespace is outer, or is nested in it.
func within(levels, outer []string) bool {
	return len(levels) >= len(outer) && slices.Equal(levels[:len(outer)], outer)
}

func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, item := range items {
		if running.Err() == nil {
			group.Go(func() error { return do(running, item) })
		}
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}

// importNamespace creates a namespace, notes its contents if asked to, and returns its children.
func (r *run) importNamespace(ctx context.Context, levels []string, contents bool) (children [][]string, err error) {
	p := pathOf(levels)
	var result outcome
	properties, failure := r.source.properties(ctx, levels)
	if failure = inSource(failure); failure == nil {
		result, failure = r.target.addNamespace(ctx, levels, properties)
	}
	if failure != nil {
		return nil, r.note(ctx, catalog.NamespaceType, p, result, fmt.Errorf("%w (nothing in it was imported)", failure))
	}
	r.count(catalog.NamespaceType, result)

	unlisted := func(what string, cause error) {
		if cause != nil && err == nil {
			err = r.note(ctx, catalog.NamespaceType, p, unchanged, fmt.Errorf("cannot list its %ss: %w", what, inSource(cause)))
		}
	}
	for _, kind := range []metadata.Kind{metadata.Table, metadata.View} {
		if !contents || err != nil {
			break
		}
		paths, failure := r.source.names(ctx, kind, levels)
		unlisted(string(kind), failure)
		r.mu.Lock()
		for _, path := range paths {
			r.entities = append(r.entities, entity{kind, path})
		}
		r.mu.Unlock()
	}
	children, failure = r.source.children(ctx, levels)
	unlisted(catalog.NamespaceType, failure)
	return children, err
}

func (r *run) importEntity(ctx context.Context, e entity) error {
	var result outcome
	from, failure := r.source.load(ctx, e.kind, e.path)
	if failure = inSource(failure); failure == nil {
		result, failure = r.target.add(ctx, e.kind, e.path, from)
	}
	if err := r.note(ctx, string(e.kind), e.path, result, failure); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.cover(from.Metadata.Location)
	if r.done++; r.Progress != nil {
		r.Progress(r.done, len(r.entities))
	}
	return nil
}

func inSource(err error) error {
	if err != nil {
		err = fmt.Errorf("in the source: %w", err)
	}
	return err
}

// note reports what became of an entity. It returns a failure that is no fault of that entity's.
func (r *run) note(ctx context.Context, entityType string, p ledger.Path, result outcome, failure error) error {
	switch {
	case failure == nil:
		r.count(entityType, result)
	case ctx.Err() != nil || errors.Is(failure, errUnreachable) || refused(failure, http.StatusUnauthorized):
		return failure
	default:
		r.mu.Lock()
		defer r.mu.Unlock()
		r.report.Failures = append(r.report.Failures, Failure{entityType, p, failure.Error()})
	}
	return nil
}

func (r *run) count(entityType string, result outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.count(entityType, result)
}
