package rewind

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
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
		lines = append(lines, fmt.Sprintf("and %d more tables", len(all)-shown))
	}
	return errMissing.Errorf("nothing was rewound, because files of that time are missing; put them back, or choose a later time:\n  %s", strings.Join(lines, "\n  "))
}

// whole is the one place where a rewind looks for files (G10). It refuses a past
// that lacks what queries would read, and otherwise returns it without the
// expired snapshots and statistics whose files are gone. current is nil for a new table.
func (w *Rewinder) whole(ctx context.Context, s *Step, e *entity, past, current *metadata.Document) (*metadata.Document, error) {
	needs, err := past.Needs(current)
	if err != nil {
		return nil, err
	}
	if s.Action == Restore { // its document may have come from memory
		if gone, err := w.gone(ctx, e.now.MetadataFile); err != nil {
			return nil, err
		} else if gone {
			return nil, lacks(e, 1, []string{e.now.MetadataFile})
		}
	}
	missing, err := tablefiles.VerifySnapshots(ctx, w.catalog.Warehouse(), past.Location(), needs.Required)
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
func (w *Rewinder) incomplete(ctx context.Context, location string, snapshots []metadata.SnapshotFiles) ([]int64, error) {
	missing, err := tablefiles.VerifySnapshots(ctx, w.catalog.Warehouse(), location, snapshots)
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
func (w *Rewinder) gone(ctx context.Context, file string) (bool, error) {
	files := w.catalog.Warehouse()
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
