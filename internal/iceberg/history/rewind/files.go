package rewind

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/storage"
)

var errMissing = problem.Conflict.Narrow("files are missing")

func lacks(e *entity, count int64, examples []string) error {
	return errMissing.Errorf("%s: %d missing or damaged, such as %s", e.now.Dotted(), count, strings.Join(examples, ", "))
}

// refuseMissing names the tables that lack files, if any do.
func refuseMissing(all []error) error {
	const shown = 10
	all = slices.DeleteFunc(all, func(err error) bool { return err == nil })
	if len(all) == 0 {
		return nil
	}
	var lines []string
	for _, err := range all[:min(len(all), shown)] {
		lines = append(lines, err.Error())
	}
	if len(all) > shown {
		lines = append(lines, "and "+ledger.Counted(len(all)-shown, "more table"))
	}
	return errMissing.Errorf("nothing was rewound, because files of that time are missing; put them back, or choose a later time:\n  %s", strings.Join(lines, "\n  "))
}

// whole is the one place where a rewind looks for files. It refuses a past
// that lacks what queries would read, and otherwise returns it without the
// expired snapshots and statistics whose files are gone. current is nil for a new table.
//
// A file that can be brought back counts as there, and s learns how to do that.
func (w *Rewinder) whole(ctx context.Context, s *Step, e *entity, past, current *metadata.Document) (*metadata.Document, error) {
	recovery, restores := w.catalog.Recovery(e.now.EntityID, true), s.Action == Restore
	s.bringBack = func(ctx context.Context, files *storage.Warehouse) error {
		_, err := finder{files}.whole(ctx, &Step{}, e, past, current, restores)
		return err
	}
	doc, err := finder{w.catalog.Warehouse().Recovering(recovery)}.whole(ctx, s, e, past, current, restores)
	s.Recovered, _ = recovery.Count()
	return doc, err
}

// bringBack returns the files that a client has deleted to the tables of a plan.
func (w *Rewinder) bringBack(ctx context.Context, plan Plan) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(planners)
	for i := range plan.Steps {
		if s := &plan.Steps[i]; s.Recovered > 0 {
			g.Go(func() (err error) {
				s.Recovered, err = w.catalog.UntilWhole(ctx, w.catalog.Recovery(s.EntityID, false), s.Dotted(),
					func(files *storage.Warehouse) error { return s.bringBack(ctx, files) })
				return err
			})
		}
	}
	return g.Wait()
}

// A finder looks for files in a view of the warehouse.
type finder struct{ files *storage.Warehouse }

func (w finder) whole(ctx context.Context, s *Step, e *entity, past, current *metadata.Document, restores bool) (*metadata.Document, error) {
	needs, err := past.Needs(current)
	if err != nil {
		return nil, err
	}
	if restores { // its document may have come from memory
		if gone, err := w.gone(ctx, e.now.MetadataFile); err != nil {
			return nil, err
		} else if gone {
			return nil, lacks(e, 1, []string{e.now.MetadataFile})
		}
	}
	missing, err := tablefiles.VerifySnapshots(ctx, w.files, past.Location(), needs.Required)
	if err == nil && restores && w.files.HasRecovered() { // Whoever deleted these has not spared the older snapshots.
		_, err = tablefiles.VerifyAll(ctx, w.files, storage.Location(e.now.MetadataFile))
	}
	switch {
	case err != nil:
		return nil, err
	case missing.Count > 0:
		return nil, lacks(e, missing.Count, missing.Examples)
	case missing.Unchecked > 0:
		s.Notes = append(s.Notes, fmt.Sprintf("%d of its files could not be looked for: they are encrypted, behind a symlink, or outside the warehouse and every --allow-location", missing.Unchecked))
	}

	// An expiry deletes a snapshot's manifest list, so one look tells most of the lost ones.
	var lost []int64
	var listed []metadata.SnapshotFiles
	for _, snapshot := range needs.Optional {
		if gone, err := w.gone(ctx, snapshot.ManifestList); err != nil {
			return nil, err
		} else if gone {
			lost = append(lost, snapshot.ID)
		} else {
			listed = append(listed, snapshot)
		}
	}
	incomplete, err := w.incomplete(ctx, past.Location(), listed)
	if err != nil {
		return nil, err
	}
	if lost = append(lost, incomplete...); len(lost) > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("older snapshots that cannot come back, because their files are gone: %d", len(lost)))
	}
	var statistics []string
	for _, file := range needs.Statistics {
		if gone, err := w.gone(ctx, file); err != nil {
			return nil, err
		} else if gone {
			statistics = append(statistics, file)
		}
	}
	return past.Without(lost, statistics)
}

// incomplete returns the snapshots that lack files. Snapshots share most of
// theirs, so it looks at all together, and at each half only if something is missing.
func (w finder) incomplete(ctx context.Context, location string, snapshots []metadata.SnapshotFiles) ([]int64, error) {
	missing, err := tablefiles.VerifySnapshots(ctx, w.files, location, snapshots)
	switch {
	case err != nil || missing.Count == 0:
		return nil, err
	case len(snapshots) == 1:
		return []int64{snapshots[0].ID}, nil
	}
	first, err := w.incomplete(ctx, location, snapshots[:len(snapshots)/2])
	if err != nil {
		return nil, err
	}
	second, err := w.incomplete(ctx, location, snapshots[len(snapshots)/2:])
	return append(first, second...), err
}

// gone reports whether a file is certainly missing. One that is out of reach is not.
func (w finder) gone(ctx context.Context, file string) (bool, error) {
	files := w.files
	l, err := storage.Parse(file)
	if err != nil || !files.Covers(l) {
		return false, nil //nolint:nilerr // A name that is no location cannot be looked for.
	}
	switch _, err = files.Stat(ctx, l); {
	case errors.Is(err, fs.ErrNotExist):
		return true, nil
	case errors.Is(err, storage.ErrSymlink):
		return false, nil
	}
	return false, err
}
