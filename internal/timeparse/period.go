package timeparse

import (
	"fmt"
	"strings"
	"time"
)

// Format writes a time for a person to read, in UTC. [ParseTime] reads it back.
func Format(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// ParsePeriod reads the bounds of a filter, of which either may be empty. Each is as for [ParsePast], or
// "today" or "yesterday". A day stands for its start, unless both bounds are the same day: that is all of it.
// An error begins with the name of its bound.
func ParsePeriod(since, until string, now time.Time) (from, to time.Time, err error) {
	from, fromDay, err := parseBound(since, now)
	if err != nil {
		return from, to, fmt.Errorf("since: %w", err)
	}
	to, toDay, err := parseBound(until, now)
	if err != nil {
		return from, to, fmt.Errorf("until: %w", err)
	}
	if fromDay && toDay && from.Equal(to) {
		to = to.AddDate(0, 0, 1).Add(-time.Microsecond)
	}
	return from, to, nil
}

func parseBound(s string, now time.Time) (t time.Time, wholeDay bool, err error) {
	year, month, date := now.Date()
	switch strings.ToLower(strings.TrimSpace(s)) {
	case "":
		return t, false, nil
	case "today":
		return time.Date(year, month, date, 0, 0, 0, 0, now.Location()), true, nil
	case "yesterday":
		return time.Date(year, month, date-1, 0, 0, 0, 0, now.Location()), true, nil
	}
	t, err = ParsePast(s, now)
	return t, strings.ContainsAny(s, "-/") && !strings.Contains(s, ":"), err
}
