package rewind

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// rewindDocument plans what lies in a table's or a view's metadata, and words it.
func (w *Rewinder) rewindDocument(ctx context.Context, s *Step, e *entity) (said []string, err error) {
	commits := slices.DeleteFunc(slices.Clone(e.changes), func(c history.Change) bool { return c.Prior.MetadataFile == "" })
	needed := s.Action == Create || s.Action == Restore || s.Action != Drop && len(commits) > 0
	current, err := w.read(ctx, e, e.now.MetadataFile)
	if err != nil {
		if !needed && (errors.Is(err, errMissing) || errors.Is(err, problem.Invalid)) {
			err = nil // a damaged table can still be dropped or renamed
		}
		return nil, err
	}
	now, after := current, current
	if !e.live() {
		now = nil
	}
	if s.Action == Drop {
		after = nil
	}
	if needed {
		if after, err = w.rewound(ctx, s, e, current, commits); err != nil {
			return nil, err
		}
	}
	s.RowsNow, s.ColumnsNow = show(s.EntityType, now)
	s.RowsAfter, s.ColumnsAfter = show(s.EntityType, after)
	if len(commits) > 0 && needed {
		s.oldestCommit = commits[0].ID
	}
	if s.Action == Create {
		s.edit.Document = after
	} else if needed && after != current {
		s.edit.Base, s.edit.Document = current, after
		a, err := history.Compare(current, after)
		return []string{a.Rewound()}, err
	}
	return nil, nil
}

// rewound returns the document that a step leaves: current itself, if that is as it was.
func (w *Rewinder) rewound(ctx context.Context, s *Step, e *entity, current *metadata.Document, commits []history.Change) (*metadata.Document, error) {
	past, err := w.past(ctx, e, current, commits)
	if err != nil {
		return nil, err
	}
	if s.Action == Create { // it is for reading the old rows, and need not keep older ones from a purge
		if past, err = past.Heads(); err != nil {
			return nil, err
		}
		return w.whole(ctx, s, e, past, nil)
	}
	if same, err := current.Rewound(past, ""); err == nil && same == current && s.Action != Restore {
		return current, nil
	}
	if past, err = w.whole(ctx, s, e, past, current); err != nil {
		return nil, err
	}
	next, err := current.Rewound(past, e.now.MetadataFile)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be rewound: %w", e.now.Dotted(), err)
	}
	return next, nil
}

// past undoes commits, from the newest back. Where they do not lead from one
// metadata file to the next, as after a commit through an earlier release, it
// reads the file that the commit replaced.
func (w *Rewinder) past(ctx context.Context, e *entity, doc *metadata.Document, commits []history.Change) (*metadata.Document, error) {
	start, file := e.now.MetadataFile, e.now.MetadataFile
	var undos []metadata.Undo
	for _, c := range slices.Backward(commits) {
		u, kept, err := c.Undo()
		if err != nil {
			return nil, fmt.Errorf("reading change %s: %w", c.ID, err)
		}
		if kept && c.MetadataFile == file {
			undos = append(undos, u)
		} else {
			start, undos = c.Prior.MetadataFile, nil
		}
		file = c.Prior.MetadataFile
	}
	if start != e.now.MetadataFile {
		var err error
		if doc, err = w.read(ctx, e, start); err != nil {
			return nil, err
		}
	}
	return doc.Before(undos...)
}

func (w *Rewinder) read(ctx context.Context, e *entity, file string) (*metadata.Document, error) {
	doc, err := w.catalog.Document(ctx, e.now, file)
	if errors.Is(err, catalog.ErrNoFile) {
		return nil, lacks(e, 1, []string{file})
	}
	return doc, err
}
