package cli

import (
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

func statusCommand() *cobra.Command {
	return remote(&cobra.Command{Use: "status", Short: "Show the backlog, the dead letters and any pause", Args: cobra.NoArgs}, func(c *client, _ []string) error {
		s, err := get[api.Status](c, "/api/v1/status")
		if err != nil {
			return err
		}
		return emit(c, s, func(w io.Writer, s api.Status) {
			printStatus(w, s)
			if s.DeadLetters > 0 {
				c.printDeadLetters(w)
			}
		})
	})
}

func (c *client) printDeadLetters(w io.Writer) {
	fmt.Fprintln(w)
	dead, err := get[api.DeadLetters](c, "/api/v1/dead-letters")
	if err != nil {
		say(w, "Cannot list the dead letters: %v", err)
		return
	}
	g := newGrid(w)
	defer g.flush()
	g.row("DEAD LETTER OF", "LISTENER", "CAUSE")
	for _, d := range dead.DeadLetters {
		g.row(d.Subject, d.Listener, d.LastError)
	}
}

func printStatus(w io.Writer, s api.Status) {
	g := newGrid(w)
	defer g.flush()
	if s.Paused {
		g.row("Destruction", "paused by "+s.Pause.By+" since "+moment(s.Pause.At))
		g.row("Reason", s.Pause.Reason)
	} else {
		g.row("Destruction", "running")
	}
	for _, state := range ledger.States {
		g.row(string(state), strconv.FormatInt(s.Deletions[state], 10))
	}
	backlog := strconv.FormatInt(s.Backlog, 10)
	if !s.OldestOverdue.IsZero() {
		backlog += ", the oldest due " + relative(s.OldestOverdue)
	}
	g.row("Purge backlog", backlog)
	g.row("Dead letters", strconv.FormatInt(s.DeadLetters, 10))
	for _, p := range s.Protection {
		if p.Protected {
			g.row("Clients' deletes", "can be undone in "+string(p.Root)+", by "+p.By)
			continue
		}
		g.row("Clients' deletes", "cannot be undone in "+string(p.Root)+": "+p.Reason)
		if p.Uncopied > 0 {
			g.row("", countOf(p.Uncopied, "file")+" without a safety copy")
		}
		g.row("", "To fix that: "+p.Remedy)
	}
	for _, guard := range s.Safeguards {
		g.row(guard.Label, guard.Message)
	}
	for _, p := range s.Problems {
		g.row("Problem", p.Part+": "+p.Message)
		if !p.Since.IsZero() {
			g.row("", "since "+moment(p.Since))
		}
	}
}

func pauseCommand() *cobra.Command {
	var body api.Reason
	cmd := remote(&cobra.Command{Use: "pause", Short: "Stop all destruction; overdue deletions stay restorable", Args: cobra.NoArgs},
		func(c *client, _ []string) error {
			return report(c, http.MethodPost, "/api/v1/pause", body, printStatus)
		})
	cmd.Flags().StringVar(&body.Reason, "reason", "", "a `reason`, for the status")
	return cmd
}

func resumeCommand() *cobra.Command {
	return remote(&cobra.Command{Use: "resume", Short: "End a pause; overdue purges then start", Args: cobra.NoArgs},
		func(c *client, _ []string) error {
			return report(c, http.MethodPost, "/api/v1/resume", none{}, printStatus)
		})
}
