package console

import (
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// An entry is a deletion as it stands at one moment.
type entry struct {
	ledger.Record
	now time.Time
}

func (c *console) entry(r ledger.Record) entry {
	c.Ledger.Summarize(&r)
	return entry{r, c.Ledger.Now()}
}

// Mail returns what a person knows deleted mail by, on one line.
func (e entry) Mail() string {
	s, _ := james.SummaryOf(e.Record)
	parts := []string{s.Title(), s.From}
	if !s.Date.IsZero() {
		parts = append(parts, s.Date.Format(time.DateOnly), humanize.IBytes(uint64(max(s.Size, 0))))
	}
	return plain(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " · "))
}

// Prefix returns what is written before the name. A dot is part of a mailbox's or a user's name.
func (e entry) Prefix() string {
	switch {
	case len(e.Namespace) == 0:
		return ""
	case e.InCatalog():
		return plain(strings.Join(e.Namespace, ".")) + "."
	}
	return plain(strings.Join(e.Namespace, " / ")) + " / "
}

func (e entry) InCatalog() bool { return slices.Contains(catalog.EntityTypes, e.EntityType) }

// Loose reports whether the deletion is a batch of mail, from which a restore has to choose.
func (e entry) Loose() bool { return e.EntityType == james.LooseRowsType }

func (e entry) Label() string {
	if e.Erased && e.Name == "" {
		return "(erased)"
	}
	return plain(e.Name)
}

// RestoredAs returns the full name under which the entity came back.
func (e entry) RestoredAs() string {
	if e.Restoration != nil {
		e.Path = e.Restoration.Path
	}
	return e.Prefix() + e.Label()
}

// Retained reports whether the deletion is at rest, and can be restored, held or purged.
func (e entry) Retained() bool { return e.State == ledger.Deleted && e.Pending == "" }

func (e entry) Failed() bool { return e.State.Active() && e.CleanupStatus == ledger.CleanupFailed }

// Due reports whether a purge may start at any moment.
func (e entry) Due() bool { return e.Retained() && !e.Covered() && !e.now.Before(e.RetentionExpiresAt) }

// Lapsed reports whether the deadline has passed, whether or not a hold keeps the deletion.
func (e entry) Lapsed() bool { return !e.now.Before(e.RetentionExpiresAt) }

// A badge is a state in a word or two. Its tone is a class of the style sheet.
type badge struct{ Text, Tone string }

// Badge never says "recoverable". That is said only after the data has been checked (G10).
func (e entry) Badge() badge {
	switch {
	case e.Failed():
		return badge{"Failed", "bad"}
	case e.Pending == ledger.Hiding:
		return badge{"Deleting", "busy"}
	case e.Pending == ledger.Restoring:
		return badge{"Restoring", "busy"}
	}
	return map[ledger.State]badge{
		ledger.Deleted: {"Retained", "quiet"}, ledger.Purging: {"Purging", "busy"},
		ledger.Restored: {"Restored", "good"}, ledger.Purged: {"Purged", "quiet"},
	}[e.State]
}

func (e entry) Ago(t time.Time) string {
	if e.now.Sub(t) < time.Minute {
		return "just now"
	}
	return span(e.now.Sub(t)) + " ago"
}

func (e entry) Left() string { return span(e.RetentionExpiresAt.Sub(e.now)) }

// Soon reports whether the deadline is less than a day away.
func (e entry) Soon() bool { return e.RetentionExpiresAt.Sub(e.now) < 24*time.Hour }

// PercentLeft returns how much of the retention is still to come.
func (e entry) PercentLeft() int {
	whole := max(e.RetentionExpiresAt.Sub(e.DeletedAt), 1)
	return int(100 * max(e.RetentionExpiresAt.Sub(e.now), 0).Seconds() / whole.Seconds())
}

// Removed returns how many files or rows the purge has removed so far.
func (e entry) Removed() int64 {
	if e.Receipt == nil {
		return 0
	}
	files, _ := e.Receipt.TotalRemoved(ledger.FileUnit)
	rows, _ := e.Receipt.TotalRemoved(ledger.RowUnit)
	return files + rows
}
