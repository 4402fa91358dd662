package console

import (
	"context"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/history"
)

// A timelineItem is a change on a page.
type timelineItem struct {
	history.Change
	Spot spot
	// Elsewhere says that it was made under another name than the page's.
	Elsewhere bool
	// Current marks the present state, and Emptied a change that left no rows.
	Current, Emptied bool
	// Rewind is the address of the plan that goes back to just after it. It is empty if there is none.
	Rewind string
	Ago    string
}

func (c *console) timeline(ctx context.Context, s spot, changes []history.Change, fromNow bool) ([]timelineItem, error) {
	clock, rewindable := entry{now: c.Ledger.Now()}, len(s.Namespace) > 0
	items, way := make([]timelineItem, len(changes)), wayBack{log: c.Catalog.History(), now: clock.now, entities: map[string]*passed{}}
	for i, change := range changes {
		item := timelineItem{Change: change, Spot: spotOf(change.Subject), Ago: clock.Ago(change.At), Emptied: emptied(change)}
		item.Elsewhere = item.Spot.URL("") != s.URL("")
		// No rewind undoes a grant, or stops at one.
		if change.EntityType == history.GrantType {
			items[i] = item
			continue
		}
		// One transaction is one moment, which its newest change stands for.
		first := i == 0 || !changes[i-1].At.Equal(change.At)
		item.Current, fromNow = fromNow, false
		if rewindable && way.open() && first && !item.Current && (s.Name == "" || change.DeletionID == "") {
			item.Rewind = s.URL("rewind", "to", change.At.Format(time.RFC3339Nano))
		}
		if items[i] = item; !rewindable {
			continue
		}
		if err := way.pass(ctx, change); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// A wayBack follows changes from the newest, and tells whether a rewind can undo all that it has passed.
type wayBack struct {
	log      *history.Log
	now      time.Time
	entities map[string]*passed
}

type passed struct {
	changes []history.Change // oldest first
	// held is asked only once a window has ended.
	asked, held bool
}

func (w wayBack) pass(ctx context.Context, change history.Change) (err error) {
	e := w.entities[change.EntityID]
	if e == nil {
		e = &passed{}
		w.entities[change.EntityID] = e
	}
	e.changes = slices.Insert(e.changes, 0, change)
	if !e.asked && change.DeletionID == "" && !change.Open(w.now, false) {
		e.asked = true
		e.held, err = w.log.IsHeld(ctx, e.changes[len(e.changes)-1])
	}
	return err
}

func (w wayBack) open() bool {
	for _, e := range w.entities {
		if history.Bar(e.changes, w.now, e.held) != nil {
			return false
		}
	}
	return true
}

func emptied(c history.Change) bool {
	return c.RowsBefore != nil && c.RowsAfter != nil && *c.RowsBefore > 0 && *c.RowsAfter == 0
}

// A rowChart has a bar for the rows that each change left, oldest first. It is
// 100 units high, and each bar is 10 wide.
type rowChart struct {
	Bars     []rowBar
	Peak     int64
	Latest   int64
	From, To time.Time
}

type rowBar struct {
	bar
	ID, Summary string
	// Tone is "bad" where no row was left, and "warn" where fewer were.
	Tone string
}

// minBars keeps the bars of a short history from becoming slabs.
const minBars = 10

func (c rowChart) Width() int { return 10 * max(len(c.Bars), minBars) }

// drawRows returns nil if no change has a count.
func drawRows(changes []history.Change) *rowChart {
	c := &rowChart{}
	for _, change := range slices.Backward(changes) {
		if change.RowsAfter == nil {
			continue
		}
		b := rowBar{bar: bar{End: change.At, Value: *change.RowsAfter, X: int64(10 * len(c.Bars))}, ID: change.ID, Summary: change.Summary}
		if emptied(change) {
			b.Tone = "bad"
		} else if change.RowsBefore != nil && b.Value < *change.RowsBefore {
			b.Tone = "warn"
		}
		c.Bars, c.Peak, c.Latest = append(c.Bars, b), max(c.Peak, b.Value), b.Value
	}
	if len(c.Bars) == 0 {
		return nil
	}
	for i := range c.Bars {
		b := &c.Bars[i]
		if b.Height = 1; b.Value > 0 { // one row stays visible beside a million
			b.Height = max(int64(100*float64(b.Value)/float64(c.Peak)), 3)
		} else if b.Tone == "bad" {
			b.Height = 4
		}
		b.X, b.Y = b.X+int64(c.Width()-10*len(c.Bars)), 100-b.Height
	}
	c.From, c.To = c.Bars[0].End, c.Bars[len(c.Bars)-1].End
	return c
}
