package timeparse

import (
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// ParseTime reads a date, year first, with or without a time of day. Without a
// zone of its own it is in zone.
func ParseTime(s string, zone *time.Location) (time.Time, error) {
	text := strings.Join(strings.Fields(strings.ToUpper(s)), " ")
	text = strings.NewReplacer("/", "-", " UTC", "Z", "T", " ").Replace(text)
	for _, clock := range []string{"", " 15:04", " 15:04:05"} {
		for _, offset := range []string{"", "Z07:00", " Z07:00", "Z0700", " Z0700", "Z07"} {
			if t, err := time.ParseInLocation("2006-1-2"+clock+offset, text, zone); err == nil {
				return t, nil
			}
		}
	}
	return time.Time{}, problem.Invalid.Errorf("%q is not a time: write the year first, as in 2026-03-14, 2026-03-14 09:30 or 2026-03-14T09:30:00Z", s)
}

// ParsePast reads a time, a time of day today or yesterday, or a duration before now, which also gives the zone.
func ParsePast(s string, now time.Time) (time.Time, error) {
	if t, ok, err := parseClock(s, now); ok {
		return t, err
	}
	if strings.ContainsAny(s, "-/:") {
		return ParseTime(s, now.Location())
	}
	d, err := parseAgo(s)
	return now.Add(-d), err
}
