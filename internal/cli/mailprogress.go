package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

// A scanBar shows how far the scans of a keyspace have come.
type scanBar struct{ bar *progressbar.ProgressBar }

func newScanBar() scanBar { return scanBar{progress("", 100)} }

func (b scanBar) show(p keyspace.Progress) {
	b.bar.Describe(fmt.Sprintf("%11s rows  %-36.36s", humanize.Comma(p.Rows), printable(p.Step, "")))
	_ = b.bar.Set(p.Percent) // fails only if the terminal has gone
}

func (b scanBar) close() { _ = b.bar.Close() }

// follow has the server run a long mail operation, and shows its progress.
func follow[R api.SweepReport, Q api.SweepRequest](c *client, operation string, request Q) (r R, err error) {
	resp, err := send(c, http.MethodPost, "/api/v1/mail/"+operation, request)
	if err != nil {
		return r, err
	}
	defer resp.Body.Close()
	if !strings.HasPrefix(resp.Header.Get("Content-Type"), api.JSONLines) {
		return r, fmt.Errorf("the server answered with %q, not %s: a proxy may have dropped the Accept header", resp.Header.Get("Content-Type"), api.JSONLines)
	}
	bar := newScanBar()
	defer bar.close()
	for lines := json.NewDecoder(resp.Body); ; {
		var line api.SweepLine[R]
		switch err := lines.Decode(&line); {
		case err != nil:
			return r, fmt.Errorf("the %s was cut off, and can safely be run again: %w", operation, err)
		case line.Error != nil:
			return r, line.Error
		case line.Report != nil:
			return *line.Report, nil
		case line.Progress != nil:
			bar.show(*line.Progress)
		}
	}
}
