package cli

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// printable replaces the characters, other than those in except, that a terminal would obey.
func printable(s, except string) string {
	return strings.Map(func(r rune) rune {
		if (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) && !strings.ContainsRune(except, r) {
			return '\uFFFD'
		}
		return r
	}, s)
}

// say prints one line, whose arguments may be anyone's text.
func say(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, printable(fmt.Sprintf(format, args...), ""))
}

// A grid prints rows in columns, once it is flushed.
type grid struct{ w *tabwriter.Writer }

func newGrid(w io.Writer) grid { return grid{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

func (g grid) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = printable(cell, "")
	}
	fmt.Fprintln(g.w, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

// field prints a label and its value, if it has one.
func (g grid) field(label, value string) {
	if value != "" {
		g.row(label, value)
	}
}

func (g grid) flush() { _ = g.w.Flush() } // nobody is left to tell

func timestamp(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

// relative says how far t is from now.
func relative(t time.Time) string {
	if d := time.Until(t); d > 0 {
		return "in " + timeparse.Roughly(d)
	}
	return timeparse.Roughly(time.Since(t)) + " ago"
}

func moment(t time.Time) string { return timestamp(t) + " (" + relative(t) + ")" }

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// parseTable reads the full name of a table.
func parseTable(typed string) (ledger.Path, error) {
	levels, err := ledger.ParseLevels(typed)
	if err != nil {
		return ledger.Path{}, err
	}
	last := len(levels) - 1
	if last == 0 {
		return ledger.Path{}, fmt.Errorf("%q has no namespace: write it as NAMESPACE.TABLE", typed)
	}
	return ledger.Path{Namespace: levels[:last], Name: levels[last]}, nil
}
