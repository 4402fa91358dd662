package server

import (
	"context"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

const (
	probeDatabaseEvery = 2 * time.Second
	probeStorageEvery  = 5 * time.Second
)

// every returns a worker that calls f again and again, with a pause after each call.
func every(pause time.Duration, f func(context.Context)) func(context.Context) {
	return func(ctx context.Context) {
		for {
			f(ctx)
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
		}
	}
}

// watchDatabase has the status tell of a database that answers, but takes no changes.
func (s *Server) watchDatabase() {
	advice := map[*problem.Kind]string{
		sqldb.ErrFull:     "free some space",
		sqldb.ErrReadOnly: "unless a failover is under way, check that --db names the primary",
	}
	s.workers = append(s.workers, every(probeDatabaseEvery, s.db.Probe))
	s.ledger.Watch("database", func(context.Context) ([]problem.Notice, error) {
		cause, since := s.db.Unwritable()
		if cause == nil {
			return nil, nil
		}
		return []problem.Notice{{Message: cause.Error() + ", so commits, drops and restores fail: " + advice[cause], Since: since}}, nil
	})
}

// watchStorage has the status name each root that cannot be read. The looking is
// done in the background, so that the status never waits for a store that hangs.
func (s *Server) watchStorage() {
	for _, root := range s.files.AllRoots() {
		s.ledger.Report("storage", string(root), nil)
		probe, failing := s.files.Prober(root), false
		s.workers = append(s.workers, every(probeStorageEvery, func(ctx context.Context) {
			err := probe(ctx)
			if ctx.Err() != nil {
				return
			}
			if err != nil && !failing {
				s.config.Log.WarnContext(ctx, "cannot read the storage", "root", root, "error", err)
			}
			if failing = err != nil; failing {
				err = problem.Unavailable.Errorf("%s %s, so commits, restores and purges of its tables fail: the log has the cause", root, storage.Symptom(err))
			}
			s.ledger.Report("storage", string(root), err)
		}))
	}
}
