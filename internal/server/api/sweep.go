package api

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/survey"
	"github.com/reprieve-project/reprieve/internal/james/sweep"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// JSONLines is the media type of a response that reports progress: one [SweepLine] a line.
const JSONLines = "application/jsonl"

// progressEvery spaces the lines of progress. They repeat during a long step, so
// that a proxy does not take the request for idle.
const progressEvery = 500 * time.Millisecond

// A SweepRequest is the request for an operation.
type SweepRequest interface {
	sweep.CheckRequest | sweep.Request | sweep.CollectRequest
}

// A SweepReport is the report of an operation.
type SweepReport interface {
	survey.Report | sweep.Report | blobs.Report
}

// A SweepLine has one of its fields. The last has the report, or an error.
type SweepLine[R SweepReport] struct {
	Progress *keyspace.Progress `json:"progress,omitempty"`
	Report   *R                 `json:"report,omitempty"`
	Error    *web.Error         `json:"error,omitempty"`
}

// SweepRoutes returns the operations of a sweeper. With nil, they say what to configure.
func SweepRoutes(s *sweep.Sweeper, log *slog.Logger) []web.Route {
	return []web.Route{
		{Pattern: "POST /api/v1/mail/check", Role: web.Admin, Handle: longRunning(s, log, s.Check)},
		{Pattern: "POST /api/v1/mail/sweep", Role: web.Admin, Handle: longRunning(s, log, s.Sweep)},
		{Pattern: "POST /api/v1/mail/gc", Role: web.Admin, Handle: longRunning(s, log, s.Collect)},
	}
}

// longRunning runs an operation for as long as its caller waits.
func longRunning[Q SweepRequest, R SweepReport](
	s *sweep.Sweeper, log *slog.Logger, run func(context.Context, Q, func(keyspace.Progress)) (R, error),
) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		if s == nil {
			return problem.Conflict.Errorf("this server has no mail keyspace: start it with --cassandra and --keyspace")
		}
		req, err := web.Options[Q](r)
		if err != nil {
			return err
		}
		// A scan can take hours.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
		if !strings.Contains(r.Header.Get("Accept"), JSONLines) {
			report, err := run(r.Context(), req, nil)
			if err != nil {
				return err
			}
			return web.Reply(w, http.StatusOK, report)
		}

		report, err := relay(w, func(progress func(keyspace.Progress)) (R, error) { return run(r.Context(), req, progress) })
		switch {
		case err != nil && w.Header().Get("Content-Type") != JSONLines: // nothing is written yet
			return err
		case err != nil:
			log.WarnContext(r.Context(), "a mail operation failed", "path", r.URL.Path, "error", err)
			writeLine(w, SweepLine[R]{Error: web.Explain(err)})
		default:
			writeLine(w, SweepLine[R]{Report: &report})
		}
		return nil
	}
}

// relay writes an operation's progress while it runs. A slow caller does not hold the operation up.
func relay[R SweepReport](w http.ResponseWriter, run func(func(keyspace.Progress)) (R, error)) (R, error) {
	var latest atomic.Pointer[keyspace.Progress]
	var writer sync.WaitGroup
	done := make(chan struct{})
	defer writer.Wait()
	defer close(done)
	writer.Go(func() {
		for tick := time.Tick(progressEvery); ; {
			select {
			case <-done:
				return
			case <-tick:
			}
			if p := latest.Load(); p != nil {
				writeLine(w, SweepLine[R]{Progress: p})
			}
		}
	})
	return run(func(p keyspace.Progress) { latest.Store(&p) })
}

// writeLine ignores a failure, which ends the request's context.
func writeLine[R SweepReport](w http.ResponseWriter, line SweepLine[R]) {
	w.Header().Set("Content-Type", JSONLines)
	_ = json.NewEncoder(w).Encode(line)
	_ = http.NewResponseController(w).Flush()
}
