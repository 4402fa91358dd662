package console

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger"
)

// A period is how far back the charts go.
type period struct {
	Key, Label string
	step       time.Duration
	bars       int
}

var periods = []period{
	{"hour", "1 hour", time.Minute, 60},
	{"", "24 hours", 30 * time.Minute, 48},
	{"month", "30 days", 12 * time.Hour, 60},
}

type charts struct {
	Period             period
	Periods            []period
	Deletions, Backlog chart
}

// A chart is 100 units high, and each of its bars is 10 wide.
type chart struct {
	// Figure is the number beside the title.
	Figure, Peak int64
	Bars         []bar
}

type bar struct {
	End          time.Time
	Value        int64
	X, Y, Height int64
}

func (c chart) Width() int { return 10 * len(c.Bars) }

func (c *console) charts(ctx context.Context, key string) (charts, error) {
	v := charts{Period: periods[1], Periods: periods}
	if i := slices.IndexFunc(periods, func(p period) bool { return strings.EqualFold(p.Key, key) }); i >= 0 {
		v.Period = periods[i]
	}
	intervals, err := c.Ledger.Activity(ctx, v.Period.step, v.Period.bars)
	v.Deletions = draw(intervals, func(i ledger.Interval) int64 { return i.Deletions })
	v.Backlog = draw(intervals, func(i ledger.Interval) int64 { return i.Backlog })
	for _, i := range intervals {
		v.Deletions.Figure, v.Backlog.Figure = v.Deletions.Figure+i.Deletions, i.Backlog
	}
	return v, err
}

func draw(intervals []ledger.Interval, value func(ledger.Interval) int64) (c chart) {
	for _, interval := range intervals {
		c.Peak = max(c.Peak, value(interval))
	}
	for i, interval := range intervals {
		b := bar{End: interval.End, Value: value(interval), X: int64(10 * i)}
		if b.Value > 0 { // one deletion stays visible beside a thousand
			b.Height = max(100*b.Value/c.Peak, 5)
		}
		b.Y = 100 - b.Height
		c.Bars = append(c.Bars, b)
	}
	return c
}
