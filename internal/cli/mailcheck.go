package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/survey"
	"github.com/reprieve-project/reprieve/internal/james/sweep"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// shownExamples bounds the damaged messages that the text names for one problem.
const shownExamples = 10

// A mailCheck holds the flags of a check. All but the request are for one with no server.
type mailCheck struct {
	request   sweep.CheckRequest
	cassandra keyspace.Config
	blobs     string
	s3        storage.S3Config
}

func mailCheckCommand() *cobra.Command {
	var m mailCheck
	cmd := &cobra.Command{
		Use: "check", Short: "Report the rows that James's deletions left behind, and damaged mail; changes nothing", Args: cobra.NoArgs, Annotations: map[string]string{checker: "yes"},
		Long: "Report dangling rows and damaged mail; changes nothing. A row dangles when no live mailbox leads to it:\n" +
			"James leaves such rows behind when it deletes mail. Mail is damaged when it is live but lacks some of its content.\n\n" +
			"Given --cassandra and no --server, it scans by itself. Otherwise the server scans, with its own connection and --blobs,\n" +
			"and leaves out the mail that was deleted through Reprieve.\n\nIt exits with 0 if all is well, 1 if it found something, and 2 if the check itself failed.",
	}
	remote(cmd, func(c *client, _ []string) (err error) {
		var r survey.Report
		if len(m.cassandra.Hosts) > 0 && !cmd.Flags().Changed("server") {
			r, err = m.alone(c)
		} else {
			m.request.Keyspace = m.cassandra.Keyspace
			r, err = follow[survey.Report](c, "check", m.request)
		}
		if err == nil {
			err = emit(c, r, printCheck)
		}
		if err == nil && !r.Clean() {
			return errFound
		}
		return err
	})
	f := cmd.Flags()
	f.SortFlags = false
	f.Var(optionalDuration{&m.request.MinAge}, "min-age", minAgeUsage+" (default: the server's, or "+timeparse.Duration(sweep.DefaultMinAge).String()+")")
	cassandraFlags(f, &m.cassandra)
	blobsFlag(f, &m.blobs)
	s3Flags(f, &m.s3)
	return cmd
}

func (m mailCheck) alone(c *client) (r survey.Report, err error) {
	if m.cassandra.Keyspace == "" {
		return r, errors.New("--cassandra needs --keyspace, such as apache_james")
	}
	o := survey.Options{MinAge: sweep.Or(m.request.MinAge, sweep.DefaultMinAge)}
	if o.Blobs, err = blobs.Open(c.ctx, m.blobs, m.s3); err != nil {
		return r, err
	}
	cluster, err := keyspace.New(m.cassandra)
	if err != nil {
		return r, err
	}
	defer cluster.Close()
	session, err := cluster.Session(c.ctx)
	if err != nil {
		return r, err
	}
	bar := newScanBar()
	defer bar.close()
	o.Settle, o.Progress = survey.CheckSettle(o.MinAge), bar.show
	return survey.Run(c.ctx, session, o)
}

func printCheck(w io.Writer, r survey.Report) {
	printSurvey(w, r)
	for _, d := range r.Damaged {
		fmt.Fprintln(w)
		printDamage(w, d)
	}
	fmt.Fprintln(w)
	switch {
	case r.Clean():
		say(w, "Nothing dangles, and no mail is damaged.")
	case len(r.Dangling) > 0:
		say(w, "No live mailbox leads to the dangling rows. To remove them, run reprieve mail sweep. Once its deletions are purged, run reprieve mail gc.")
	default:
		say(w, "Nothing dangles. A sweep leaves damaged mail alone.")
	}
}

// printSurvey prints what was scanned, and what dangles.
func printSurvey(w io.Writer, r survey.Report) {
	g := newGrid(w)
	count := func(label string, n int64, explanation string) {
		if n > 0 {
			g.row(label, humanize.Comma(n)+explanation)
		}
	}
	g.row("Keyspace", r.Keyspace)
	g.field("Blob store", r.BlobStore)
	g.row("Rows scanned", humanize.Comma(r.RowsScanned))
	g.row("Live mailboxes", humanize.Comma(r.Mailboxes))
	g.row("Live messages", humanize.Comma(r.Messages))
	count("Dead mailboxes", r.DeadMailboxes, " (James deleted them, and left rows behind)")
	count("Too young to judge", r.Young, " (--min-age is "+r.MinAge.String()+")")
	count("Retained", r.Retained, " (by the deletions that reprieve list shows)")
	g.flush()
	for _, note := range r.Notes {
		say(w, "%s", note)
	}
	if len(r.Dangling) == 0 {
		return
	}
	fmt.Fprintln(w)
	line := func(table string, rows, bytes int64) {
		pinned := ""
		if bytes > 0 {
			pinned = size(bytes)
		}
		g.row(table, humanize.Comma(rows), pinned)
	}
	g.row("DANGLING IN", "ROWS", "PINNED")
	for _, c := range r.Dangling {
		line(c.Table, c.Rows, c.Bytes)
	}
	rows, bytes := r.Dangling.Total()
	line("Total", rows, bytes)
	g.flush()
}

func printDamage(w io.Writer, d survey.Damage) {
	say(w, "Damaged, %s: %s", d.Problem, humanize.Comma(d.Count))
	g := newGrid(w)
	g.row("", "USER", "MAILBOX", "UID", "MISSING")
	shown := d.Examples[:min(len(d.Examples), shownExamples)]
	for _, e := range shown {
		uid, missing := "", "the row of mailbox "+e.MailboxID.String()
		if d.Problem != survey.NoMailboxRow {
			uid, missing = strconv.FormatInt(e.UID, 10), cmp.Or(e.Missing, "the row of message "+e.MessageID.String())
		}
		g.row("", e.User, e.Mailbox, uid, missing)
	}
	g.flush()
	if len(d.Examples) > len(shown) {
		say(w, "  --json names %d of them.", len(d.Examples))
	}
}
