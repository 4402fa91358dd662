package sweep

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/survey"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/web"
)

// Lines is the media type of a response that reports progress: one [Line] a line.
const Lines = "application/jsonl"

// progressEvery spaces the lines of progress. They repeat during a long step, so
// that a proxy does not take the request for idle.
const progressEvery = 500 * time.Millisecond

// An Order is the request for an operation.
type Order interface {
	CheckRequest | Request | CollectRequest
}

// A Result is the report of an operation.
type Result interface {
	survey.Report | Report | blobs.Report
}

// A Line has one of its fields. The last has the report, or an error.
type Line[R Result] struct {
	Progress *keyspace.Progress `json:"progress,omitempty"`
	Report   *R                 `json:"report,omitempty"`
	Error    *web.Error         `json:"error,omitempty"`
}

// Routes returns the operations of a sweeper. With nil, they say what to configure.
func Routes(s *Sweeper) []web.Route {
	return []web.Route{
		{Pattern: "POST /api/v1/mail/check", Role: web.Admin, Handle: handle(s, s.Check)},
		{Pattern: "POST /api/v1/mail/sweep", Role: web.Admin, Handle: handle(s, s.Sweep)},
		{Pattern: "POST /api/v1/mail/gc", Role: web.Admin, Handle: handle(s, s.Collect)},
	}
}

// handle runs an operation for as long as its caller waits.
func handle[Q Order, R Result](
	s *Sweeper, run func(context.Context, Q, func(keyspace.Progress)) (R, error),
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
		if !strings.Contains(r.Header.Get("Accept"), Lines) {
			report, err := run(r.Context(), req, nil)
			if err != nil {
				return err
			}
			return web.Reply(w, http.StatusOK, report)
		}

		report, err := relay(w, func(progress func(keyspace.Progress)) (R, error) { return run(r.Context(), req, progress) })
		switch {
		case err != nil && w.Header().Get("Content-Type") != Lines: // nothing is written yet
			return err
		case err != nil:
			s.config.Log.WarnContext(r.Context(), "a mail operation failed", "path", r.URL.Path, "error", err)
			writeLine(w, Line[R]{Error: web.Explain(err)})
		default:
			writeLine(w, Line[R]{Report: &report})
		}
		return nil
	}
}

// relay writes an operation's progress while it runs. A slow caller does not hold the operation up.
func relay[R Result](w http.ResponseWriter, run func(func(keyspace.Progress)) (R, error)) (R, error) {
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
				writeLine(w, Line[R]{Progress: p})
			}
		}
	})
	return run(func(p keyspace.Progress) { latest.Store(&p) })
}

// writeLine ignores a failure, which ends the request's context.
func writeLine[R Result](w http.ResponseWriter, line Line[R]) {
	w.Header().Set("Content-Type", Lines)
	_ = json.NewEncoder(w).Encode(line)
	_ = http.NewResponseController(w).Flush()
}
